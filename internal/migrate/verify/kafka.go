package verify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	callTimeout = 30 * time.Second
	forever     = time.Duration(math.MaxInt64)
)

// A kafkaLog reads one topic's committed records. It joins no group and commits nothing.
type kafkaLog struct {
	client *kgo.Client
	admin  *kadm.Client
	topic  string
	id     [16]byte
	// hop and idPrefix are how markers name the topic, and the records born in it.
	hop, idPrefix string
	partitions    []*logPartition
	policy        logPolicy
}

type logPartition struct {
	// start and end bound the records that were there, and decided, when the comparison began.
	start, end int64
	// stable is where a reader can get to now. written is further while a transaction is open.
	stable, written int64
	// writtenAtStart is beyond end if a transaction was open then.
	writtenAtStart int64
	// from is where reading began.
	from, next int64
	records    int64
	// oldest is the timestamp of the first record read.
	oldest int64
}

// logPolicy is how a topic loses records.
type logPolicy struct {
	// err says why the rest is unknown.
	err                      error
	compacted                bool
	retention, tombstoneLife time.Duration
}

// openLog fixes the topic's end point.
func openLog(ctx context.Context, client *kgo.Client, clusterID, topic string) (*kafkaLog, error) {
	l := &kafkaLog{client: client, admin: kadm.NewClient(client), topic: topic, hop: hop("kafka/" + clusterID + "/" + topic)}
	if err := l.refresh(ctx); err != nil {
		return nil, err
	}
	l.idPrefix = "k." + l.hop + "."
	if l.id != [16]byte{} {
		l.idPrefix = "k." + hop(string(l.id[:])) + "."
	}
	for _, p := range l.partitions {
		p.end, p.writtenAtStart = p.stable, p.written
	}
	l.policy = l.readPolicy(ctx)
	return l, nil
}

// hung reports a transaction that has been open since the comparison began.
// It hides the committed records behind it, from the bridge too.
func (l *kafkaLog) hung() bool {
	return slices.ContainsFunc(l.partitions, func(p *logPartition) bool { return p.stable < p.writtenAtStart })
}

// refresh looks up how far each partition goes now.
func (l *kafkaLog) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for failures := 1; ; failures++ {
		err := l.describe(ctx)
		if err == nil {
			return nil
		}
		gone := errors.Is(err, kerr.UnknownTopicOrPartition) && failures > 2
		if gone || !kerr.IsRetriable(err) || !retry.Sleep(ctx, retryPolicy.Delay(failures)) {
			return fmt.Errorf("describe the Kafka topic %s: %w", l.topic, err)
		}
	}
}

var retryPolicy = retry.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}

func (l *kafkaLog) describe(ctx context.Context) error {
	// Not through kadm, which may answer from a cache.
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &l.topic}}
	response, err := request.RequestWith(ctx, l.client)
	if err != nil {
		return err
	} else if len(response.Topics) != 1 {
		return kerr.UnknownTopicOrPartition
	}
	topic := response.Topics[0]
	if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return err
	} else if l.partitions != nil && topic.TopicID != l.id {
		return logrange.ErrRecreated
	}
	l.id = topic.TopicID
	// In this order, records that arrive in between do not look like an open transaction.
	written, writtenErr := l.admin.ListEndOffsets(ctx, l.topic)
	stable, stableErr := l.admin.ListCommittedOffsets(ctx, l.topic)
	starts, startsErr := l.admin.ListStartOffsets(ctx, l.topic)
	if err := errors.Join(writtenErr, stableErr, startsErr, written.Error(), stable.Error(), starts.Error()); err != nil {
		return err
	}
	for len(l.partitions) < len(topic.Partitions) {
		l.partitions = append(l.partitions, &logPartition{})
	}
	for _, described := range topic.Partitions {
		number := described.Partition
		start, hasStart := starts.Lookup(l.topic, number)
		end, hasEnd := stable.Lookup(l.topic, number)
		high, hasHigh := written.Lookup(l.topic, number)
		if !hasStart || !hasEnd || !hasHigh || int(number) >= len(l.partitions) {
			return kerr.LeaderNotAvailable
		}
		p := l.partitions[number]
		p.stable, p.written = max(end.Offset, start.Offset), high.Offset
		if p.next < start.Offset { // at first, or because retention has overtaken us
			p.start, p.from, p.next, p.records = start.Offset, start.Offset, start.Offset, 0
		}
	}
	return nil
}

