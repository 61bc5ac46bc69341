package bridge_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

var ordersSubscription = sandbox.SubscriptionName("orders")

func (r *scene) failProduce(err *kerr.Error, count int, partitions ...int32) *kfake.FaultHandle {
	return r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "orders", Partitions: partitions, Err: err, Count: count})
}

func (b *replica) awaitAcked() {
	b.scene.t.Helper()
	b.await("the backlog is empty", func() bool { return b.scene.PubSub.Backlog(ordersSubscription) == 0 })
}

func TestAcksOnlyAfterKafkaAndKeepsItsLeasesMeanwhile(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 3)
	fault := r.failProduce(kerr.NotEnoughReplicas, -1)
	r.publish(records("orders", 0, 4000, 4000, 10)) // more ack IDs than one request holds
	b := r.start("", toKafka("orders", ""))
	b.awaitProblem(0, health.Retrying, "NOT_ENOUGH_REPLICAS")
	time.Sleep(b.config.PubSub.AckDeadline + time.Second)
	if backlog := r.PubSub.Backlog(ordersSubscription); backlog != 4000 {
		t.Fatalf("%d messages were acked early", 4000-backlog)
	}
	fault.Remove()
	b.awaitAcked()
	b.awaitHealthy(0)
	r.requireOnceInOrder(r.Records("orders"), 4000)
}

func TestWritesNothingOnceItsLeasesMayHaveLapsed(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	fault := r.failProduce(kerr.NotEnoughReplicas, -1)
	r.publish(records("orders", 0, 20, 1, 10))
	b := r.start("", toKafka("orders", ""))
	b.awaitProblem(0, health.Retrying, "NOT_ENOUGH_REPLICAS")
	r.PubSub.SetOutage(true)
	b.await("it drops what it holds", func() bool { return b.logs.FilterMessageSnippet("leases may have lapsed").Len() > 0 })
	b.awaitProblem(0, health.Retrying, "cannot receive")
	b.awaitRetries(10) // a request that was already on its way has been refused by now
	fault.Remove()
	b.awaitRetries(5)
	if size := r.kafkaSize("orders"); size > 0 {
		t.Fatalf("%d records were written", size)
	}
	r.PubSub.SetOutage(false)
	b.awaitAcked()
	r.requireOnceInOrder(r.Records("orders"), 20)
}

func TestKafkasLostRepliesMakeNoDuplicate(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 2)
	b := r.start("", toKafka("orders", ""))
	for round, err := range []*kerr.Error{kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, kerr.NotLeaderForPartition, kerr.UnknownProducerID, kerr.InvalidRecord} {
		r.failProduce(err, 3)
		r.publish(records("orders", 200*round, 200*round+200, 7, 10))
		b.awaitAcked()
	}
	r.requireOnceInOrder(r.Records("orders"), 1000)
}

// A broker takes a batch with the numbers of a stored one for its repeat, whatever it holds.
func TestARecordAfterAnAbandonedBatchIsNotTakenForItsRepeat(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.pair("dead", 1)
	r.failProduce(kerr.RequestTimedOut, 1)
	r.failProduce(kerr.MessageTooLarge, 1)
	b := r.start("", toKafka("orders", withDeadLetters))
	for n := range 2 {
		r.publish(records("orders", n, n+1, 1, 10))
		b.awaitAcked()
	}
	r.requireDeadLetters(0)
	r.requireOnceInOrder(r.Records("orders"), 2)
}

func TestAStuckKafkaPartitionStopsNoOther(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 2)
	fault := r.failProduce(kerr.NotEnoughReplicas, -1, 0)
	sent := records("orders", 0, 12_000, 12_000, 10) // the stuck half overfills a stream
	r.publish(sent)
	healthy := len(slices.DeleteFunc(sent, func(o *kgo.Record) bool {
		return kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(o, 2) == 0
	}))
	b := r.start("", toKafka("orders", ""))
	b.awaitSettled(0, healthy)
	fault.Remove()
	b.awaitAcked()
	r.requireOnceInOrder(r.Records("orders"), 12_000)
}

func TestRevokedRightsTowardsKafka(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 2)
	r.publish(records("orders", 0, 100, 5, 10))
	r.PubSub.Deny(ordersSubscription, pubsubd.MethodStreamingPull)
	fault := r.failProduce(kerr.TopicAuthorizationFailed, -1)
	b := r.start("", toKafka("orders", ""))
	b.awaitProblem(0, health.Held, "PermissionDenied")
	r.PubSub.Allow(ordersSubscription, pubsubd.MethodStreamingPull)
	b.awaitProblem(0, health.Held, "TOPIC_AUTHORIZATION_FAILED")
	fault.Remove()
	b.awaitAcked()
	b.awaitHealthy(0)
	r.requireOnceInOrder(r.Records("orders"), 100)
}

func TestFailingAcksAreCountedReportedAndRetried(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	var broken atomic.Bool
	broken.Store(true)
	r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Method == pubsubd.MethodAcknowledge && broken.Load() {
			fault.Err = status.Error(codes.Internal, "planted")
		}
		return fault
	})
	r.publish(records("orders", 0, 100, 100, 10))
	b := r.start("", toKafka("orders", ""))
	b.awaitProblem(0, health.Retrying, "cannot ack")
	broken.Store(false)
	b.awaitAcked()
	b.awaitHealthy(0)
	r.requireInOrder(r.Records("orders"), 100)
	if b.route(0).AckFailures == 0 {
		t.Error("no failure was counted")
	}
}

func TestFlowLimitsTowardsKafka(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	fault := r.failProduce(kerr.NotEnoughReplicas, -1)
	r.publish(records("orders", 0, 200, 200, 10))
	b := r.start("", toKafka("orders", "flow: {max_messages: 12}"))
	b.awaitRetries(5)
	if out := r.PubSub.Outstanding(ordersSubscription); out != 12 {
		t.Errorf("%d messages outstanding", out)
	}
	fault.Remove()
	b.awaitAcked()
}

