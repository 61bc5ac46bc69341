package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/problem"
)

// refuse keeps the first reason that a link must not run. key is the route's setting to change.
func (l *Link) refuse(key, message, cure string) {
	if l.Refused == nil {
		l.Refused, l.refusedKey = invalid(message, cure), key
	}
}

func (l *Link) byPattern() bool { return l.Route.Kafka.TopicPattern != "" }

// topicKey is the setting that gave the link its Kafka topic.
func (l *Link) topicKey() string { return l.Route.chosenTopicKeys()[0] }

func (l *Link) describe() string {
	return fmt.Sprintf("Kafka topic %q of route %q", l.KafkaTopic, l.Route.Name)
}

// refuseCollisions sets Refused on the links that must not run.
// A link that one rule refuses is left out of the later rules, so it cannot get a second link refused.
func (c *Config) refuseCollisions(all []Link) {
	// Named topics come first, so that they win: a new topic in the cluster must not stop one.
	links := make([]*Link, 0, len(all))
	for _, byPattern := range []bool{false, true} {
		for i := range all {
			if all[i].byPattern() == byPattern {
				links = append(links, &all[i])
			}
		}
	}
	for _, rule := range []func([]*Link){
		c.refuseKafkaMisuse, refuseRepeats, refuseDeadLetterTopics, refuseMerges, c.refuseSharedSubscriptions, c.refuseConsumersGroups,
		refuseSharedOffsets,
	} {
		rule(links)
		links = slices.DeleteFunc(links, func(link *Link) bool { return link.Refused != nil })
	}
}

// refuseClash refuses the later of two links. If patterns found both, it refuses both: nothing tells which topic
// is the newcomer, and letting it take the other's place would mix their records.
func refuseClash(first, later *Link, key, message, cure string) {
	later.refuse(key, message, cure)
	if first.byPattern() {
		first.refuse(key, message, cure)
	}
}

func (c *Config) refuseKafkaMisuse(links []*Link) {
	const key = "dead_letter.kafka_topic"
	type routeTopic struct {
		route *Route
		topic string
	}
	bridged := make(map[routeTopic]bool, len(links))
	for _, link := range links {
		bridged[routeTopic{link.Route, link.KafkaTopic}] = true
	}
	for _, link := range links {
		switch dead := link.DeadLetterKafkaTopic; {
		case link.KafkaTopic == c.Kafka.StateTopic:
			link.refuse(link.topicKey(), quote(link.KafkaTopic)+" is the bridge's state topic", "remove it, or change kafka.state_topic")
		case dead == "":
		case dead == c.Kafka.StateTopic:
			link.refuse(key, quote(dead)+" is the bridge's state topic", "give dead letters a topic of their own")
		case bridged[routeTopic{link.Route, dead}]:
			link.refuse(key, fmt.Sprintf("the dead-letter topic %q is one that route %q itself bridges", dead, link.Route.Name),
				"give dead letters a topic of their own")
		case len(dead) > maxKafkaNameLength:
			link.refuse(key, fmt.Sprintf("the dead-letter topic of %s would be longer than Kafka's %d characters", link.describe(), maxKafkaNameLength),
				"shorten the template, or use one fixed name")
		}
	}
}

// refuseRepeats lets the first of two equal links run, since either would move the same records.
func refuseRepeats(links []*Link) {
	type path struct{ from, to string }
	owners := make(map[path]*Link, len(links))
	for _, link := range links {
		var paths []path
		if link.Route.Publishes() {
			paths = append(paths, path{link.KafkaTopic, link.PubSubTopic})
		}
		if link.Route.Receives() && link.PubSubTopic != "" {
			paths = append(paths, path{link.PubSubTopic, link.KafkaTopic})
		}
		for _, p := range paths {
			if owner := owners[p]; owner != nil {
				link.repeats = owner.Route
				link.refuse(link.topicKey(), fmt.Sprintf("routes %q and %q both move %s to %s", owner.Route.Name, link.Route.Name, p.from, p.to),
					fmt.Sprintf("take the topic out of route %q", link.Route.Name))
			}
		}
		if link.Refused == nil {
			for _, p := range paths {
				owners[p] = link
			}
		}
	}
}

