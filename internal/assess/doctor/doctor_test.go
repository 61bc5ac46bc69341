package doctor_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

func TestEveryCheckPassesAfterApply(t *testing.T) {
	w := newWorld(t)
	w.fallBehind(time.Hour, 2)
	w.produceKeys(mapping.Murmur2)
	manual, err := os.ReadFile("../../../docs/reference/checks.md")
	rig.Must(t, err)
	report := w.examine()
	for _, check := range report.Checks {
		if check.Status != doctor.Pass || check.Checked == 0 {
			t.Errorf("%+v", check)
		}
		if !slices.ContainsFunc(cases, func(c spoiling) bool { return c.check == check.Name && c.status != doctor.Pass }) {
			t.Errorf("no case makes %s fire", check.Name)
		}
		if !strings.Contains(string(manual), "| `"+check.Name+"` |") {
			t.Errorf("docs/reference/checks.md has no row for %s", check.Name)
		}
	}
	if report.Status != doctor.Pass {
		t.Errorf("the report's status is %s", report.Status)
	}
}

type spoiling struct {
	check  string
	status doctor.Status
	// says is part of a finding's resource, message and fix. For a pass, it only names the case.
	says  string
	spoil func(*world)
}

func forwardTo(topic string) func(*pubsubpb.Subscription) {
	return func(s *pubsubpb.Subscription) {
		s.DeadLetterPolicy = &pubsubpb.DeadLetterPolicy{DeadLetterTopic: sandbox.TopicName(topic), MaxDeliveryAttempts: 5}
	}
}

func produceOversized(w *world) {
	w.Produce(&kgo.Record{Topic: "orders", Partition: 4, Value: make([]byte, 10_000_000)})
}

