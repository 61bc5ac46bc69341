package config

import (
	"fmt"
	"reflect"
	"testing"
	"time"
)

func TestBuiltInDefaults(t *testing.T) {
	cfg := parsed(t, withRoutes(ordersRoute))
	want := Route{
		Name: "r", Direction: ToPubSub, Ordering: "key", Lanes: 16, Linger: 10 * time.Millisecond,
		Kafka: RouteKafka{
			Topic: "orders", Start: Earliest, Partitioner: "murmur2", PartitionBy: "key", Key: "ordering_key",
			Attributes: "headers", KeyFormat: "bytes", ValueFormat: "bytes",
		},
		PubSub:     RoutePubSub{Topic: "orders", Delivery: Streaming},
		Retry:      Retry{InitialBackoff: 100 * time.Millisecond, MaxBackoff: 30 * time.Second},
		DeadLetter: DeadLetter{MaxAttempts: 5, Breaker: 10},
	}
	if !reflect.DeepEqual(cfg.Routes[0], want) {
		t.Errorf("got  %+v\nwant %+v", cfg.Routes[0], want)
	}
	got := fmt.Sprintln(cfg.Kafka.StateTopic, cfg.Kafka.SessionTimeout, cfg.Kafka.RefreshInterval, cfg.Kafka.Compression,
		cfg.PubSub.Compression, cfg.PubSub.AckDeadline, cfg.HTTP.Listen, cfg.Log, cfg.DrainTimeout, int64(cfg.MemoryBudget))
	if want := "_topicferry 45s 10s none none 30s 127.0.0.1:9464 {info auto} 15s 0\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestRoutesInheritWhatTheyDoNotSet(t *testing.T) {
	cfg := parsed(t, withRoutes(
		"name: a, kafka: {topic: aaa}",
		"name: b, kafka: {topic: bbb}, flow: {max_messages: 0}, ordering: key",
	)+"defaults: {direction: to-pubsub, kafka: {topic_pattern: x}, pubsub: {topic: 'in.{topic}'}, ordering: none, flow: {max_messages: 7, max_bytes: 1kB}}")
	for i, want := range []string{"to-pubsub in.{topic} none {7 1000} ", "to-pubsub in.{topic} key {0 1000} "} {
		r := cfg.Routes[i]
		if got := fmt.Sprintf("%s %s %s %d %s", r.Direction, r.PubSub.Topic, r.Ordering, r.Flow, r.Kafka.TopicPattern); got != want {
			t.Errorf("route %s: got %q, want %q", r.Name, got, want)
		}
	}
}

func TestOwnDeadLetterChoiceReplacesTheDefault(t *testing.T) {
	for _, c := range []struct {
		defaults, own string
		want          DeadLetter
	}{
		{"kafka_topic: dead", "", DeadLetter{KafkaTopic: "dead"}},
		{"kafka_topic: dead", "pubsub_topic: own", DeadLetter{PubSubTopic: "own"}},
		{"pubsub_topic: dead, subscription: sub", "kafka_topic: own", DeadLetter{KafkaTopic: "own"}},
		{"pubsub_topic: dead, subscription: sub", "pubsub_topic: own", DeadLetter{PubSubTopic: "own"}},
		{"kafka_topic: dead", "halt: true", DeadLetter{Halt: true}},
		{"kafka_topic: dead", "halt: false", DeadLetter{KafkaTopic: "dead"}},
		{"kafka_topic: dead", "kafka_topic: ''", DeadLetter{}},
		{"halt: true", "halt: false", DeadLetter{}},
		{"halt: true", "kafka_topic: own", DeadLetter{KafkaTopic: "own"}},
	} {
		cfg := parsed(t, withRoutes(ordersRoute+", dead_letter: {"+c.own+"}")+"defaults: {dead_letter: {max_attempts: 2, "+c.defaults+"}}")
		c.want.MaxAttempts, c.want.Breaker = 2, 10
		if got := cfg.Routes[0].DeadLetter; got != c.want {
			t.Errorf("%q over %q: got %+v", c.own, c.defaults, got)
		}
	}
}

func TestKeyAttributeImpliesItsSource(t *testing.T) {
	for _, c := range []struct{ defaults, own, want string }{
		{"", "key_attribute: id", "attribute id"},
		{"key_attribute: id", "", "attribute id"},
		{"key_attribute: id", "key: attribute", "attribute id"},
		{"key_attribute: id", "key: none", "none "},
		{"key: none", "key_attribute: id", "attribute id"},
	} {
		cfg := parsed(t, withRoutes("name: r, direction: to-kafka, pubsub: {subscription: sub}, kafka: {topic: t, "+c.own+"}")+
			"defaults: {kafka: {"+c.defaults+"}}")
		if kafka := cfg.Routes[0].Kafka; string(kafka.Key)+" "+kafka.KeyAttribute != c.want {
			t.Errorf("%q over %q: got %+v", c.own, c.defaults, kafka)
		}
	}
}
