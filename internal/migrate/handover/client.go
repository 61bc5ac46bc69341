// Package handover is what cutover and rollback share: which subscriptions a consumer group has,
// where the group stands in Kafka, its stored phase, and the identity of records on both sides.
// Replay and snapshot use its connection and its reading of Kafka too.
package handover

import (
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
)

const (
	// callTimeout is how long one call to either system may go unanswered.
	callTimeout  = 30 * time.Second
	callAttempts = 6
)

var callRetry = retry.Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second}

// Client reaches both systems for one configuration.
type Client struct {
	Admin *kadm.Client
	// Topics and Subscriptions repeat a unary call through a short outage, so a create may meet its own first attempt.
	Topics        pubsubpb.PublisherClient
	Subscriptions pubsubpb.SubscriberClient

	cfg    *config.Config
	dialer *kafka.Dialer
	kafka  *kgo.Client
	store  *state.Store
}

// Open connects on first use. pubsub stays the caller's to close.
func Open(cfg *config.Config, kafka *kafka.Dialer, pubsub grpc.ClientConnInterface) (*Client, error) {
	client, err := kafka.Client(kgo.MetadataMinAge(100 * time.Millisecond))
	if err != nil {
		return nil, err
	}
	store, err := state.Open(kafka, cfg.Kafka, state.Handovers.Kind)
	if err != nil {
		client.Close()
		return nil, err
	}
	conn := patientConn{pubsub}
	return &Client{
		Admin: kadm.NewClient(client), Topics: pubsubpb.NewPublisherClient(conn), Subscriptions: pubsubpb.NewSubscriberClient(conn),
		cfg: cfg, dialer: kafka, kafka: client, store: store,
	}, nil
}

// Close releases the connections to Kafka.
func (c *Client) Close() {
	c.store.Close()
	c.kafka.Close()
}

type patientConn struct{ grpc.ClientConnInterface }

func (c patientConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		err := c.ClientConnInterface.Invoke(limited, method, request, reply, options...)
		cancel()
		if !IsOutage(err) || attempt == callAttempts || !retry.Sleep(ctx, callRetry.Delay(attempt)) {
			return err
		}
	}
}

// IsOutage reports whether a call to Pub/Sub may pass if it is repeated.
func IsOutage(err error) bool {
	switch status.Code(err) {
	case codes.Unavailable, codes.Internal, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted:
		return true
	default:
		return false
	}
}