var cases = []spoiling{
	{"config", doctor.Warn, "has no effect", func(w *world) { w.edit("direction: both", "direction: both\n    lanes: 3") }},
	{"config", doctor.Fail, "route all leaves it out", func(w *world) {
		w.edit("topics:\n", "  - {name: all, direction: to-pubsub, kafka: {topic_pattern: 'ord.*'}}\ntopics:\n")
	}},

	{"kafka-connection", doctor.Fail, "Kafka refused", func(w *world) { w.edit("password: secret", "password: wrong") }},
	{"kafka-connection", doctor.Fail, "no such file", func(w *world) { w.edit("password: secret", "password_file: missing") }},
	{"kafka-connection", doctor.Fail, "a file cannot be read", func(w *world) { w.edit("sasl: {", "tls: {enabled: true, ca_file: missing.pem}, sasl: {") }},
	{"pubsub-connection", doctor.Fail, "cannot be reached", func(w *world) { w.PubSub.SetOutage(true) }},
	{"pubsub-connection", doctor.Fail, "did not accept the Google credentials", func(w *world) {
		w.PubSub.SetHook(func(pubsubd.Call) pubsubd.Fault { return pubsubd.Fault{Err: status.Error(codes.Unauthenticated, "no")} })
	}},

	{"kafka-rights", doctor.Pass, "exactly the printed rights", func(w *world) { w.becomeKafkaUser("") }},
	{"kafka-rights", doctor.Fail, "orders no READ", func(w *world) { w.becomeKafkaUser("READ orders") }},
	{"kafka-rights", doctor.Fail, "orders.dead no WRITE", func(w *world) { w.becomeKafkaUser("WRITE orders.dead") }},
	{"kafka-rights", doctor.Fail, "group ferry no READ", func(w *world) { w.becomeKafkaUser("READ ferry") }},
	{"kafka-rights", doctor.Warn, "_topicferry no WRITE", func(w *world) { w.becomeKafkaUser("WRITE _topicferry") }},
	{"pubsub-rights", doctor.Pass, "exactly the printed rights", func(w *world) { w.becomeMember("") }},
	{"pubsub-rights", doctor.Fail, "topics/orders no pubsub.topics.publish", func(w *world) { w.becomeMember("pubsub.topics.publish") }},
	{"pubsub-rights", doctor.Warn, "no pubsub.topics.get", func(w *world) { w.becomeMember("pubsub.topics.get") }},
	{"pubsub-rights", doctor.Warn, "no right was tested", func(w *world) { failCalls(w, "TestIamPermissions", codes.Unimplemented) }},
	{"pubsub-rights", doctor.Warn, "no right was tested", func(w *world) {
		w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault { // as Google's emulator answers
			if call.Method == "TestIamPermissions" && strings.Contains(call.Resource, "/schemas/") {
				return pubsubd.Fault{Err: status.Error(codes.InvalidArgument, "Invalid [topics, subscriptions] name")}
			} else if call.Method == "TestIamPermissions" || call.Method == "ValidateSchema" {
				return pubsubd.Fault{Err: status.Error(codes.Unimplemented, "")}
			}
			return pubsubd.Fault{}
		})
	}},
	{"pubsub-rights", doctor.Unknown, "topics/orders could not ask", func(w *world) { failCalls(w, "TestIamPermissions", codes.NotFound) }},
	{"pubsub-rights", doctor.Unknown, "could not ask", func(w *world) { failCalls(w, "TestIamPermissions", codes.ResourceExhausted) }},

	{"resources", doctor.Fail, "orders.dead this Kafka topic does not exist", func(w *world) { w.deleteKafkaTopic("orders.dead") }},
	{"resources", doctor.Fail, "orders-billing does not exist", func(w *world) { w.deleteSubscription("orders-billing") }},
	{"resources", doctor.Fail, "its topic was deleted", func(w *world) { w.deleteTopic("orders") }},
	{"resources", doctor.Fail, "orders-ferry does not exist", func(w *world) { w.becomeMember(""); w.deleteSubscription("orders-ferry") }},
	{"resources", doctor.Unknown, "audit-log could not tell", func(w *world) { w.becomeMember("") }},
	{"resources", doctor.Warn, "gives it no topic", func(w *world) {
		w.edit("topics:\n", "  - {name: all, direction: to-pubsub, kafka: {topic_pattern: 'shop.*'}}\ntopics:\n")
	}},

	{"state-topic", doctor.Warn, "does not exist", func(w *world) { w.deleteKafkaTopic("_topicferry") }},
	{"state-topic", doctor.Fail, "cleanup.policy=compact", func(w *world) { w.set("_topicferry", "cleanup.policy", "delete") }},
	{"state-topic", doctor.Unknown, "DESCRIBE_CONFIGS", func(w *world) { w.becomeKafkaUser("") }},

	{"config-edits", doctor.Fail, "ordering was partition and is now key", func(w *world) {
		offsets := kadm.Offsets{"orders": {0: {Topic: "orders", Metadata: note.Note{Terms: note.Terms{Ordering: "partition"}}.Metadata()}}}
		rig.Must(w.t, w.Admin.CommitAllOffsets(w.t.Context(), "ferry", offsets))
	}},
	{"config-edits", doctor.Warn, "could not tell", func(w *world) { w.becomeKafkaUser("READ ferry") }},

	{"topic-keeps-messages", doctor.Fail, "discards it", func(w *world) { w.deleteTopic("orders"); rig.Must(w.t, w.CreatePubSubTopic("orders")) }},
	{"topic-keeps-messages", doctor.Pass, "someone else's subscription", func(w *world) {
		w.deleteTopic("orders")
		rig.Must(w.t, w.CreatePubSubTopic("orders"))
		rig.Must(w.t, w.CreateSubscription("theirs", "orders"))
	}},
	{"subscription-expiry", doctor.Warn, "after 31 days", func(w *world) {
		w.remake("orders-billing", func(s *pubsubpb.Subscription) { s.ExpirationPolicy = nil })
	}},
	{"subscription-ordering", doctor.Fail, "orders-billing ordering is off", func(w *world) {
		w.remake("orders-billing", func(s *pubsubpb.Subscription) { s.EnableMessageOrdering = false })
	}},
	{"bridge-dead-letter-policy", doctor.Fail, "an outage of Kafka", func(w *world) { w.remake("orders-ferry", forwardTo("audit-dead")) }},

	{"dead-letter-grants", doctor.Fail, "audit-dead Pub/Sub's service agent lacks roles/pubsub.publisher", func(w *world) {
		rig.Must(w.t, w.PubSub.Revoke(sandbox.TopicName("audit-dead"), "roles/pubsub.publisher", provision.ServiceAgent("42")))
	}},
	{"dead-letter-grants", doctor.Fail, "orders-billing Pub/Sub's service agent lacks roles/pubsub.subscriber", func(w *world) {
		w.remake("orders-billing", forwardTo("audit-dead"))
	}},
	{"dead-letter-grants", doctor.Fail, "service-43@", func(w *world) { w.edit("project_number: 42", "project_number: 43") }},
	{"dead-letter-grants", doctor.Unknown, "Set pubsub.project_number", func(w *world) { w.edit("project_number: 42,", "") }},

	{"registry-connection", doctor.Fail, "schema_registry.url", func(w *world) { w.registry.Fail(http.StatusBadGateway) }},
	{"registry-subjects", doctor.Fail, "subject refunds-value", func(w *world) { w.registry.Fail(http.StatusUnauthorized) }},
	{"registry-subjects", doctor.Warn, "no subject other", func(w *world) { w.edit("encoding: binary", "encoding: binary, subject: other") }},
	{"topic-schemas", doctor.Fail, "no revision for version 2", func(w *world) {
		w.registry.Avro("refunds-value", refund(`,{"name":"n","type":"int","default":0}`))
	}},
	{"topic-schemas", doctor.Fail, "the route's encoding is json", func(w *world) { w.edit("encoding: binary", "encoding: json") }},
	{"topic-schemas", doctor.Warn, "route refunds has none", func(w *world) { w.edit(", schema: {encoding: binary}", "") }},
	{"schema-tombstones", doctor.Warn, "refunds is compacted", func(w *world) { w.set("refunds", "cleanup.policy", "compact") }},
	{"schema-tombstones", doctor.Pass, "a policy", func(w *world) {
		w.set("refunds", "cleanup.policy", "compact")
		w.edit("encoding: binary", "encoding: binary, tombstones: drop")
	}},

	{"size-limits", doctor.Warn, "takes 1 MB", func(w *world) { w.set("orders", "max.message.bytes", "1048588") }},
	{"size-limits", doctor.Warn, "takes 20 MB", func(w *world) { w.set("orders", "max.message.bytes", "20000000") }},
	{"size-limits", doctor.Warn, "4@0 is too large for Pub/Sub, and becomes a dead letter", produceOversized},
	{"size-limits", doctor.Fail, "and halts", func(w *world) { produceOversized(w); w.edit("{kafka_topic: orders.dead}", "{}") }},

	{"partitioner", doctor.Fail, "Set kafka.partitioner: crc32", func(w *world) { w.produceKeys(mapping.CRC32) }},
	{"partitioner", doctor.Warn, "neither alone does", func(w *world) { w.produceKeys(mapping.CRC32); w.produceKeys(mapping.Murmur2) }},
	{"partitioner", doctor.Pass, "another than the default", func(w *world) {
		w.produceKeys(mapping.FNV1a)
		w.edit("group: ferry", "group: ferry, partitioner: fnv1a")
	}},
	{"partitioner", doctor.Warn, "the others get none", func(w *world) { w.edit("group: ferry", "group: ferry, partition_limit: 1") }},
	{"partitioner", doctor.Warn, "Set kafka.partition_limit: 6", func(w *world) { w.edit("group: ferry", "group: ferry, partition_limit: 7") }},
	{"partitioner", doctor.Pass, "a limit of all partitions", func(w *world) { w.edit("group: ferry", "group: ferry, partition_limit: 6") }},
	{"partitioner", doctor.Unknown, "READ on the topic", func(w *world) { w.produceKeys(mapping.CRC32); w.becomeKafkaUser("READ orders") }},

	{"retention", doctor.Warn, "8 offsets unread, and retention can delete the oldest within 1.8 days", func(w *world) { w.fallBehind(6*units.Day, 2) }},
	{"retention", doctor.Pass, "old records that were read", func(w *world) { w.fallBehind(6*units.Day, 10) }},
	{"retention", doctor.Fail, "--partition 0 --to 5", func(w *world) { w.fallBehind(0, 2); w.trim(5) }},
	{"retention", doctor.Fail, "offsets 2 to 4 were deleted", func(w *world) { w.fallBehind(0, 2); w.trim(5); w.expireOffsets("", 2) }},
	{"retention", doctor.Pass, "expired offsets and no gap", func(w *world) { w.fallBehind(0, 2); w.expireOffsets("", 2) }},
	{"retention", doctor.Fail, "re-created", func(w *world) { w.fallBehind(0, 2); w.expireOffsets("an earlier ID", 2) }},
	{"retention", doctor.Warn, "retention.bytes", func(w *world) { w.fallBehind(0, 2); w.trim(1); w.set("orders", "retention.bytes", "100000") }},
	{"retention", doctor.Warn, "keeps a message for 1 hour", func(w *world) {
		w.remake("orders-ferry", func(s *pubsubpb.Subscription) { s.MessageRetentionDuration = durationpb.New(time.Hour) })
	}},

	{"endpoint", doctor.Warn, "global endpoint", func(w *world) { w.edit("us-east1-pubsub", "pubsub") }},
	{"endpoint", doctor.Pass, "no order to keep", func(w *world) {
		w.edit("us-east1-pubsub", "pubsub")
		w.edit("direction: both", "direction: both\n    ordering: none")
	}},
	{"drift", doctor.Warn, "ack_deadline is 10s, and the config wants 30s", func(w *world) { w.edit("orders-billing", "orders-billing, ack_deadline: 30s") }},
	{"drift", doctor.Pass, "what other checks have said", func(w *world) {
		w.remake("orders-ferry", func(s *pubsubpb.Subscription) { s.ExpirationPolicy, s.EnableMessageOrdering = nil, false })
	}},
	{"drift", doctor.Warn, "only the messages that pass its filter", func(w *world) {
		w.remake("orders-ferry", func(s *pubsubpb.Subscription) { s.ExpirationPolicy, s.Filter = nil, "attributes:a" })
	}},
	{"drift", doctor.Fail, "and the route needs pull", func(w *world) {
		w.remake("orders-ferry", func(s *pubsubpb.Subscription) {
			s.ExpirationPolicy, s.PushConfig = nil, &pubsubpb.PushConfig{PushEndpoint: "https://127.0.0.1/"}
		})
	}},
	{"drift", doctor.Pass, "a pushed bridge", func(w *world) {
		w.edit("subscription: orders-ferry", "subscription: orders-ferry, delivery: push")
		w.text += "push: {listen: '127.0.0.1:0', url: 'https://127.0.0.1:1', service_account: push@sandbox.iam.gserviceaccount.com}"
		w.apply()
	}},
	{"drift", doctor.Pass, "exactly-once", func(w *world) {
		w.remake("orders-ferry", func(s *pubsubpb.Subscription) {
			s.ExpirationPolicy, s.EnableExactlyOnceDelivery = &pubsubpb.ExpirationPolicy{}, true
		})
	}},
	{"drift", doctor.Unknown, "orders.dead could not tell whether it is compacted", func(w *world) { w.becomeKafkaUser("") }},
	{"drift", doctor.Fail, "dead-letter topic is compacted", func(w *world) { w.set("orders.dead", "cleanup.policy", "compact") }},
}

