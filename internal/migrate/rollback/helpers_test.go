package rollback

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

const (
	billing    = "billing"
	partitions = 2
	// slack is how far a snapshot's expiry is off at most, and how long a new resource is not found.
	slack = 20 * time.Millisecond
)

// route is the route orders, with more settings for the route and for its consumer.
func route(direction config.Direction, settings, consumer string) string {
	own := ", subscription: orders-ferry"
	if direction == config.ToPubSub {
		own = ""
	}
	return fmt.Sprintf("{name: orders, direction: %s, kafka: {topic: orders}, pubsub: {topic: orders%s}, "+
		"consumers: [{group: billing, subscription: orders-billing, %s}], %s}", direction, own, consumer, settings)
}

// A world is the two systems, in which the test plays the bridge and the subscriber one step at a time.
// Every record has a value of its own.
type world struct {
	*rig.Rig
	t       rig.T
	cfg     *config.Config
	client  handover.Client
	targets []handover.Target

	values  int
	records []*kgo.Record
	// consumed are the values that the Kafka group took before its cutover, and acked those that the subscriber took.
	consumed, acked map[string]bool
}

func newWorld(t rig.T, routes ...string) *world {
	t.Helper()
	w := &world{Rig: rig.Start(t, rig.Options{PubSub: pubsubd.Options{Rough: true}}), t: t, consumed: map[string]bool{}, acked: map[string]bool{}}
	w.PubSub.SetCreationDelay(slack)
	w.PubSub.SetExpiryError(-slack, slack)
	w.cfg = w.Config("schema_registry: {url: 'http://127.0.0.1:1'}", "routes: ["+strings.Join(routes, ",")+"]")
	w.KafkaTopic(w.cfg.Kafka.StateTopic, 1)
	cluster := provision.Cluster{Topics: map[string]provision.ClusterTopic{}}
	for _, name := range []string{"orders", "clicks", "dead"} {
		w.KafkaTopic(name, partitions)
		cluster.Topics[name] = provision.ClusterTopic{}
	}
	desired := provision.Desire(w.cfg, cluster)
	for _, topic := range desired.Topics {
		w.PubSubTopic(topic.Name)
	}
	for _, sub := range desired.Subscriptions {
		rig.Must(w.t, w.PubSub.CreateSubscription(sub.Configured))
	}
	var err error
	w.client = w.open()
	w.targets, err = w.client.Resolve(t.Context(), billing, nil)
	rig.Must(w.t, err)
	return w
}

func (w *world) open() (client handover.Client) {
	var err error
	w.Connect(func() { client, err = handover.Open(w.cfg, nil) })
	rig.Must(w.t, err)
	w.t.Cleanup(client.Close)
	return client
}

func (w *world) link(topic string) handover.Link {
	for _, target := range w.targets {
		for _, link := range target.Links {
			if link.KafkaTopic == topic {
				return link
			}
		}
	}
	panic("no route reads " + topic)
}

func (w *world) nextValue() []byte {
	w.values++
	return fmt.Appendf(nil, "v%d", w.values)
}

func (w *world) write(r *kgo.Record) *kgo.Record {
	w.Produce(r)
	w.records = append(w.records, r)
	return r
}

// produce writes a record that is born in Kafka.
func (w *world) produce(topic string, partition int32, key string) *kgo.Record {
	return w.write(&kgo.Record{Topic: topic, Partition: partition, Key: fmt.Appendf(nil, "%s/%d/%s", topic, partition, key), Value: w.nextValue()})
}

// publish does to records of one key what the bridge does, in one request, short of committing them.
func (w *world) publish(records ...*kgo.Record) {
	link := w.link(records[0].Topic)
	var messages []*pubsubpb.PubsubMessage
	for _, r := range records {
		encoded, _, err := mapping.NewEncoder(link.EncoderConfig(link.ClusterID, link.TopicID)).Append(nil, r)
		rig.Must(w.t, err)
		message := new(pubsubpb.PubsubMessage)
		rig.Must(w.t, proto.Unmarshal(encoded, message))
		messages = append(messages, message)
	}
	w.send(link.PubSubTopic, messages...)
}

// send returns the last message as Pub/Sub has stored it.
func (w *world) send(topic string, messages ...*pubsubpb.PubsubMessage) (stored *pubsubpb.PubsubMessage) {
	stop := w.PubSub.Observe(func(_ string, m *pubsubpb.PubsubMessage) { stored = m })
	_, err := w.Topics.Publish(w.t.Context(), &pubsubpb.PublishRequest{Topic: topic, Messages: messages})
	stop()
	rig.Must(w.t, err)
	return stored
}

// bear publishes a message that is born in Pub/Sub.
func (w *world) bear(key string) *pubsubpb.PubsubMessage {
	return w.send(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: w.nextValue(), OrderingKey: key})
}

// carry writes a message to Kafka, as the bridge does.
func (w *world) carry(message *pubsubpb.PubsubMessage, partition int32) {
	link := w.link("orders")
	encoded, err := proto.Marshal(message)
	rig.Must(w.t, err)
	decoded, err := mapping.NewDecoder(link.DecoderConfig(link.ClusterID)).Decode(encoded)
	rig.Must(w.t, err)
	decoded.Record.Partition = partition
	w.write(&decoded.Record)
}

