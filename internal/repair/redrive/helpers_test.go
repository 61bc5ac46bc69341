package redrive

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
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

// fixture has the routes orders (both ways) and clicks (to Pub/Sub), which share a dead-letter topic.
type fixture struct {
	*rig.Rig
	t      *testing.T
	cfg    *config.Config
	writer *deadletter.Writer
	target deadletter.Target
}

func wantList[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func onBothKinds(t *testing.T, test func(*testing.T, *fixture)) {
	t.Run("kafka", func(t *testing.T) { test(t, newFixture(t, inKafka)) })
	t.Run("pubsub", func(t *testing.T) { test(t, newFixture(t, inPubSub)) })
}

func newFixture(t *testing.T, target deadletter.Target) *fixture {
	t.Helper()
	r := &fixture{Rig: rig.Start(t, rig.Options{Kafka: []kfake.Opt{kfake.ClusterID(clusterID)}, PubSub: pubsubd.Options{Rough: true}}), t: t, target: target}
	for _, name := range []string{"orders", "clicks", "dead"} {
		r.KafkaTopic(name, 3, "retention.ms=-1") // the letters are of the epoch
		r.PubSubTopic(name)
	}
	r.Subscription("orders-app", "orders")
	r.Subscription("clicks-app", "clicks")
	r.Subscription("dead", "dead", func(s *pubsubpb.Subscription) { s.EnableMessageOrdering = false })

	setting := "kafka_topic"
	if target == inPubSub {
		setting = "pubsub_topic"
	}
	r.cfg = r.Config("defaults: {dead_letter: {"+setting+": dead}}", `routes:
  - {name: orders, direction: both, kafka: {topic: orders, partitioner: crc32}, pubsub: {topic: orders, subscription: orders-ferry}}
  - {name: clicks, direction: to-pubsub, kafka: {topic: clicks}, pubsub: {topic: clicks}}`)
	e, err := env.Open(r.cfg, nil, env.Dialer, env.PubSub)
	rig.Must(t, err)
	t.Cleanup(e.Close)
	r.writer, err = deadletter.NewWriter(e.Dialer, e.Pool)
	rig.Must(t, err)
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
func (r *fixture) fromPubSub(n int, key, value string) deadletter.Letter {
	id := fmt.Sprint(1000 + n)
	encoded, err := proto.Marshal(&pubsubpb.PubsubMessage{Data: []byte(value), OrderingKey: key, MessageId: id, PublishTime: timestamppb.New(epoch)})
	rig.Must(r.t, err)
	decoded, err := mapping.NewDecoder(mapping.DecoderConfig{PubSubTopic: ordersName, ClusterID: clusterID, KafkaTopic: "orders"}).Decode(encoded)
	rig.Must(r.t, err)
	return deadletter.Letter{
		Direction: config.ToKafka, Source: deadletter.Source{Subscription: ordersSub, MessageID: id, OrderingKey: key, SourcePartition: -1},
		Destination: "orders", Reason: deadletter.TooLarge, Attempts: 1, Time: epoch.Add(time.Duration(n) * time.Second),
		Key: decoded.Record.Key, Value: decoded.Record.Value, Headers: decoded.Record.Headers, Timestamp: decoded.Record.Timestamp,
	}
}

func (r *fixture) write(letters ...deadletter.Letter) {
	r.t.Helper()
	for _, letter := range letters {
		rig.Must(r.t, r.writer.Write(r.t.Context(), r.target, letter))
	}
}

// with lists through a new client, as a new process would.
func (r *fixture) with(q Query, use func(*Client, *Listing)) {
	r.t.Helper()
	client, err := Open(r.cfg, nil)
	rig.Must(r.t, err)
	defer client.Close()
	q.Wait = 250 * time.Millisecond
	listing, err := client.List(r.t.Context(), q)
	rig.Must(r.t, err)
	defer listing.Close()
	use(client, listing)
}

func (r *fixture) list(q Query) (listing *Listing) {
	r.t.Helper()
	r.with(q, func(_ *Client, p *Listing) { listing = p })
	wantList(r.t, "errors of the listing", listing.Unread)
	return listing
}

func (r *fixture) redrive(q Query) (report Report, err error) {
	r.t.Helper()
	q.WithPayloads = true
	r.with(q, func(client *Client, listing *Listing) {
		report, err = client.Redrive(r.t.Context(), listing, Options{})
	})
	return report, err
}

func (r *fixture) wantRedriven(q Query, count int) Report {
	r.t.Helper()
	report, err := r.redrive(q)
	rig.Must(r.t, err)
	rig.Equal(r.t, "letters redriven", report.Redriven, count)
	return report
}

// messages are those of the routes' Pub/Sub topics.
func (r *fixture) messages() []*pubsubpb.PubsubMessage {
	return slices.Concat(r.Published("orders"), r.Published("clicks"))
}

func (r *fixture) publishedValues(key string) (values []string) {
	for _, m := range r.messages() {
		if m.GetOrderingKey() == key {
			values = append(values, string(m.GetData()))
		}
	}
	return values
}

func ids(listing *Listing) (ids []string) {
	for _, e := range listing.Entries {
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
