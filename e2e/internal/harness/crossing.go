package harness

import (
	"errors"
	"fmt"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/e2e/internal/ledger"
)

// A Crossing is one route in one direction, with its topics, a stream into its source and a reader of its destination.
type Crossing struct {
	*Stream
	// Name is the route's name and its direction.
	Name       string
	KafkaTopic string
	// Route is the route's entry for a config, as one line of YAML.
	Route string
	// Settled is nil once the bridge has committed or acked the whole source.
	Settled func() error

	// read is nil once the test has seen the whole destination.
	read func() error
}

// ToPubSub sets up a route from a Kafka topic to Pub/Sub. A runner has room for one.
func (r *Runner) ToPubSub(partitions int32) *Crossing {
	r.t.Helper()
	topic := r.KafkaTopic("outbound", partitions)
	r.PubSubTopic("outbound", "outbound-check")
	c := &Crossing{
		Stream:     r.KafkaStream("kafka", topic),
		Name:       "to-pubsub",
		KafkaTopic: topic,
		Route:      fmt.Sprintf("{name: to-pubsub, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: outbound}}", topic),
		Settled:    func() error { return r.Committed(topic) },
		read:       func() error { return r.Acked("outbound-check") },
	}
	r.ReadSubscription("outbound-check", c.ArriveInPubSub)
	return c
}

// ToKafka sets up a route from Pub/Sub to a Kafka topic with the given settings. A runner has room for one.
func (r *Runner) ToKafka(partitions int32, settings ...string) *Crossing {
	r.t.Helper()
	r.PubSubTopic("inbound", "inbound-ferry")
	return r.toKafka("to-kafka", "inbound", "", r.KafkaTopic("inbound", partitions, settings...))
}

// ToKafkaBy sets up a further route to Kafka, with topics of the given name. Its subscription, NAME-ferry,
// is ordered and otherwise as given, and keys are more of the route's pubsub section, such as "delivery: pull".
func (r *Runner) ToKafkaBy(name string, partitions int32, subscription *pubsubpb.Subscription, keys string) *Crossing {
	r.t.Helper()
	r.PubSubTopic(name)
	r.subscribe(name+"-ferry", name, subscription)
	return r.toKafka(name, name, ", "+keys, r.KafkaTopic(name, partitions))
}

func (r *Runner) toKafka(route, source, moreKeys, topic string) *Crossing {
	r.t.Helper()
	c := &Crossing{
		Stream:     r.PubSubStream("pubsub", source),
		Name:       route,
		KafkaTopic: topic,
		Route: fmt.Sprintf("{name: %s, direction: to-kafka, kafka: {topic: %s}, "+
			"pubsub: {topic: %s, subscription: %[3]s-ferry%s}}", route, topic, source, moreKeys),
		Settled: func() error { return r.Acked(source + "-ferry") },
	}
	c.read = r.ReadKafka(topic, c.ArriveInKafka).CaughtUp
	return c
}

// Verdict waits until the bridge has settled the whole source and the test has read the whole
// destination. What is missing then is lost: nothing would send it again.
func (c *Crossing) Verdict() ledger.Report {
	c.runner.t.Helper()
	for _, done := range []func() error{c.Settled, c.read} {
		Eventually(c.runner.t, func() error {
			if err := done(); err != nil {
				return errors.Join(err, fmt.Errorf("%s has %d records outstanding", c.Name, c.Outstanding()))
			}
			return nil
		})
	}
	return c.Report()
}

// RequireExactlyOnce ends the test unless the verdict is that every record arrived once and in order.
func (c *Crossing) RequireExactlyOnce() {
	c.runner.t.Helper()
	must(c.runner.t, c.Verdict().ExactlyOnce(), c.Name)
}
