package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"cloud.google.com/go/pubsub/v2"
	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	maxPublishing = 50_000
	lanes         = 16
)

var orderingKeys = map[string]func(*kgo.Record) string{
	"none": func(*kgo.Record) string { return "" },
	"key":  func(r *kgo.Record) string { return string(r.Key) },
	"lanes": func(r *kgo.Record) string {
		return r.Topic + "/" + strconv.Itoa(int(r.Partition)) + "/" + strconv.Itoa(int(xxhash.Sum64(r.Key)%lanes))
	},
}

func toPubSub(ctx context.Context, fail context.CancelCauseFunc, client *pubsub.Client, s settings) error {
	orderingKey, known := orderingKeys[s.ordering]
	if !known {
		return fmt.Errorf("unknown ordering %q", s.ordering)
	}
	consumer, err := kgo.NewClient(s.kafkaOptions(
		kgo.SeedBrokers(s.seeds()...), kgo.ConsumeTopics(s.kafkaTopic), kgo.ConsumerGroup(s.group),
		kgo.DisableAutoCommit(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)...)
	if err != nil {
		return err
	}
	defer consumer.Close()

	publisher := client.Publisher(s.topic)
	publisher.EnableMessageOrdering = s.ordering != "none"
	publisher.PublishSettings.CountThreshold = 1000
	publisher.PublishSettings.ByteThreshold = 5_000_000 // so that the count is what ends a batch
	publisher.PublishSettings.NumGoroutines = 100 * connections
	publisher.PublishSettings.FlowControlSettings = pubsub.FlowControlSettings{
		MaxOutstandingMessages: maxPublishing, MaxOutstandingBytes: -1, LimitExceededBehavior: pubsub.FlowControlBlock,
	}

	// One goroutine checks every result, which is far cheaper than one for each.
	results := make(chan *pubsub.PublishResult, 2*maxPublishing)
	defer close(results)
	go func() {
		for result := range results {
			if _, err := result.Get(ctx); err != nil {
				fail(fmt.Errorf("publish: %w", err))
			}
		}
	}()

	publish := func(r *kgo.Record) {
		results <- publisher.Publish(ctx, &pubsub.Message{Data: r.Value, Attributes: attributes(r), OrderingKey: orderingKey(r)})
	}
	schemas, err := openRegistry()
	if err != nil {
		return err
	} else if schemas != nil {
		return convertAll(ctx, consumer, schemas, publish)
	}
	for {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("fetch: %w", err)
		}
		fetches.EachRecord(publish)
	}
}

// convertAll gives each partition a goroutine, which is as parallel as the order of its keys allows.
func convertAll(ctx context.Context, consumer *kgo.Client, schemas *registry, publish func(*kgo.Record)) error {
	workers, ctx := errgroup.WithContext(ctx)
	queues := map[int32]chan []*kgo.Record{}
	work := func(queue <-chan []*kgo.Record) (err error) {
		for records := range queue {
			for _, r := range records {
				r.Value, err = schemas.toJSON(ctx, r.Value)
				if err != nil {
					return fmt.Errorf("convert: %w", err)
				}
				publish(r)
			}
		}
		return nil
	}
	for {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			for _, queue := range queues {
				close(queue)
			}
			return cmp.Or(workers.Wait(), fmt.Errorf("fetch: %w", err))
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if queues[p.Partition] == nil {
				queue := make(chan []*kgo.Record, 1)
				queues[p.Partition] = queue
				workers.Go(func() error { return work(queue) })
			}
			select {
			case queues[p.Partition] <- p.Records:
			case <-ctx.Done():
			}
		})
	}
}

func attributes(r *kgo.Record) map[string]string {
	partition, offset := strconv.Itoa(int(r.Partition)), strconv.FormatInt(r.Offset, 10)
	attributes := make(map[string]string, 7+len(r.Headers))
	for _, header := range r.Headers {
		attributes[header.Key] = string(header.Value)
	}
	attributes["key"] = string(r.Key)
	attributes["kafka.topic"] = r.Topic
	attributes["kafka.partition"] = partition
	attributes["kafka.offset"] = offset
	attributes["kafka.timestamp"] = strconv.FormatInt(r.Timestamp.UnixMilli(), 10)
	attributes["ferry_id"] = "k." + digest + "." + partition + "." + offset
	attributes["ferry_via"] = via
	return attributes
}
