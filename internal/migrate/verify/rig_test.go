package verify

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

type message = pubsubpb.PubsubMessage

const (
	toPubSub = "{name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}"
	toKafka  = "{name: orders, direction: to-kafka, kafka: {topic: orders}, pubsub: {topic: orders, subscription: ferry}}"
	bothWays = "{name: orders, direction: both, kafka: {topic: orders}, pubsub: {topic: orders, subscription: ferry}}"

	week = 7 * 24 * time.Hour
	// patient is for runs that must end by themselves, and brief for those that wait out their timeout.
	patient = time.Minute
	brief   = 500 * time.Millisecond
)

var (
	ordersTopic       = sandbox.TopicName("orders")
	ferrySubscription = sandbox.SubscriptionName("ferry")
)

// A rig plays the bridge by hand, so that a test can make any mistake. Kafka topics have one partition.
type rig struct {
	*sandbox.Sandbox
	t           *testing.T
	cfg         *config.Config
	kafka       *kgo.Client
	admin       *kadm.Client
	subscriber  pubsubpb.SubscriberClient
	clusterID   string
	generations map[int32]mapping.Generations
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRig makes "orders" on both sides, and the subscription "ferry". Settings are the Kafka topic's, as name=value.
func newRig(t *testing.T, routes string, settings ...string) *rig {
	t.Helper()
	t.Parallel()
	box, err := sandbox.Start(sandbox.Options{})
	must(t, err)
	t.Cleanup(box.Close)
	r := &rig{Sandbox: box, t: t}
	r.configure(routes)
	r.kafka, err = kgo.NewClient(kgo.SeedBrokers(box.KafkaBrokers()...), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))
	must(t, err)
	t.Cleanup(r.kafka.Close)
	r.admin = kadm.NewClient(r.kafka)
	conn, err := grpc.NewClient(box.PubSubAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	r.subscriber = pubsubpb.NewSubscriberClient(conn)
	cluster, err := r.admin.BrokerMetadata(t.Context())
	must(t, err)
	r.clusterID = cluster.Cluster

	r.kafkaTopic("orders", settings...)
	r.pubsubTopic("orders")
	must(t, box.CreateSubscription("ferry", "orders"))
	return r
}

// configure takes further top-level settings after the routes.
func (r *rig) configure(routes string, settings ...string) {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "topicferry.yaml")
	text := fmt.Sprintf("{kafka: {brokers: [%q]}, pubsub: {project: sandbox}, routes: [%s], %s}", r.KafkaBrokers()[0], routes, strings.Join(settings, ", "))
	must(r.t, os.WriteFile(path, []byte(text), 0o600))
	var err error
	r.cfg, err = config.Load(path)
	must(r.t, err)
}

// with adds settings to a route.
func with(route, settings string) string {
	return strings.TrimSuffix(route, "}") + ", " + settings + "}"
}

func (r *rig) kafkaTopic(name string, settings ...string) {
	r.t.Helper()
	configs := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = value
	}
	must(r.t, r.Kafka.CreateTopic(name, 1, configs))
}

func (r *rig) pubsubTopic(name string) {
	r.t.Helper()
	must(r.t, r.PubSub.CreateTopic(&pubsubpb.Topic{Name: sandbox.TopicName(name), MessageRetentionDuration: durationpb.New(week)}))
}

func (r *rig) topicID(topic string) [16]byte { return r.Kafka.TopicInfo(topic).TopicID }

// records makes one record for each key, each with a value of its own.
func records(keys string) (made []*kgo.Record) {
	for i, key := range strings.Fields(keys) {
		made = append(made, &kgo.Record{
			Topic: "orders", Key: []byte(key), Value: fmt.Appendf(nil, "secret-%s-%d", key, i),
			Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("t")}},
		})
	}
	return made
}

func (r *rig) produce(records ...*kgo.Record) []*kgo.Record {
	r.t.Helper()
	for _, record := range records {
		again := &kgo.Record{Topic: record.Topic, Key: record.Key, Value: record.Value, Headers: record.Headers, Timestamp: record.Timestamp}
		must(r.t, r.kafka.ProduceSync(r.t.Context(), again).FirstErr())
		record.Offset, record.Partition, record.Timestamp = again.Offset, again.Partition, again.Timestamp
	}
	return records
}

// encode gives the messages that the bridge would publish.
func (r *rig) encode(resend bool, records ...*kgo.Record) (messages []*message) {
	r.t.Helper()
	for _, record := range records {
		settings := r.cfg.Routes[0].PubSub
		encoded, _, err := mapping.NewEncoder(mapping.EncoderConfig{
			ClusterID: r.clusterID, KafkaTopic: record.Topic, TopicID: r.topicID(record.Topic), PubSubTopic: ordersTopic, Resend: resend,
			OmitMetadata: settings.OmitMetadata, OmitHeaders: settings.OmitHeaders, Generations: r.generations,
		}).Append(nil, record)
		must(r.t, err)
		m := new(message)
		must(r.t, proto.Unmarshal(encoded, m))
		messages = append(messages, m)
	}
	return messages
}

// publish returns the messages with their IDs and publish times.
func (r *rig) publish(messages ...*message) (accepted []*message) {
	r.t.Helper()
	stop := r.PubSub.Observe(func(_ string, m *message) { accepted = append(accepted, proto.CloneOf(m)) })
	for _, m := range messages {
		must(r.t, r.PubSub.Publish(ordersTopic, m))
	}
	stop()
	// Pub/Sub's clock is read to the millisecond, and only an older message shows that a seek has happened.
	time.Sleep(2 * time.Millisecond)
	return accepted
}

