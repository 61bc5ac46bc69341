package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

const (
	partitions = 3
	slack      = 10 * time.Millisecond
)

var (
	topicName = sandbox.TopicName("orders")
	billing   = sandbox.SubscriptionName("billing")
	ferry     = sandbox.SubscriptionName("ferry")
)

// setup is how a world differs from one with a to-pubsub route, a week's retention and an ordered subscription.
type setup struct {
	both, unordered, noRetention, exactlyOnce bool
	// batched puts a key's records that are sent together into one publish request, and heldKeys is HoldKeys.
	batched, heldKeys bool
	// lateSubscription leaves it to the test to call subscribe.
	lateSubscription bool
	filter           string
	// route, consumer, kafkaSide, pubsubSide and top are further YAML fields.
	route, consumer, kafkaSide, pubsubSide, top string
	// schema is the definition of the topic's Avro schema, if it has one.
	schema string
	// replicaSkew is how far the bridge's clock is ahead of Pub/Sub's.
	replicaSkew time.Duration
}

// A world is a rough sandbox in which the test plays the bridge, so that it decides what is published when.
type world struct {
	*rig.Rig
	setup
	t      rig.T
	cfg    *config.Config
	client handover.Client
	target handover.Target

	elapsed     time.Duration
	made        int
	log         [partitions][]*kgo.Record
	published   [partitions]int
	checkpoints [partitions]note.Checkpoints
	offsets     [partitions]int
	// inTransit are the values of messages that have not reached Kafka.
	inTransit []string
}

func newWorld(t rig.T, s setup) *world {
	w := &world{Rig: rig.Start(t, rig.Options{PubSub: pubsubd.Options{Rough: true}}), setup: s, t: t}
	w.PubSub.SetCreationDelay(10 * time.Millisecond)
	w.PubSub.SetExpiryError(-slack, slack)
	if s.heldKeys {
		w.PubSub.HoldKeys()
	}
	route := "direction: to-pubsub, pubsub: {topic: orders, " + s.pubsubSide + "}"
	if s.both {
		route = "direction: both, pubsub: {topic: orders, subscription: ferry, " + s.pubsubSide + "}"
	}
	w.configure(fmt.Sprintf("[{name: orders, kafka: {topic: orders, %s}, %s, consumers: [{group: billing, subscription: billing, %s}], %s}]",
		s.kafkaSide, route, s.consumer, s.route))
	w.KafkaTopic("orders", partitions)
	w.KafkaTopic(w.cfg.Kafka.StateTopic, 1)
	w.PubSubTopic("dead")
	topic := &pubsubpb.Topic{Name: topicName, MessageRetentionDuration: durationpb.New(pubsub.SnapshotLife)}
	if s.noRetention {
		topic.MessageRetentionDuration = nil
	}
	if s.schema != "" {
		topic.SchemaSettings = &pubsubpb.SchemaSettings{Schema: "projects/sandbox/schemas/orders", Encoding: pubsubpb.Encoding_JSON}
		_, err := w.PubSub.CreateSchema(&pubsubpb.Schema{Name: topic.GetSchemaSettings().GetSchema(), Type: pubsubpb.Schema_AVRO, Definition: s.schema})
		rig.Must(w.t, err)
	}
	rig.Must(w.t, w.PubSub.CreateTopic(topic))
	w.Subscription("ferry", "orders")
	if !s.lateSubscription {
		w.subscribe()
	}

	w.client = w.open()
	targets, err := w.client.Resolve(t.Context(), "billing", nil)
	rig.Must(w.t, err)
	w.target = targets[0]
	return w
}

func (w *world) open() (client handover.Client) {
	var err error
	w.Connect(func() { client, err = handover.Open(w.cfg, nil) })
	rig.Must(w.t, err)
	w.t.Cleanup(client.Close)
	return client
}

func (w *world) configure(routes string) { w.cfg = w.Config("routes: "+routes, w.top) }

func (w *world) subscribe() {
	rig.Must(w.t, w.PubSub.CreateSubscription(&pubsubpb.Subscription{
		Name: billing, Topic: topicName, EnableMessageOrdering: !w.unordered, Filter: w.filter, EnableExactlyOnceDelivery: w.exactlyOnce,
	}))
}