func failCalls(w *world, method string, code codes.Code) {
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == method {
			return pubsubd.Fault{Err: status.Error(code, "refused by the test")}
		}
		return pubsubd.Fault{}
	})
}

func TestChecks(t *testing.T) {
	for _, c := range cases {
		t.Run(c.check+" "+c.says, func(t *testing.T) {
			w := newWorld(t)
			c.spoil(w)
			report := w.examine()
			check := checkNamed(t, report, c.check)
			says := slices.ContainsFunc(check.Findings, func(f doctor.Finding) bool {
				return f.Status == c.status && f.Fix != "" && strings.Contains(f.Resource+" "+f.Message+" "+f.Fix, c.says)
			})
			if check.Status != c.status || !says && c.status != doctor.Pass {
				t.Errorf("got %+v", check)
			}
			if c.status == doctor.Fail && report.Checks[0].Status != doctor.Fail {
				t.Errorf("the report starts with %+v", report.Checks[0])
			}
		})
	}
}

func TestFixesSayWhenApplyWouldKeepTheSetting(t *testing.T) {
	w := newWorld(t)
	w.remake("orders-ferry", func(s *pubsubpb.Subscription) {
		forwardTo("audit-dead")(s)
		s.ExpirationPolicy, s.MessageRetentionDuration = nil, durationpb.New(time.Hour)
	})
	for _, start := range []string{"Run topicferry apply", "Remove pubsub.keep_settings"} {
		report := w.examine()
		for _, name := range []string{"subscription-expiry", "bridge-dead-letter-policy", "retention"} {
			if found := checkNamed(t, report, name).Findings; len(found) != 1 || !strings.HasPrefix(found[0].Fix, start) {
				t.Errorf("%s: got %+v, want a fix that starts with %q", name, found, start)
			}
		}
		w.edit("subscription: orders-ferry", "subscription: orders-ferry, keep_settings: true")
	}
}

