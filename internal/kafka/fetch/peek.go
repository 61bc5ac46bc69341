package fetch

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

// remoteWait is what a read from tiered storage may take. Kafka 3.6 and 3.7 give it only the request's own wait.
const remoteWait = 5 * time.Second

// Peeked is one record of a log, and the log's bounds.
type Peeked struct {
	Anchor
	Time                 time.Time
	Epoch                int32
	Start, HighWatermark int64
	// Found is false, and only the bounds are set, if there is no such record.
	Found bool
}

// Peek reads the first record at or after an offset, committed or not. It may be a transaction's marker.
// After an error it is worth trying again.
func (f *Fetcher) Peek(ctx context.Context, p Partition, offset int64) (Peeked, error) {
	return askLeader(f, p, func(r replica) (Peeked, error) { return r.peek(ctx, max(offset, 0)) })
}

func (r replica) peek(ctx context.Context, offset int64) (Peeked, error) {
	for wait := time.Duration(0); ; {
		answer, err := r.oneBatch(ctx, offset, wait)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			start, end, err := r.bounds(ctx)
			if err != nil || offset >= end {
				return Peeked{Start: start, HighWatermark: end}, err
			} else if offset >= start {
				return Peeked{}, errUnsettled
			}
			offset = start
			continue
		} else if err != nil {
			return Peeked{}, err
		}
		peeked := Peeked{Start: max(answer.LogStartOffset, 0), HighWatermark: answer.HighWatermark}
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: offset, Topic: r.Topic, Partition: r.Number}
		parsed, next := kgo.ProcessFetchPartition(options, answer, decompressorOf(r.client), nil)
		switch {
		case len(parsed.Records) > 0:
			peeked.Anchor, peeked.Time, peeked.Found = AnchorOf(parsed.Records[0]), parsed.Records[0].Timestamp, true
			peeked.Epoch = parsed.Records[0].LeaderEpoch
			return peeked, nil
		case parsed.Err != nil:
			return Peeked{}, parsed.Err
		case max(offset, next) >= answer.HighWatermark:
			return peeked, nil
		case next > offset: // compaction has emptied the batch
			offset = next
		case wait == 0:
			wait = remoteWait
		default:
			return Peeked{}, ErrWithheld
		}
	}
}

// oneBatch relies on a broker's sending the first batch whatever the limits.
func (r replica) oneBatch(ctx context.Context, offset int64, wait time.Duration) (*kmsg.FetchResponseTopicPartition, error) {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = r.Number, r.leader.Epoch, offset, 1
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, 1, int32(wait.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.Topic, TopicID: r.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	for {
		raw, err := r.broker().Request(ctx, topology.Addressed(request, r.TopicID))
		if err != nil {
			return nil, err
		}
		response := raw.(*kmsg.FetchResponse)
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return nil, err
		}
		if len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1 {
			answer := &response.Topics[0].Partitions[0]
			return answer, kerr.ErrorForCode(answer.ErrorCode)
		}
		// A throttled answer is empty, and franz-go holds the next request back for as long as it says.
		if response.ThrottleMillis <= 0 {
			return nil, kafka.ErrUnanswered
		}
	}
}