func (w *world) wait(d time.Duration) {
	w.elapsed += d
	w.PubSub.AdvanceClock(d)
}

func (w *world) nextValue() []byte {
	w.made++
	return fmt.Append(nil, w.made)
}

func (w *world) write(records ...*kgo.Record) {
	for _, r := range w.Produce(records...) {
		w.log[r.Partition] = append(w.log[r.Partition], r)
	}
}

// produce writes records to a partition, over as many keys of its own. With none, the keys are null.
func (w *world) produce(partition, count, keys int) {
	var records []*kgo.Record
	for range count {
		r := &kgo.Record{Topic: "orders", Partition: int32(partition), Value: w.nextValue(), Timestamp: time.Now().Add(w.elapsed)}
		if keys > 0 {
			r.Key = fmt.Appendf(nil, "k%d-%d", partition, w.made%keys)
		}
		records = append(records, r)
	}
	w.write(records...)
}

// send publishes a range of a partition, and commits nothing.
func (w *world) send(partition, from, to int) {
	source := w.target.Links[0]
	encoder := mapping.NewEncoder(source.EncoderConfig(source.ClusterID, source.TopicID))
	var requests [][]*pubsubpb.PubsubMessage
	for _, r := range w.log[partition][from:to] {
		encoded, _, err := encoder.Append(nil, r)
		if errors.Is(err, mapping.ErrEcho) || w.drops(r) {
			continue
		}
		message := new(pubsubpb.PubsubMessage)
		rig.Must(w.t, errors.Join(err, proto.Unmarshal(encoded, message)))
		at := slices.IndexFunc(requests, func(request []*pubsubpb.PubsubMessage) bool {
			return w.batched && request[0].GetOrderingKey() == message.GetOrderingKey() && len(request) < 1000
		})
		if at < 0 {
			at, requests = len(requests), append(requests, nil)
		}
		requests[at] = append(requests[at], message)
	}
	for _, request := range requests {
		w.request(request...)
	}
}

// request publishes, and lets enough time pass that the next request can be told from this one.
func (w *world) request(messages ...*pubsubpb.PubsubMessage) {
	rig.Must(w.t, w.PubSub.Publish(topicName, messages...))
	w.wait(2 * pubsub.RequestSpread)
}

func (w *world) drops(r *kgo.Record) bool { return r.Value == nil && w.schema != "" }

// bridge publishes and commits what is new in every partition.
func (w *world) bridge() {
	for p := range partitions {
		w.bridgeTo(p, len(w.log[p]))
	}
}

func (w *world) bridgeTo(p, end int) {
	if now := time.Now().Add(w.elapsed + w.replicaSkew); w.published[p] < end && w.checkpoints[p].Due(now) {
		w.checkpoints[p] = w.checkpoints[p].Add(now, int64(w.published[p]))
	}
	w.send(p, w.published[p], end)
	w.published[p] = end
	source := w.target.Links[0]
	w.commit(source.Group, p, end, note.Note{TopicID: state.TopicID(source.TopicID), Checkpoints: w.checkpoints[p]}.Metadata())
}

func (w *world) commit(name string, partition, offset int, metadata string) {
	offsets := slices.Repeat([]int64{-1}, partitions)
	offsets[partition] = int64(offset)
	w.CommitWithMetadata(name, "orders", metadata, offsets...)
}

// consume commits the group's offsets, by partition. It leaves out a negative one.
func (w *world) consume(offsets ...int) {
	for p, offset := range offsets {
		if offset >= 0 {
			w.offsets[p] = offset
			w.commit("billing", p, offset, "")
		}
	}
}

// history has each partition get ten records an hour, for so many hours.
func (w *world) history(hours int) {
	for range hours {
		for p := range partitions {
			w.produce(p, 10, 4)
		}
		w.bridge()
		w.wait(time.Hour)
	}
}

// publish plays a producer that has moved to Pub/Sub.
func (w *world) publish() {
	value := w.nextValue()
	w.request(&pubsubpb.PubsubMessage{Data: value, OrderingKey: "moved"})
	w.inTransit = append(w.inTransit, string(value))
}

