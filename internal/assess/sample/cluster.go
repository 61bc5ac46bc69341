// Package sample looks into Kafka topics without leaving a trace: it joins no group and commits nothing.
// It keeps measurements of the records that it reads, and exposes no key or value.
package sample

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

const (
	// retryTimeout keeps one dead broker from using up the time for all the others.
	retryTimeout     = 5 * time.Second
	maxResponseBytes = 8 << 20
	maxBatchBytes    = 128 << 20
)

// Cluster is a connection to Kafka, and the topics that it had at first.
type Cluster struct {
	*fetch.Cluster
	ID string
}

// Open connects, and lists the topics that the caller may describe.
func Open(ctx context.Context, kafka *kafka.Dialer) (*Cluster, error) {
	limits := fetch.Limits{Room: func() int64 { return maxResponseBytes }, MaxBatch: maxBatchBytes}
	cluster, err := fetch.Open(ctx, kafka, limits, kgo.RetryTimeout(retryTimeout))
	if err != nil {
		return nil, err
	}
	return &Cluster{Cluster: cluster, ID: cluster.View.ClusterID}, nil
}

// Topics returns the topics' names, sorted.
func (c *Cluster) Topics() []string { return slices.Sorted(maps.Keys(c.View.Topics)) }

// Why says in a few words why a topic's records, offsets or settings could not be had.
func Why(err error) string {
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.GroupAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
		return "Kafka does not allow it to this identity"
	case errors.Is(err, context.DeadlineExceeded):
		return "the time ran out"
	case errors.Is(err, kerr.LeaderNotAvailable), errors.Is(err, fetch.ErrNoLeader):
		return "a partition has no leader"
	default:
		return err.Error()
	}
}
