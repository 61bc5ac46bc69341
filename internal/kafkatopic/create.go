// Package kafkatopic creates Kafka topics that survive the loss of a broker.
package kafkatopic

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// SafeReplicas lets a topic lose one broker while another is being restarted.
	SafeReplicas  = 3
	brokersChoice = -1
)

// Spec describes a topic to create.
type Spec struct {
	Name string
	// Partitions is left to the broker if it is zero.
	Partitions int32
	// Replicas, if it is zero, is SafeReplicas or as many as there are brokers, or the broker's default if that is higher.
	Replicas int16
	Configs  map[string]string
}

// Create makes a topic unless it exists.
func Create(ctx context.Context, client *kgo.Client, spec Spec) error {
	admin := kadm.NewClient(client)
	partitions, replicas := cmp.Or(spec.Partitions, brokersChoice), spec.Replicas
	configs := map[string]*string{}
	if replicas == 0 {
		var err error
		replicas, err = chooseReplicas(ctx, admin, spec.Name)
		if err != nil {
			return err
		}
		if replicas == SafeReplicas { // A broker whose default is lower also lets one replica confirm a write.
			configs["min.insync.replicas"] = new("2")
		}
	}
	for key, value := range spec.Configs {
		configs[key] = &value
	}
	reply, err := admin.CreateTopic(ctx, partitions, replicas, configs, spec.Name)
	switch {
	case err == nil, errors.Is(err, kerr.TopicAlreadyExists):
		return nil
	case reply.ErrMessage != "":
		return fmt.Errorf("%w (%s)", err, reply.ErrMessage)
	default:
		return err
	}
}

// chooseReplicas does not rely on default.replication.factor, which is 1 unless an operator has raised it.
// It learns that default from a dry run, because reading the broker's settings takes a right on the whole cluster.
func chooseReplicas(ctx context.Context, admin *kadm.Client, topic string) (int16, error) {
	cluster, err := admin.BrokerMetadata(ctx)
	if err != nil {
		return 0, err
	}
	least := int16(min(SafeReplicas, len(cluster.Brokers)))
	if least <= 1 {
		return brokersChoice, nil
	}
	trials, err := admin.ValidateCreateTopics(ctx, 1, brokersChoice, nil, topic)
	if err != nil {
		return 0, err
	}
	trial := trials[topic]
	// A default that cannot be met means that brokers are down. Failing now is better than too few replicas for good.
	if trial.ReplicationFactor >= least || errors.Is(trial.Err, kerr.InvalidReplicationFactor) && least < SafeReplicas {
		return brokersChoice, nil
	}
	return least, nil
}
