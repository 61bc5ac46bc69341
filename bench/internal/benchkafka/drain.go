package benchkafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Drain reads every record of a Stored topic that nobody writes to any more, and then deletes them.
func (c *Cluster) Drain(ctx context.Context, topic string, each func(*kgo.Record)) error {
	starts, startErr := c.admin.ListStartOffsets(ctx, topic)
	ends, endErr := c.admin.ListEndOffsets(ctx, topic)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return fmt.Errorf("list the offsets of %s: %w", topic, err)
	}
	var unread int64
	ends.Each(func(end kadm.ListedOffset) { unread += end.Offset - starts[topic][end.Partition].Offset })
	consumer, err := c.NewClient(kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for unread > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", topic, err)
		}
		fetches.EachRecord(each)
		unread -= int64(fetches.NumRecords())
	}
	deleted, err := c.admin.DeleteRecords(ctx, ends.Offsets())
	if err = errors.Join(err, deleted.Error()); err != nil {
		return fmt.Errorf("empty %s: %w", topic, err)
	}
	return nil
}
