package kafka

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// In place of a time in milliseconds, these name the two ends of a log.
const (
	Latest   = -1
	Earliest = -2
)

const readUncommitted, readCommitted = 0, 1

// An Extent is the offsets that a partition holds. Start <= StableEnd <= HighWatermark.
type Extent struct {
	// Start is the first offset that has not been deleted.
	Start int64
	// StableEnd is where a read-committed consumer stops: Kafka's last stable offset.
	StableEnd int64
	// HighWatermark is the offset after the last replicated record.
	HighWatermark int64
	// Firsts has the first record at or after each time that was asked about.
	Firsts []Stamp
	// Err says why the rest is zero.
	Err error
}

// A Stamp is a record's offset and its timestamp in milliseconds. Where a log has no such record, it is the log's
// high watermark and -1.
type Stamp struct{ Offset, Millis int64 }

// OpenTransaction reports whether a transaction hides the end of the log from read-committed consumers.
func (e Extent) OpenTransaction() bool { return e.HighWatermark > e.StableEnd }

// TopicExtents returns the extent of each partition that a topic has at present, by number. It fails if one does.
func TopicExtents(ctx context.Context, client *kgo.Client, topic string, times ...time.Time) ([]Extent, error) {
	described, err := DescribeTopic(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	extents := Extents(ctx, client, map[string]int{topic: len(described.Partitions)}, times...)[topic]
	if err := FirstErr(extents); err != nil {
		return nil, err
	}
	return extents, nil
}

// FirstErr returns the error of the first extent that has one.
func FirstErr(extents []Extent) (err error) {
	for _, extent := range extents {
		err = cmp.Or(err, extent.Err)
	}
	return err
}

// Extents measures topics whose numbers of partitions the caller knows. The result has every one of those partitions,
// by number. Each fails by itself, so one without a leader does not hide the others.
func Extents(ctx context.Context, client *kgo.Client, counts map[string]int, times ...time.Time) map[string][]Extent {
	var all []topicPartition
	for topic, count := range counts {
		for number := range int32(count) {
			all = append(all, topicPartition{topic, number})
		}
	}
	// The high watermark comes first. Records that arrive between the questions then neither look like
	// an open transaction, nor are passed over by a search for a time that found nothing.
	watermarks := listOffsets(ctx, client, all, readUncommitted, Latest)
	var starts, ends map[topicPartition]listed
	firsts := make([]map[topicPartition]listed, len(times))
	var asking sync.WaitGroup
	asking.Go(func() { starts = listOffsets(ctx, client, all, readUncommitted, Earliest) })
	asking.Go(func() { ends = listOffsets(ctx, client, all, readCommitted, Latest) })
	for i, at := range times {
		asking.Go(func() { firsts[i] = listOffsets(ctx, client, all, readUncommitted, max(at.UnixMilli(), 0)) })
	}
	asking.Wait()

	extents := make(map[string][]Extent, len(counts))
	for _, p := range all {
		start, end, watermark := starts[p], ends[p], watermarks[p]
		e := Extent{Start: max(start.Offset, 0), Err: cmp.Or(watermark.err, end.err, start.err)}
		e.StableEnd = max(end.Offset, e.Start)
		e.HighWatermark = max(watermark.Offset, e.StableEnd)
		for _, listing := range firsts {
			first := listing[p]
			if first.Offset < 0 {
				first.Stamp = Stamp{Offset: max(watermark.Offset, e.Start), Millis: -1}
			}
			e.Firsts, e.Err = append(e.Firsts, first.Stamp), cmp.Or(e.Err, first.err)
		}
		if e.Err != nil {
			e = Extent{Err: e.Err}
		}
		extents[p.topic] = append(extents[p.topic], e)
	}
	return extents
}

// ListOffset takes one request to find a partition's start (Earliest), its high watermark (Latest),
// or its first record at or after a time. The offset is -1 if there is no such record.
func ListOffset(ctx context.Context, client *kgo.Client, topic string, number int32, millis int64) (Stamp, error) {
	p := topicPartition{topic, number}
	answer := listOffsets(ctx, client, []topicPartition{p}, readUncommitted, millis)[p]
	return answer.Stamp, answer.err
}

type topicPartition struct {
	topic  string
	number int32
}

// listed is a broker's answer for one partition.
type listed struct {
	Stamp
	err error
}

// listOffsets does without kadm, which gives up on every topic when one is forbidden.
// A topic's partitions must be adjacent.
func listOffsets(ctx context.Context, client *kgo.Client, all []topicPartition, isolation int8, millis int64) map[topicPartition]listed {
	if len(all) == 0 {
		return nil
	}
	answers := make(map[topicPartition]listed, len(all))
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolation
	for i, p := range all {
		answers[p] = listed{err: ErrUnanswered}
		if i == 0 || all[i-1].topic != p.topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic})
		}
		topic, wanted := &request.Topics[len(request.Topics)-1], kmsg.NewListOffsetsRequestTopicPartition()
		wanted.Partition, wanted.Timestamp = p.number, millis
		topic.Partitions = append(topic.Partitions, wanted)
	}
	for _, shard := range client.RequestSharded(ctx, request) {
		if response, ok := shard.Resp.(*kmsg.ListOffsetsResponse); ok && shard.Err == nil {
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					answer := listed{Stamp{p.Offset, p.Timestamp}, kerr.ErrorForCode(p.ErrorCode)}
					answers[topicPartition{topic.Topic, p.Partition}] = answer
				}
			}
		} else if asked, ok := shard.Req.(*kmsg.ListOffsetsRequest); ok {
			for _, topic := range asked.Topics {
				for _, p := range topic.Partitions {
					answers[topicPartition{topic.Topic, p.Partition}] = listed{err: cmp.Or(shard.Err, ErrUnanswered)}
				}
			}
		}
	}
	return answers
}
