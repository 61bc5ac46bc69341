package acl

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/mapping/iam"
)

const placeholder = "{topic}"

// Topics is what is known of the cluster's topics, which routes with a topic_pattern depend on.
type Topics struct {
	Names []string
	// Hidden may exist too. They get no bindings, but count where a pattern would merge them with others.
	Hidden []string
	// Unknown says that the cluster was not asked. Such routes then get no bindings, nor does what they may share.
	Unknown bool
}

// A target is a role on a resource, with everything in Kafka that its holder must have.
type target struct {
	resource, role string
	needs          []right
	// unknownNeeds says why not all needs can be known, in which case nobody gets the role.
	unknownNeeds string
}

// A layout is how records flow between the two systems. Its maps go by Pub/Sub resource.
type layout struct {
	// links are those that run.
	links []config.Link
	// joined are the Kafka topics that a topic feeds or is fed by, and copied those whose dead letters it holds.
	joined, copied map[string][]string
	fedByKafka     map[string]bool
	// fedFromUnknown are the Kafka topics of routes that do not say which Pub/Sub topic their subscription has.
	fedFromUnknown []string
	// patterned names a route whose pattern sends any topic that it matches to the resource.
	patterned map[string]string
}

func newLayout(cfg *config.Config, topics Topics) layout {
	l := layout{joined: map[string][]string{}, copied: map[string][]string{}, fedByKafka: map[string]bool{}, patterned: map[string]string{}}
	running := func(names []string) []config.Link {
		return slices.DeleteFunc(cfg.Links(names), func(link config.Link) bool { return link.Refused != nil })
	}
	l.links = running(topics.Names)
	possible := l.links
	if len(topics.Hidden) > 0 {
		possible = slices.Concat(possible, running(topics.Hidden))
	}
	if topics.Unknown {
		possible = running(possibleTopics(cfg, l.links))
	}
	for _, link := range possible {
		if link.PubSubTopic == "" {
			l.fedFromUnknown = append(l.fedFromUnknown, link.KafkaTopic)
		} else {
			l.joined[link.PubSubTopic] = append(l.joined[link.PubSubTopic], link.KafkaTopic)
		}
		if link.Route.Publishes() {
			l.fedByKafka[link.PubSubTopic] = true
		}
	}
	l.noteCopies(cfg, possible)
	for _, route := range patternRoutes(cfg) {
		l.notePatterned(cfg, route)
	}
	return l
}

// noteCopies follows dead letters, which matter where a route bridges their topic in turn.
func (l *layout) noteCopies(cfg *config.Config, links []config.Link) {
	note := func(deadLetterTopic string, sources ...string) {
		if l.joined[deadLetterTopic] != nil {
			l.copied[deadLetterTopic] = append(l.copied[deadLetterTopic], sources...)
		}
	}
	for _, link := range links {
		note(link.DeadLetterPubSubTopic, link.KafkaTopic)
		for _, consumer := range link.Route.Consumers {
			note(cfg.PubSub.TopicName(consumer.DeadLetter.PubSubTopic, link.KafkaTopic), l.joined[link.PubSubTopic]...)
		}
	}
	for _, topic := range cfg.Topics {
		for _, subscription := range topic.Subscriptions {
			note(cfg.PubSub.TopicName(subscription.DeadLetter.PubSubTopic, ""), l.joined[cfg.PubSub.TopicName(topic.Name, "")]...)
		}
	}
}

func patternRoutes(cfg *config.Config) []config.Route {
	return slices.DeleteFunc(slices.Clone(cfg.Routes), func(route config.Route) bool { return route.Kafka.TopicPattern == "" })
}

