package main

import (
	"context"
	"flag"
	"fmt"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	maxReceiving = 20_000
	// maxReceivingFromAfar covers the round trips that a message waits for before its ack arrives.
	maxReceivingFromAfar = 50_000
)

var exactlyOnce = flag.Bool("exactly-once", false, "check that every ack is confirmed")

// kafkaVia adds the place of the timestamp that topicferry's marker has in Kafka.
var kafkaVia = []byte(via + ".tAAAAAAAA")

func toKafka(ctx context.Context, fail context.CancelCauseFunc, client *pubsub.Client, s settings) error {
	producer, err := kgo.NewClient(s.kafkaOptions(
		kgo.SeedBrokers(s.seeds()...), kgo.DefaultProduceTopic(s.kafkaTopic),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	)...)
	if err != nil {
		return err
	}
	defer producer.Close()

	subscriber := client.Subscriber(s.subscription)
	if *synchronous {
		return pullToKafka(ctx, client, producer, subscriber.String())
	}
	schemas, err := openRegistry()
	var latest *codec
	if err == nil && schemas != nil {
		latest, err = schemas.latest(ctx)
	}
	if err != nil {
		return err
	}
	ack := (*pubsub.Message).Ack
	if *exactlyOnce {
		ack = confirmedAck(ctx, fail)
	}
	subscriber.ReceiveSettings.MaxOutstandingMessages = maxReceiving
	if s.endpoint != "" {
		subscriber.ReceiveSettings.MaxOutstandingMessages = maxReceivingFromAfar
	}
	subscriber.ReceiveSettings.MaxOutstandingBytes = -1
	// The callback does not wait for Kafka, which would allow only one record per key and round trip.
	return subscriber.Receive(ctx, func(ctx context.Context, message *pubsub.Message) {
		r := record(message)
		if latest != nil { // The library runs the callbacks of different keys in parallel.
			var err error
			r.Value, err = latest.fromJSON(message.Data)
			if err != nil {
				message.Nack()
				fail(fmt.Errorf("convert: %w", err))
				return
			}
		}
		producer.Produce(ctx, r, func(_ *kgo.Record, err error) {
			if err != nil {
				message.Nack()
				fail(fmt.Errorf("produce: %w", err))
				return
			}
			ack(message)
		})
	})
}

// confirmedAck has one goroutine check every result, since waiting in a callback would hold up its key.
func confirmedAck(ctx context.Context, fail context.CancelCauseFunc) func(*pubsub.Message) {
	results := make(chan *pubsub.AckResult, 10*maxReceiving)
	go func() {
		for result := range results {
			if _, err := result.Get(ctx); err != nil {
				fail(fmt.Errorf("ack: %w", err))
			}
		}
	}()
	return func(message *pubsub.Message) { results <- message.AckWithResult() }
}

func record(message *pubsub.Message) *kgo.Record {
	headers := make([]kgo.RecordHeader, 0, len(message.Attributes)+2)
	for name, value := range message.Attributes {
		headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	headers = append(headers,
		kgo.RecordHeader{Key: "ferry_id", Value: []byte("p." + digest + "." + message.ID)},
		kgo.RecordHeader{Key: "ferry_via", Value: kafkaVia},
	)
	return &kgo.Record{Key: []byte(message.OrderingKey), Value: message.Data, Headers: headers, Timestamp: message.PublishTime}
}
