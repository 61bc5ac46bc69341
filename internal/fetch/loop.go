package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/backoff"
)

const (
	// A poll cannot be interrupted, so these are how long a partition can wait to join one.
	longPoll  = 250 * time.Millisecond
	shortPoll = 5 * time.Millisecond

	maxResponseBytes = 8 << 20
	// patience is how many failures in a row go unreported, since a moving leader causes a few.
	patience = 2
)

var retry = backoff.Policy{Initial: 100 * time.Millisecond, Max: 3 * time.Second}

type assigned struct {
	reader      Reader
	leaderEpoch int32
}

type assignment map[Partition]assigned

// A loop fetches from one broker.
type loop struct {
	fetcher    *Fetcher
	broker     *kgo.Broker
	id         int32
	assignment atomic.Pointer[assignment]
	woken      chan struct{}

	adopted   *assignment
	session   session
	slots     map[Partition]*slot // under both spellings: a response has the topic's name or its ID
	inflation float64
	parser    parser
}

func newLoop(f *Fetcher, client *kgo.Client, broker int32) *loop {
	l := &loop{fetcher: f, id: broker, broker: client.Broker(int(broker)), woken: make(chan struct{}, 1), inflation: 1}
	l.parser.decompressor = decompressorOf(client)
	l.assignment.Store(new(assignment))
	return l
}

func (l *loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *loop) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		l.adopt()
		request, soon := l.session.request(time.Now())
		if request == nil {
			select {
			case <-ctx.Done():
			case <-l.woken:
			case <-time.After(longPoll):
			}
			continue
		}
		request.MaxWaitMillis = int32(longPoll.Milliseconds())
		if soon {
			request.MaxWaitMillis = int32(shortPoll.Milliseconds())
		}
		request.MaxBytes = int32(min(max(float64(l.fetcher.limits.Room())/l.inflation, minPartitionBytes), maxResponseBytes))

		err := l.fetch(ctx, request)
		if err == nil {
			failures = 0
			continue
		}
		l.session.reset()
		l.fetcher.topology.Refresh()
		if failures++; failures > patience && ctx.Err() == nil {
			for _, s := range l.session.slots {
				s.reader.Receive(&Page{From: s.asked, Err: err})
			}
		}
		backoff.Sleep(ctx, retry.Delay(failures))
	}
}

func (l *loop) adopt() {
	current := l.assignment.Load()
	if current == l.adopted {
		return
	}
	previous := l.slots
	l.adopted, l.slots, l.session.slots = current, map[Partition]*slot{}, nil
	for partition, a := range *current {
		byName := Partition{Topic: partition.Topic, Number: partition.Number}
		s := previous[byName]
		if s == nil || s.reader != a.reader {
			s = &slot{Partition: partition, inflation: 1, distrusted: Position{Offset: -1}}
		}
		s.assigned, s.notBefore = a, time.Time{}
		l.slots[byName], l.slots[Partition{TopicID: partition.TopicID, Number: partition.Number}] = s, s
		l.session.slots = append(l.session.slots, s)
	}
	slices.SortFunc(l.session.slots, func(a, b *slot) int { return cmp.Compare(a.Topic, b.Topic) })
	l.session.reset()
}

func (l *loop) fetch(ctx context.Context, request *kmsg.FetchRequest) error {
	response, err := request.RequestWith(ctx, l.broker)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	l.fetcher.noteThrottle(l.id, response.ThrottleMillis)
	l.session.advance(response)
	var wire, inflated int
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			s := l.slots[Partition{Topic: topic.Topic, TopicID: topic.TopicID, Number: answer.Partition}]
			if s == nil || !s.inSession {
				continue
			}
			page := l.page(ctx, s, answer)
			if page == nil {
				continue
			}
			s.reader.Receive(page)
			if page.wire > 0 {
				s.inflation, s.lastBatch = float64(page.inflated)/float64(page.wire), page.largestBatch
				wire, inflated = wire+page.wire, inflated+page.inflated
			}
		}
	}
	if wire > 0 {
		l.inflation = float64(inflated) / float64(wire)
	}
	l.parser.forget()
	return nil
}

// page returns nil for a failure that the reader need not hear of yet.
func (l *loop) page(ctx context.Context, s *slot, answer *kmsg.FetchResponseTopicPartition) *Page {
	err := kerr.ErrorForCode(answer.ErrorCode)
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange):
		err = l.explainOutOfRange(ctx, s)
	case err == nil && answer.DivergingEpoch.EndOffset >= 0:
		err = &TruncatedError{End: answer.DivergingEpoch.EndOffset}
	case err == nil:
		s.failures = 0
		return newPage(s, answer, &l.parser)
	}
	s.failures++
	s.notBefore = time.Now().Add(retry.Delay(s.failures))
	l.session.reset() // so that the broker answers for this partition again, even with no news
	if isFinal(err) {
		s.failures = 0
	} else if l.fetcher.topology.Refresh(); s.failures <= patience {
		return nil
	}
	return &Page{From: s.asked, Err: err}
}

func (l *loop) explainOutOfRange(ctx context.Context, s *slot) error {
	const earliest, latest = -2, -1
	start, err := l.listOffset(ctx, s, earliest)
	if err != nil {
		return err
	}
	end, err := l.listOffset(ctx, s, latest)
	switch {
	case err != nil:
		return err
	case s.asked.Offset < start:
		return &GapError{Start: start, End: end}
	case s.asked.Offset > end:
		return &TruncatedError{End: end}
	}
	s.distrusted = s.asked
	return kerr.OffsetOutOfRange
}

func (l *loop) listOffset(ctx context.Context, s *slot, timestamp int64) (int64, error) {
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Partition, p.CurrentLeaderEpoch, p.Timestamp = s.Number, s.leaderEpoch, timestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: s.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}
	response, err := request.RequestWith(ctx, l.broker)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, fmt.Errorf("the broker did not list the offsets of %s/%d", s.Topic, s.Number)
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}
