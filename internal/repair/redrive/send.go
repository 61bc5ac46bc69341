package redrive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping"
)

// A refusal is a failure that is the letter's own fault, so other letters may still pass.
type refusal struct{ error }

var kafkaRefusals = []error{kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.CorruptMessage}

// cureByHand is for a limit that cannot be raised.
const cureByHand = "no redrive can pass that limit, so read it with topicferry dlq show, and have it sent in parts or by reference"

// send writes a letter's record to its destination, as the link would have, but marked as resent.
func (d *Desk) send(ctx context.Context, link *config.Link, l *deadletter.Letter) error {
	record := kgo.Record{Topic: link.KafkaTopic, Key: l.Key, Value: l.Value, Headers: l.Headers, Timestamp: l.Timestamp}
	if l.Direction == config.ToPubSub {
		record.Partition, record.Offset = l.Source.Partition, l.Source.Offset
		return d.publish(ctx, link, l.Source, &record)
	}
	record.Partition = l.Source.SourcePartition
	if err := d.frame(ctx, link, l.Reason, &record); err != nil {
		return err
	}
	// Without its marker, a route in the other direction would take the record for a new one.
	if !mapping.MarkResent(&record) {
		return refusal{errors.New("its record has changed since the bridge translated it")}
	}
	if size := l.Size() + len(record.Value) - len(l.Value); d.kafka.RequestBytes(size) < size {
		return refusal{errors.New("it is larger than any request that the cluster takes; " + cureByHand)}
	}
	decoded := mapping.Decoded{Record: record, OrderingKey: []byte(l.Source.OrderingKey)}
	err := d.producer.Produce(ctx, &record, func(partitions int) int32 {
		placement := link.Route.Kafka.Placement()
		if partition, ok := placement.Partition(&decoded, partitions); ok {
			return partition
		}
		turn := int(xxhash.Sum64String(l.Source.MessageID) >> 33)
		return placement.Spread(turn, turn, partitions)
	})
	if produce.IsTooLarge(err) {
		return refusal{fmt.Errorf("it is too large for the Kafka topic %s; raise its max.message.bytes, and redrive again", link.KafkaTopic)}
	} else if _, expired := errors.AsType[*produce.ExpiredError](err); expired || slices.ContainsFunc(kafkaRefusals, func(refused error) bool { return errors.Is(err, refused) }) {
		return refusal{err}
	}
	return err
}

func (d *Desk) publish(ctx context.Context, link *config.Link, source deadletter.Source, record *kgo.Record) error {
	if err := d.inspect(ctx, link); err != nil {
		return err
	}
	encoding := link.EncoderConfig(d.clusterID, source.TopicID)
	encoding.Resend, encoding.BrokerTime = true, source.BrokerTime
	value, err := d.unframe(ctx, link, record)
	if err != nil {
		return err
	}
	encoded, _, err := mapping.NewEncoder(encoding).AppendUnframed(nil, record, value.Data, value.Note)
	if errors.Is(err, mapping.ErrTooLarge) {
		return refusal{fmt.Errorf("%w; %s", err, cureByHand)}
	} else if err != nil {
		return refusal{err}
	}
	message := new(pubsubpb.PubsubMessage)
	if err := proto.Unmarshal(encoded, message); err != nil {
		return refusal{fmt.Errorf("it makes no valid message: %w", err)}
	}
	err = retryCall(ctx, mayPassInPubSub, func() error {
		_, err := d.publisher.Publish(ctx, &pubsubpb.PublishRequest{Topic: link.PubSubTopic, Messages: []*pubsubpb.PubsubMessage{message}})
		return err
	})
	if refused := status.Convert(err); refused.Code() == codes.InvalidArgument {
		return refusal{errors.New(refused.Message())}
	}
	return err
}

// inspect refuses every letter of a link whose topic could confirm it and yet drop it. It looks once.
func (d *Desk) inspect(ctx context.Context, link *config.Link) error {
	look, _ := d.inspections.LoadOrStore(link, sync.OnceValue(func() error {
		err := retryCall(ctx, mayPassInPubSub, func() error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			_, err := pubsub.Audience(ctx, d.publisher, link.PubSubTopic, "", link.Route.PubSub.AcceptTransforms)
			return err
		})
		if problem.Is(err, problem.Refused) {
			return refusal{err}
		}
		return err
	}))
	return look.(func() error)()
}
