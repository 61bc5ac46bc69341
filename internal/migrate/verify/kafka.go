package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/retry"
)

// A kafkaLog reads one topic's committed records. It joins no group and commits nothing.
type kafkaLog struct {
	client *kgo.Client
	topic  string
	id     [16]byte
	// hop is how markers name the topic.
	hop        string
	partitions []*logPartition
	policy     cleanupPolicy
}

type logPartition struct {
	// start and end bound the records that were there, and decided, when the comparison began.
	start, end int64
	// stable is where a reader can get to now. highWater is further while a transaction is open.
	stable, highWater int64
	// highWaterAtStart is beyond end if a transaction was open then.
	highWaterAtStart int64
	// from is where reading began.
	from, next int64
	records    int64
	// oldest is the timestamp of the first record read.
	oldest int64
}

// cleanupPolicy is how a topic loses records.
type cleanupPolicy struct {
	// err says why the rest is unknown.
	err                      error
	compacted                bool
	retention, tombstoneLife time.Duration
}

// openLog fixes the topic's end point.
func openLog(ctx context.Context, client *kgo.Client, clusterID, topic string) (*kafkaLog, error) {
	l := &kafkaLog{client: client, topic: topic, hop: hop("kafka/" + clusterID + "/" + topic)}
	if err := l.refresh(ctx); err != nil {
		return nil, err
	}
	for _, p := range l.partitions {
		p.end, p.highWaterAtStart = p.stable, p.highWater
	}
	l.policy = l.readPolicy(ctx)
	return l, nil
}

// hasStuckTransaction reports a transaction that has been open since the comparison began.
// It hides the committed records behind it, from the bridge too.
func (l *kafkaLog) hasStuckTransaction() bool {
	return slices.ContainsFunc(l.partitions, func(p *logPartition) bool { return p.stable < p.highWaterAtStart })
}

// refresh looks up how far each partition goes now.
func (l *kafkaLog) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	failures := 0
	err := retryPolicy.Do(ctx, func(err error) bool {
		failures++
		// A lagging broker may not know the topic yet, but one that stays unknown is gone.
		gone := errors.Is(err, kerr.UnknownTopicOrPartition) && failures > 2
		return !gone && (retry.TransientKafka(err) || errors.Is(err, kafka.ErrUnanswered))
	}, func() error { return l.describe(ctx) })
	if err != nil {
		return fmt.Errorf("describe the Kafka topic %s: %w", l.topic, err)
	}
	return nil
}

var retryPolicy = retry.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}

func (l *kafkaLog) describe(ctx context.Context) error {
	topic, err := kafka.DescribeTopic(ctx, l.client, l.topic)
	if err != nil {
		return err
	} else if l.partitions != nil && topic.ID != l.id {
		return logrange.ErrRecreated
	}
	extents := kafka.Extents(ctx, l.client, map[string]int{l.topic: len(topic.Partitions)})[l.topic]
	if err := kafka.FirstErr(extents); err != nil {
		return err
	}
	l.id = topic.ID
	for number, extent := range extents {
		if number == len(l.partitions) {
			l.partitions = append(l.partitions, &logPartition{})
		}
		l.partitions[number].stable, l.partitions[number].highWater = extent.StableEnd, extent.HighWatermark
		l.moveStart(int32(number), extent.Start)
	}
	return nil
}

// moveStart has a partition begin anew if its start is past what has been read: at first,
// or because retention has overtaken the reading.
func (l *kafkaLog) moveStart(partition int32, start int64) {
	if p := l.partitions[partition]; p.next < start {
		p.start, p.from, p.next, p.records = start, start, start, 0
	}
}

func (l *kafkaLog) readPolicy(ctx context.Context) cleanupPolicy {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	settings := kafka.TopicSettings(ctx, l.client, l.topic, kafka.CleanupPolicy, kafka.RetentionMillis, kafka.TombstoneMillis)
	return cleanupPolicy{
		err: settings.Err, compacted: settings.Compacts(), retention: settings.Retention(),
		tombstoneLife: settings.Duration(kafka.TombstoneMillis, 24*time.Hour),
	}
}

// skipTo leaves out the records before the first whose timestamp is that late.
func (l *kafkaLog) skipTo(ctx context.Context, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	extents, err := kafka.TopicExtents(ctx, l.client, l.topic, since)
	if err != nil {
		return fmt.Errorf("look up a time in the Kafka topic %s: %w", l.topic, err)
	}
	for number, p := range l.partitions {
		if number < len(extents) && extents[number].Firsts[0].Offset > p.next {
			p.next = min(extents[number].Firsts[0].Offset, p.end)
			p.from = p.next
		}
	}
	return nil
}

// blocked reports whether an open transaction hides records that were written by the last refresh.
func (l *kafkaLog) blocked() bool {
	return slices.ContainsFunc(l.partitions, func(p *logPartition) bool { return p.next < p.highWater })
}

// hasHoles reports whether any offset held no record, as is so after a compaction.
func (l *kafkaLog) hasHoles() bool {
	return slices.ContainsFunc(l.partitions, func(p *logPartition) bool { return p.records < p.next })
}

// read hands over, in order, the unread records that were there at the last refresh.
func (l *kafkaLog) read(ctx context.Context, share weight, take func(*kgo.Record)) error {
	ranges := make(map[int32]logrange.Range, len(l.partitions))
	for number, p := range l.partitions {
		ranges[int32(number)] = logrange.Range{From: p.next, To: p.stable}
	}
	reader := logrange.Reader{
		Client: l.client, Topic: l.topic, ID: l.id, SkipDeleted: true, Skipped: l.moveStart,
		ResponseBytes: int(max(share, leastWork).of(responseBytes)),
	}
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
	return err
}
