package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/mapping"
)

// A Link is one Kafka topic of a route with its names resolved. Pub/Sub names are full resource names.
type Link struct {
	Route      *Route
	KafkaTopic string
	// PubSubTopic is empty on a to-kafka route that names none.
	PubSubTopic  string
	Subscription string
	// Group is the route's kafka.group, or a name derived from KafkaTopic and PubSubTopic alone,
	// so that renaming a route or regrouping its topics resends nothing.
	Group string
	// At most one dead-letter topic is set, and neither if the route halts instead.
	DeadLetterKafkaTopic   string
	DeadLetterPubSubTopic  string
	DeadLetterSubscription string
	// Refused says why this link must not run, such as a collision with another. It is a *problem.Problem, or nil.
	Refused error
	// refusedKey is the route's setting to change.
	refusedKey string
	// repeats is the route that moves the same records, if that is the reason.
	repeats *Route
}

// Links resolves every route. Patterns are matched against clusterTopics; named topics are always included.
// Links come in the order of their routes, and a pattern's in the order of their names.
// It changes neither c nor clusterTopics, and may be called concurrently.
func (c *Config) Links(clusterTopics []string) []Link {
	patterns := make([]*topicPattern, len(c.Routes))
	for i := range c.Routes {
		if expression := c.Routes[i].Kafka.TopicPattern; expression != "" {
			patterns[i], _ = compilePattern(expression) // Load refuses one that does not compile.
		}
	}
	candidates := c.unreservedTopics(clusterTopics, patterns)
	slices.Sort(candidates)
	candidates = slices.Compact(candidates)

	// Retired routes take part in the collisions, so that a pattern which gave way to one does not start to copy its topic.
	links := c.RetiredLinks()
	retired := len(links)
	for i := range c.Routes {
		route := &c.Routes[i]
		for _, topic := range route.namedTopics() {
			links = append(links, c.link(route, topic))
		}
		if patterns[i] == nil {
			continue
		}
		for _, topic := range candidates {
			if patterns[i].matches(topic) {
				links = append(links, c.link(route, topic))
			}
		}
	}
	c.refuseCollisions(links)
	return slices.DeleteFunc(links[retired:], Link.gaveWayToRetired)
}

// gaveWayToRetired reports a link that has nothing left to be warned of.
func (l Link) gaveWayToRetired() bool { return l.repeats != nil && l.repeats.Retired }

// DefaultGroup is the link's Group if its route has no kafka.group.
// It must never change: a new group name would send every topic again from its start.
func (l Link) DefaultGroup() string {
	sum := sha256.Sum256([]byte(l.KafkaTopic + "\n" + l.PubSubTopic))
	return defaultGroupPrefix(l.KafkaTopic) + hex.EncodeToString(sum[:6])
}

// SuggestedGroup is a kafka.group for all routes that no config of another project or state topic is given.
func (c *Config) SuggestedGroup() string {
	if c.Kafka.StateTopic == defaultStateTopic {
		return "topicferry." + c.PubSub.Project
	}
	return "topicferry." + c.PubSub.Project + "." + c.Kafka.StateTopic
}

func defaultGroupPrefix(kafkaTopic string) string { return "topicferry." + kafkaTopic + "." }

// IsDefaultGroup reports whether a group is one that a link of a Kafka topic gets without kafka.group.
func IsDefaultGroup(group, kafkaTopic string) bool {
	return strings.HasPrefix(group, defaultGroupPrefix(kafkaTopic))
}

func (c *Config) link(route *Route, topic string) Link {
	link := Link{Route: route, KafkaTopic: topic, PubSubTopic: c.PubSub.TopicName(route.PubSub.Topic, topic)}
	link.Group = cmp.Or(route.Kafka.Group, link.DefaultGroup())
	if route.Receives() {
		link.Subscription = c.PubSub.SubscriptionName(route.PubSub.Subscription, topic)
	}
	switch dead := route.DeadLetter; {
	case dead.Halt:
	case dead.KafkaTopic != "":
		link.DeadLetterKafkaTopic = expand(dead.KafkaTopic, topic)
	case dead.PubSubTopic != "":
		link.DeadLetterPubSubTopic = c.PubSub.TopicName(dead.PubSubTopic, topic)
		_, topicID := path.Split(link.DeadLetterPubSubTopic)
		link.DeadLetterSubscription = c.PubSub.SubscriptionName(cmp.Or(dead.Subscription, topicID), topic)
	}
	return link
}

// ConsumerSubscriptions returns the full name of each consumer's subscription on a link.
func (c *Config) ConsumerSubscriptions(link Link) []string {
	return lists.Map(link.Route.Consumers, func(consumer Consumer) string {
		return c.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic)
	})
}

// EncoderConfig says how the link's records become messages.
func (l Link) EncoderConfig(clusterID string, topicID [16]byte) mapping.EncoderConfig {
	return mapping.EncoderConfig{
		ClusterID: clusterID, KafkaTopic: l.KafkaTopic, TopicID: topicID, PubSubTopic: l.PubSubTopic,
		Ordering: l.Route.Ordering, Lanes: l.Route.Lanes,
		OmitMetadata: l.Route.PubSub.OmitMetadata, OmitHeaders: l.Route.PubSub.OmitHeaders,
	}
}

// DecoderConfig says how the link's messages become records.
func (l Link) DecoderConfig(clusterID string) mapping.DecoderConfig {
	return mapping.DecoderConfig{
		PubSubTopic: l.PubSubTopic, ClusterID: clusterID, KafkaTopic: l.KafkaTopic,
		Key: l.Route.Kafka.Key, KeyAttribute: l.Route.Kafka.KeyAttribute, Shape: l.Route.Kafka.Shape(),
		TimestampAttribute: l.Route.Kafka.TimestampAttribute, LiteEventTime: l.Route.Kafka.LiteEventTime,
		Unwrapped: l.Route.Unwrapped(),
	}
}

// Shape is the form of the records that are written to Kafka.
func (k *RouteKafka) Shape() mapping.Shape {
	return mapping.Shape{Attributes: k.Attributes, OrderingKeyAttribute: k.OrderingKeyAttribute, KeyFormat: k.KeyFormat, ValueFormat: k.ValueFormat}
}

// Placement says in which partitions they are written.
func (k *RouteKafka) Placement() mapping.Placement {
	return mapping.Placement{Partitioner: k.Partitioner, By: k.PartitionBy, Limit: int(k.PartitionLimit), KeyFormat: k.KeyFormat}
}
