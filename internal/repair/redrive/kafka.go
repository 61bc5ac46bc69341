package redrive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// readKafka reads the topics up to where they end now. It joins no group and commits nothing.
func (c *Client) readKafka(ctx context.Context, deadLetterQueues map[string]*deadLetterQueue, s *collector) error {
	for _, topic := range slices.Sorted(maps.Keys(deadLetterQueues)) {
		err := c.readTopic(ctx, topic, func(r *kgo.Record) error {
			takeRecord(r, deadLetterQueues[topic], s)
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

func (c *Client) readTopic(ctx context.Context, topic string, visit func(*kgo.Record) error) error {
	asking, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	extents, err := kafka.TopicExtents(asking, c.Kafka, topic)
	if err != nil {
		return fmt.Errorf("read the Kafka topic %s: %w", topic, err)
	}
	reader := logrange.Reader{Client: c.Kafka, Topic: topic, Uncommitted: true, SkipDeleted: true}
	return reader.Read(ctx, logrange.Whole(extents), visit)
}

func takeRecord(r *kgo.Record, from *deadLetterQueue, s *collector) {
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
