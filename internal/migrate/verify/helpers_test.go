package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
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
	// ample is for runs that must end by themselves, and brief for those that wait out their timeout.
	ample = time.Minute
	brief = 500 * time.Millisecond
	// slack is how far a snapshot's expiry is off, unless a test says otherwise.
	slack = 10 * time.Millisecond
)

var (
	ordersTopic       = sandbox.TopicName("orders")
	ferrySubscription = sandbox.SubscriptionName("ferry")
)

// A fixture plays the bridge by hand, so that a test can make any mistake. Kafka topics have one partition.
type fixture struct {
	*rig.Rig
	t           *testing.T
	cfg         *config.Config
	clusterID   string
	generations map[int32]mapping.Generations
}

// newFixture makes "orders" on both sides, and the subscription "ferry". Settings are the Kafka topic's, as name=value.
func newFixture(t *testing.T, routes string, settings ...string) *fixture {
	t.Helper()
	t.Parallel()
	r := &fixture{Rig: rig.Start(t, rig.Options{PubSub: pubsubd.Options{Rough: true}}), t: t}
	r.PubSub.SetCreationDelay(2 * slack)
	r.PubSub.SetExpiryError(-slack, slack)
	r.configure(routes)
	cluster, err := r.Admin.BrokerMetadata(t.Context())
	rig.Must(t, err)
	r.clusterID = cluster.Cluster

	r.KafkaTopic("orders", 1, settings...)
	r.pubsubTopic("orders")
	r.Subscription("ferry", "orders")
	return r
}

// configure takes further top-level settings after the routes.
func (r *fixture) configure(routes string, settings ...string) {
	r.t.Helper()
	r.cfg = r.Config(append(settings, "routes: ["+routes+"]")...)
}

// with adds settings to a route.
func with(route, settings string) string {
	return strings.TrimSuffix(route, "}") + ", " + settings + "}"
}

func (r *fixture) pubsubTopic(name string) {
	r.t.Helper()
	r.PubSubTopic(name, func(topic *pubsubpb.Topic) { topic.MessageRetentionDuration = durationpb.New(week) })
}

func (r *fixture) topicID(topic string) [16]byte { return r.Kafka.TopicInfo(topic).TopicID }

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

func (r *fixture) produce(records ...*kgo.Record) []*kgo.Record {
	r.t.Helper()
	for _, record := range records {
		again := &kgo.Record{Topic: record.Topic, Key: record.Key, Value: record.Value, Headers: record.Headers, Timestamp: record.Timestamp}
		r.Produce(again)
		record.Offset, record.Partition, record.Timestamp = again.Offset, again.Partition, again.Timestamp
	}
	return records
}

// encode gives the messages that the bridge would publish.
func (r *fixture) encode(resend bool, records ...*kgo.Record) []*message {
	r.t.Helper()
	settings := r.cfg.Routes[0].PubSub
	return r.encodeFor(mapping.EncoderConfig{
		PubSubTopic: ordersTopic, Resend: resend, OmitMetadata: settings.OmitMetadata, OmitHeaders: settings.OmitHeaders, Generations: r.generations,
	}, records...)
}

// encodeFor fills in where each record is from.
func (r *fixture) encodeFor(encoding mapping.EncoderConfig, records ...*kgo.Record) (messages []*message) {
	r.t.Helper()
	for _, record := range records {
		encoding.ClusterID, encoding.KafkaTopic, encoding.TopicID = r.clusterID, record.Topic, r.topicID(record.Topic)
		encoded, _, err := mapping.NewEncoder(encoding).Append(nil, record)
		rig.Must(r.t, err)
		m := new(message)
		rig.Must(r.t, proto.Unmarshal(encoded, m))
		messages = append(messages, m)
	}
	return messages
}

