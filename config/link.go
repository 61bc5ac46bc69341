package config

import (
	"cmp"
	"slices"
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
	candidates := slices.DeleteFunc(slices.Clone(clusterTopics), c.reservedTopics(patterns).contains)
	slices.Sort(candidates)
	candidates = slices.Compact(candidates)

	var links []Link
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
	return links
}

// DefaultGroup is the link's Group if its route has no kafka.group.
func (l Link) DefaultGroup() string { return defaultGroup(l.KafkaTopic, l.PubSubTopic) }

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
		_, topicID := splitResourceName(link.DeadLetterPubSubTopic)
		link.DeadLetterSubscription = c.PubSub.SubscriptionName(cmp.Or(dead.Subscription, topicID), topic)
	}
	return link
}
