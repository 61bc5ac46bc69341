package handover

import (
	"context"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// A Connection is a Client with a pool of its own.
type Connection struct {
	*Client
	// Pool repeats no call.
	Pool *pubsub.Pool
}

// Connect reads the credentials of both systems, and connects to each on first use.
func Connect(ctx context.Context, cfg *config.Config, log *zap.Logger) (*Connection, error) {
	kafka, err := kafka.NewDialer(cfg.Kafka, log)
	if err != nil {
		return nil, err
	}
	pool, err := pubsub.Connect(cfg.PubSub)
	if err != nil {
		return nil, err
	}
	client, err := Open(cfg, kafka, pool)
	if err != nil {
		pool.Close()
		return nil, err
	}
	return &Connection{Client: client, Pool: pool}, nil
}

// ConnectPubSub is Connect for a configuration without Kafka. Nothing that would ask Kafka may be called.
func ConnectPubSub(ctx context.Context, cfg *config.Config) (*Connection, error) {
	pool, err := pubsub.Connect(cfg.PubSub)
	if err != nil {
		return nil, err
	}
	conn := patientConn{pool}
	client := &Client{Topics: pubsubpb.NewPublisherClient(conn), Subscriptions: pubsubpb.NewSubscriberClient(conn), cfg: cfg}
	return &Connection{Client: client, Pool: pool}, nil
}

// Close releases the connections to both systems.
func (c *Connection) Close() {
	if c.kafka != nil {
		c.Client.Close()
	}
	c.Pool.Close()
}
