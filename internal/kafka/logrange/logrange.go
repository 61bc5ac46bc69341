// Package logrange reads ranges of a Kafka topic to their ends. It joins no group and commits nothing.
//
// It fetches by itself, since a consumer does not say when it has passed offsets that hold no record for it.
// And as it asks only for what is there, it can let a broker take its time without ever waiting at a log's end.
package logrange

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/topology"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	fetchBytes          = 4 << 20
	leastPartitionBytes = 1 << 20
	// remoteWait is what a read from tiered storage may take. Kafka 3.6 and 3.7 give it only the request's own wait.
	remoteWait  = 10 * time.Second
	callTimeout = 30 * time.Second
	// patience is how long a topic may yield nothing although it has records left.
	patience = 30 * time.Second
	// A topic is gone once it has been unknown more often than a lagging broker explains.
	unknownAttempts = 3
)

// ErrRecreated says that the offsets have lost their meaning.
var ErrRecreated = errors.New("the topic was re-created meanwhile")

var (
	errWithheld  = errors.New("the broker returns nothing before the end")
	retryPolicy  = retry.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
	decompressor = kgo.DefaultDecompressor()
)

// A Range is the offsets from From up to, and without, To.
type Range struct{ From, To int64 }

// A Reader reads one topic.
type Reader struct {
	Client *kgo.Client
	Topic  string
	// ID is the incarnation to read. If it is zero, the first one seen is.
	ID [16]byte
	// Uncommitted takes in the records of open and aborted transactions.
	Uncommitted bool

	leaders map[int32]topology.Leader
}

// A final error is one that another attempt would not mend.
type final struct{ error }

// Read calls visit for each record of the ranges, in order within a partition, and holds few at a time.
// It moves each range's From on as it goes, and fails rather than leave a record out:
// with kerr.OffsetOutOfRange if records have been deleted. An error from visit is returned as it is.
func (r *Reader) Read(ctx context.Context, ranges map[int32]Range, visit func(*kgo.Record) error) error {
	for failures, progressed := 0, time.Now(); ; {
		left := unread(ranges)
		if left == 0 {
			return nil
		}
		var refused error
		throttled, err := r.round(ctx, ranges, func(record *kgo.Record) bool {
			refused = visit(record)
			return refused == nil
		})
		if refused != nil {
			return refused
		}
		if throttled || unread(ranges) < left {
			failures, progressed = 0, time.Now()
		} else if failures++; err == nil {
			err = errWithheld
		}
		if err == nil {
			continue
		}
		r.leaders = nil
		lasting, isFinal := errors.AsType[final](err)
		if isFinal {
			err = lasting.error
		}
		gone := errors.Is(err, kerr.UnknownTopicOrPartition) && failures >= unknownAttempts
		if isFinal || gone || time.Since(progressed) > patience {
			return fmt.Errorf("read the Kafka topic %s: %w", r.Topic, err)
		} else if ctx.Err() != nil || failures > 0 && !retry.Sleep(ctx, retryPolicy.Delay(failures)) {
			return fmt.Errorf("read the Kafka topic %s: %w", r.Topic, ctx.Err())
		}
	}
}

func unread(ranges map[int32]Range) (offsets int64) {
	for _, span := range ranges {
		offsets += max(0, span.To-span.From)
	}
	return offsets
}

// errorFor makes final what Kafka does not call retriable, unless the broker does not say what it is.
func errorFor(code int16) error {
	err := kerr.ErrorForCode(code)
	if err == nil || kerr.IsRetriable(err) || errors.Is(err, kerr.UnknownServerError) {
		return err
	}
	return final{err}
}