// refuseDeadLetterTopics keeps dead letters apart from live messages in Pub/Sub.
// A route that names another route's dead-letter topic outright does so on purpose.
func refuseDeadLetterTopics(links []*Link) {
	const key, cure = "dead_letter.pubsub_topic", "give dead letters a topic of their own"
	senders := map[string][]*Link{}
	for _, link := range links {
		if dead := link.DeadLetterPubSubTopic; dead != "" {
			senders[dead] = append(senders[dead], link)
		}
	}
	for _, link := range links {
		for _, sender := range senders[link.PubSubTopic] {
			if sender.Route != link.Route && !link.byPattern() && !sender.byPattern() {
				continue
			}
			message := fmt.Sprintf("%s is both the dead-letter topic of route %q and the Pub/Sub topic of %s", link.PubSubTopic, sender.Route.Name, link.describe())
			if sender.byPattern() && !link.byPattern() {
				if isTemplate(sender.Route.DeadLetter.PubSubTopic) {
					sender.refuse(key, message, cure)
				}
				continue
			}
			link.refuse(key, message, cure)
			break
		}
	}
}

// refuseMerges allows Kafka topics to meet in one Pub/Sub topic only if each writes its name out.
func refuseMerges(links []*Link) {
	writers := make(map[string][]*Link, len(links))
	for _, link := range links {
		if link.Route.Publishes() {
			writers[link.PubSubTopic] = append(writers[link.PubSubTopic], link)
		}
	}
	templated := func(link *Link) bool { return isTemplate(link.Route.PubSub.Topic) }
	for topic, group := range writers {
		// Among topics found by pattern, one whose route writes this name out wins over one that a template sends here.
		if group[0].byPattern() {
			if fixed := slices.IndexFunc(group, func(link *Link) bool { return !templated(link) }); fixed > 0 {
				group[0], group[fixed] = group[fixed], group[0]
			}
		}
		first := group[0]
		for _, later := range group[1:] {
			if !templated(first) && !templated(later) {
				continue
			}
			message := fmt.Sprintf("%s and %s would both be published to %s", first.describe(), later.describe(), topic)
			const cure = "change a template, or write the same fixed name in both to merge them on purpose"
			if templated(first) {
				refuseClash(first, later, "pubsub.topic", message, cure)
			} else {
				later.refuse("pubsub.topic", message, cure)
			}
		}
	}
}

// A claim is one use of a subscription. Claims agree only if they have the same non-empty purpose.
type claim struct {
	link    *Link
	key     string
	user    string
	purpose string
}

func (c *Config) claims(link *Link, visit func(subscription string, use claim)) {
	for _, consumer := range link.Route.Consumers {
		visit(c.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic),
			claim{link: link, key: "consumers", user: "consumer group " + consumer.Group, purpose: "consumer"})
		if dead := consumer.DeadLetter; dead.PubSubTopic != "" {
			visit(c.PubSub.SubscriptionName(dead.Subscription, link.KafkaTopic),
				deadLetterClaim(link, "consumers", c.PubSub.TopicName(dead.PubSubTopic, link.KafkaTopic)))
		}
	}
	if link.Subscription != "" {
		visit(link.Subscription, claim{link: link, key: "pubsub.subscription", user: "the bridge"})
	}
	if link.DeadLetterSubscription != "" {
		visit(link.DeadLetterSubscription, deadLetterClaim(link, "dead_letter.subscription", link.DeadLetterPubSubTopic))
	}
}

func deadLetterClaim(link *Link, key, topic string) claim {
	return claim{link: link, key: key, user: "the dead letters in " + topic, purpose: topic}
}

func (c *Config) refuseSharedSubscriptions(links []*Link) {
	claimed := make(map[string]claim, len(links))
	for _, link := range links {
		c.claims(link, func(subscription string, use claim) {
			first, taken := claimed[subscription]
			switch {
			case !taken:
				claimed[subscription] = use
			case use.purpose == "" || use.purpose != first.purpose:
				refuseClash(first.link, link, use.key,
					fmt.Sprintf("%s would serve both %s (%s) and %s (%s)", subscription, first.user, first.link.describe(), use.user, link.describe()),
					"give each its own subscription, since readers of one subscription split its messages")
			}
		})
	}
}

