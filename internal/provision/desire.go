package provision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

// Desire computes what cfg needs, given a cluster. It does no I/O.
func Desire(cfg *config.Config, cluster Cluster) *Desired {
	d := draft{
		cfg: cfg, cluster: cluster, problems: slices.Clone(cluster.Problems),
		ordered: map[string]bool{}, deadLetterTopics: map[string]bool{}, topics: map[string]Topic{}, subscriptions: map[string]Subscription{},
	}
	var links []config.Link
	for _, link := range linksOnceApplied(cfg, cluster) {
		if link.Refused != nil {
			refusal := problem.As(link.Refused)
			d.report(Warning, link.KafkaTopic, fmt.Sprintf("route %s leaves this Kafka topic out: %s", link.Route.Name, refusal.Cause), refusal.Cure)
			continue
		}
		links = append(links, link)
		if link.PubSubTopic != "" && link.Route.Ordering != mapping.OrderNone {
			d.ordered[link.PubSubTopic] = true
		}
	}
	for _, link := range links {
		d.addLink(link)
	}
	for _, topic := range cfg.Topics {
		d.addDeclared(topic)
	}

	desired := &Desired{KafkaTopics: d.kafkaTopics(links), Topics: sortedValues(d.topics), Subscriptions: sortedValues(d.subscriptions)}
	desired.Schemas = d.schemas(links)
	desired.Problems, desired.Members = d.problems, cluster.Members
	// An ACL justifies a binding only on a subscription that ends up as its route describes it.
	desired.Bindings = slices.DeleteFunc(slices.Clone(cluster.Bindings), func(binding Binding) bool {
		return slices.ContainsFunc(d.problems, func(p Finding) bool { return p.Severity == Conflict && p.Resource == binding.Resource })
	})
	for _, sub := range desired.Subscriptions {
		desired.addGrants(sub.Configured, AgentBinding(cfg.PubSub, sub.Name()))
	}
	desired.sortBindings()
	return desired
}

// NeedsCluster reports whether Desire's Pub/Sub resources and bindings depend on what Kafka holds.
func NeedsCluster(cfg *config.Config) bool {
	return len(cfg.Principals) > 0 || env.HasPattern(cfg) ||
		slices.ContainsFunc(Desire(cfg, Cluster{}).Subscriptions, Subscription.Waits)
}

// topicsOnceApplied lists Kafka's topics and those that apply creates. Without the latter,
// a pattern would find them only in the next plan.
func topicsOnceApplied(cfg *config.Config, cluster Cluster) []string {
	names := slices.Collect(maps.Keys(cluster.Topics))
	for _, link := range cfg.Links(nil) {
		if link.Refused == nil && link.Subscription != "" {
			names = append(names, link.KafkaTopic)
		}
	}
	return distinct(names)
}

func linksOnceApplied(cfg *config.Config, cluster Cluster) []config.Link {
	return cfg.Links(topicsOnceApplied(cfg, cluster))
}

// A draft gathers resources, which several routes may share.
type draft struct {
	cfg     *config.Config
	cluster Cluster
	// ordered holds the Pub/Sub topics of ordered routes.
	ordered          map[string]bool
	deadLetterTopics map[string]bool
	topics           map[string]Topic
	subscriptions    map[string]Subscription
	problems         []Finding
}

func (d *draft) report(severity Severity, resource, message, cure string) {
	if finding := newFinding(severity, resource, message, cure); !slices.Contains(d.problems, finding) {
		d.problems = append(d.problems, finding)
	}
}

func (d *draft) addLink(link config.Link) {
	route := link.Route
	if link.PubSubTopic != "" {
		topic := Topic{Name: link.PubSubTopic, Purpose: ForRoute, Keep: route.PubSub.KeepSettings}
		d.addTopic(topic, route.PubSub.Retention, config.DefaultRetention)
	}
	if link.Subscription != "" {
		d.addSubscription(bridgeSubscription(d.cfg, link))
	}
	if link.DeadLetterPubSubTopic != "" {
		d.addDeadLetters(link.DeadLetterPubSubTopic, link.DeadLetterSubscription)
	}
	for _, consumer := range route.Consumers {
		name := d.cfg.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic)
		settings := consumer.SubscriptionSettings
		if link.PubSubTopic == "" {
			settings.Ordered = cmp.Or(settings.Ordered, new(route.Ordering != mapping.OrderNone))
		}
		sub := Subscription{Purpose: ForConsumer, Group: consumer.Group, Phase: cmp.Or(d.cluster.Phases[name], state.OnKafka)}
		d.addConfigured(sub, name, link.PubSubTopic, link.KafkaTopic, settings)
	}
}

