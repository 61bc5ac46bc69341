package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// inFolder writes files, given as names and texts in turn, and moves into their folder.
func inFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.MkdirAll(filepath.Dir(files[i]), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func loaded(t *testing.T, paths ...string) *Config {
	t.Helper()
	cfg, err := Load(paths...)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func teamFile(name, rest string) string {
	return "routes:\n- {name: " + name + ", kafka: {topics: [" + name + "]}}\n" + rest
}

const sharedFile = head + "shared_defaults: {direction: to-pubsub, lanes: 4, labels: {env: prod}, dead_letter: {kafka_topic: '{topic}.dead'}}\n"

func TestAFilesDefaultsReachOnlyItsOwnRoutes(t *testing.T) {
	inFolder(t,
		"c/a.yaml", teamFile("orders", "defaults: {lanes: 8, labels: {team: shop}, dead_letter: {pubsub_topic: dead}}\n"),
		"c/b.YML", teamFile("payments", "kafka: {brokers: 'b:9092'}\n"),
		"c/shared.yaml", sharedFile, "c/later.yaml", "defaults: {labels: {team: later}}\nroutes:\n# - {name: x}\n",
		"c/.a.yaml", "an editor's copy", "c/README.md", "text")
	cfg := loaded(t, "c")
	orders, payments := cfg.Routes[0], cfg.Routes[1]
	if orders.Lanes != 8 || orders.Labels.String() != "env=prod, team=shop" || orders.DeadLetter.KafkaTopic != "" || orders.Direction != ToPubSub {
		t.Errorf("orders: %+v", orders)
	}
	if payments.Lanes != 4 || payments.Labels.String() != "env=prod" || payments.DeadLetter.KafkaTopic != "{topic}.dead" {
		t.Errorf("payments: %+v", payments)
	}
	if named := loaded(t, "c/a.yaml", "c/b.YML", "c", "./c/shared.yaml"); !reflect.DeepEqual(named, cfg) {
		t.Error("naming the files, some twice, gives another config")
	}
	t.Setenv("TOPICFERRY_DEFAULTS_LANES", "2")
	t.Setenv("TOPICFERRY_PUBSUB_LABELS", "owner=platform, cost=7")
	if cfg := loaded(t, "c"); cfg.Routes[0].Lanes != 2 || cfg.Routes[1].Lanes != 2 || cfg.PubSub.Labels.String() != "cost=7, owner=platform" {
		t.Errorf("a variable does not win: %+v", cfg)
	}
}

func TestAFileMeansTheSameAloneAndBesideOthers(t *testing.T) {
	inFolder(t,
		"a.yaml", head+teamFile("orders", "defaults: {direction: to-pubsub, ordering: none, consumers: [{group: g, subscription: '{topic}-g'}]}\n"),
		"b.yaml", head+teamFile("payments", "defaults: {direction: both, pubsub: {subscription: '{topic}-ferry'}}\n"))
	want := append(loaded(t, "a.yaml").Routes, loaded(t, "b.yaml").Routes...)
	if got := loaded(t, "a.yaml", "b.yaml").Routes; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestOneFileLaysItsDefaultsOverSharedOnes(t *testing.T) {
	inFolder(t, "a.yaml", sharedFile+teamFile("orders", "defaults: {lanes: 8, dead_letter: {pubsub_topic: dead}}"))
	t.Setenv("TOPICFERRY_DEFAULTS_DEAD_LETTER_SUBSCRIPTION", "letters")
	t.Setenv("TOPICFERRY_SHARED_DEFAULTS_ORDERING", "none")
	cfg := loaded(t, "a.yaml")
	if got := cfg.Routes[0]; got.Lanes != 8 || got.Labels["env"] != "prod" || got.Ordering != "key" || got.DeadLetter.KafkaTopic != "" || got.DeadLetter.Subscription != "letters" {
		t.Errorf("got %+v", got)
	}
	if got := fmt.Sprint(cfg.Warnings()); !strings.Contains(got, "use TOPICFERRY_DEFAULTS_*") {
		t.Errorf("got %s", got)
	}
}

func TestTwoWholeConfigsMustAgreeOnWhatOneLeavesOut(t *testing.T) {
	whole := func(name, kafka string) string {
		return "kafka: {brokers: 'b:9092'" + kafka + "}\npubsub: {project: p}\n" + teamFile(name, "defaults: {direction: to-pubsub}")
	}
	inFolder(t, "a.yaml", whole("orders", ""), "b.yaml", whole("search", ", state_topic: _search"), "c.yaml", whole("clicks", ", state_topic: _search"))
	if _, err := Load("a.yaml", "b.yaml"); err == nil || !strings.Contains(err.Error(), "b.yaml:1: error: kafka.state_topic: holds for all routes") {
		t.Errorf("got %v", err)
	}
	if cfg := loaded(t, "b.yaml", "c.yaml"); cfg.FileOf("clicks") != "c.yaml" {
		t.Errorf("clicks is in %q", cfg.FileOf("clicks"))
	}
}

func TestAnEntryUnderTopicsChangesNoOtherFilesTopic(t *testing.T) {
	routes := teamFile("orders", "- {name: shop, kafka: {topic_pattern: 'shop.*'}, pubsub: {topic: 'prod-{topic}'}}\n")
	for entry, want := range map[string]string{
		"name: orders, retention: 10m":                   `b.yaml:1: error: topics[0].retention: would change a topic of route "orders" in a.yaml`,
		"name: projects/p/topics/orders, labels: {a: b}": "topics[0].labels: would change",
		"name: prod-shop.carts, retention: 10m":          `route "shop"`,
		"name: prod-other, retention: 10m":               "<nil>",
		"name: orders, subscriptions: [{name: more}]":    "<nil>",
	} {
		topics := "topics: [{" + entry + "}]"
		inFolder(t, "shared.yaml", sharedFile, "a.yaml", routes, "b.yaml", topics, "both.yaml", routes+topics)
		if _, err := Load("shared.yaml", "a.yaml", "b.yaml"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", entry, err, want)
		}
		loaded(t, "shared.yaml", "both.yaml")
	}
}

func TestAProblemNamesItsFile(t *testing.T) {
	for second, want := range map[string]string{
		"routes:\n- {name: x, kafka: {topics: [x]}, lanez: 1}":                       "b.yaml:2: error: routes[0].lanez: unknown key",
		"\nroutes:\n- {name: x}":                                                     "b.yaml:3: error: routes[0].kafka.topic: is missing",
		teamFile("x", "defaults: {ordering: keys}"):                                  "b.yaml:3: error: defaults.ordering:",
		"routes:\n- {name: orders, kafka: {topics: [x]}}":                            `b.yaml:2: error: routes[0].name: "orders" is also the name of routes[0] in a.yaml:2`,
		"routes:\n- {name: x, kafka: {topics: [orders]}}":                            `b.yaml:2: error: routes[0].kafka.topics: routes "orders" and "x" both move`,
		"topics: [{name: audit}]":                                                    `b.yaml:1: error: topics[0].name: "audit" is also declared in topics[0] in a.yaml:3`,
		"\npubsub: {project: other}":                                                 "b.yaml:2: error: pubsub.project: has another value in shared.yaml:2",
		"shared_defaults: {lanes: 5}":                                                "b.yaml:1: error: shared_defaults.lanes: has another value in shared.yaml:3",
		"shared_defaults: {ordering: keys}":                                          "b.yaml:1: error: shared_defaults.ordering:",
		"shared_defaults: {retired: true}":                                           "b.yaml:1: error: shared_defaults.retired:",
		"\ndefaults: {ordering: none}":                                               "b.yaml:2: error: defaults: reach only the routes of their own file, and this one has none; write shared_defaults",
		teamFile("x", "kafka: {state_topic: _x}"):                                    "b.yaml:3: error: kafka.state_topic: holds for all routes, not only this file's, and shared.yaml names",
		teamFile("x", "shared_defaults: {ordering: none}"):                           "b.yaml:3: error: shared_defaults.ordering: holds for all routes",
		"kafka: {brokers: ['b:9092', 'c:9092']}":                                     "b.yaml:1: error: kafka.brokers: has another value",
		"routes:\n\t- x":                                                             "b.yaml:2: error: the line is indented with a tab",
		"routes: 7":                                                                  "b.yaml:1: error: routes: expected a list",
		"kafka: {sasl: {mechanism: plain, username: u}}":                             "b.yaml:1: error: kafka.sasl.password: is missing",
		strings.Repeat("#", MaxFileSize-10):                                          "b.yaml: error: with this one, the files are larger than 4 MiB together",
		teamFile("x", "defaults: {consumers: [{group: g, subscription: orders-g}]}"): "b.yaml:3: error: defaults.consumers: projects/p/subscriptions/orders-g would serve both",
	} {
		inFolder(t, "shared.yaml", sharedFile, "b.yaml", second,
			"a.yaml", teamFile("orders", "topics: [{name: audit}]\ndefaults: {dead_letter: {pubsub_topic: orders-g}}"))
		_, err := Load("shared.yaml", "a.yaml", "b.yaml")
		if found := errorsIn(t, err); len(found) != 1 || !strings.HasPrefix(found[0].String(), want) {
			t.Errorf("%.60q: got %v\nwant %s", second, found, want)
		}
	}
}

func TestAPathIsRelativeToTheFileThatHasIt(t *testing.T) {
	const login = "kafka: {sasl: {mechanism: plain, username: u, password_file: secret}}"
	inFolder(t, "a/a.yaml", sharedFile, "b/b.yaml", login, "b/secret", "x", "c/c.yaml", login)
	if got := loaded(t, "a", "b").Kafka.SASL.PasswordFile; got != filepath.Join("b", "secret") {
		t.Errorf("got %s", got)
	}
	if _, err := Load("a", "b", "c"); err == nil || !strings.Contains(err.Error(), "has another value") {
		t.Errorf("two files' secrets pass for one: %v", err)
	}
}

func TestASubfolderIsNotPassedOverInSilence(t *testing.T) {
	inFolder(t, "c/shared.yaml", sharedFile+teamFile("orders", ""), "c/payments/routes.yaml", teamFile("payments", ""), "c/certs/ca.pem", "")
	if got := loaded(t, "c").Warnings(); len(got) != 1 || got[0].File != filepath.Join("c", "payments") {
		t.Errorf("got %v", got)
	}
}

func TestConsumerDefaults(t *testing.T) {
	cfg := parsed(t, head+`
defaults:
  direction: to-pubsub
  consumers: [{group: audit, subscription: "{topic}-audit"}]
  consumer_defaults:
    ack_deadline: 60s
    exactly_once: true
    retry: {initial_backoff: 1s}
    dead_letter: {pubsub_topic: "{subscription}-dead", max_attempts: 9}
routes:
- {name: a, kafka: {topics: [a]}, consumer_defaults: {ack_deadline: 90s}}
- {name: b, kafka: {topics: [b]}}
- name: c
  kafka: {topics: [c]}
  consumers:
  - {group: own, subscription: projects/q/subscriptions/own, ack_deadline: 20s, exactly_once: false}
  - {group: pushed, subscription: pushed, push: {endpoint: "https://example.com"}, dead_letter: {pubsub_topic: ""}}
  - {group: files, subscription: files, cloud_storage: {bucket: bucket}, dead_letter: {pubsub_topic: ""}}
`)
	type settings struct {
		ack, backoff time.Duration
		once         bool
		dead         DeadLetterPolicy
	}
	var got []settings
	for _, route := range cfg.Routes {
		for _, c := range route.Consumers {
			got = append(got, settings{c.AckDeadline, *c.Retry.InitialBackoff, c.ExactlyOnce, c.DeadLetter})
		}
	}
	shared := DeadLetterPolicy{"{topic}-audit-dead", "{topic}-audit-dead", 9}
	want := []settings{
		{90 * time.Second, time.Second, true, shared}, {time.Minute, time.Second, true, shared},
		{20 * time.Second, time.Second, false, DeadLetterPolicy{"own-dead", "own-dead", 9}}, {time.Minute, time.Second, false, DeadLetterPolicy{}},
		{5 * time.Minute, time.Second, false, DeadLetterPolicy{}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestMistakesInLabelsStorageAndRetirement(t *testing.T) {
	const consumers = ", consumers: [{group: a, subscription: aaa}, {group: b, subscription: bbb}]"
	expectErrors(t, []mistake{
		{"capital in a value", withRoutes(ordersRoute + ", labels: {team: Payments}"), 4, "routes[0].labels", "lower-case"},
		{"capital in a name", withRoutes(ordersRoute + ", labels: {Team: payments}"), 4, "routes[0].labels", "label's name"},
		{"dot in a name", withRoutes(ordersRoute + ", labels: {a.b: c}"), 4, "routes[0].labels", "label's name"},
		{"a long name", withRoutes(ordersRoute + ", labels: {" + strings.Repeat("a", 64) + ": c}"), 4, "routes[0].labels", "label's name"},
		{"a long value", withRoutes(ordersRoute + ", labels: {a: " + strings.Repeat("é", 64) + "}"), 4, "routes[0].labels", "lower-case"},
		{"ours", withRoutes(ordersRoute + ", labels: {topicferry-cutover: x}"), 4, "routes[0].labels", "topicferry's own"},
		{"no value", withRoutes(ordersRoute + ", labels: {team: }"), 4, "routes[0].labels", "single value"},
		{"a list", withRoutes(ordersRoute + ", labels: [payments]"), 4, "routes[0].labels", "{team: payments}"},
		{"a word", withRoutes(ordersRoute + ", labels: payments"), 4, "routes[0].labels", "team=payments"},
		{"a key's version", "kafka: {brokers: 'b:1'}\npubsub: {project: p, kms_key: projects/p/locations/l/keyRings/r/cryptoKeys/k/cryptoKeyVersions/1}", 2, "pubsub.kms_key", "without a version"},
		{"a zone", "kafka: {brokers: 'b:1'}\npubsub: {project: p, storage_regions: [us-east1-b]}", 2, "pubsub.storage_regions[0]", "not a region"},
		{"nothing to enforce", "kafka: {brokers: 'b:1'}\npubsub: {project: p, enforce_in_transit: true}", 2, "pubsub.storage_regions", "is missing"},
		{"a bad default", withRoutes(ordersRoute+consumers) + "defaults:\n  consumer_defaults: {ack_deadline: 1s}", 6, "defaults.consumer_defaults.ack_deadline", "10s to 600s"},
		{"all retired", withRoutes(ordersRoute) + "defaults: {retired: true}", 5, "defaults.retired", "each route"},
		{"a retired pattern", withRoutes("name: r, retired: true, direction: to-pubsub, kafka: {topic_pattern: 'a.*'}"), 4, "routes[0].retired", "name its topics"},
	})
}

func TestARetiredRouteNeitherRunsNorGivesItsTopicsToAPattern(t *testing.T) {
	const retired = "name: old, retired: true, direction: to-pubsub, kafka: {topic_pattern: 'o.*', topics: [orders]}, dead_letter: {kafka_topic: '{topic}.dead'}"
	cfg := parsed(t, withRoutes(retired, "name: rest, direction: to-pubsub, kafka: {topic_pattern: '.*'}"))
	cluster := []string{"orders", "orders.dead", "other"}
	if links := cfg.Links(cluster); len(links) != 1 || links[0].KafkaTopic != "other" || links[0].Refused != nil {
		t.Errorf("got %+v", links)
	}
	if links := cfg.WithRetired().Links(cluster); len(links) != 2 || links[1].KafkaTopic != "orders" || links[1].Refused != nil || !links[1].Route.Retired {
		t.Errorf("with the retired: got %+v", links)
	}
	if alone := parsed(t, "pubsub: {project: p}\nroutes: [{"+retired+"}]"); len(alone.Routes) != 0 || len(alone.RetiredRoutes()) != 1 || len(alone.Warnings()) != 0 {
		t.Errorf("without Kafka: got %+v", alone)
	}
}

func TestSelection(t *testing.T) {
	routes := []Route{
		{Name: "orders.new", Labels: Labels{"team": "shop", "wave": "1"}}, {Name: "orders.paid", Labels: Labels{"team": "pay", "wave": "1"}},
		{Name: "refunds", Labels: Labels{"team": "pay", "wave": "2"}}, {Name: "clicks"},
	}
	for _, c := range []struct{ names, labels, want string }{
		{"", "", ""},
		{"clicks orders.*", "", "orders.new orders.paid clicks"},
		{"", "team=pay", "orders.paid refunds"},
		{"", "team=pay team=shop", "orders.new orders.paid refunds"},
		{"", "team=pay,wave=1", "orders.paid"},
		{"orders.*", "team=pay", "orders.paid"},
		{"click", "", `there is no route "click"; did you mean clicks?`},
		{"clicks pay*", "", `there is no route "pay*"; the routes are orders.new, orders.paid, refunds, clicks`},
		{"[", "", `"[" is not a name or a glob, such as 'orders.*'`},
		{"", "team=pay team=shopp", "no route has the label team=shopp; the labels are team=pay, team=shop, wave=1, wave=2"},
		{"", "team", `--label "team" is not a name with a value; write it as in team=payments`},
		{"clicks", "team=pay", "no route matches all of clicks and team=pay"},
	} {
		chosen, err := Selection{Names: strings.Fields(c.names), Labels: strings.Fields(c.labels)}.Of(routes)
		got := strings.Join(chosen, " ")
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%q and %q: got %s, want %s", c.names, c.labels, got, c.want)
		}
	}
	for _, unset := range []Selection{{Names: []string{""}}, {Labels: []string{""}}, {Labels: []string{"team="}}} {
		if chosen, err := unset.Of(routes); err == nil {
			t.Errorf("%q chooses %v", unset, chosen)
		}
	}
}
