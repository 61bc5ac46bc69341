package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// outcomes lists links as route:topic, with a ! before those refused.
func outcomes(links []Link) string {
	var words []string
	for _, link := range links {
		word := link.Route.Name + ":" + link.KafkaTopic
		if link.Refused != nil {
			word = "!" + word
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestLinksResolveNames(t *testing.T) {
	cfg := parsed(t, withRoutes(
		"name: a, direction: both, kafka: {topics: [_x], group: mine}, pubsub: {subscription: '{topic}-ferry'}, dead_letter: {pubsub_topic: 'dead.{topic}'}",
		"name: b, direction: to-pubsub, kafka: {topic: _x}, pubsub: {topic: 'projects/q/topics/in.{topic}'}, dead_letter: {kafka_topic: '{topic}.dead'}",
		"name: c, direction: to-kafka, kafka: {topic: y}, pubsub: {subscription: projects/q/subscriptions/sub}",
	))
	want := []Link{
		{
			Route: &cfg.Routes[0], KafkaTopic: "_x", Group: "mine",
			PubSubTopic: "projects/p/topics/k~_x", Subscription: "projects/p/subscriptions/k~_x-ferry",
			DeadLetterPubSubTopic: "projects/p/topics/dead._x", DeadLetterSubscription: "projects/p/subscriptions/dead._x",
		},
		{
			Route: &cfg.Routes[1], KafkaTopic: "_x", Group: Link{KafkaTopic: "_x", PubSubTopic: "projects/q/topics/in._x"}.DefaultGroup(),
			PubSubTopic: "projects/q/topics/in._x", DeadLetterKafkaTopic: "_x.dead",
		},
		{Route: &cfg.Routes[2], KafkaTopic: "y", Group: Link{KafkaTopic: "y"}.DefaultGroup(), Subscription: "projects/q/subscriptions/sub"},
	}
	if got := cfg.Links(nil); !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// A change here makes every installed bridge send its topics again.
func TestDefaultGroupIsPinned(t *testing.T) {
	const want = "topicferry.orders.341fe2ee828d" // printf 'orders\nprojects/p/topics/orders' | sha256sum
	for _, route := range []string{
		ordersRoute,
		"name: renamed, direction: to-pubsub, kafka: {topic_pattern: 'o.*'}",
		"name: r, direction: both, kafka: {topic: orders}, pubsub: {topic: projects/p/topics/orders, subscription: sub}",
	} {
		if got := parsed(t, withRoutes(route)).Links([]string{"orders"})[0].Group; got != want {
			t.Errorf("%s: got %s, want %s", route, got, want)
		}
	}
	staging := parsed(t, strings.Replace(withRoutes(ordersRoute), "project: p", "project: staging", 1))
	if staging.Links(nil)[0].Group == want {
		t.Error("another project has the same group")
	}
}

func TestPatterns(t *testing.T) {
	pattern := func(name, expression, more string) string {
		return fmt.Sprintf("name: %s, direction: to-pubsub, kafka: {topic_pattern: '%s'}, %s", name, expression, more)
	}
	for _, c := range []struct {
		name          string
		routes        []string
		cluster, want string
	}{
		{"anchored and sorted", []string{pattern("r", "a|b", "")}, "b ab xa a bx a", "r:a r:b"},
		{"internal topics", []string{pattern("r", ".*", "")}, "__consumer_offsets _schemas _confluent-metrics _topicferry _mine", "r:_mine"},
		{"own dead letters, also of a deleted topic", []string{pattern("r", "a.*", "dead_letter: {kafka_topic: '{topic}.dead'}")},
			"a a.dead a2.dead", "r:a"},
		{"other routes' dead letters", []string{
			pattern("r", ".*dead.*", "pubsub: {topic: all}"),
			pattern("s", "a", "dead_letter: {kafka_topic: 'dead.{topic}'}"),
			ordersRoute + ", dead_letter: {kafka_topic: '{topic}.dead'}",
			"name: u, direction: to-pubsub, kafka: {topics: [u]}, dead_letter: {kafka_topic: dead}",
		}, "dead dead.a dead.b orders.dead", "r:dead.b n:orders u:u"},
		{"a fixed name merges", []string{pattern("r", "a.", "pubsub: {topic: all}"), pattern("s", "b", "pubsub: {topic: all}")},
			"a1 a2 b", "r:a1 r:a2 s:b"},
		{"a named topic wins the same link", []string{pattern("r", ".*", ""), ordersRoute}, "orders x", "!r:orders r:x n:orders"},
		{"the first pattern wins the same link", []string{pattern("r", "a.*", ""), pattern("s", ".*b", "")}, "ab", "r:ab !s:ab"},
		{"a named topic wins its destination", []string{pattern("r", "der.", "pubsub: {topic: 'or{topic}'}"), ordersRoute},
			"ders derx", "!r:ders r:derx n:orders"},
		{"two templates meet", []string{pattern("r", "a", "pubsub: {topic: 'in.{topic}'}"), pattern("s", "in.*", "")},
			"a in.a in.b", "!r:a !s:in.a s:in.b"},
		{"a template meets a merge", []string{pattern("r", "all", ""), pattern("s", "b.", "pubsub: {topic: all}")},
			"all b1 b2", "!r:all s:b1 s:b2"},
		{"a destination is a dead-letter topic", []string{pattern("r", ".*", "dead_letter: {pubsub_topic: '{topic}.dead'}")},
			"abc abc.dead", "r:abc !r:abc.dead"},
		{"a named topic wins its subscription", []string{
			"name: r, direction: to-kafka, kafka: {topic_pattern: '.*'}, pubsub: {subscription: 's-{topic}'}",
			"name: s, direction: to-kafka, kafka: {topic: b}, pubsub: {subscription: s-a}",
		}, "a c", "!r:a r:c s:b"},
		{"a dead-letter name is too long", []string{pattern("r", "a+", "dead_letter: {kafka_topic: '{topic}.dead'}")},
			strings.Repeat("a", 245), "!r:" + strings.Repeat("a", 245)},
	} {
		t.Run(c.name, func(t *testing.T) {
			text := strings.Replace(withRoutes(c.routes...), ordersRoute, strings.Replace(ordersRoute, "name: r", "name: n", 1), 1)
			if got := outcomes(parsed(t, text).Links(strings.Fields(c.cluster))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestPatternSkipsARenamedStateTopic(t *testing.T) {
	text := strings.Replace(withRoutes("name: r, direction: to-pubsub, kafka: {topic_pattern: '.*'}"), "kafka: {", "kafka: {state_topic: state, ", 1)
	if got := outcomes(parsed(t, text).Links([]string{"state", "a"})); got != "r:a" {
		t.Errorf("got %q", got)
	}
}

func TestCollisionsSeenOffline(t *testing.T) {
	const reader = "name: r, direction: to-kafka, kafka: {topic: a}, pubsub: {subscription: sub}"
	other := func(settings string) string { return withRoutes(ordersRoute, "name: s, "+settings) }
	orders := func(more string) string { return withRoutes(ordersRoute + ", " + more) }
	expectErrors(t, []mistake{
		{"same link", other("direction: both, kafka: {topic: orders}, pubsub: {topic: projects/p/topics/orders, subscription: sub}"),
			5, "routes[1].kafka.topic", "both move orders"},
		{"same pattern", withRoutes("name: r, kafka: {topic_pattern: a.*}", "name: s, kafka: {topic_pattern: a.*}") + "defaults: {direction: to-pubsub}",
			5, "routes[1].kafka.topic_pattern", "both move {topic}"},
		{"template meets a fixed name", other("direction: to-pubsub, kafka: {topic: ders}, pubsub: {topic: 'or{topic}'}"),
			5, "routes[1].pubsub.topic", "would both be published"},
		{"shared subscription", withRoutes(reader, "name: s, direction: to-kafka, kafka: {topic: b}, pubsub: {subscription: sub}"),
			5, "routes[1].pubsub.subscription", "its own subscription"},
		{"fixed subscription, list", withRoutes("name: r, direction: both, kafka: {topics: [a, b]}, pubsub: {subscription: sub}"),
			4, "routes[0].pubsub.subscription", "several Kafka topics"},
		{"fixed subscription, pattern", withRoutes("name: r, direction: to-kafka, kafka: {topic_pattern: a.*}, pubsub: {subscription: sub}"),
			4, "routes[0].pubsub.subscription", "several Kafka topics"},
		{"a consumer's subscription", withRoutes(reader + ", consumers: [{group: g, subscription: sub}]"),
			4, "routes[0].pubsub.subscription", "consumer group g"},
		{"a pattern's consumer", withRoutes(reader, "name: s, direction: to-pubsub, kafka: {topic_pattern: b.*}, consumers: [{group: g, subscription: sub}]"),
			5, "routes[1].consumers", "consumer group g"},
		{"dead letters' subscription", withRoutes(reader + ", dead_letter: {pubsub_topic: sub}"),
			4, "routes[0].dead_letter.subscription", "the dead letters"},
		{"one topic twice in a group", other("direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: copy}") + "defaults: {kafka: {group: g}}",
			6, "defaults.kafka.group", `both read Kafka topic "orders"`},
		{"one pattern twice in a group", withRoutes(
			"name: r, direction: to-pubsub, kafka: {topic_pattern: a.*, group: g}",
			"name: s, direction: to-pubsub, kafka: {topic_pattern: a.*, group: g}, pubsub: {topic: 'copy.{topic}'}"),
			5, "routes[1].kafka.group", `both read Kafka topic "{topic}"`},
		{"a consumer's group", other("direction: to-pubsub, kafka: {topics: [b], group: g}, consumers: [{group: g, subscription: sub}]"),
			5, "routes[1].kafka.group", "under consumers"},
		{"derived group as a consumer", orders("consumers: [{group: " + Link{KafkaTopic: "orders", PubSubTopic: "projects/p/topics/orders"}.DefaultGroup() + ", subscription: sub}]"),
			4, "routes[0].kafka.group", "under consumers"},
		{"dead letters to the source", orders("dead_letter: {kafka_topic: orders}"), 4, "routes[0].dead_letter.kafka_topic", "of their own"},
		{"dead letters to the destination", orders("dead_letter: {pubsub_topic: orders}"), 4, "routes[0].dead_letter.pubsub_topic", "of their own"},
		{"dead letters to any source", other("direction: to-pubsub, kafka: {topic_pattern: b.*}, dead_letter: {kafka_topic: '{topic}'}"),
			5, "routes[1].dead_letter.kafka_topic", "of their own"},
		{"dead letters to the state topic", orders("dead_letter: {kafka_topic: _topicferry}"), 4, "routes[0].dead_letter.kafka_topic", "state topic"},
		{"bridging the state topic", other("direction: to-pubsub, kafka: {topics: [_topicferry]}"), 5, "routes[1].kafka.topics", "state topic"},
	})
}

func TestDeliberateSharingIsAllowed(t *testing.T) {
	cfg := parsed(t, withRoutes(
		ordersRoute,
		"name: back, direction: to-kafka, kafka: {topic: orders}, pubsub: {topic: orders, subscription: sub}",
		"name: copy, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: copy}",
		"name: merge, direction: to-pubsub, kafka: {topics: [a, b], group: g}, pubsub: {topic: orders}",
		"name: drain, direction: to-kafka, kafka: {topic: c}, pubsub: {topic: dead, subscription: drain}, dead_letter: {halt: true}",
	)+"defaults: {dead_letter: {pubsub_topic: dead}}")
	if got := outcomes(cfg.Links(nil)); got != "r:orders back:orders copy:orders merge:a merge:b drain:c" {
		t.Errorf("got %q", got)
	}
}

func TestRoutesShareAGroupButNoTopicInIt(t *testing.T) {
	cfg := parsed(t, withRoutes(
		"name: wide, kafka: {topic_pattern: 'o.*'}, pubsub: {topic: 'wide.{topic}'}",
		"name: wider, kafka: {topic_pattern: '.*'}, pubsub: {topic: 'wider.{topic}'}",
		"name: named, kafka: {topics: [orders]}",
		"name: apart, kafka: {topic: orders, group: ''}, pubsub: {topic: copy}",
		"name: back, direction: to-kafka, kafka: {topic: orders}, pubsub: {subscription: sub}",
	)+"defaults: {direction: to-pubsub, kafka: {group: g}}")
	links := cfg.Links([]string{"offers", "orders", "x"})
	if got := outcomes(links); got != "wide:offers !wide:orders !wider:offers !wider:orders wider:x named:orders apart:orders back:orders" {
		t.Errorf("got %q", got)
	}
	for _, link := range links {
		if shares := link.Group == "g"; shares == (link.Route.Name == "apart") {
			t.Errorf("%s has the group %s", link.describe(), link.Group)
		}
	}
}

func TestTheLiteralShortcutChangesNoMatch(t *testing.T) {
	topics := strings.Fields("a A ab AB abc b ba abab a.b ac c")
	for _, expression := range strings.Fields(`a (?i)ab a|ba (ab)* (ab)?c a(b|c) ab{0,2} a\.b ^ab$ (?i:a)b .*b [ab]+ \Qa.b a*?b`) {
		pattern, err := compilePattern(expression)
		if err != nil {
			t.Fatal(err)
		}
		plain := regexp.MustCompile(expression)
		plain.Longest()
		for _, topic := range topics {
			if want := plain.FindString(topic) == topic; pattern.matches(topic) != want {
				t.Errorf("%s on %s: want %v", expression, topic, want)
			}
		}
	}
}

func TestLinksOfALargeCluster(t *testing.T) {
	var routes, topics []string
	for team := range 200 {
		routes = append(routes, fmt.Sprintf(`name: t%d, kafka: {topic_pattern: '.*\.team%[1]d\..*'}`, team))
		for n := range 25 {
			topics = append(topics, fmt.Sprintf("eu.team%d.events%d", team, n), fmt.Sprintf("eu.team%d.events%d.dead", team, n))
		}
	}
	cfg := parsed(t, withRoutes(routes...)+"defaults: {direction: both, pubsub: {subscription: '{topic}-ferry'}, dead_letter: {kafka_topic: '{topic}.dead'}}")
	before := slices.Clone(topics)
	links := cfg.Links(topics)
	if len(links) != 5000 || strings.Contains(outcomes(links), "!") || !slices.Equal(topics, before) {
		t.Errorf("got %d links, want 5000 with none refused and the topics untouched", len(links))
	}
}
