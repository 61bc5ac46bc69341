package config

import (
	"slices"
	"time"

	"github.com/topicferry/topicferry/mapping"
)

// Direction says which way a route moves records.
type Direction string

// The directions of a route.
const (
	ToPubSub Direction = "to-pubsub"
	ToKafka  Direction = "to-kafka"
	Both     Direction = "both"
)

const (
	// DefaultLinger is how long Google's client libraries wait for a batch too.
	DefaultLinger = 10 * time.Millisecond
	// maxLinger is well within the second after which the fetcher doubts that a partition is caught up.
	maxLinger = 500 * time.Millisecond
)

// Route joins Kafka topics to Pub/Sub topics.
type Route struct {
	// Name is required: at most 255 letters, digits, dots, dashes and underscores. Renaming a route resends nothing.
	Name string `mapstructure:"name"`
	// Labels say whose route it is, as in {team: payments} (none). They select it with --label, divide the totals of status, and go on its
	// topics and subscriptions. See docs/reference/routes.md#labels.
	Labels Labels `mapstructure:"labels"`
	// Retired is written by topicferry retire (false). Such a route moves nothing, and plan keeps its topics and its
	// consumers' subscriptions.
	Retired bool `mapstructure:"retired"`
	// Direction is required: to-pubsub, to-kafka or both.
	Direction Direction `mapstructure:"direction"`
	// Kafka is the route's Kafka end.
	Kafka RouteKafka `mapstructure:"kafka"`
	// PubSub is the route's Pub/Sub end.
	PubSub RoutePubSub `mapstructure:"pubsub"`
	// Ordering chooses the ordering key: key (the default), lanes, partition, partition-number (without the topic's
	// name, as Google's connector writes it) or none. A change holds the route until topicferry accept.
	// See docs/reference/formats.md#ordering-key.
	Ordering mapping.Ordering `mapstructure:"ordering"`
	// Lanes is the number of ordering keys per partition under ordering: lanes (16; at least 1).
	// A change holds the route until topicferry accept.
	Lanes int `mapstructure:"lanes"`
	// Linger is about how long a record of steady traffic may wait for others to share its request, in either direction
	// (10ms; at most 500ms). 0s gives the lowest latency, for more CPU and a higher bill. A backlog and pushed messages do not wait.
	Linger time.Duration `mapstructure:"linger"`
	// Retry is the backoff after a failure.
	Retry Retry `mapstructure:"retry"`
	// Flow bounds what is unconfirmed.
	Flow Flow `mapstructure:"flow"`
	// RateLimit bounds the route's speed.
	RateLimit RateLimit `mapstructure:"rate_limit"`
	// DeadLetter says where a record goes that its destination refuses.
	DeadLetter DeadLetter `mapstructure:"dead_letter"`
	// Schema takes values out of a schema registry's framing, and back into it. Without it, bytes pass untouched.
	Schema RouteSchema `mapstructure:"schema"`
	// Consumers lists the consumer groups to migrate (none). A consumer's push, bigquery, cloud_storage and dead_letter
	// wait for its cutover. See docs/reference/provisioning.md#migrating-groups.
	Consumers []Consumer `mapstructure:"consumers"`
	// ConsumerDefaults holds subscription settings for every consumer that does not set them itself.
	// See docs/reference/routes.md#defaults.
	ConsumerDefaults SubscriptionSettings `mapstructure:"consumer_defaults"`
}

// Publishes reports whether the route moves records to Pub/Sub.
func (r *Route) Publishes() bool { return r.Direction == ToPubSub || r.Direction == Both }

// Receives reports whether the route moves messages to Kafka.
func (r *Route) Receives() bool { return r.Direction == ToKafka || r.Direction == Both }

// Pushed reports whether Pub/Sub pushes the route's messages to the bridge.
func (r *Route) Pushed() bool { return r.Receives() && r.PubSub.Delivery == Push }

// Unwrapped reports whether they come as bare requests. A route that is not pushed may inherit the setting, to no effect.
func (r *Route) Unwrapped() bool { return r.Pushed() && r.PubSub.Unwrapped }

// HasConsumer reports whether a group is among the route's consumers.
func (r *Route) HasConsumer(group string) bool {
	return slices.ContainsFunc(r.Consumers, func(consumer Consumer) bool { return consumer.Group == group })
}

func (r *Route) namedTopics() []string {
	if r.Kafka.Topic != "" {
		return []string{r.Kafka.Topic}
	}
	return r.Kafka.Topics
}

// Start says where a route begins in a topic that it has never read.
type Start string