// publish returns the messages with their IDs and publish times.
func (r *fixture) publish(messages ...*message) (accepted []*message) {
	r.t.Helper()
	r.Publish(ordersTopic, messages...)
	all := r.Published(ordersTopic)
	for _, m := range all[len(all)-len(messages):] {
		accepted = append(accepted, proto.CloneOf(m))
	}
	// Only a message that is clearly older than the run shows that a seek has begun.
	time.Sleep(3 * slack)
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
func (r *fixture) decode(messages ...*message) (records []*kgo.Record) {
	r.t.Helper()
	decoder := mapping.NewDecoder(config.Link{Route: &r.cfg.Routes[0], KafkaTopic: "orders", PubSubTopic: ordersTopic}.DecoderConfig(r.clusterID))
	for _, m := range messages {
		encoded, err := proto.Marshal(m)
		rig.Must(r.t, err)
		decoded, err := decoder.Decode(encoded)
		rig.Must(r.t, err)
		records = append(records, &decoded.Record)
	}
	return records
}

// commit sets the bridge's offset in a topic.
func (r *fixture) commit(topic string, offset int64, checkpoints ...note.Checkpoint) {
	r.t.Helper()
	links := r.cfg.Links(nil)
	link := links[slices.IndexFunc(links, func(link config.Link) bool { return link.KafkaTopic == topic })]
	noted := note.Note{TopicID: state.TopicID(r.topicID(topic)), Partitions: 1, Checkpoints: checkpoints}
	r.CommitWithMetadata(link.Group, topic, noted.Metadata(), offset)
}

func (r *fixture) deleteBefore(offset int64) {
	r.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, offset, -1)
	deleted, err := r.Admin.DeleteRecords(r.t.Context(), offsets)
	rig.Must(r.t, errors.Join(err, deleted.Error()))
}

func pick[T any](all []T, indexes ...int) (picked []T) {
	for _, i := range indexes {
		picked = append(picked, all[i])
	}
	return picked
}

func (r *fixture) open(options Options) *verifier {
	r.t.Helper()
	options.Settle = 50 * time.Millisecond
	options.timing.EmptySeekDelay = cmp.Or(options.timing.EmptySeekDelay, pubsub.ServiceSeekDelay)
	options.timing.ExpirySlack = cmp.Or(options.timing.ExpirySlack, slack+time.Millisecond) // an expiry is rounded too
	var v *verifier
	var err error
	r.Connect(func() { v, err = newVerifier(r.cfg, options) })
	rig.Must(r.t, err)
	r.t.Cleanup(v.env.Close)
	return v
}

// verify also requires that the run changes and leaves nothing.
func (r *fixture) verify(options Options) *Report {
	r.t.Helper()
	trace := func() string {
		subscriptions, err := r.Subscriptions.ListSubscriptions(r.t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: "projects/sandbox"})
		rig.Must(r.t, err)
		snapshots, err := r.Subscriptions.ListSnapshots(r.t.Context(), &pubsubpb.ListSnapshotsRequest{Project: "projects/sandbox"})
		rig.Must(r.t, err)
		return fmt.Sprint(len(subscriptions.GetSubscriptions()), len(snapshots.GetSnapshots()), r.PubSub.TopicStats(ordersTopic).Messages,
			r.PubSub.Backlog(ferrySubscription), r.PubSub.Outstanding(ferrySubscription), r.PubSub.ViolationCount())
	}
	before := trace()
	report := r.open(options).run(r.t.Context())
	if after := trace(); after != before {
		r.t.Errorf("subscriptions, snapshots, messages, backlog, leases and violations went from %s to %s", before, after)
	}
	return report
}

// expect runs verify until it gives this answer. On a loaded machine a brief timeout may pass before
// all is read. "Could not tell" is then right, and it tries with more time. Any other answer fails.
func (r *fixture) expect(options Options, result Result, counts Counts) *Report {
	r.t.Helper()
	for ; ; options.Timeout *= 4 {
		report := r.verify(options)
		if report.Result == result && report.Counts == counts {
			return report
		}
		if remarks := doubtsOf(report) + notesOf(report); options.Timeout > ample/4 || !strings.Contains(remarks, "timeout") {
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
