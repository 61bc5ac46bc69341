package bridge_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// startWatchful starts a bridge that looks at Pub/Sub's settings all the time. The outage keeps its first look from passing before that is set.
func (r *scene) startWatchful(routes ...string) *replica {
	r.PubSub.SetOutage(true)
	defer r.PubSub.SetOutage(false)
	b := r.start("", routes...)
	b.LookEvery(20 * time.Millisecond)
	return b
}

func (r *scene) transform(name string, enabled bool) {
	r.t.Helper()
	rig.Must(r.t, r.PubSub.SetTransforms(name, pubsubd.Transform(enabled)))
}

func (b *replica) awaitHeldForTransform(name string) {
	b.scene.t.Helper()
	if p := b.awaitProblem(0, health.Held, "message transform"); p.Where != name || !strings.Contains(p.Cure, "pubsub.accept_transforms") {
		b.scene.t.Fatalf("%+v", p)
	}
	b.awaitRetries(5)
}

func TestATransformHoldsARouteTowardsPubSub(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 2)
	topic := sandbox.TopicName("orders")
	r.transform(topic, true)
	b := r.startWatchful(toPubSub("orders", ""))
	for _, sent := range []int{0, 50} { // It is there from the start, and then comes while the route runs.
		r.transform(topic, true)
		b.awaitHeldForTransform(topic)
		r.Produce(records("orders", sent, sent+50, 5, 10)...)
		b.awaitRetries(5)
		r.requireOnceInOrder(r.inPubSub("orders"), sent)
		if got := len(r.Published("orders")); got != sent {
			t.Fatalf("%d messages were published, and %d before the transform", got, sent)
		}
		r.transform(topic, false)
		b.awaitSettled(0, sent+50)
		b.awaitHealthy(0)
	}
	r.requireOnceInOrder(r.inPubSub("orders"), 100)
}

func TestATransformHoldsARouteTowardsKafka(t *testing.T) {
	t.Parallel()
	for place, name := range map[string]string{"topic": sandbox.TopicName("orders"), "subscription": ordersSubscription} {
		t.Run("on its "+place, func(t *testing.T) {
			r := newScene(t, pubsubd.Options{})
			r.pair("orders", 2)
			r.transform(name, true)
			b := r.startWatchful("{name: orders, direction: to-kafka, kafka: {topic: orders}, pubsub: {subscription: orders}}")
			for _, sent := range []int{0, 50} { // It is there from the start, and then comes while the route runs.
				r.transform(name, true)
				b.awaitHeldForTransform(name)
				b.await("it asks for nothing", func() bool { return r.PubSub.OpenStreams(ordersSubscription) == 0 })
				r.publish(records("orders", sent, sent+50, 5, 10))
				r.PubSub.SetOutage(true) // Not being able to look is no sign that it has gone.
				b.awaitRetries(3)
				r.PubSub.SetOutage(false)
				b.awaitHeldForTransform(name)
				if got := r.kafkaSize("orders"); got != sent {
					t.Fatalf("%d records were written, and %d before the transform", got, sent)
				}
				r.transform(name, false)
				b.awaitAcked()
				b.awaitHealthy(0)
			}
			r.requireOnceInOrder(r.Records("orders"), 100)
		})
	}
}

func TestAcceptedTransformsHoldNothing(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.pair("dead", 1)
	for _, name := range []string{sandbox.TopicName("orders"), ordersSubscription, sandbox.TopicName("dead")} {
		r.transform(name, true)
	}
	r.Produce(append(records("orders", 0, 10, 2, 10), overHeaded("orders"))...)
	r.publish(records("orders", 10, 20, 2, 10))
	b := r.start("", sourced(config.Both, "accept_transforms: true", "dead_letter: {pubsub_topic: dead}"))
	b.awaitSettled(0, 11)
	b.awaitSettled(1, 10)
	if letters := len(r.Published("dead")); letters != 1 {
		t.Errorf("%d dead letters", letters)
	}
}

// overHeaded returns a record whose header no Pub/Sub message can hold.
func overHeaded(topic string) *kgo.Record {
	return &kgo.Record{Topic: topic, Headers: []kgo.RecordHeader{{Key: "h", Value: make([]byte, 200_000)}}}
}

func TestNoDeadLetterGoesThroughATransform(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.pair("dead", 1)
	r.transform(sandbox.TopicName("dead"), true)
	r.Produce([]*kgo.Record{overHeaded("orders")}...)
	b := r.start("", toPubSub("orders", "dead_letter: {pubsub_topic: dead}"))
	if p := b.awaitProblem(0, health.Halted, "topics/dead has a message transform"); !strings.Contains(p.Cure, "pubsub.accept_transforms") {
		t.Errorf("%+v", p)
	}
	if letters := len(r.Published("dead")); letters > 0 || b.committed(0) > 0 {
		t.Fatalf("%d messages reached the dead-letter topic, and offset %d is committed", letters, b.committed(0))
	}
	r.transform(sandbox.TopicName("dead"), false)
	b.awaitSettled(0, 1)
}

func TestAHangingDeadLetterTopicDelaysNoOther(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	for _, name := range []string{"orders", "refunds", "slow", "dead"} {
		r.pair(name, 1)
	}
	var looks atomic.Int64
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Resource != sandbox.TopicName("slow") {
			return pubsubd.Fault{}
		}
		looks.Add(1)
		return pubsubd.Fault{Hang: true}
	})
	b := r.start("", toPubSub("orders", "dead_letter: {pubsub_topic: slow}"), toPubSub("refunds", "dead_letter: {pubsub_topic: dead}"))
	r.Produce([]*kgo.Record{overHeaded("orders")}...)
	b.await("a look hangs", func() bool { return looks.Load() > 0 })
	r.Produce([]*kgo.Record{overHeaded("refunds")}...)
	b.awaitSettled(1, 1)
	if status := b.route(0); status.State == health.Halted || looks.Load() > 1 {
		t.Errorf("the letter waited until the other topic's look had timed out: %+v", status.Problems)
	}
}

func TestScratchSubscriptionsGetNoWarning(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	for _, id := range []string{scratch.Prefix + "cutover-20260101-000000-abcdefgh", "unordered"} { // in the order of a listing
		rig.Must(t, r.PubSub.CreateSubscription(&pubsubpb.Subscription{Name: sandbox.SubscriptionName(id), Topic: sandbox.TopicName("orders")}))
	}
	b := r.start("", toPubSub("orders", ""))
	r.Produce(records("orders", 0, 1, 1, 10)...)
	b.awaitSettled(0, 1)
	b.awaitProblem(0, health.Running, "ordering off")
	for _, p := range b.route(0).Problems {
		if strings.Contains(p.Where, scratch.Prefix) {
			t.Errorf("%+v", p)
		}
	}
}
