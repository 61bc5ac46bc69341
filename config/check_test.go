package config

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	_, err := Parse("f.yaml", []byte(`kafka:
  brokers: [b:9092]
  session_timeout: 45
pubsub:
  projcet: p
routes:
  - name: a
    direction: to-pubsb
    kafka: {topic: a}
  - name: a
    direction: to-kafka
    kafka: {topic: b}
`))
	want := `f.yaml:3: error: kafka.session_timeout: "45" has no unit; write 45s for seconds or 45ms for milliseconds
f.yaml:5: error: pubsub.projcet: unknown key; did you mean project?
f.yaml:8: error: routes[0].direction: "to-pubsb" is not a known value; did you mean to-pubsub? Otherwise use one of to-pubsub, to-kafka, both
f.yaml:10: error: routes[1].name: "a" is also the name of routes[0]; rename one; that resends nothing
f.yaml:10: error: routes[1].pubsub.subscription: is missing; name a subscription that only the bridge reads`
	if err == nil || err.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func TestWrongValues(t *testing.T) {
	ends := func(kafka, pubsub string) string {
		return withRoutes("name: r, direction: to-pubsub, kafka: {" + kafka + "}, pubsub: {" + pubsub + "}")
	}
	orders := func(more string) string { return withRoutes(ordersRoute + ", " + more) }
	expectErrors(t, []mistake{
		{"no brokers", "pubsub: {project: p}\nkafka: {}\n", 2, "kafka.brokers", "is missing"},
		{"broker URL", "pubsub: {project: p}\nkafka:\n  brokers:\n  - b:1\n  - PLAINTEXT://b:2\n", 5, "kafka.brokers[1]", "only host:port"},
		{"unfilled rack", "pubsub: {project: p}\nkafka:\n  brokers: [b:1]\n  rack: ${ZONE}\n", 4, "kafka.rack", "TOPICFERRY_KAFKA_RACK"},
		{"no project", "kafka: {brokers: [b:1]}\n", 1, "pubsub.project", "is missing"},
		{"project path", "kafka: {brokers: [b:1]}\npubsub: {project: projects/p}\n", 2, "pubsub.project", "the ID alone"},
		{"short lease", "kafka: {brokers: [b:1]}\npubsub: {project: p, ack_deadline: 5s}\n", 2, "pubsub.ack_deadline", "10s to 600s"},
		{"principal", head + "principals: [{kafka: billing, iam: 'user:a@b.c'}]", 3, "principals[0].kafka", "User:billing"},
		{"declared topic", head + "topics: [{name: ab}]", 3, "topics[0].name", "3 to 255"},
		{"name in defaults", head + "defaults: {name: r}", 3, "defaults.name", "share a name"},
		{"bad default, two routes", withRoutes(ordersRoute, "name: s, direction: to-pubsub, kafka: {topics: [a]}") + "defaults: {ordering: keys}",
			6, "defaults.ordering", "did you mean key?"},
		{"no name", withRoutes("direction: to-pubsub, kafka: {topics: [a]}"), 4, "routes[0].name", "is missing"},
		{"no direction", withRoutes("name: r, kafka: {topics: [a]}"), 4, "routes[0].direction", "is missing"},
		{"no Kafka topic", ends("", ""), 4, "routes[0].kafka.topic", "is missing"},
		{"no Pub/Sub topic", ends("topic: a", ""), 4, "routes[0].pubsub.topic", "is missing"},
		{"topic and pattern", ends("topic: a, topic_pattern: b", "topic: abc"), 4, "routes[0].kafka.topic_pattern", "keep one"},
		{"glob as topic", ends("topic: a*", "topic: abc"), 4, "routes[0].kafka.topic", "topic_pattern"},
		{"topic twice", ends("topics: [a, a]", ""), 4, "routes[0].kafka.topics[1]", "twice"},
		{"bad pattern", ends("topic_pattern: '*.a'", ""), 4, "routes[0].kafka.topic_pattern", "RE2"},
		{"pattern escapes anchors", ends("topic_pattern: 'a)|(b'", ""), 4, "routes[0].kafka.topic_pattern", "not a regular expression"},
		{"group template", ends("topics: [a], group: 'g-{topic}'", ""), 4, "routes[0].kafka.group", "not a template"},
		{"no key attribute", ends("topics: [a], key: attribute", ""), 4, "routes[0].kafka.key_attribute", "is missing"},
		{"shell placeholder", ends("topic: a", "topic: '${topic}'"), 4, "routes[0].pubsub.topic", "the only one is {topic}"},
		{"Go placeholder", ends("topic: a", "topic: '{{.Topic}}'"), 4, "routes[0].pubsub.topic", "the only one is {topic}"},
		{"bare Go placeholder", ends("topic: a", "topic: {{.Topic}}"), 4, "routes[0].pubsub.topic", `"{topic}"`},
		{"forbidden fixed name", ends("topic: a", "topic: google"), 4, "routes[0].pubsub.topic", "not with goog"},
		{"forbidden template", ends("topic: a", "topic: '_{topic}'"), 4, "routes[0].pubsub.topic", "starting with a letter"},
		{"wrong collection", ends("topic: a", "topic: projects/p/subscriptions/abc"), 4, "routes[0].pubsub.topic", "projects/PROJECT/topics/NAME"},
		{"long linger", orders("linger: 10s"), 4, "routes[0].linger", "more than 500ms"},
		{"negative linger", orders("linger: -1ms"), 4, "routes[0].linger", "not a duration"},
		{"no lanes", orders("ordering: lanes, lanes: 0"), 4, "routes[0].lanes", "more than 0"},
		{"backoff", orders("retry: {max_backoff: 1ms}"), 4, "routes[0].retry.max_backoff", "longer than"},
		{"two dead-letter topics", orders("dead_letter: {kafka_topic: a, pubsub_topic: bbb}"), 4, "routes[0].dead_letter.pubsub_topic", "keep one"},
		{"halt and a topic", orders("dead_letter: {kafka_topic: a, halt: true}"), 4, "routes[0].dead_letter.halt", "contradicts"},
		{"consumer", orders("consumers: [{group: g}]"), 4, "routes[0].consumers[0].subscription", "is missing"},
	})
}

