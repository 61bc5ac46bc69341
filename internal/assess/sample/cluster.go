// Package sample looks into Kafka topics without leaving a trace: it joins no group and commits nothing.
// It keeps measurements of the records that it reads, and exposes no key or value.
package sample

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

const (
	// retryTimeout keeps one dead broker from using up the time for all the others.
	retryTimeout     = 5 * time.Second
	maxResponseBytes = 8 << 20
	maxBatchBytes    = 128 << 20
)

// Cluster is a connection to Kafka, and the topics that it had at first.
type Cluster struct {
	Client *kgo.Client
	*topology.View
}

// Open connects, and lists the topics that the caller may describe.
func Open(ctx context.Context, dialer *kafka.Dialer) (*Cluster, error) {
	client, err := dialer.Client(kgo.RetryTimeout(retryTimeout), kgo.MaxDecompressBatchBytes(maxBatchBytes),
		kgo.BrokerMaxReadBytes(1<<30))
	if err != nil {
		return nil, err
	}
	view, err := topology.Look(ctx, client)
	if err != nil {
		client.Close()
		return nil, err
	}
	return &Cluster{Client: client, View: view}, nil
}

// Close releases the connections.
func (c *Cluster) Close() { c.Client.Close() }