func TestOpensMoreStreamsThanOneCanCarry(t *testing.T) {
	r := newScene(t, pubsubd.Options{LimitStreamRate: true, Latency: 10 * time.Millisecond})
	r.pair("orders", 4)
	r.publish(records("orders", 0, 600, 200, 50_000))
	b := r.start("", toKafka("orders", ""))
	b.awaitAcked()
	if streams := r.PubSub.OpenStreams(ordersSubscription); streams < 2 || streams > 16 {
		t.Errorf("%d streams", streams)
	}
	r.requireOnceInOrder(r.Records("orders"), 600)
}

func TestAWrongOrUnorderedSubscriptionIsReported(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.pair("other", 1)
	rig.Must(t, r.PubSub.CreateSubscription(&pubsubpb.Subscription{Name: sandbox.SubscriptionName("loose"), Topic: sandbox.TopicName("orders")}))
	r.publish(records("orders", 0, 1, 1, 10))
	b := r.start("",
		"{name: loose, direction: to-kafka, kafka: {topic: orders}, pubsub: {subscription: loose}}",
		"{name: wrong, direction: to-kafka, kafka: {topic: other}, pubsub: {topic: other, subscription: orders}}")
	b.awaitProblem(0, health.Running, "ordering off")
	b.awaitProblem(1, health.Held, "belongs to "+sandbox.TopicName("orders"))
	b.stop()

	r.start("", "{name: namesake, direction: to-kafka, kafka: {topic: orders}, pubsub: {topic: projects/elsewhere/topics/orders, subscription: orders}}").
		awaitProblem(0, health.Held, "belongs to "+sandbox.TopicName("orders"))
	r.start("", "{name: lonely, direction: both, kafka: {topic: other}, pubsub: {topic: other, subscription: other}}").
		awaitProblem(0, health.Running, "only the bridge's own subscription")
}

func TestASubscriptionWhoseTopicIsGoneIsDrainedAndReported(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.publish(records("orders", 0, 10, 1, 10))
	r.deletePubSubTopic("orders")
	b := r.start("", toKafka("orders", ""))
	b.awaitProblem(0, health.Held, "topic was deleted")
	b.awaitSettled(0, 10)
}

func TestAHaltedKeyDoesNotUseUpTheRoutesLimits(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"flow: {max_messages: 20}", "rate_limit: {bytes_per_second: 4kB}"} {
		t.Run(limit, func(t *testing.T) {
			r := newScene(t, pubsubd.Options{})
			r.pair("orders", 2, "max.message.bytes=4000")
			r.publish(slices.Concat(records("orders", 0, 1, 1, 9000), records("orders", 1, 50, 1, 10)))
			b := r.start("", toKafka("orders", limit+", retry: {initial_backoff: 1m, max_backoff: 1m}"))
			b.awaitProblem(0, health.Halted, "MESSAGE_TOO_LARGE")
			r.publish(records("orders", 51, 56, 100, 10))
			b.awaitSettled(0, 5)
		})
	}
}

func TestARingOfThreeEndsAndSourcePartitionsAreKept(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	names := []string{"one", "two", "three"}
	var routes []string
	for i, name := range names {
		r.pair(name, 4)
		routes = append(routes, toPubSub(name, ""),
			fmt.Sprintf("{name: from-%s, direction: to-kafka, kafka: {topic: %s, partitioner: source}, pubsub: {topic: %[1]s, subscription: %[1]s}}", name, names[(i+1)%3]))
	}
	sent := records("one", 0, 100, 20, 10)
	for i, record := range sent {
		record.Partition = int32(i % 20 % 4)
	}
	rig.Must(t, r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), sent...).FirstErr())
	b := r.start("", routes...)
	b.await("the last hop skips them all", func() bool { return b.route(5).Echoes.Records == 100 })
	for _, name := range names {
		r.requireOnceInOrder(r.inPubSub(name), 100)
		arrived := r.Records(name)
		r.requireOnceInOrder(arrived, 100)
		for _, record := range arrived {
			if want := sent[numberOf(record.Value)].Partition; record.Partition != want {
				t.Fatalf("a record of partition %d is in %s/%d", want, name, record.Partition)
			}
		}
	}
}

// Google's own fake checks that we speak the protocol as its authors read it.
func TestSmokeAgainstPstest(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	fake := pstest.NewServerWithAddress("127.0.0.1:0")
	t.Cleanup(func() { rig.Must(t, fake.Close()) })
	r.pubsubAddr = fake.Addr
	r.pair("orders", 1)
	r.pair("copy", 1)
	_, err := fake.GServer.CreateTopic(t.Context(), &pubsubpb.Topic{Name: sandbox.TopicName("orders")})
	rig.Must(t, err)
	_, err = fake.GServer.CreateSubscription(t.Context(), &pubsubpb.Subscription{
		Name: ordersSubscription, Topic: sandbox.TopicName("orders"), EnableMessageOrdering: true, AckDeadlineSeconds: 60,
	})
	rig.Must(t, err)
	r.Produce(records("orders", 0, 20, 20, 10)...)
	b := r.start("", toPubSub("orders", ""), "{name: back, direction: to-kafka, kafka: {topic: copy}, pubsub: {subscription: orders}}")
	b.awaitSettled(1, 20)
	b.stop()
	r.requireInOrder(r.Records("copy"), 20)
	for _, m := range fake.Messages() {
		if m.Acks == 0 || m.OrderingKey != m.Attributes["key"] {
			t.Errorf("message %+v", m)
		}
	}
}