func TestWarnings(t *testing.T) {
	t.Setenv("PUBSUB_EMULATOR_HOST", "")
	sound := withRoutes(ordersRoute)
	for _, m := range []mistake{
		{"no routes", head, 1, "routes", "no routes"},
		{"global endpoint", strings.Replace(sound, "us-east1-", "", 1), 2, "pubsub.endpoint", "regional"},
		{"idle lanes", withRoutes(ordersRoute + ", lanes: 4"), 4, "routes[0].lanes", "ordering: lanes"},
		{"glob", withRoutes("name: r, direction: to-pubsub, kafka: {topic_pattern: 'orders-*'}"), 4, "routes[0].kafka.topic_pattern", "write .*"},
		{"pattern finds a named topic", withRoutes(ordersRoute, "name: all, direction: to-pubsub, kafka: {topic_pattern: '.*'}"),
			5, "routes[1].kafka.topic_pattern", "both move orders"},
		{"fan-out", withRoutes("name: r, direction: both, kafka: {topics: [a, b]}, pubsub: {topic: all, subscription: 's-{topic}'}"),
			4, "routes[0].pubsub.topic", "copied into each"},
	} {
		t.Run(m.name, func(t *testing.T) { m.expect(t, parsed(t, m.text).Warnings()) })
	}
}

func TestGlobalEndpointIsFineWhereOrderIsNotAtStake(t *testing.T) {
	warns := func(route string) bool {
		cfg := parsed(t, "kafka: {brokers: [b:1]}\npubsub: {project: p}\nroutes: [{"+route+"}]")
		return slices.ContainsFunc(cfg.Warnings(), func(p Diagnostic) bool { return p.Key == "pubsub.endpoint" })
	}
	t.Setenv("PUBSUB_EMULATOR_HOST", "")
	if !warns(ordersRoute) {
		t.Error("no warning for the default endpoint")
	}
	if warns(ordersRoute+", ordering: none") || warns("name: r, direction: to-kafka, kafka: {topic: a}, pubsub: {subscription: sub}") {
		t.Error("a warning without an ordered publish")
	}
	t.Setenv("PUBSUB_EMULATOR_HOST", "127.0.0.1:8085")
	if warns(ordersRoute) {
		t.Error("a warning with the emulator")
	}
}
