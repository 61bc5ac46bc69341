package redrive

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping"
)

const clusterID = "test-cluster"

var (
	epoch      = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	inKafka    = deadletter.Target{KafkaTopic: "dead"}
	inPubSub   = deadletter.Target{PubSubTopic: sandbox.TopicName("dead")}
	deadSub    = sandbox.SubscriptionName("dead")
	ordersSub  = sandbox.SubscriptionName("orders-ferry")
	ordersName = sandbox.TopicName("orders")
)

// rig has the routes orders (both ways) and clicks (to Pub/Sub), which share a dead-letter topic.
type rig struct {
	*sandbox.Sandbox
	t      *testing.T
	cfg    *config.Config
	kafka  *kafka.Dialer
	writer *deadletter.Writer
	target deadletter.Target

	mu        sync.Mutex
	published []*pubsubpb.PubsubMessage
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantList[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func onBothKinds(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("kafka", func(t *testing.T) { test(t, newRig(t, inKafka)) })
	t.Run("pubsub", func(t *testing.T) { test(t, newRig(t, inPubSub)) })
}

func newRig(t *testing.T, target deadletter.Target) *rig {
	t.Helper()
	box, err := sandbox.Start(sandbox.Options{Kafka: []kfake.Opt{kfake.ClusterID(clusterID)}})
	check(t, err)
	t.Cleanup(func() {
		wantEqual(t, "broken rules of Pub/Sub", fmt.Sprint(box.PubSub.Violations()), "[]")
		box.Close()
	})
	t.Setenv("PUBSUB_EMULATOR_HOST", box.PubSubAddr())
	r := &rig{Sandbox: box, t: t, target: target}
	for _, name := range []string{"orders", "clicks", "dead"} {
		check(t, box.Kafka.CreateTopic(name, 3, map[string]string{"retention.ms": "-1"})) // the letters are of the epoch
		check(t, box.CreatePubSubTopic(name))
	}
	check(t, errors.Join(box.CreateSubscription("orders-app", "orders"), box.CreateSubscription("clicks-app", "clicks")))
	check(t, box.PubSub.CreateSubscription(&pubsubpb.Subscription{Name: deadSub, Topic: inPubSub.PubSubTopic}))
	box.PubSub.Observe(func(topic string, m *pubsubpb.PubsubMessage) {
		if topic != inPubSub.PubSubTopic {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.published = append(r.published, m)
		}
	})

	setting := "kafka_topic"
	if target == inPubSub {
		setting = "pubsub_topic"
	}
	r.cfg, err = config.Parse("test.yaml", fmt.Appendf(nil, `
kafka: {brokers: [%q]}
pubsub: {project: sandbox}
defaults: {dead_letter: {%s: dead}}
routes:
  - {name: orders, direction: both, kafka: {topic: orders, partitioner: crc32}, pubsub: {topic: orders, subscription: orders-ferry}}
  - {name: clicks, direction: to-pubsub, kafka: {topic: clicks}, pubsub: {topic: clicks}}
`, box.KafkaBrokers()[0], setting))
	check(t, err)
	r.kafka, err = kafka.NewDialer(r.cfg.Kafka, zap.NewNop())
	check(t, err)
	pool, err := pubsub.Connect(r.cfg.PubSub)
	check(t, err)
	t.Cleanup(pool.Close)
	r.writer, err = deadletter.NewWriter(r.kafka, pool)
	check(t, err)
	t.Cleanup(r.writer.Close)
	return r
}

func fromKafka(topic string, offset int64, key, value string) deadletter.Letter {
	return deadletter.Letter{
		Direction: config.ToPubSub, Source: deadletter.Source{Topic: topic, TopicID: [16]byte{7}, Partition: 1, Offset: offset},
		Destination: sandbox.TopicName(topic), Reason: deadletter.Schema, Attempts: 5, Time: epoch.Add(time.Duration(offset) * time.Second),
		Key: []byte(key), Value: []byte(value), Timestamp: epoch,
	}
}

// fromPubSub is the letter that the route orders makes of a message.
func (r *rig) fromPubSub(n int, key, value string) deadletter.Letter {
	id := fmt.Sprint(1000 + n)
	encoded, err := proto.Marshal(&pubsubpb.PubsubMessage{Data: []byte(value), OrderingKey: key, MessageId: id, PublishTime: timestamppb.New(epoch)})
	check(r.t, err)
	decoded, err := mapping.NewDecoder(mapping.DecoderConfig{PubSubTopic: ordersName, ClusterID: clusterID, KafkaTopic: "orders"}).Decode(encoded)
	check(r.t, err)
	return deadletter.Letter{
		Direction: config.ToKafka, Source: deadletter.Source{Subscription: ordersSub, MessageID: id, OrderingKey: key, SourcePartition: -1},
		Destination: "orders", Reason: deadletter.TooLarge, Attempts: 1, Time: epoch.Add(time.Duration(n) * time.Second),
		Key: decoded.Record.Key, Value: decoded.Record.Value, Headers: decoded.Record.Headers, Timestamp: decoded.Record.Timestamp,
	}
}

func (r *rig) write(letters ...deadletter.Letter) {
	r.t.Helper()
	for _, letter := range letters {
		check(r.t, r.writer.Write(r.t.Context(), r.target, letter))
	}
}

// with gathers through a new desk, as a new process would.
func (r *rig) with(q Query, use func(*Desk, *Pile)) {
	r.t.Helper()
	desk, err := Open(r.t.Context(), r.cfg, zap.NewNop())
	check(r.t, err)
	defer desk.Close()
	q.Wait = 250 * time.Millisecond
	pile, err := desk.Gather(r.t.Context(), q)
	check(r.t, err)
	defer pile.Close()
	use(desk, pile)
}

func (r *rig) list(q Query) (pile *Pile) {
	r.t.Helper()
	r.with(q, func(_ *Desk, p *Pile) { pile = p })
	wantList(r.t, "errors of the listing", pile.Unread)
	return pile
}

func (r *rig) redrive(q Query) (report Report, err error) {
	r.t.Helper()
	q.WithPayloads = true
	r.with(q, func(desk *Desk, pile *Pile) { report, err = desk.Redrive(r.t.Context(), pile, Options{}) })
	return report, err
}

func (r *rig) wantRedriven(q Query, count int) Report {
	r.t.Helper()
	report, err := r.redrive(q)
	check(r.t, err)
	wantEqual(r.t, "letters redriven", report.Redriven, count)
	return report
}

func (r *rig) messages() []*pubsubpb.PubsubMessage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.published)
}

func (r *rig) publishedValues(key string) (values []string) {
	for _, m := range r.messages() {
		if m.GetOrderingKey() == key {
			values = append(values, string(m.GetData()))
		}
	}
	return values
}

// records are those of the Kafka topic orders.
func (r *rig) records() (records []*kgo.Record) {
	const topic = "orders"
	r.t.Helper()
	client, err := r.kafka.Client(kgo.ConsumeTopics(topic))
	check(r.t, err)
	defer client.Close()
	var count int64
	for _, partition := range r.Kafka.PartitionInfos(topic) {
		count += partition.HighWatermark - partition.LogStartOffset
	}
	for int64(len(records)) < count {
		fetches := client.PollFetches(r.t.Context())
		check(r.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func ids(pile *Pile) (ids []string) {
	for _, e := range pile.Entries {
		ids = append(ids, e.ID)
	}
	return ids
}

func header(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}