func (l *kafkaLog) readPolicy(ctx context.Context) logPolicy {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	policy := logPolicy{retention: forever, tombstoneLife: 24 * time.Hour}
	described, err := l.admin.DescribeTopicConfigs(ctx, l.topic)
	settings, lookUpErr := described.On(l.topic, nil)
	policy.err = errors.Join(err, settings.Err)
	if policy.err == nil {
		policy.err = lookUpErr
	}
	values := map[string]string{}
	for _, setting := range settings.Configs {
		values[setting.Key] = setting.MaybeValue()
	}
	span := func(name string, fallback time.Duration) time.Duration {
		if millis, err := strconv.ParseInt(values[name], 10, 64); err == nil && millis >= 0 && millis < forever.Milliseconds() {
			return time.Duration(millis) * time.Millisecond
		}
		return fallback
	}
	policy.compacted = strings.Contains(values["cleanup.policy"], "compact")
	if !policy.compacted || strings.Contains(values["cleanup.policy"], "delete") {
		policy.retention = span("retention.ms", forever)
	}
	policy.tombstoneLife = span("delete.retention.ms", policy.tombstoneLife)
	return policy
}

// skipTo leaves out the records before the first whose timestamp is that late.
func (l *kafkaLog) skipTo(ctx context.Context, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	listed, err := l.admin.ListOffsetsAfterMilli(ctx, max(since.UnixMilli(), 0), l.topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return fmt.Errorf("look up a time in the Kafka topic %s: %w", l.topic, err)
	}
	for number, p := range l.partitions {
		if found, ok := listed.Lookup(l.topic, int32(number)); ok && found.Offset > p.next {
			p.next = min(found.Offset, p.end)
			p.from = p.next
		}
	}
	return nil
}

// unread is how many offsets the next read covers.
func (l *kafkaLog) unread() (offsets int64) {
	for _, p := range l.partitions {
		offsets += max(0, p.stable-p.next)
	}
	return offsets
}

// blocked reports whether an open transaction hides records that were written by the last refresh.
func (l *kafkaLog) blocked() bool {
	for _, p := range l.partitions {
		if p.next < p.written {
			return true
		}
	}
	return false
}

// hasHoles reports whether any offset held no record, as is so after a compaction.
func (l *kafkaLog) hasHoles() bool {
	for _, p := range l.partitions {
		if p.records < p.next {
			return true
		}
	}
	return false
}

// read hands over, in order, the unread records that were there at the last refresh.
func (l *kafkaLog) read(ctx context.Context, take func(*kgo.Record)) error {
	ranges := make(map[int32]logrange.Range, len(l.partitions))
	for number, p := range l.partitions {
		ranges[int32(number)] = logrange.Range{From: p.next, To: p.stable}
	}
	reader := logrange.Reader{Client: l.client, Topic: l.topic, ID: l.id}
	for {
		err := reader.Read(ctx, ranges, func(r *kgo.Record) error {
			if r.Timestamp.IsZero() { // message format v0 has none, which the bridge sends as -1
				r.Timestamp = time.UnixMilli(-1)
			}
			p := l.partitions[r.Partition]
			p.records++
			if p.records == 1 {
				p.oldest = r.Timestamp.UnixMilli()
			}
			take(r)
			return nil
		})
		for number, span := range ranges {
			l.partitions[number].next = span.From
		}
		if !errors.Is(err, kerr.OffsetOutOfRange) {
			return err
		} else if err := l.refresh(ctx); err != nil {
			return err
		}
		overtaken := false
		for number, span := range ranges {
			if start := l.partitions[number].next; start > span.From {
				ranges[number], overtaken = logrange.Range{From: start, To: span.To}, true
			}
		}
		if !overtaken {
			return err
		}
	}
}