// The places to start from.
const (
	Earliest Start = "earliest"
	Latest   Start = "latest"
)

// RouteKafka is the Kafka end of a route. It has one of Topic, Topics and TopicPattern.
type RouteKafka struct {
	// Topic is one Kafka topic. A route needs one of topic, topics and topic_pattern.
	Topic string `mapstructure:"topic"`
	// Topics is a list of Kafka topics, in place of topic.
	Topics []string `mapstructure:"topics"`
	// TopicPattern is an RE2 regular expression that must match the whole name, in place of topic. It picks up new topics.
	// See docs/reference/routes.md#patterns.
	TopicPattern string `mapstructure:"topic_pattern"`
	// Group is the bridge's consumer group. Routes that read different topics may share one, which saves connections and memory.
	// By default each topic gets its own, derived from it and its destination.
	// See docs/reference/routes.md#consumer-groups.
	Group string `mapstructure:"group"`
	// Start is where to begin in a topic that the group has never read: earliest (the default), or latest,
	// which leaves out the records already there.
	Start Start `mapstructure:"start"`
	// Partitioner places records written to Kafka: murmur2 (the default, as in Java), source (the partition it came from),
	// crc32 (librdkafka), fnv1a (Sarama), java-hash (String.hashCode) or lite-sha256 (Pub/Sub Lite).
	Partitioner mapping.Partitioner `mapstructure:"partitioner"`
	// PartitionBy is what the partitioner is given: key (the default; the ordering key if the key is null), key_only
	// (a null key counts as empty) or ordering_key (messages without one take the partitions in turn).
	// A key's records keep their order only if they share what places them.
	PartitionBy mapping.PartitionBy `mapstructure:"partition_by"`
	// PartitionLimit confines records written to Kafka to the topic's first so many partitions (0, all of them).
	PartitionLimit int32 `mapstructure:"partition_limit"`
	// Key is the Kafka key of a message born in Pub/Sub: ordering_key (the default; null without one),
	// ordering_key_or_empty, attribute or none.
	Key mapping.KeySource `mapstructure:"key"`
	// KeyAttribute names the attribute for key: attribute, which it implies (none).
	KeyAttribute string `mapstructure:"key_attribute"`
	// TimestampAttribute names an attribute that holds the timestamp of a message born in Pub/Sub, in epoch milliseconds
	// (none). If it is missing, negative or no number, the publish time stands.
	TimestampAttribute string `mapstructure:"timestamp_attribute"`
	// LiteEventTime takes the timestamp from the event-time attributes of Pub/Sub Lite's Go, Java and Python clients,
	// unless timestamp_attribute gave one (false). Kafka expires records by their timestamps.
	LiteEventTime bool `mapstructure:"lite_event_time"`
	// Attributes says what becomes of attributes: headers (the default); other-headers, which leaves out the key's, and
	// the timestamp's if it is the only one; or fields, which puts those into a JSON value beside the data.
	// With any but the default here or in the next three keys, a message that came from Kafka is not restored, but
	// read by its attributes like any other, and no tombstone is written.
	Attributes mapping.AttributeUse `mapstructure:"attributes"`
	// OrderingKeyAttribute is the name under which a message's ordering key counts as one more attribute (none).
	OrderingKeyAttribute string `mapstructure:"ordering_key_attribute"`
	// KeyFormat is how keys are written: bytes (the default), or as by Kafka Connect's JsonConverter, json or json-envelope.
	KeyFormat mapping.Format `mapstructure:"key_format"`
	// ValueFormat is how values are written: bytes (the default), or with the data in base64, json or json-envelope.
	ValueFormat mapping.Format `mapstructure:"value_format"`
	// Retention is how long a destination topic that apply creates keeps records. Zero is for ever.
	// Left out, it is the broker's default.
	Retention *time.Duration `mapstructure:"retention"`
	// Partitions is the count of a destination topic that apply creates.
	// Zero, the default, takes that of a Kafka topic which feeds the same Pub/Sub topic, or else the broker's default.
	Partitions int32 `mapstructure:"partitions"`
	// MaxMessageBytes is the size limit of a destination or dead-letter topic that apply creates (under 2GiB).
	// Zero, the default, picks one that takes whatever the source can hold. Lower it for a service that refuses 10MiB.
	// See docs/reference/provisioning.md#what-is-made.
	MaxMessageBytes ByteSize `mapstructure:"max_message_bytes"`
}

