package deadletter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/pubsub"
)

const (
	// maxWholeRecord is well under the 100 MiB at which a broker drops the connection instead of refusing.
	maxWholeRecord   = 32 << 20
	maxHeaderFraming = 10
	maxDescription   = 4096
	// maxKafkaPart fits a topic with Kafka's default limit. Parts are halved until the topic takes them.
	maxKafkaPart  = 900_000
	minKafkaPart  = 32
	maxPubSubPart = 4_000_000
	partsInFlight = 4
)

// Target is a dead-letter topic: one in Kafka, or the full name of one in Pub/Sub.
type Target struct{ KafkaTopic, PubSubTopic string }

// A Writer writes dead letters. It is safe for concurrent use, and needs only the right to write.
type Writer struct {
	producer  *Producer
	publisher pubsubpb.PublisherClient
	maxRecord int
}

// NewWriter returns a writer, which connects on first use.
func NewWriter(dialer *kafka.Dialer, pool *pubsub.Pool) (*Writer, error) {
	producer, err := NewProducer(dialer)
	if err != nil {
		return nil, err
	}
	return &Writer{producer: producer, publisher: pubsubpb.NewPublisherClient(pool), maxRecord: dialer.RequestBytes(maxWholeRecord)}, nil
}

// Close releases the connections to Kafka. The pool stays open.
func (w *Writer) Close() { w.producer.Close() }

// Write returns nil once the whole letter is durable. After an error, some parts may have been
// written; writing the letter again is harmless. Waiting out an outage is the caller's job.
func (w *Writer) Write(ctx context.Context, to Target, letter Letter) error {
	var err error
	switch {
	case to.KafkaTopic != "":
		err = w.produce(ctx, to.KafkaTopic, &letter)
	case to.PubSubTopic != "":
		err = w.publish(ctx, to.PubSubTopic, &letter)
	default:
		return errors.New("the route has no dead-letter topic")
	}
	if err != nil {
		return fmt.Errorf("write a dead letter to %s%s: %w", to.KafkaTopic, to.PubSubTopic, err)
	}
	return nil
}

// produce finds the topic's limit by trying, since reading it would take another right.
func (w *Writer) produce(ctx context.Context, topic string, l *Letter) error {
	now, place := time.Now(), l.place
	if l.Size()+maxHeaderFraming*len(l.Headers)+maxDescription <= w.maxRecord {
		if err := w.producer.Produce(ctx, l.whole().record(topic, now), place); !produce.IsTooLarge(err) {
			return err
		}
	}
	encoded := l.Marshal()
	for maxPart := min(maxKafkaPart, (len(encoded)+1)/2); ; maxPart /= 2 {
		parts := newSplit(l, encoded, maxPart)
		err := writeParts(ctx, parts.count, func(ctx context.Context, index int) error {
			return w.producer.Produce(ctx, parts.record(index, topic, now), place)
		})
		if !produce.IsTooLarge(err) || maxPart/2 < minKafkaPart {
			return err
		}
	}
}

// place keeps a key's letters, whole or in parts, on one partition of the dead-letter topic.
func (l *Letter) place(partitions int) int32 {
	return int32(xxhash.Sum64String(l.OrderKey()) % uint64(partitions))
}

func (w *Writer) publish(ctx context.Context, topic string, l *Letter) error {
	request := func(message *pubsubpb.PubsubMessage) *pubsubpb.PublishRequest {
		return &pubsubpb.PublishRequest{Topic: topic, Messages: []*pubsubpb.PubsubMessage{message}}
	}
	if message, ok := l.whole().message(); ok && proto.Size(request(message)) <= maxRequest {
		_, err := w.publisher.Publish(ctx, request(message))
		return err
	}
	parts := newSplit(l, l.Marshal(), maxPubSubPart)
	return writeParts(ctx, parts.count, func(ctx context.Context, index int) error {
		message, _ := parts.part(index).message() // a part's attributes always fit
		_, err := w.publisher.Publish(ctx, request(message))
		return err
	})
}

// writeParts sends the first part alone, so that a refusal leaves no stray parts behind.
func writeParts(ctx context.Context, count int, write func(ctx context.Context, index int) error) error {
	if err := write(ctx, 0); err != nil {
		return err
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(partsInFlight)
	next := 1
	for ; next < count && running.Err() == nil; next++ {
		index := next
		group.Go(func() error { return write(running, index) })
	}
	if err := group.Wait(); err != nil || next == count {
		return err
	}
	return ctx.Err()
}