// messages makes one message for each ordering key, each with data of its own.
func messages(keys string) (made []*message) {
	for _, record := range records(keys) {
		made = append(made, &message{OrderingKey: string(record.Key), Data: record.Value, Attributes: map[string]string{"trace": "t"}})
	}
	return made
}

// decode gives the records that the bridge would produce.
func (r *rig) decode(messages ...*message) (records []*kgo.Record) {
	r.t.Helper()
	decoder := mapping.NewDecoder(config.Link{Route: &r.cfg.Routes[0], KafkaTopic: "orders", PubSubTopic: ordersTopic}.DecoderConfig(r.clusterID))
	for _, m := range messages {
		encoded, err := proto.Marshal(m)
		must(r.t, err)
		decoded, err := decoder.Decode(encoded)
		must(r.t, err)
		records = append(records, &decoded.Record)
	}
	return records
}

// commit sets the bridge's offset in a topic.
func (r *rig) commit(topic string, offset int64, checkpoints ...note.Checkpoint) {
	r.t.Helper()
	links := r.cfg.Links(nil)
	link := links[slices.IndexFunc(links, func(link config.Link) bool { return link.KafkaTopic == topic })]
	noted := note.Note{TopicID: state.TopicID(r.topicID(topic)), Partitions: 1, Checkpoints: checkpoints}
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: -1, Metadata: noted.Metadata()})
	must(r.t, r.admin.CommitAllOffsets(r.t.Context(), link.Group, offsets))
}

// ackAll empties the bridge's subscription.
func (r *rig) ackAll() {
	r.t.Helper()
	for r.PubSub.Backlog(ferrySubscription) > 0 {
		pulled, err := r.subscriber.Pull(r.t.Context(), &pubsubpb.PullRequest{Subscription: ferrySubscription, MaxMessages: 1000})
		must(r.t, err)
		ack := &pubsubpb.AcknowledgeRequest{Subscription: ferrySubscription}
		for _, received := range pulled.GetReceivedMessages() {
			ack.AckIds = append(ack.AckIds, received.GetAckId())
		}
		_, err = r.subscriber.Acknowledge(r.t.Context(), ack)
		must(r.t, err)
	}
}

func (r *rig) deleteBefore(offset int64) {
	r.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, offset, -1)
	deleted, err := r.admin.DeleteRecords(r.t.Context(), offsets)
	must(r.t, errors.Join(err, deleted.Error()))
}

func pick[T any](all []T, indexes ...int) (picked []T) {
	for _, i := range indexes {
		picked = append(picked, all[i])
	}
	return picked
}

// emulator lets parallel tests take turns with the variable, which is read only when a session opens.
var emulator sync.Mutex

func (r *rig) open(options Options) *session {
	r.t.Helper()
	emulator.Lock()
	defer emulator.Unlock()
	must(r.t, os.Setenv("PUBSUB_EMULATOR_HOST", r.PubSubAddr()))
	options.Settle = 50 * time.Millisecond
	s, err := openSession(r.t.Context(), r.cfg, options)
	must(r.t, err)
	r.t.Cleanup(s.close)
	return s
}

// verify also requires that the run changes and leaves nothing.
func (r *rig) verify(options Options) *Report {
	r.t.Helper()
	trace := func() string {
		subscriptions, err := r.subscriber.ListSubscriptions(r.t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: "projects/sandbox"})
		must(r.t, err)
		snapshots, err := r.subscriber.ListSnapshots(r.t.Context(), &pubsubpb.ListSnapshotsRequest{Project: "projects/sandbox"})
		must(r.t, err)
		return fmt.Sprint(len(subscriptions.GetSubscriptions()), len(snapshots.GetSnapshots()), r.PubSub.TopicStats(ordersTopic).Messages,
			r.PubSub.Backlog(ferrySubscription), r.PubSub.Outstanding(ferrySubscription), r.PubSub.ViolationCount())
	}
	before := trace()
	report := r.open(options).run(r.t.Context(), r.cfg)
	if after := trace(); after != before {
		r.t.Errorf("subscriptions, snapshots, messages, backlog, leases and violations went from %s to %s", before, after)
	}
	return report
}

// expect runs verify until it gives this answer. On a loaded machine a brief timeout may pass before
// all is read. "Could not tell" is then right, and it tries with more time. Any other answer fails.
func (r *rig) expect(options Options, result Result, counts Counts) *Report {
	r.t.Helper()
	for ; ; options.Timeout *= 4 {
		report := r.verify(options)
		if report.Result == result && report.Counts == counts {
			return report
		}
		if remarks := doubtsOf(report) + notesOf(report); options.Timeout > patient/4 || !strings.Contains(remarks, "timeout") {
			r.t.Fatalf("got %s %+v\nwant %s %+v\n%s", report.Result, report.Counts, result, counts, remarks)
		}
	}
}

func doubtsOf(report *Report) string {
	doubts := slices.Clone(report.Doubts)
	for _, c := range report.Comparisons {
		doubts = append(doubts, c.Doubts...)
	}
	return strings.Join(doubts, "\n")
}

func notesOf(report *Report) string {
	notes := slices.Clone(report.Notes)
	for _, c := range report.Comparisons {
		notes = append(notes, c.Notes...)
	}
	return strings.Join(notes, "\n")
}

func wantText(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is not in %q", part, text)
	}
}