func (d *draft) addDeclared(topic config.Topic) {
	name := d.cfg.PubSub.TopicName(topic.Name, "")
	d.addTopic(Topic{Name: name, Purpose: Declared}, topic.Retention, 0)
	for _, sub := range topic.Subscriptions {
		d.addConfigured(Subscription{Purpose: Declared}, d.cfg.PubSub.SubscriptionName(sub.Name, ""), name, "", sub.SubscriptionSettings)
	}
}

// addTopic merges what several routes want of one topic: a retention in the config wins over a default,
// and otherwise the longer one wins.
func (d *draft) addTopic(topic Topic, retention *time.Duration, floor time.Duration) {
	topic.Retention, topic.RetentionIsFloor = *cmp.Or(retention, &floor), retention == nil
	if first, claimed := d.topics[topic.Name]; claimed {
		topic.Purpose, topic.Keep = first.Purpose, first.Keep || topic.Keep
		if first.RetentionIsFloor == topic.RetentionIsFloor {
			topic.Retention = max(topic.Retention, first.Retention)
		} else if topic.RetentionIsFloor {
			topic.Retention, topic.RetentionIsFloor = first.Retention, false
		}
	}
	d.topics[topic.Name] = topic
}

// addDeadLetters gives the topic retention too, for a letter that arrives before the subscription exists.
func (d *draft) addDeadLetters(topic, subscription string) {
	d.deadLetterTopics[topic] = true
	d.addTopic(Topic{Name: topic, Purpose: ForDeadLetters}, nil, config.DefaultRetention)
	d.addSubscription(ownSubscription(ForDeadLetters, subscription, topic))
}

// ownSubscription is a subscription that topicferry itself reads. It holds messages for as long as Pub/Sub can,
// and has no dead-letter policy, which an outage of Kafka would trigger.
func ownSubscription(purpose Purpose, name, topic string) Subscription {
	return Subscription{Purpose: purpose, Configured: &pubsubpb.Subscription{
		Name: name, Topic: topic, AckDeadlineSeconds: 60,
		MessageRetentionDuration: durationpb.New(config.MaxRetention), ExpirationPolicy: &pubsubpb.ExpirationPolicy{},
	}}
}

func (d *draft) addConfigured(sub Subscription, name, topic, kafkaTopic string, settings config.SubscriptionSettings) {
	sub.Configured, sub.RetentionIsFloor = subscriptionOf(settings), settings.Retention == nil
	sub.Configured.Name, sub.Configured.Topic = name, topic
	sub.Configured.EnableMessageOrdering = *cmp.Or(settings.Ordered, new(d.ordered[topic]))
	if dead := settings.DeadLetter; dead.PubSubTopic != "" {
		deadTopic := d.cfg.PubSub.TopicName(dead.PubSubTopic, kafkaTopic)
		if deadTopic == topic {
			d.report(Conflict, name, "its dead-letter topic is its own topic, so a failing message would circle", "give dead letters a topic of their own")
			return
		}
		sub.Configured.DeadLetterPolicy = &pubsubpb.DeadLetterPolicy{DeadLetterTopic: deadTopic, MaxDeliveryAttempts: dead.MaxAttempts}
		d.addDeadLetters(deadTopic, d.cfg.PubSub.SubscriptionName(dead.Subscription, kafkaTopic))
	}
	d.addSubscription(sub)
}

// addSubscription keeps the first subscription of a name, and reports a later one that differs.
// The exception is a dead-letter subscription, which the config may also declare with settings of its own.
func (d *draft) addSubscription(sub Subscription) {
	first, claimed := d.subscriptions[sub.Name()]
	sameTopic := first.Configured.GetTopic() == sub.Configured.GetTopic()
	switch {
	case !claimed, sameTopic && first.Purpose == ForDeadLetters && sub.Purpose == Declared:
		d.subscriptions[sub.Name()] = sub
	case sameTopic && first.Purpose == Declared && sub.Purpose == ForDeadLetters:
	case first.Purpose != sub.Purpose || first.Group != sub.Group || !sameTopic:
		d.report(Conflict, sub.Name(), fmt.Sprintf("the config wants it both for %s and for %s", first.use(), sub.use()),
			"give each its own subscription, since readers of one subscription split its messages")
	case !proto.Equal(first.Configured, sub.Configured):
		d.report(Conflict, sub.Name(), "the config lists it twice, with different settings", "make them the same")
	}
}

func (s Subscription) use() string {
	users := map[Purpose]string{ForRoute: "the bridge", ForDeadLetters: "dead letters", ForConsumer: "group " + s.Group, Declared: "an entry under topics"}
	return users[s.Purpose] + " on " + cmp.Or(s.Configured.GetTopic(), "its route's topic")
}

func sortedValues[V any](byName map[string]V) []V {
	return lists.Map(slices.Sorted(maps.Keys(byName)), func(name string) V { return byName[name] })
}

// distinct returns each of the names once, sorted.
func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
