// Package sandbox runs a Kafka cluster and a Pub/Sub server inside the process,
// on loopback, for rehearsals, the demo and tests.
package sandbox

import (
	"fmt"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// Project is the project that the helpers of this package use. The server accepts any.
const Project = "sandbox"

// Options configures both halves. The zero value gives one broker, and free ports.
type Options struct {
	Kafka  []kfake.Opt
	PubSub pubsubd.Options
}

// Sandbox is a running pair of servers. Faults and inspection are on its fields.
type Sandbox struct {
	Kafka  *kfake.Cluster
	PubSub *pubsubd.Server
}

// Start starts both servers.
func Start(options Options) (*Sandbox, error) {
	kafka, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, options.Kafka...)...)
	if err != nil {
		return nil, fmt.Errorf("start the sandbox's Kafka: %w", err)
	}
	pubsub, err := pubsubd.Start(options.PubSub)
	if err != nil {
		kafka.Close()
		return nil, err
	}
	return &Sandbox{Kafka: kafka, PubSub: pubsub}, nil
}

// Close stops both servers.
func (s *Sandbox) Close() {
	s.PubSub.Close()
	if s.Kafka != nil {
		s.Kafka.Close()
	}
}

// KafkaBrokers returns the bootstrap addresses.
func (s *Sandbox) KafkaBrokers() []string { return s.Kafka.ListenAddrs() }

// PubSubAddr returns the value for PUBSUB_EMULATOR_HOST.
func (s *Sandbox) PubSubAddr() string { return s.PubSub.Addr() }

// CreateKafkaTopic creates a Kafka topic with default settings.
func (s *Sandbox) CreateKafkaTopic(topic string, partitions int32) error {
	if err := s.Kafka.CreateTopic(topic, partitions, nil); err != nil {
		return fmt.Errorf("create Kafka topic %s: %w", topic, err)
	}
	return nil
}

// CreatePubSubTopic creates a Pub/Sub topic. It keeps nothing until it has a subscription.
func (s *Sandbox) CreatePubSubTopic(topic string) error {
	return s.PubSub.CreateTopic(&pubsubpb.Topic{Name: TopicName(topic)})
}

// CreateSubscription creates a pull subscription with message ordering.
// For other settings, call s.PubSub.CreateSubscription.
func (s *Sandbox) CreateSubscription(subscription, topic string) error {
	return s.PubSub.CreateSubscription(&pubsubpb.Subscription{
		Name:                  SubscriptionName(subscription),
		Topic:                 TopicName(topic),
		EnableMessageOrdering: true,
	})
}

// TopicName returns the full name of a topic in Project. A full name passes unchanged.
func TopicName(id string) string { return fullName("topics", id) }

// SubscriptionName returns the full name of a subscription in Project. A full name passes unchanged.
func SubscriptionName(id string) string { return fullName("subscriptions", id) }

// SnapshotName returns the full name of a snapshot in Project. A full name passes unchanged.
func SnapshotName(id string) string { return fullName("snapshots", id) }

func fullName(collection, id string) string {
	if strings.HasPrefix(id, "projects/") {
		return id
	}
	return "projects/" + Project + "/" + collection + "/" + id
}
