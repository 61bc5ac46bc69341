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
func (c *Client) readKafka(ctx context.Context, queues map[string]*deadLetterQueue, found *collector) error {
	for _, topic := range slices.Sorted(maps.Keys(queues)) {
		err := c.readTopic(ctx, topic, func(r *kgo.Record) error {
			takeRecord(r, queues[topic], found)
			return ctx.Err()
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			found.missing(topic)
		case err != nil:
			found.unread(err)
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

func takeRecord(r *kgo.Record, from *deadLetterQueue, found *collector) {
	piece, err := deadletter.ReadRecord(r)
	if err == nil {
		found.piece(from, piece)
		return
	}
	found.other(&Entry{State: Unreadable, Problem: err.Error(), FoundIn: from.name}, &deadletter.Letter{
		Source: deadletter.Source{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset},
		Time:   r.Timestamp, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp,
	})
}
