package doctor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/provision/rights"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
	"github.com/topicferry/topicferry/mapping/acl"
)

const bridgeMember = "serviceAccount:ferry@sandbox.iam.gserviceaccount.com"

// healthyConfig gives every check something to look at.
const healthyConfig = `
kafka: {brokers: [BROKER], sasl: {mechanism: scram-sha-256, username: admin, password: secret}}
pubsub: {project: sandbox, project_number: 42, endpoint: "us-east1-pubsub.googleapis.com:443"}
schema_registry: {url: REGISTRY}
routes:
  - name: orders
    direction: both
    kafka: {topic: orders, group: ferry}
    pubsub: {topic: orders, subscription: orders-ferry}
    dead_letter: {kafka_topic: orders.dead}
    consumers: [{group: billing, subscription: orders-billing}]
  - {name: refunds, direction: to-pubsub, ordering: none, kafka: {topic: refunds}, pubsub: {topic: refunds}, schema: {encoding: binary}}
topics:
  - name: audit
    subscriptions: [{name: audit-log, dead_letter: {pubsub_topic: audit-dead}}]
`

// A world is both systems after apply. Tests then spoil one thing.
type world struct {
	*rig.Rig
	t        *testing.T
	text     string
	options  doctor.Options
	pubsub   *pubsub.Pool
	registry *registrytest.Registry
}

func newWorld(t *testing.T) *world {
	t.Helper()
	// PLAIN without TLS would draw a warning.
	scram := []kfake.Opt{kfake.Superuser("SCRAM-SHA-256", "admin", "secret"), kfake.User("SCRAM-SHA-256", "guest", "secret")}
	w := &world{Rig: rig.Start(t, rig.Options{Secured: true, Kafka: scram}), t: t, options: doctor.Options{Timeout: rig.Timeout}}
	w.text = strings.Replace(healthyConfig, "BROKER", fmt.Sprintf("%q", w.KafkaBrokers()[0]), 1)
	w.registry = registrytest.New(t)
	w.registry.Avro("refunds-value", refund(""))
	w.edit("REGISTRY", fmt.Sprintf("%q", w.registry.URL()))
	w.KafkaTopic("refunds", 1)
	var err error
	w.pubsub, err = pubsub.Connect(config.PubSub{})
	rig.Must(t, err)
	t.Cleanup(w.pubsub.Close)

	w.KafkaTopic("orders", 6, "max.message.bytes=10485760")
	w.apply()
	return w
}

func refund(moreFields string) string {
	return `{"type":"record","name":"Refund","fields":[{"name":"id","type":"int"}` + moreFields + `]}`
}

func (w *world) edit(old, replacement string) {
	w.t.Helper()
	if !strings.Contains(w.text, old) {
		w.t.Fatalf("the config has no %q", old)
	}
	w.text = strings.Replace(w.text, old, replacement, 1)
}

func (w *world) config() *config.Config {
	w.t.Helper()
	cfg, err := config.Parse("test.yaml", []byte(w.text))
	rig.Must(w.t, err)
	return cfg
}

func (w *world) apply() {
	w.t.Helper()
	cfg := w.config()
	e, err := env.Open(cfg, nil, env.Kafka())
	rig.Must(w.t, err)
	admin := provision.NewAdmin(e, w.pubsub, 0)
	defer admin.Close()
	planned, err := admin.Plan(w.t.Context())
	rig.Must(w.t, err)
	outcomes, err := admin.Apply(w.t.Context(), planned, nil)
	rig.Must(w.t, err)
	for _, outcome := range outcomes {
		if outcome.Status != provision.Done {
			w.t.Fatalf("apply: %+v", outcome)
		}
	}
}

func (w *world) examine() doctor.Report { return doctor.Run(w.t.Context(), w.config(), w.options) }

// remake replaces a subscription, since some settings cannot be changed.
func (w *world) remake(name string, change func(*pubsubpb.Subscription)) {
	w.t.Helper()
	sub, err := w.Subscriptions.GetSubscription(w.t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: sandbox.SubscriptionName(name)})
	rig.Must(w.t, err)
	w.deleteSubscription(name)
	sub = proto.CloneOf(sub)
	sub.State, sub.TopicMessageRetentionDuration = 0, nil
	change(sub)
	rig.Must(w.t, w.PubSub.CreateSubscription(sub))
}

func (w *world) deleteSubscription(name string) {
	w.t.Helper()
	_, err := w.Subscriptions.DeleteSubscription(w.t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: sandbox.SubscriptionName(name)})
	rig.Must(w.t, err)
}

