package rollback

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

const (
	billing      = "billing"
	partitions   = 2
	snapshotLife = 7 * 24 * time.Hour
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

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Errorf(string, ...any)
	Fatalf(string, ...any)
}

// A world is the two systems, in which the test plays the bridge and the subscriber one step at a time.
// Every record has a value of its own.
type world struct {
	*sandbox.Sandbox
	t       tester
	cfg     *config.Config
	client  *handover.Client
	kafka   *kgo.Client
	targets []handover.Target

	values  int
	records []*kgo.Record
	// consumed are the values that the Kafka group took before its cutover, and acked those that the subscriber took.
	consumed, acked map[string]bool
}

func newWorld(t tester, routes ...string) *world {
	t.Helper()
	box, err := sandbox.Start(sandbox.Options{})
	w := &world{Sandbox: box, t: t, consumed: map[string]bool{}, acked: map[string]bool{}}
	w.check(err)
	t.Cleanup(func() {
		if broken := box.PubSub.Violations(); len(broken) > 0 {
			t.Errorf("broke a rule of Pub/Sub: %v", broken)
		}
		box.Close()
	})
	w.cfg, err = config.Parse("test.yaml", fmt.Appendf(nil, "kafka: {brokers: [%q]}\npubsub: {project: sandbox}\nschema_registry: {url: 'http://127.0.0.1:1'}\nroutes: [%s]",
		box.KafkaBrokers()[0], strings.Join(routes, ",")))
	w.check(err)
	w.kafka, err = kgo.NewClient(kgo.SeedBrokers(box.KafkaBrokers()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	w.check(err)
	t.Cleanup(w.kafka.Close)
	w.check(box.CreateKafkaTopic(w.cfg.Kafka.StateTopic, 1))
	cluster := provision.Cluster{Topics: map[string]provision.ClusterTopic{}}
	for _, name := range []string{"orders", "clicks", "dead"} {
		w.check(box.CreateKafkaTopic(name, partitions))
		cluster.Topics[name] = provision.ClusterTopic{}
	}
	desired := provision.Desire(w.cfg, cluster)
	for _, topic := range desired.Topics {
		w.check(box.CreatePubSubTopic(topic.Name))
	}
	for _, sub := range desired.Subscriptions {
		w.check(box.PubSub.CreateSubscription(sub.Configured))
	}
	w.client = w.open().client.Client
	w.targets, err = w.client.Resolve(t.Context(), billing, nil)
	w.check(err)
	return w
}

// environment lets parallel tests each open a desk on a server of their own.
var environment sync.Mutex

func (w *world) open() *Desk {
	environment.Lock()
	defer environment.Unlock()
	w.check(os.Setenv("PUBSUB_EMULATOR_HOST", w.PubSubAddr()))
	desk, err := Open(w.t.Context(), w.cfg, zap.NewNop())
	w.check(err)
	w.t.Cleanup(desk.Close)
	return desk
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) source(topic string) handover.Source {
	for _, target := range w.targets {
		for _, source := range target.Sources {
			if source.KafkaTopic == topic {
				return source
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
	w.check(w.kafka.ProduceSync(w.t.Context(), r).FirstErr())
	w.records = append(w.records, r)
	return r
}

// produce writes a record that is born in Kafka.
func (w *world) produce(topic string, partition int32, key string) *kgo.Record {
	return w.write(&kgo.Record{Topic: topic, Partition: partition, Key: fmt.Appendf(nil, "%s/%d/%s", topic, partition, key), Value: w.nextValue()})
}

// publish does to a record what the bridge does, short of committing it.
func (w *world) publish(r *kgo.Record) {
	source := w.source(r.Topic)
	encoded, _, err := mapping.NewEncoder(source.EncoderConfig(source.ClusterID, source.TopicID)).Append(nil, r)
	w.check(err)
	message := new(pubsubpb.PubsubMessage)
	w.check(proto.Unmarshal(encoded, message))
	w.send(source.PubSubTopic, message)
}

// send returns the message as Pub/Sub has stored it.
func (w *world) send(topic string, message *pubsubpb.PubsubMessage) (stored *pubsubpb.PubsubMessage) {
	stop := w.PubSub.Observe(func(_ string, m *pubsubpb.PubsubMessage) { stored = m })
	_, err := w.client.Topics.Publish(w.t.Context(), &pubsubpb.PublishRequest{Topic: topic, Messages: []*pubsubpb.PubsubMessage{message}})
	stop()
	w.check(err)
	return stored
}

// bear publishes a message that is born in Pub/Sub.
func (w *world) bear(key string) *pubsubpb.PubsubMessage {
	return w.send(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: w.nextValue(), OrderingKey: key})
}

// carry writes a message to Kafka, as the bridge does.
func (w *world) carry(message *pubsubpb.PubsubMessage, partition int32) {
	source := w.source("orders")
	encoded, err := proto.Marshal(message)
	w.check(err)
	decoded, err := mapping.NewDecoder(source.DecoderConfig(source.ClusterID)).Decode(encoded)
	w.check(err)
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
	source := w.source(topic)
	w.commit(source.Group, topic, note.Note{TopicID: state.TopicID(source.TopicID)}.Metadata(), offsets...)
}

func (w *world) commit(group, topic, note string, offsets ...int64) {
	var commits kadm.Offsets
	for partition, offset := range offsets {
		commits.Add(kadm.Offset{Topic: topic, Partition: int32(partition), At: offset, LeaderEpoch: -1, Metadata: note})
	}
	w.check(w.client.Admin.CommitAllOffsets(w.t.Context(), group, commits))
}

// cutOver leaves the state of a cutover at the end of every topic.
func (w *world) cutOver(phase state.Phase) {
	entries := map[string]state.Handover{}
	for _, r := range w.records {
		w.consumed[string(r.Value)] = true
	}
	for _, target := range w.targets {
		entry := state.Handover{Group: billing, Phase: phase, Time: time.Now().UTC(), Run: "cutover"}
		for _, source := range target.Sources {
			ends := w.ends(source.KafkaTopic)
			w.commit(billing, source.KafkaTopic, "", ends...)
			entry.Topics = append(entry.Topics, state.HandoverTopic{Name: source.KafkaTopic, ID: state.TopicID(source.TopicID), Offsets: ends})
		}
		entries[target.Name()] = entry
	}
	w.check(w.client.Write(w.t.Context(), entries))
}

// subscribe is a subscriber that pulls everything, and acks the messages that take wants. A key stops at the first that it does not.
func (w *world) subscribe(take func(value string) bool) {
	for _, target := range w.targets {
		w.check(w.client.SwitchOff(w.t.Context(), target))
		var acks []string
		stopped, left := map[string]bool{}, map[string]bool{}
		for pulled, backlog := 0, w.PubSub.Backlog(target.Name()); pulled < backlog; {
			batch, err := w.client.Subscriptions.Pull(w.t.Context(), &pubsubpb.PullRequest{Subscription: target.Name(), MaxMessages: 1000})
			w.check(err)
			for _, received := range batch.GetReceivedMessages() {
				pulled++
				key, value := received.GetMessage().GetOrderingKey(), string(received.GetMessage().GetData())
				stopped[key] = key != "" && stopped[key] || !take(value)
				if stopped[key] {
					left[value] = true
				} else {
					acks = append(acks, received.GetAckId())
				}
				w.acked[value] = !left[value] // only if every copy is
			}
		}
		if len(acks) > 0 {
			_, err := w.client.Subscriptions.Acknowledge(w.t.Context(), &pubsubpb.AcknowledgeRequest{Subscription: target.Name(), AckIds: acks})
			w.check(err)
		}
		w.PubSub.ExpireLeases(target.Name())
		w.check(w.client.SwitchOn(w.t.Context(), target))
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
	options.Group, options.ClockMargin = billing, 5*time.Millisecond
	return options
}

// attempt is one run of the command.
func (w *world) attempt(ctx context.Context, options Options) (*Plan, error) {
	desk := w.open()
	planned, err := desk.Plan(ctx, quick(options))
	if err != nil {
		return nil, err
	}
	return planned, desk.Apply(ctx, planned)
}

// rollBack must succeed, and end right.
func (w *world) rollBack(options Options) *Plan {
	w.t.Helper()
	done, err := w.attempt(w.t.Context(), options)
	w.check(err)
	w.wantPhase(state.OnKafka)
	w.wantNothingLeftBehind()
	if !options.AcceptLoss && !options.LeaveDeadLetters {
		w.wantNothingSkipped()
	}
	for _, target := range w.targets {
		live, _ := w.client.Subscriptions.GetSubscription(w.t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: target.Name()})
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