// fill produces and publishes records with keys of their own, in turn to each partition, and commits for the bridge.
func (w *world) fill(topic string, count int) {
	for i := range count {
		w.publish(w.produce(topic, int32(i%partitions), fmt.Sprint(w.values)))
	}
	w.commitBridge(topic, w.ends(topic)...)
}

func (w *world) ends(topic string) []int64 {
	ends := make([]int64, partitions)
	for _, r := range w.records {
		if r.Topic == topic {
			ends[r.Partition] = r.Offset + 1
		}
	}
	return ends
}

func (w *world) commitBridge(topic string, offsets ...int64) {
	link := w.link(topic)
	w.CommitWithMetadata(link.Group, topic, note.Note{TopicID: state.TopicID(link.TopicID)}.Metadata(), offsets...)
}

// cutOver leaves the state of a cutover at the end of every topic.
func (w *world) cutOver(phase state.Phase) {
	entries := map[string]state.Handover{}
	for _, r := range w.records {
		w.consumed[string(r.Value)] = true
	}
	for _, target := range w.targets {
		entry := state.Handover{Group: billing, Phase: phase, Time: time.Now().UTC(), Run: "cutover", Consumed: &state.Consumed{IDs: []string{"p.d.1"}}}
		for _, link := range target.Links {
			ends := w.ends(link.KafkaTopic)
			w.Commit(billing, link.KafkaTopic, ends...)
			entry.Topics = append(entry.Topics, state.HandoverTopic{Name: link.KafkaTopic, ID: state.TopicID(link.TopicID), Offsets: ends})
		}
		entries[target.Name()] = entry
	}
	rig.Must(w.t, w.client.Write(w.t.Context(), entries))
}

// pullEach pulls until nothing more is on offer.
func (w *world) pullEach(subscription string, visit func(*pubsubpb.ReceivedMessage)) {
	//nolint:staticcheck // Our server returns nothing only if it has nothing.
	request := &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 1000, ReturnImmediately: true}
	for {
		batch, _ := w.Subscriptions.Pull(w.t.Context(), request) // a failure shows in the plan
		if len(batch.GetReceivedMessages()) == 0 {
			return
		}
		for _, received := range batch.GetReceivedMessages() {
			visit(received)
		}
	}
}

// subscribe is a subscriber that pulls everything, and acks the messages that take wants. A key stops at the first that it does not.
func (w *world) subscribe(take func(value string) bool) {
	for _, target := range w.targets {
		rig.Must(w.t, w.client.SwitchOff(w.t.Context(), target))
		stopped, left := map[string]bool{}, map[string]bool{}
		w.pullEach(target.Name(), func(received *pubsubpb.ReceivedMessage) {
			key, value := received.GetMessage().GetOrderingKey(), string(received.GetMessage().GetData())
			stopped[key] = key != "" && stopped[key] || !take(value)
			if stopped[key] {
				left[value] = true
			} else {
				w.Ack(target.Name(), received)
			}
			w.acked[value] = !left[value] // only if every copy is
		})
		w.PubSub.ExpireLeases(target.Name())
		rig.Must(w.t, w.client.SwitchOn(w.t.Context(), target))
	}
}

// ackAllBut acks everything except the values with these numbers.
func (w *world) ackAllBut(numbers ...int) {
	left := map[string]bool{}
	for _, number := range numbers {
		left[fmt.Sprint("v", number)] = true
	}
	w.subscribe(func(value string) bool { return !left[value] })
}

func quick(options Options) Options {
	options.Group, options.Timing.ClockMargin = billing, 5*time.Millisecond
	options.Timing.ExpirySlack = cmp.Or(options.Timing.ExpirySlack, slack)
	return options
}

// attempt is one run of the command.
func (w *world) attempt(ctx context.Context, options Options) (*Plan, error) {
	planned, err := NewPlan(ctx, w.open(), quick(options))
	if err != nil {
		return nil, err
	}
	return planned, planned.Apply(ctx)
}

// rollBack must succeed, and end right.
func (w *world) rollBack(options Options) *Plan {
	w.t.Helper()
	done, err := w.attempt(w.t.Context(), options)
	rig.Must(w.t, err)
	w.wantPhase(state.OnKafka)
	w.wantNothingLeftBehind()
	if !options.AcceptLoss && !options.LeaveDeadLetters {
		w.wantNothingSkipped()
	}
	for _, target := range w.targets {
		live, _ := w.Subscriptions.GetSubscription(w.t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: target.Name()})
		if live.GetPushConfig().GetPushEndpoint() != "" || live.GetDeadLetterPolicy() != nil {
			w.t.Errorf("delivery is still on: %v", live)
		}
	}
	return done
}

// halfway has the values 1 to 4 consumed from Kafka, and of 5 to 12 all but 7 and 10 acked.
// Odd values are in partition 0. Its rollback gives the offsets 3 and 4, and an overlap of 3.
func halfway(t *testing.T, routes ...string) *world {
	w := newWorld(t, routes...)
	w.fill("orders", 4)
	w.cutOver(state.OnPubSub)
	w.fill("orders", 8)
	w.ackAllBut(7, 10)
	return w
}