func TestOneSystemIsCheckedWithoutTheOther(t *testing.T) {
	w := newWorld(t)
	w.edit("password: secret", "password: wrong")
	report := w.examine()
	if retention := checkNamed(t, report, "retention"); report.Status != doctor.Unknown || retention.Status != doctor.Unknown || retention.WaitsFor != "kafka-connection" {
		t.Errorf("the report is %s, with %+v", report.Status, retention)
	}
	w.deleteSubscription("orders-billing")
	if report := w.examine(); report.Status != doctor.Fail {
		t.Errorf("with a subscription missing too, the report is %s", report.Status)
	}
}

func TestNoCheckClaimsWhatItHasNotSeen(t *testing.T) {
	w := newWorld(t)
	if check := checkNamed(t, w.examine(), "partitioner"); check.Checked != 0 {
		t.Errorf("with no keys: %+v", check)
	}
	w.deleteTopic("refunds")
	if check := checkNamed(t, w.examine(), "topic-schemas"); check.Checked != 0 {
		t.Errorf("with no topic that has a schema: %+v", check)
	}
	w.edit("topics:\n", "  - {name: all, direction: to-pubsub, kafka: {topic_pattern: 'shop.*'}}\ntopics:\n")
	w.edit("password: secret", "password: wrong")
	if check := checkNamed(t, w.examine(), "pubsub-rights"); check.Status != doctor.Unknown || check.WaitsFor != "kafka-connection" {
		t.Errorf("with a pattern and no Kafka: %+v", check)
	}
}