// round asks each leader once.
func (r *Reader) round(ctx context.Context, ranges map[int32]Range, take func(*kgo.Record) bool) (throttled bool, err error) {
	if r.leaders == nil {
		if err := r.locate(ctx); err != nil {
			return false, err
		}
	}
	// Only a request's first partition may exceed the limit, or come from tiered storage, so they take turns.
	numbers := slices.Collect(maps.Keys(ranges))
	rand.Shuffle(len(numbers), func(i, j int) { numbers[i], numbers[j] = numbers[j], numbers[i] })
	byBroker := map[int32][]kmsg.FetchRequestTopicPartition{}
	for _, number := range numbers {
		if span := ranges[number]; span.From >= span.To {
			continue
		} else if leader, ok := r.leaders[number]; !ok || leader.Broker < 0 {
			err = fmt.Errorf("partition %d: %w", number, kerr.LeaderNotAvailable)
		} else {
			wanted := kmsg.NewFetchRequestTopicPartition()
			wanted.Partition, wanted.CurrentLeaderEpoch, wanted.FetchOffset = number, leader.Epoch, span.From
			byBroker[leader.Broker] = append(byBroker[leader.Broker], wanted)
		}
	}
	for broker, wanted := range byBroker {
		response, failure := r.fetch(ctx, broker, wanted)
		if failure == nil {
			throttled = throttled || response.ThrottleMillis > 0
			failure = r.deliver(response, ranges, take)
		}
		if _, isFinal := errors.AsType[final](failure); isFinal {
			return throttled, failure
		} else if failure != nil {
			err = failure
		}
	}
	return throttled, err
}

// locate also has the client learn the brokers' addresses.
func (r *Reader) locate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &r.Topic}}
	response, err := request.RequestWith(ctx, r.Client)
	if err != nil {
		return err
	} else if len(response.Topics) != 1 {
		return kerr.UnknownTopicOrPartition
	}
	topic := response.Topics[0]
	if err := errorFor(topic.ErrorCode); err != nil {
		return err
	} else if r.ID != [16]byte{} && r.ID != topic.TopicID {
		return final{ErrRecreated}
	}
	r.ID, r.leaders = topic.TopicID, map[int32]topology.Leader{}
	for _, p := range topic.Partitions {
		r.leaders[p.Partition] = topology.Leader{Broker: p.Leader, Epoch: p.LeaderEpoch}
	}
	return nil
}

func (r *Reader) fetch(ctx context.Context, broker int32, wanted []kmsg.FetchRequestTopicPartition) (*kmsg.FetchResponse, error) {
	for i := range wanted {
		wanted[i].PartitionMaxBytes = int32(max(fetchBytes/len(wanted), leastPartitionBytes))
	}
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, fetchBytes, int32(remoteWait.Milliseconds())
	if !r.Uncommitted {
		request.IsolationLevel = 1
	}
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.Topic, TopicID: r.ID, Partitions: wanted}}
	// The client times the request out, and does not count the wait for a throttle.
	raw, err := r.Client.Broker(int(broker)).Request(ctx, topology.Addressed(request, r.ID))
	if err != nil {
		return nil, err
	}
	response := raw.(*kmsg.FetchResponse)
	return response, errorFor(response.ErrorCode)
}

func (r *Reader) deliver(response *kmsg.FetchResponse, ranges map[int32]Range, take func(*kgo.Record) bool) (err error) {
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			span := ranges[answer.Partition]
			if span.From >= span.To {
				continue
			}
			if failure := errorFor(answer.ErrorCode); failure != nil {
				if lasting, isFinal := errors.AsType[final](failure); isFinal {
					return final{fmt.Errorf("partition %d: %w", answer.Partition, lasting.error)}
				}
				err = fmt.Errorf("partition %d: %w", answer.Partition, failure)
				continue
			}
			options := kgo.ProcessFetchPartitionOpts{Offset: span.From, Topic: r.Topic, Partition: answer.Partition}
			if !r.Uncommitted {
				options.IsolationLevel = kgo.ReadCommitted()
			}
			fetched, next := kgo.ProcessFetchPartition(options, answer, decompressor, nil)
			for _, record := range fetched.Records {
				if record.Offset < span.To && !take(record) {
					return final{context.Canceled}
				}
			}
			span.From = max(span.From, min(next, span.To))
			ranges[answer.Partition] = span
			if fetched.Err != nil && span.From < span.To {
				return final{fmt.Errorf("partition %d, offset %d: %w", answer.Partition, span.From, fetched.Err)}
			}
		}
	}
	return err
}