// receive copies the bridge's subscription to a partition.
func (w *world) receive(partition int) {
	decoder := mapping.NewDecoder(w.target.Links[0].DecoderConfig(w.target.Links[0].ClusterID))
	for _, message := range w.Drain(ferry) {
		encoded, err := proto.Marshal(message)
		rig.Must(w.t, err)
		if decoded, err := decoder.Decode(encoded); err == nil {
			decoded.Record.Partition = int32(partition)
			w.write(&decoded.Record)
			w.inTransit = slices.DeleteFunc(w.inTransit, func(value string) bool { return value == string(message.GetData()) })
		}
	}
}

func quickTiming() Timing {
	return Timing{
		BridgeTimeout: time.Millisecond, Settle: 10 * time.Millisecond, Quiet: 20 * time.Millisecond, Patience: 2 * time.Second,
		Margin: time.Minute, Slack: slack, Grace: 200 * time.Millisecond,
	}
}

func (w *world) run(ctx context.Context, options Options) (*Report, error) {
	options.Group, options.Timing = "billing", cmp.Or(options.Timing, quickTiming())
	if options.Confirm == nil {
		options.Confirm = func(*Report) error { return nil }
	}
	options.Stopped = !options.Wait // The world's group commits without joining, unless it is given a member.
	return Run(ctx, w.open(), options)
}

func (w *world) cutOver(options Options) Subscription {
	w.t.Helper()
	report, err := w.run(w.t.Context(), options)
	rig.Must(w.t, err)
	if violations := w.PubSub.Violations(); len(violations) > 0 || w.entry().Phase != state.OnPubSub {
		w.t.Fatalf("the phase is %s, and the violations are %v", w.entry().Phase, violations)
	}
	return report.Subscriptions[0]
}

func (w *world) entry() state.Handover {
	entries, err := w.client.Read(w.t.Context(), []handover.Target{w.target})
	rig.Must(w.t, err)
	return entries[billing]
}

// copies counts each value's records in Kafka, and tells of which the group has consumed one.
func (w *world) copies() (copies map[string]int, consumed map[string]bool) {
	copies, consumed = map[string]int{}, map[string]bool{}
	for p, records := range w.log {
		for i, r := range records {
			if value := string(r.Value); value != "" {
				copies[value]++
				consumed[value] = consumed[value] || i < w.offsets[p]
			}
		}
	}
	return copies, consumed
}

// expectDelivery drains the subscription. It must give every unconsumed record, first in its key's order,
// and at most so many consumed ones. It returns how many of those it gave. A record with twins can be both.
func (w *world) expectDelivery(mayRepeat int64) (repeats int64) {
	w.t.Helper()
	messages, arrival := w.Drain(billing), map[string]int{}
	for i, message := range slices.Backward(messages) {
		arrival[string(message.GetData())] = i
	}
	needed := map[string]bool{}
	need := func(value string) {
		if _, arrived := arrival[value]; !arrived {
			w.t.Fatalf("record %s was skipped", value)
		}
		needed[value] = true
	}
	for _, value := range w.inTransit {
		need(value)
	}
	copies, consumed := w.copies()
	for p, records := range w.log {
		last := map[string]int{}
		for _, r := range records[w.offsets[p]:] {
			if w.drops(r) {
				continue
			}
			need(string(r.Value))
			if copies[string(r.Value)] > 1 { // Its first arrival may be that of another copy.
				continue
			}
			if at := arrival[string(r.Value)]; r.Key != nil && !w.unordered && at < last[string(r.Key)] {
				w.t.Fatalf("record %s came before an earlier one of its key", r.Value)
			}
			last[string(r.Key)] = arrival[string(r.Value)]
		}
	}
	for _, message := range messages {
		if !needed[string(message.GetData())] || consumed[string(message.GetData())] {
			repeats++
		}
	}
	if repeats > mayRepeat {
		w.t.Fatalf("%d consumed records came again, and %d were stated", repeats, mayRepeat)
	}
	w.expectFiltered(messages, needed)
	return repeats
}

// expectExact cuts over by a method, and wants no repeat stated or made.
func (w *world) expectExact(method Method) Subscription {
	w.t.Helper()
	done := w.cutOver(Options{})
	if done.Method != method || done.Repeats != 0 {
		w.t.Fatalf("want %s and no repeats, got %+v", method, done)
	}
	w.expectDelivery(0)
	return done
}
