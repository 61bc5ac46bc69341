package kafka

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// In a ListOffsets request, negative timestamps name the two ends of a log.
const (
	latest, earliest               = -1, -2
	readUncommitted, readCommitted = 0, 1
)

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

// OffsetsAt returns, by partition, the first offset whose timestamp is not before a time, or else the high watermark.
func OffsetsAt(ctx context.Context, client *kgo.Client, topic string, at time.Time) ([]int64, error) {
	extents, err := TopicExtents(ctx, client, topic, at)
	var offsets []int64
	for _, extent := range extents {
		offsets = append(offsets, extent.Firsts[0].Offset)
	}
	return offsets, err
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
	// The high watermark comes first. Records that arrive between the questions then neither look like
	// an open transaction, nor are passed over by a search for a time that found nothing.
	watermarks := listOffsets(ctx, client, counts, readUncommitted, latest)
	var starts, ends map[string][]listed
	firsts := make([]map[string][]listed, len(times))
	var asking sync.WaitGroup
	asking.Go(func() { starts = listOffsets(ctx, client, counts, readUncommitted, earliest) })
	asking.Go(func() { ends = listOffsets(ctx, client, counts, readCommitted, latest) })
	for i, at := range times {
		asking.Go(func() { firsts[i] = listOffsets(ctx, client, counts, readUncommitted, max(at.UnixMilli(), 0)) })
	}
	asking.Wait()

	extents := make(map[string][]Extent, len(counts))
	for topic, count := range counts {
		for number := range count {
			start, end, watermark := starts[topic][number], ends[topic][number], watermarks[topic][number]
			e := Extent{Start: max(start.Offset, 0), Err: cmp.Or(watermark.err, end.err, start.err)}
			e.StableEnd = max(end.Offset, e.Start)
			e.HighWatermark = max(watermark.Offset, e.StableEnd)
			for _, listing := range firsts {
				first := listing[topic][number]
				if first.Offset < 0 {
					first.Stamp = Stamp{Offset: max(watermark.Offset, e.Start), Millis: -1}
				}
				e.Firsts, e.Err = append(e.Firsts, first.Stamp), cmp.Or(e.Err, first.err)
			}
			if e.Err != nil {
				e = Extent{Err: e.Err}
			}
			extents[topic] = append(extents[topic], e)
		}
	}
	return extents
}

// listed is a broker's answer for one partition.
type listed struct {
	Stamp
	err error
}

// listOffsets does without kadm, which gives up on every topic when one is forbidden.
func listOffsets(ctx context.Context, client *kgo.Client, counts map[string]int, isolation int8, millis int64) map[string][]listed {
	if len(counts) == 0 {
		return nil
	}
	answers := make(map[string][]listed, len(counts))
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolation
	for name, count := range counts {
		answers[name] = slices.Repeat([]listed{{err: ErrUnanswered}}, count)
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for number := range int32(count) {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = number, millis
			topic.Partitions = append(topic.Partitions, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	set := func(topic string, number int32, answer listed) {
		if number >= 0 && int(number) < len(answers[topic]) {
			answers[topic][number] = answer
		}
	}
	for _, shard := range client.RequestSharded(ctx, request) {
		if response, ok := shard.Resp.(*kmsg.ListOffsetsResponse); ok && shard.Err == nil {
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					set(topic.Topic, p.Partition, listed{Stamp{p.Offset, p.Timestamp}, kerr.ErrorForCode(p.ErrorCode)})
				}
			}
		} else if asked, ok := shard.Req.(*kmsg.ListOffsetsRequest); ok {
			for _, topic := range asked.Topics {
				for _, p := range topic.Partitions {
					set(topic.Topic, p.Partition, listed{err: cmp.Or(shard.Err, ErrUnanswered)})
				}
			}
		}
	}
	return answers
}
