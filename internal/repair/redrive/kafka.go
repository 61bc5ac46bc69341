package redrive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// readKafka reads the topics up to where they end now. It joins no group and commits nothing.
func (d *Desk) readKafka(ctx context.Context, boxes map[string]*box, s *sorter) error {
	client, err := d.kafka.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	for _, topic := range slices.Sorted(maps.Keys(boxes)) {
		err := d.readTopic(ctx, &logrange.Reader{Client: client, Topic: topic, Uncommitted: true}, func(r *kgo.Record) error {
			takeRecord(r, boxes[topic], s)
			return ctx.Err()
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			s.missing(topic)
		case err != nil:
			s.unread(err)
		}
	}
	return nil
}

// readTopic goes on from a partition's new start if retention overtakes it.
func (d *Desk) readTopic(ctx context.Context, reader *logrange.Reader, visit func(*kgo.Record) error) error {
	ranges, err := d.extent(ctx, reader.Topic)
	if err != nil {
		return fmt.Errorf("read the Kafka topic %s: %w", reader.Topic, err)
	}
	for {
		err := reader.Read(ctx, ranges, visit)
		if !errors.Is(err, kerr.OffsetOutOfRange) {
			return err
		}
		now, _ := d.extent(ctx, reader.Topic) // without it, the first error stands
		overtaken := false
		for number, span := range ranges {
			if start := now[number].From; start > span.From {
				ranges[number], overtaken = logrange.Range{From: start, To: span.To}, true
			}
		}
		if !overtaken {
			return err
		}
	}
}

// extent returns each partition's offsets.
func (d *Desk) extent(ctx context.Context, topic string) (map[int32]logrange.Range, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	listed := func(offsets kadm.ListedOffsets, err error) (map[int32]kadm.ListedOffset, error) {
		if err == nil {
			err = offsets.Error()
		}
		return offsets[topic], err
	}
	ends, err := listed(d.admin.ListEndOffsets(ctx, topic))
	if err != nil {
		return nil, err
	}
	starts, err := listed(d.admin.ListStartOffsets(ctx, topic))
	if err != nil {
		return nil, err
	}
	ranges := map[int32]logrange.Range{}
	for number, end := range ends {
		ranges[number] = logrange.Range{From: starts[number].Offset, To: end.Offset}
	}
	return ranges, nil
}

func takeRecord(r *kgo.Record, from *box, s *sorter) {
	piece, err := deadletter.ReadRecord(r)
	if err == nil {
		s.piece(from, piece)
		return
	}
	s.other(&Entry{State: Unreadable, Problem: err.Error(), FoundIn: from.name}, &deadletter.Letter{
		Source: deadletter.Source{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset},
		Time:   r.Timestamp, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp,
	})
}