// Unlisted returns the topics that ACLs name and patterns match, but that are not among the listed ones.
// Each is gone, or hidden from whoever made the list. A prefix stands for the topics that it starts.
func Unlisted(cfg *config.Config, listed []string, acls Set) []string {
	named := map[string]bool{}
	for _, entry := range acls.Entries {
		if entry.ResourceType == Topic && entry.Name != Wildcard {
			named[entry.Name] = true
		}
	}
	for _, name := range listed {
		delete(named, name)
	}
	var names []string
	for _, link := range cfg.Links(slices.Collect(maps.Keys(named))) {
		if link.Route.Kafka.TopicPattern != "" {
			names = append(names, link.KafkaTopic)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// possibleTopics returns the Kafka topics that, if they existed, a pattern's template would join to the topic of a known link.
func possibleTopics(cfg *config.Config, known []config.Link) []string {
	var names []string
	for _, route := range patternRoutes(cfg) {
		prefix, suffix, isTemplate := strings.Cut(path.Base(route.PubSub.Topic), placeholder)
		if !isTemplate {
			continue
		}
		for _, link := range known {
			rest, starts := strings.CutPrefix(path.Base(link.PubSubTopic), prefix)
			if name, ends := strings.CutSuffix(rest, suffix); starts && ends {
				names = append(names, name)
			}
		}
	}
	return names
}

func (l *layout) notePatterned(cfg *config.Config, route config.Route) {
	note := func(name string, resolve func(name, kafkaTopic string) string) {
		if name != "" && !strings.Contains(name, placeholder) {
			l.patterned[resolve(name, "")] = route.Name
		}
	}
	note(route.PubSub.Topic, cfg.PubSub.TopicName)
	if !route.DeadLetter.Halt {
		note(route.DeadLetter.PubSubTopic, cfg.PubSub.TopicName)
	}
	for _, consumer := range route.Consumers {
		note(consumer.Subscription, cfg.PubSub.SubscriptionName)
		note(consumer.DeadLetter.PubSubTopic, cfg.PubSub.TopicName)
	}
}

// targets lists every binding that could be made, in the order of their resources.
func (l *layout) targets(cfg *config.Config, topics Topics) []*target {
	byResource := map[string]*target{}
	needed := map[[2]string]bool{} // a target's topic is looked at once, however many links share it
	find := func(name, role, pubSubTopic string, operation Operation) *target {
		if byResource[name] == nil {
			byResource[name] = &target{resource: name, role: role}
		}
		t := byResource[name]
		if !needed[[2]string{name, pubSubTopic}] {
			needed[[2]string{name, pubSubTopic}] = true
			t.needTopics(operation, l.joined[pubSubTopic]...)
			t.needTopics(operation, l.copied[pubSubTopic]...)
		}
		if route := cmp.Or(l.patterned[name], l.patterned[pubSubTopic]); route != "" && topics.Unknown {
			t.unknownNeeds = fmt.Sprintf("the topics of route %s, which has a pattern, share it and are not known offline", route)
		}
		return t
	}
	for _, link := range l.links {
		if link.PubSubTopic != "" {
			t := find(link.PubSubTopic, iam.Publisher, link.PubSubTopic, Write)
			// A route with no pubsub.topic may read this topic, so its publishers could write to that route's Kafka topics.
			// If a Kafka topic feeds this one, its writers can do so already.
			if !l.fedByKafka[link.PubSubTopic] {
				t.needTopics(Write, l.fedFromUnknown...)
			}
		}
		for _, consumer := range link.Route.Consumers {
			t := find(cfg.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic), iam.Subscriber, link.PubSubTopic, Read)
			t.needTopics(Read, link.KafkaTopic)
			t.needs = append(t.needs, right{Read, resource{Group, consumer.Group}})
			if link.PubSubTopic == "" {
				t.unknownNeeds = fmt.Sprintf("route %s has no pubsub.topic, so what it receives is not known", link.Route.Name)
			}
		}
	}
	for _, t := range byResource {
		slices.SortFunc(t.needs, func(a, b right) int { return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(a.name, b.name)) })
		t.needs = slices.Compact(t.needs)
	}
	return slices.SortedFunc(maps.Values(byResource), func(a, b *target) int { return cmp.Compare(a.resource, b.resource) })
}

func (t *target) needTopics(operation Operation, names ...string) {
	for _, name := range names {
		t.needs = append(t.needs, right{operation, resource{Topic, name}})
	}
}