// RoutePubSub is the Pub/Sub end of a route. Names are short or full, and may hold {topic}.
type RoutePubSub struct {
	// Topic is a name or a template: {topic} by default with topics or topic_pattern, and else required. One fixed name
	// merges several Kafka topics. A to-kafka route may leave it out if the bridge may describe its subscription.
	// See docs/reference/routes.md#names-and-templates.
	Topic string `mapstructure:"topic"`
	// Subscription is the bridge's own, required for to-kafka and both. With several Kafka topics it must be a template.
	Subscription string `mapstructure:"subscription"`
	// Retention is how long the topic keeps messages, acked or not: 10m to 31d, or 0 for none. Left out, it is at least 7d.
	// A later subscription can seek back only that far. Google bills the storage.
	Retention *time.Duration `mapstructure:"retention"`
	// KeepSettings makes plan and apply leave the route's topic and subscription as they are if they exist (false).
	KeepSettings bool `mapstructure:"keep_settings"`
	// OmitMetadata leaves out the attributes kafka.topic, kafka.partition, kafka.offset and kafka.timestamp (false).
	// Records still come back whole, but partitioner: source no longer knows their partition.
	OmitMetadata bool `mapstructure:"omit_metadata"`
	// OmitHeaders drops the records' headers (false). They are then missing from a copy back to Kafka.
	OmitHeaders bool `mapstructure:"omit_headers"`
	// Delivery is how the subscription's messages reach the bridge: streaming (the default), pull or push.
	Delivery Delivery `mapstructure:"delivery"`
	// Unwrapped says that a push request's body is the message's data, and its headers the attributes (false).
	// HTTP keeps neither their letter case nor every character, so it suits only messages born in Pub/Sub.
	Unwrapped bool `mapstructure:"unwrapped"`
	// ExactlyOnce makes apply turn exactly-once delivery on for the subscription (false). Run honours it either way.
	ExactlyOnce bool `mapstructure:"exactly_once"`
	// AcceptTransforms lets the route run although its topic, subscription or dead-letter topic has a message transform (false).
	// What a transform drops is lost, and what it edits can come back to Kafka as a new record.
	// See docs/reference/routes.md#message-transforms.
	AcceptTransforms bool `mapstructure:"accept_transforms"`
}

// Retry is an exponential backoff with jitter. Outages are retried for ever.
type Retry struct {
	// InitialBackoff is the first wait after a failure (100ms; above 0). Waits grow exponentially, with jitter.
	InitialBackoff time.Duration `mapstructure:"initial_backoff"`
	// MaxBackoff is the longest wait (30s; at least initial_backoff). An outage is retried for ever, and dead-letters nothing.
	MaxBackoff time.Duration `mapstructure:"max_backoff"`
}

// Flow bounds, per direction, what a route has sent or received and not yet had confirmed.
// Zero leaves only the memory budget. A single record always passes.
type Flow struct {
	// MaxMessages bounds the unconfirmed records per direction (0, no limit). At the limit, further records wait.
	MaxMessages int `mapstructure:"max_messages"`
	// MaxBytes bounds the unconfirmed bytes per direction (0, no limit). A single larger record still passes.
	MaxBytes ByteSize `mapstructure:"max_bytes"`
}

// RateLimit bounds a route's speed, per direction and replica. Zero is no limit.
type RateLimit struct {
	// RecordsPerSecond is per direction and replica (0, no limit). Records over the limit wait.
	RecordsPerSecond int `mapstructure:"records_per_second"`
	// BytesPerSecond is per direction and replica (0, no limit). Records over the limit wait.
	BytesPerSecond ByteSize `mapstructure:"bytes_per_second"`
}

// DeadLetter says where a record goes that its destination refuses.
// With neither topic, the record halts its partition or key.
type DeadLetter struct {
	// KafkaTopic is where a record goes that its destination refuses (none).
	// With no dead-letter topic, it halts its partition or key.
	KafkaTopic string `mapstructure:"kafka_topic"`
	// PubSubTopic is a dead-letter topic in Pub/Sub (none). Set at most one of the two.
	PubSubTopic string `mapstructure:"pubsub_topic"`
	// Subscription is the one through which dlq reads a Pub/Sub dead-letter topic (the topic's short name, in pubsub.project).
	Subscription string `mapstructure:"subscription"`
	// Halt makes the route halt on a bad record although the defaults name a dead-letter topic (false).
	Halt bool `mapstructure:"halt"`
	// MaxAttempts is how often a refused record is tried before it is dead-lettered (5; at least 1).
	// One that can never succeed goes at once.
	MaxAttempts int `mapstructure:"max_attempts"`
	// Breaker is how many refused records, with no success between them, hold the route, so that it does not drain
	// into dead letters (10; at least 1).
	Breaker int `mapstructure:"breaker"`
}