func (w *world) deleteTopic(name string) {
	w.t.Helper()
	_, err := w.Topics.DeleteTopic(w.t.Context(), &pubsubpb.DeleteTopicRequest{Topic: sandbox.TopicName(name)})
	rig.Must(w.t, err)
}

func (w *world) deleteKafkaTopic(name string) {
	w.t.Helper()
	_, err := w.Admin.DeleteTopic(w.t.Context(), name)
	rig.Must(w.t, err)
}

func (w *world) set(topic, name, value string) {
	w.t.Helper()
	altered, err := w.Admin.AlterTopicConfigs(w.t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	rig.Must(w.t, err)
	rig.Must(w.t, altered[0].Err)
}

// produceKeys writes 120 keys to orders, where a partitioner puts them.
func (w *world) produceKeys(partitioner mapping.Partitioner) {
	w.t.Helper()
	var records []*kgo.Record
	for i := range 120 {
		record := kgo.Record{Topic: "orders", Key: fmt.Appendf(nil, "customer-%d", i*7919)}
		record.Partition, _ = mapping.Placement{Partitioner: partitioner}.Partition(&mapping.Decoded{Record: record}, 6)
		records = append(records, &record)
	}
	w.Produce(records...)
}

// fallBehind writes 10 records of some age to orders/0, and commits for the bridge.
func (w *world) fallBehind(age time.Duration, committed int64) {
	w.t.Helper()
	for range 10 {
		w.Produce(&kgo.Record{Topic: "orders", Value: []byte("v"), Timestamp: time.Now().Add(-age)})
	}
	rig.Must(w.t, w.Admin.CommitAllOffsets(w.t.Context(), "ferry", offsetOfOrders(committed)))
}

// expireOffsets leaves only the state topic to say where the bridge was in orders/0.
func (w *world) expireOffsets(topicID string, settled int64) {
	w.t.Helper()
	_, err := w.Admin.DeleteGroup(w.t.Context(), "ferry")
	rig.Must(w.t, err)
	cfg := w.config()
	dialer, err := kafka.NewDialer(cfg.Kafka, nil)
	rig.Must(w.t, err)
	store, err := state.Open(dialer, cfg.Kafka)
	rig.Must(w.t, err)
	defer store.Close()
	rig.Must(w.t, state.Positions.Put(w.t.Context(), store, map[string]state.Position{state.PartitionName("ferry", "orders", 0): {TopicID: topicID, Offset: settled}}))
}

func offsetOfOrders(at int64) kadm.Offsets {
	return kadm.Offsets{"orders": {0: {Topic: "orders", At: at, LeaderEpoch: -1}}}
}

func (w *world) trim(to int64) {
	w.t.Helper()
	_, err := w.Admin.DeleteRecords(w.t.Context(), offsetOfOrders(to))
	rig.Must(w.t, err)
}

// becomeKafkaUser logs in as a user with the bridge's rights, but for one such as "READ orders".
func (w *world) becomeKafkaUser(without string) {
	w.t.Helper()
	cfg := w.config()
	for _, right := range rights.Of(cfg, cfg.Links(nil)).Kafka {
		if string(right.Operation)+" "+right.Name == without {
			continue
		}
		operation, err := kmsg.ParseACLOperation(string(right.Operation))
		rig.Must(w.t, err)
		builder := kadm.NewACLs().Allow("User:guest").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operation)
		if right.ResourceType == acl.Group {
			builder.Groups(right.Name)
		} else {
			builder.Topics(right.Name)
		}
		_, err = w.Admin.CreateACLs(w.t.Context(), builder)
		rig.Must(w.t, err)
	}
	w.edit("username: admin", "username: guest")
}

// becomeMember calls Pub/Sub with the bridge's rights, but for one permission.
func (w *world) becomeMember(without string) {
	w.t.Helper()
	cfg := w.config()
	for _, right := range rights.Of(cfg, cfg.Links(nil)).PubSub {
		if right.Permission != without {
			rig.Must(w.t, w.PubSub.Grant(right.Resource, right.Role, bridgeMember))
		}
	}
	address, err := w.PubSub.ListenAs(bridgeMember)
	rig.Must(w.t, err)
	w.t.Setenv("PUBSUB_EMULATOR_HOST", address)
}

func checkNamed(t *testing.T, report doctor.Report, name string) doctor.Check {
	t.Helper()
	for _, check := range report.Checks {
		if check.Name == name {
			return check
		}
	}
	t.Fatalf("there is no check %s", name)
	return doctor.Check{}
}
