package sandbox

import (
	"errors"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// A standalone Kafka starts with this topic, and gives so many partitions to each that a producer asks for.
const (
	FirstTopic = "orders"
	Partitions = 4
)

// Standalone describes the servers that a user rehearses on. A port of 0 picks a free one.
type Standalone struct {
	PubSubPort, KafkaPort int
	WithKafka             bool
}

// Start starts a rough Pub/Sub. The sandbox's Kafka is nil unless it was asked for.
func (o Standalone) Start() (*Sandbox, error) {
	pubsub, err := pubsubd.Start(pubsubd.Options{Rough: true, Port: o.PubSubPort})
	if err != nil {
		return nil, cannotListen(err, "Pub/Sub", o.PubSubPort, "--port")
	}
	s := &Sandbox{PubSub: pubsub}
	if !o.WithKafka {
		return s, nil
	}
	s.Kafka, err = kfake.NewCluster(kfake.Ports(o.KafkaPort),
		kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(Partitions), kfake.SeedTopics(Partitions, FirstTopic))
	if err != nil {
		pubsub.Close()
		return nil, cannotListen(err, "Kafka", o.KafkaPort, "--kafka-port")
	}
	return s, nil
}

func cannotListen(err error, server string, port int, flag string) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return problem.New(problem.Refused, "cannot serve %s on 127.0.0.1:%d: the port is in use", server, port).
			WithCure("stop what listens there, or choose another port with %s", flag)
	}
	return problem.New(problem.Refused, "cannot serve %s: %w", server, err).WithCure("choose another port with %s", flag)
}