func TestOnlyTheChosenRoutesAreChecked(t *testing.T) {
	w := newWorld(t)
	w.edit("topics:\n", "  - {name: absent, direction: to-pubsub, kafka: {topics: [absent]}}\ntopics:\n")
	for route, want := range map[string]doctor.Status{"orders": doctor.Pass, "absent": doctor.Fail} {
		w.options.Routes = []string{route}
		if report := w.examine(); report.Status != want {
			t.Errorf("route %s: %+v", route, report.Checks[0])
		}
	}
}

func TestManyTopicsWantTheRightToList(t *testing.T) {
	w := newWorld(t)
	for i := range pubsub.ManyResources {
		rig.Must(t, w.CreateKafkaTopic(fmt.Sprintf("shop.%d", i), 1))
	}
	w.edit("topics:\n", `  - {name: shop, direction: to-pubsub, kafka: {topic_pattern: 'shop\..*'}}`+"\ntopics:\n")
	w.apply()
	w.PubSub.Deny("", "ListTopics")
	if check := checkNamed(t, w.examine(), "pubsub-rights"); check.Status != doctor.Warn || !strings.Contains(fmt.Sprint(check), "no pubsub.topics.list") {
		t.Errorf("%+v", check)
	}
}

func TestManyRoutesTakeFewCallsAndChangeNothing(t *testing.T) {
	const routes = 200
	w := newWorld(t)
	for i := range routes {
		rig.Must(t, w.CreateKafkaTopic(fmt.Sprintf("shop.%d", i), 2))
	}
	w.edit("topics:\n", `  - {name: shop, direction: to-pubsub, kafka: {topic_pattern: 'shop\..*'}, consumers: [{group: g, subscription: "{topic}-g"}]}`+"\ntopics:\n")
	w.apply()

	var mu sync.Mutex
	calls, total := map[string]int{}, 0
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		mu.Lock()
		defer mu.Unlock()
		calls[call.Method]++
		total++
		return pubsubd.Fault{}
	})
	reading := []kmsg.Key{
		kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.Metadata, kmsg.FindCoordinator,
		kmsg.DescribeConfigs, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.Fetch,
		kmsg.ListGroups, kmsg.DescribeCluster,
	}
	w.Kafka.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		if asked, ok := request.(*kmsg.InitProducerIDRequest); ok && asked.TransactionalID == nil {
			return nil, nil, false // it only draws a number, and fences nobody
		}
		if !slices.Contains(reading, kmsg.Key(request.Key())) {
			t.Errorf("doctor sent %s", kmsg.NameForKey(request.Key()))
		}
		return nil, nil, false
	})
	if report := w.examine(); report.Status != doctor.Pass || checkNamed(t, report, "subscription-ordering").Checked != routes+2 {
		t.Errorf("%+v", report)
	}
	for method := range calls {
		if !strings.HasPrefix(method, "Get") && !strings.HasPrefix(method, "List") && method != "TestIamPermissions" && method != "ValidateSchema" {
			t.Errorf("doctor called %s", method)
		}
	}
	if total > 2*routes+20 {
		t.Errorf("%d calls, where one for each resource is enough: %v", total, calls)
	}
}
