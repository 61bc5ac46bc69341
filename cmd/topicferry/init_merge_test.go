package main

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/mapping"
)

// A merging is a cluster, and a working folder with an empty folder conf.
type merging struct {
	*rig.Rig
	shell
	connection string
}

func startMerging(t *testing.T) merging {
	r := rig.New(t)
	t.Chdir(t.TempDir())
	rig.Must(t, os.Mkdir("conf", 0o755))
	return merging{r, shell{t: t}, fmt.Sprintf("kafka: {brokers: [%q]}\npubsub: {project: sandbox}\n", r.KafkaBrokers()[0])}
}

// topic makes one whose keys are where librdkafka puts them.
func (m merging) topic(name string, groups ...string) {
	m.KafkaTopic(name, 4, "retention.ms=1209600000")
	var records []*kgo.Record
	for i := range 40 {
		record := kgo.Record{Topic: name, Key: fmt.Appendf(nil, "customer-%d", i*7919), Value: []byte("v")}
		record.Partition, _ = mapping.Placement{Partitioner: mapping.CRC32}.Partition(&mapping.Decoded{Record: record}, 4)
		records = append(records, &record)
	}
	m.Produce(records...)
	for _, group := range groups {
		m.Commit(group, name, 0)
	}
}

func (m merging) write(path, text string) { rig.Must(m.t, os.WriteFile(path, []byte(text), 0o644)) }

func (m merging) route(path, name string) config.Route {
	m.t.Helper()
	cfg, err := config.Load(path)
	rig.Must(m.t, err)
	routes := lists.Filter(cfg.WithRetired().Routes, func(route config.Route) bool { return route.Name == name })
	if len(routes) != 1 {
		m.t.Fatalf("%s has no route %s", path, name)
	}
	return routes[0]
}

func (m merging) expectConsumers(path, route, want string) {
	m.t.Helper()
	got := lists.Map(m.route(path, route).Consumers, func(c config.Consumer) string { return c.Group + ":" + c.Subscription })
	rig.Equal(m.t, "the consumers of "+route, strings.Join(got, " "), want)
}