// refuseConsumersGroups refuses a link whose derived group is also a migrating application's.
// checkGroups has already done that for the groups that the config writes out.
func (c *Config) refuseConsumersGroups(links []*Link) {
	migrating := c.migratingGroups()
	for _, link := range links {
		if link.Route.Publishes() && migrating[link.Group] {
			link.refuse("kafka.group", fmt.Sprintf("the bridge's group %q is also listed under consumers", link.Group), "remove it from consumers")
		}
	}
}

// refuseSharedOffsets lets only the first link read a topic in a group, which has one offset for each partition.
func refuseSharedOffsets(links []*Link) {
	type reading struct{ group, topic string }
	readers := make(map[reading]*Link, len(links))
	for _, link := range links {
		switch first := readers[reading{link.Group, link.KafkaTopic}]; {
		case !link.Route.Publishes():
		case first == nil:
			readers[reading{link.Group, link.KafkaTopic}] = link
		default:
			link.refuse("kafka.group",
				fmt.Sprintf("routes %q and %q both read Kafka topic %q in the group %s, so each would get only a part of its records",
					first.Route.Name, link.Route.Name, link.KafkaTopic, quote(link.Group)),
				`give the newer route another kafka.group, or group: "" to get one for each of its topics`)
		}
	}
}

func (c *Config) migratingGroups() map[string]bool {
	groups := map[string]bool{}
	for i := range c.Routes {
		for _, consumer := range c.Routes[i].Consumers {
			groups[consumer.Group] = true
		}
	}
	return groups
}

// A stand-in takes the place of whichever topic a pattern finds. No Kafka topic has a tilde in its name,
// so what collides for a stand-in collides for every topic.
const standInFormat = "any~%d~topic"

var standIn = regexp.MustCompile(`any~\d+~topic`)

// checkLinks reports the collisions that need no cluster to be seen, among the routes whose names are sound.
func (c *Config) checkLinks(top section) {
	broken := map[string]bool{}
	for key := range top.report.failed {
		if route, setting, ok := strings.Cut(key, "]."); ok && shapesLinks(setting) {
			broken[route+"]"] = true
		}
	}
	places := map[*Route]section{}
	standIns := map[string]string{}
	var links []Link
	var named []string
	for i := range c.Routes {
		route, at := &c.Routes[i], top.in(itemKey("routes", i))
		if broken[at.path] || at.failed("") {
			continue
		}
		places[route] = at
		for _, topic := range route.namedTopics() {
			links, named = append(links, c.link(route, topic)), append(named, topic)
		}
		if pattern := route.Kafka.TopicPattern; pattern != "" {
			if standIns[pattern] == "" {
				standIns[pattern] = fmt.Sprintf(standInFormat, i)
			}
			links = append(links, c.link(route, standIns[pattern]))
		}
	}
	c.refuseCollisions(links)
	reportRefusals(SeverityError, links, places)

	// A pattern that also finds a topic which another route names gives way to that route, so this only warns.
	if top.report.errors == 0 && len(standIns) > 0 {
		reportRefusals(SeverityWarning, c.Links(named), places)
	}
}

func reportRefusals(severity Severity, links []Link, places map[*Route]section) {
	for _, link := range links {
		if refused := problem.As(link.Refused); refused != nil {
			at := places[link.Route]
			message := standIn.ReplaceAllLiteralString(refused.Cause, placeholder)
			at.report.add(severity, at.report.locate(joinKey(at.path, link.refusedKey)), message, refused.Cure)
		}
	}
}

// shapesLinks reports whether an error in a route's setting makes its links meaningless.
func shapesLinks(setting string) bool {
	prefixes := []string{
		"direction", "kafka.topic", "kafka.group", "pubsub", "consumers",
		"dead_letter.kafka_topic", "dead_letter.pubsub_topic", "dead_letter.subscription",
	}
	return setting == "kafka" || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(setting, prefix) })
}