func TestMergeAddsAWaveAsAFreshInitWould(t *testing.T) {
	m := startMerging(t)
	m.topic("orders.new", "billing")
	m.topic("payments.cards", "ledger")
	m.KafkaTopic("payments.log", 1)
	m.Produce(&kgo.Record{Topic: "payments.log", Value: []byte("v")})
	fresh := "init --project sandbox --direction both --brokers " + m.KafkaBrokers()[0]
	m.run(fresh+` --include orders\..* --out conf/orders.yaml -c conf`, exitOK, "plan --config conf\n")
	m.run(fresh+` --include payments\..* --out fresh.yaml`, exitOK, "plan --config fresh.yaml")
	first := strings.Replace(readFile(t, "conf/orders.yaml"), "# labels: {team: payments}", "labels: {team: orders}", 1) + "# Ask Ann first.\n"
	m.write("conf/orders.yaml", first)
	m.Commit("fraud", "orders.new", 0)
	m.Commit("topicferry.orders.new.1", "orders.new", 0)

	const wave = `init --merge -c conf --include payments\..* --out conf/payments.yaml`
	m.run(wave+" --dry-run", exitOK, "+++ conf/payments.yaml", "+      - {group: fraud, subscription: orders.new-fraud}", "dry run")
	m.run(wave, exitUsage, "+++ conf/orders.yaml", "add --yes")
	if _, err := os.Stat("conf/payments.yaml"); err == nil || readFile(t, "conf/orders.yaml") != first {
		t.Fatal("it wrote without leave")
	}
	result := decodeResult[mergeResult](t, m.run(wave+" --yes -o json", exitOK))
	if !result.Written || !result.Complete || len(result.Routes) != 2 || len(result.Consumers) != 1 || len(result.Notes) > 0 || !strings.Contains(result.Diff, "+defaults:") {
		t.Errorf("%+v", result.Change)
	}
	rig.Equal(t, "the first file", strings.Replace(readFile(t, "conf/orders.yaml"), "      - {group: fraud, subscription: orders.new-fraud}\n", "", 1), first)
	requireFitsSchema(t, m.connection+readFile(t, "conf/payments.yaml"))
	m.run("apply -c conf --yes", exitOK)
	m.run("init --merge -c conf", exitOK, "Nothing is new")

	// Without any defaults, a route writes all that it needs.
	m.write("bare.yaml", m.connection)
	m.run(`init --merge -c bare.yaml --include payments\..* --direction both --yes`, exitOK, "Added 2 routes")
	for _, name := range []string{"payments.cards", "payments.log"} {
		if got, want := m.route("conf", name), m.route("fresh.yaml", name); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
	got, want := m.route("bare.yaml", "payments.cards"), m.route("fresh.yaml", "payments.cards")
	rig.Equal(t, "init's group", want.Kafka.Group, "topicferry.sandbox")
	want.DeadLetter.KafkaTopic, want.Kafka.Group = "payments.cards.ferry-dead", ""
	if !reflect.DeepEqual(got, want) || got.Kafka.Partitioner != mapping.CRC32 || got.Consumers[0].Retry.MaxBackoff == nil {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	rig.Equal(t, "ordering without keys", m.route("bare.yaml", "payments.log").Ordering, mapping.OrderByPartition)
}

func TestMergeGivesAConfigWithoutAGroupNone(t *testing.T) {
	m := startMerging(t)
	m.topic("old")
	m.topic("new")
	m.write("conf/old.yaml", m.connection+"routes: [{name: old, direction: to-pubsub, kafka: {topics: [old]}}]")
	m.run("init --merge -c conf --yes --out conf/new.yaml", exitOK, "Added 1 route")
	rig.Equal(t, "groups", m.route("conf", "old").Kafka.Group+m.route("conf", "new").Kafka.Group, "")
}

func TestMergeFollowsTheUsersDefaults(t *testing.T) {
	m := startMerging(t)
	m.topic("first", "late")
	m.topic("orders", "billing")
	m.write("conf/base.yaml", m.connection+`schema_registry: {url: "http://127.0.0.1:1"}
shared_defaults:
  direction: to-pubsub
  ordering: lanes
  pubsub: {topic: "prod-{topic}", retention: 3d}
  dead_letter: {pubsub_topic: all-dead}
  schema: {encoding: json}
  consumer_defaults: {exactly_once: true}
topics: [{name: other, subscriptions: [{name: prod-first-late}]}]
`)
	m.write("conf/team.yaml", "defaults: {labels: {team: a}, kafka: {group: ferry}}\nroutes:\n- name: orders\n  kafka: {topic: first}")
	m.run("init --merge -c conf --yes", exitOK, "Added 1 route and 1 consumer")
	route := m.route("conf", "orders-2")
	if route.Ordering != mapping.OrderByLanes || route.PubSub.Retention.Hours() != 72 || route.DeadLetter.PubSubTopic != "all-dead" || route.Schema.Enabled() ||
		route.Labels["team"] != "a" || route.Kafka.Group != "ferry" || !route.Consumers[0].ExactlyOnce || route.Direction != config.ToPubSub {
		t.Errorf("%+v", route)
	}
	m.expectConsumers("conf", "orders-2", "billing:prod-orders-billing")
	if name := m.route("conf", "orders").Consumers[0].Subscription; !strings.HasPrefix(name, "prod-first-late~") {
		t.Errorf("it took the subscription %s", name)
	}

	m.topic("clicks")
	m.run("init --merge -c conf --yes --out elsewhere.yaml", exitOK, "would not read elsewhere.yaml", "plan --config conf --config elsewhere.yaml")
	if text := readFile(t, "elsewhere.yaml"); strings.Contains(text, "defaults:") || strings.Contains(text, "direction") || strings.Contains(text, "dead_letter") {
		t.Errorf("it repeats what it inherits:\n%s", text)
	}
	m.topic("views")
	m.Commit("later", "clicks", 0)
	const both = "init --merge -c conf -c elsewhere.yaml --yes"
	m.run(both+" --include views", exitUsage, "which file gets the new routes", "--out FILE")
	m.run("validate conf elsewhere.yaml", exitOK, "conf, elsewhere.yaml as one config are valid")
	m.run(both, exitOK, "Added 1 consumer", "Without a route: views.", "--include REGEXP --out FILE")
	if result := decodeResult[mergeResult](t, m.run(both+" -o json", exitOK)); !slices.Equal(result.Unrouted, []string{"views"}) || result.Written {
		t.Errorf("%+v", result.Change)
	}
}

func TestMergeKnowsWhatIsNotNew(t *testing.T) {
	m := startMerging(t)
	for _, topic := range []string{"shop.a", "old", "fed", "rejects", "old-rejects"} {
		m.topic(topic, "late")
	}
	m.topic("shop.b")
	m.write("topicferry.yaml", m.connection+`defaults: {direction: to-pubsub, pubsub: {topic: "{topic}"}}
routes:
  - {name: shop, kafka: {topic_pattern: 'shop\..*'}, dead_letter: {kafka_topic: rejects}}
  - {name: old, retired: true, kafka: {topics: [old, older]}, dead_letter: {kafka_topic: "{topic}-rejects"}}
  - {name: fed, direction: to-kafka, kafka: {topic: fed}, pubsub: {subscription: fed-ferry}}
  - {name: deleted, kafka: {topic: deleted}}
`)
	result := decodeResult[mergeResult](t, m.run("init --merge --yes -o json --include .* --include rejects", exitOK, "Gone: deleted.", "late reads only shop.a"))
	if len(result.Routes) > 0 || len(result.Consumers) != 1 || !slices.Equal(result.Gone, []string{"deleted"}) {
		t.Errorf("%+v", result.Change)
	}
	m.expectConsumers("topicferry.yaml", "shop", "late:{topic}-late")
	m.expectConsumers("topicferry.yaml", "deleted", "")

	rig.Intercept(m.Kafka, func(request *kmsg.ListGroupsRequest) kmsg.Response {
		response := request.ResponseKind().(*kmsg.ListGroupsResponse)
		response.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return response
	})
	if text := m.run("init --merge", exitUnreachable, "may be incomplete"); strings.Contains(text, "Nothing is new") {
		t.Error(text)
	}
}

func TestMergeLeavesToTheUserWhatItCannotAdd(t *testing.T) {
	m := startMerging(t)
	for _, topic := range []string{"one", "two", "three"} {
		m.topic(topic, "late")
	}
	m.topic("taken")
	m.write("topicferry.yaml", m.connection+`defaults: {direction: to-pubsub, pubsub: {topic: "{topic}"}, consumers: [{group: all, subscription: "{topic}-all"}]}
routes:
  - {name: one, kafka: {topic: one}}
  - {name: two, kafka: {topic: two}, consumers: &some [{group: some, subscription: "{topic}-some"}]}
  - {name: three, kafka: {topic: three}, pubsub: {topic: taken}, consumers: [{group: own, subscription: own}]}
`)
	m.run("init --merge --yes", exitFailed, "route one shares its consumers", "\n- {group: late, subscription: one-late}\n", "topicferry.yaml:6: a YAML anchor",
		"route three already uses the Pub/Sub topic taken", "\n- name: taken\n", "Added 1 consumer", "The merge is incomplete")
	m.expectConsumers("topicferry.yaml", "one", "all:{topic}-all")
	m.expectConsumers("topicferry.yaml", "three", "late:taken-late own:own")
}

func TestInitSendsNoOldRecordsToATopicThatIsLive(t *testing.T) {
	m := startMerging(t)
	for _, topic := range []string{"moved", "rejects", "old", "routed"} {
		m.topic(topic)
	}
	m.write("topicferry.yaml", m.connection+`defaults: {direction: to-pubsub}
topics: [{name: moved, subscriptions: [{name: app, dead_letter: {pubsub_topic: rejects}}]}, {name: routed}]
routes: [{name: old, retired: true, kafka: {topics: [old]}}, {name: routed, kafka: {topics: [routed]}}]
`)
	merged := decodeResult[mergeResult](t, m.run("init --merge --yes -o json", exitFailed, "an entry under topics already uses"))
	if merged.Written || len(merged.ByHand) != 2 {
		t.Errorf("%+v", merged.Change)
	}
	m.run("init --out fresh.yaml", exitOK, "under topics): moved, rejects", "retired): old", "1 topic:")
	m.route("fresh.yaml", "routed")
	m.run("init --out meant.yaml --include moved", exitOK)
	m.route("meant.yaml", "moved")
}

func TestWhatMergeAddsInheritsNothingThatLosesRecordsOrTheirOrder(t *testing.T) {
	m := startMerging(t)
	m.topic("first", "late")
	m.topic("orders", "all")
	for _, delivery := range []string{`push: {endpoint: "https://example.com", unwrapped: true}`, "bigquery: {table: p.d.t}", "cloud_storage: {bucket: bucket}"} {
		m.write("topicferry.yaml", m.connection+`defaults:
  direction: to-pubsub
  ordering: none
  kafka: {start: Latest}
  pubsub: {accept_transforms: true}
  consumers: [{group: all, subscription: "{topic}-all"}]
  consumer_defaults: {ordered: false, filter: 'attributes:eu', ack_deadline: 300s, `+delivery+`}
routes:
  - name: first
    kafka: {topics: [first]}
    consumers: [{group: own, subscription: own}]
`)
		m.run("init --merge --yes", exitOK, "Added 1 route and 1 consumer")
		route := m.route("topicferry.yaml", "orders")
		if route.Ordering != mapping.OrderByKey || route.Kafka.Start != config.Earliest || route.PubSub.AcceptTransforms {
			t.Errorf("%+v", route)
		}
		for _, consumer := range append(route.Consumers, m.route("topicferry.yaml", "first").Consumers...) {
			safe := reflect.DeepEqual(consumer.SubscriptionSettings, config.SubscriptionSettings{Ordered: new(true), AckDeadline: 5 * time.Minute})
			if safe == (consumer.Group == "own") {
				t.Errorf("%s: %+v", delivery, consumer)
			}
		}
	}
}

func TestMergeRefusesWhatWouldBreakTheConfig(t *testing.T) {
	m := startMerging(t)
	m.topic("orders")
	text := m.connection + "routes: [{name: a, direction: both, kafka: {topic: a}, pubsub: {topic: aaa, subscription: orders-ferry}}]\n"
	m.write("topicferry.yaml", text)
	m.write("stranger.yaml", "")
	m.run("init --merge --yes", exitFailed, "would not make a valid config")
	for flags, word := range map[string]string{
		"--merge --brokers 127.0.0.1:1": "own connection", "--merge --project other": "with --project", "--merge --out -": "must name one",
		"--merge --out stranger.yaml": "is no file of the config", "--merge --out no/such.yaml": "make its folder", "--merge -c none.yaml": "cannot read the file",
		"-c conf": "--merge", "-c topicferry.yaml -c stranger.yaml": "name the file with --out", "--dry-run --out a.yaml": "only under --merge", "": "add to it with --merge",
	} {
		m.run("init "+flags, exitUsage, word)
	}
	rig.Equal(t, "the config", readFile(t, "topicferry.yaml"), text)
}

func TestMergeShowsNoSecretOfALineThatItChanges(t *testing.T) {
	r, sh := startSecured(t)
	for layout, shown := range map[string]bool{
		`{routes: [], pubsub: {project: p}, kafka: {brokers: [%q], sasl: {mechanism: plain, username: admin, password: "%s"}}}`: true,
		"pubsub: {project: p}\nkafka:\n  brokers: [%q]\n  sasl:\n    mechanism: plain\n    username: admin\n    password: %s":   false,
	} {
		rig.Must(t, os.WriteFile("topicferry.yaml", fmt.Appendf(nil, layout, r.KafkaBrokers()[0], initPassword), 0o600))
		text := sh.run("init --merge --yes -o json", exitOK, "name: orders")
		if strings.Contains(text, initPassword) || strings.Contains(text, "password: (hidden)") != shown {
			t.Error(text)
		}
		sh.run("init --merge", exitOK, "Nothing is new")
	}
}
