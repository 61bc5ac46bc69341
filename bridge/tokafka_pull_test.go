package bridge_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

func TestSynchronousPullOpensNoStreamAndRecovers(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 3)
	r.PubSub.Deny("", pubsubd.MethodStreamingPull)
	r.PubSub.Deny("", pubsubd.MethodPull)
	r.publish(records("orders", 0, 5000, 50, 10))
	b := r.start("", sourced(config.ToKafka, "delivery: pull", ""))
	b.awaitProblem(0, health.Held, "cannot receive")
	r.PubSub.Allow("", pubsubd.MethodPull)
	b.awaitAcked()
	b.awaitHealthy(0)
	r.requireOnceInOrder(r.Records("orders"), 5000)
}

func TestSynchronousPullKeepsWithinItsFlowLimit(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	fault := r.failProduce(kerr.NotEnoughReplicas, -1)
	r.publish(records("orders", 0, 500, 500, 10))
	b := r.start("", sourced(config.ToKafka, "delivery: pull", "flow: {max_messages: 40}"))
	b.await("it has its fill", func() bool { return b.route(0).LagRecords > 20 })
	b.awaitRetries(5)
	if out := r.PubSub.Outstanding(ordersSubscription); out > 40 {
		t.Errorf("%d messages are out", out)
	}
	fault.Remove()
	b.awaitAcked()
	r.requireOnceInOrder(r.Records("orders"), 500)
}

// eachPull runs a test on an ordered exactly-once subscription, with both ways to pull.
func eachPull(t *testing.T, test func(r *scene, delivery string)) {
	t.Parallel()
	for _, delivery := range []config.Delivery{config.Streaming, config.Pull} {
		t.Run(string(delivery), func(t *testing.T) {
			r := newScene(t, pubsubd.Options{})
			r.source(3, &pubsubpb.Subscription{EnableExactlyOnceDelivery: true})
			test(r, fmt.Sprint("delivery: ", delivery))
		})
	}
}

func TestExactlyOnceAcksThatFailForAWhileAreRepeated(t *testing.T) {
	eachPull(t, func(r *scene, delivery string) {
		r.PubSub.Deny("", "GetSubscription") // it must find out by itself
		var asked atomic.Int64
		r.PubSub.FailAckIDs(func(call pubsubd.Call, _ string) bool {
			return call.Method == pubsubd.MethodAcknowledge && asked.Add(1)%97 == 0
		})
		r.publish(records("orders", 0, 3000, 300, 10))
		b := r.start("", sourced(config.ToKafka, delivery, ""))
		b.awaitAcked()
		r.requireOnceInOrder(r.Records("orders"), 3000)
		if status := b.route(0); status.State != health.Running || asked.Load() <= 3000 {
			r.t.Errorf("the route is %s after %d acks", status.State, asked.Load())
		}
	})
}

func TestExactlyOnceAcksAnEchoOnlyAfterItsKeysEarlierMessages(t *testing.T) {
	eachPull(t, func(r *scene, delivery string) {
		out := r.start("", toPubSub("orders", ""))
		for n := 0; n < 40; n += 2 {
			r.publish(records("orders", n, n+1, 1, 10))
			r.Produce(records("orders", n+1, n+2, 1, 10)...)
			out.awaitSettled(0, n/2+1)
		}
		b := r.start("", sourced(config.ToKafka, delivery, ""))
		b.awaitAcked()
		fromPubSub := r.Records("orders")[20:]
		if status := b.route(0); status.Echoes.Records != 20 || len(fromPubSub) != 20 {
			r.t.Fatalf("%d echoes and %d records", status.Echoes.Records, len(fromPubSub))
		}
		for i, record := range fromPubSub {
			if numberOf(record.Value) != 2*i {
				r.t.Fatalf("record %d came in place of %d", numberOf(record.Value), 2*i)
			}
		}
	})
}

func TestExactlyOnceDropsWhatItHoldsWhenTheLeaseIsRefused(t *testing.T) {
	eachPull(t, func(r *scene, delivery string) {
		fault := r.failProduce(kerr.NotEnoughReplicas, -1)
		r.publish(records("orders", 0, 20, 1, 10))
		b := r.start("", sourced(config.ToKafka, delivery, ""))
		b.awaitProblem(0, health.Retrying, "NOT_ENOUGH_REPLICAS")
		r.PubSub.ExpireLeases(ordersSubscription)
		b.await("it drops them", func() bool { return b.logs.FilterMessageSnippet("leases may have lapsed").Len() > 0 })
		b.awaitRetries(10) // a request that was already on its way has been refused by now
		fault.Remove()
		b.await("the backlog is empty", func() bool {
			r.PubSub.AdvanceClock(5 * time.Millisecond) // what was on its way to the dropped session comes again sooner
			return r.PubSub.Backlog(ordersSubscription) == 0
		})
		r.requireOnceInOrder(r.Records("orders"), 20)
	})
}

func TestExactlyOnceReportsAnAckThatCameTooLate(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.source(1, &pubsubpb.Subscription{EnableExactlyOnceDelivery: true})
	var late atomic.Bool
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == pubsubd.MethodAcknowledge && !late.Swap(true) {
			r.PubSub.ExpireLeases(ordersSubscription)
		}
		return pubsubd.Fault{}
	})
	r.publish(records("orders", 0, 1, 1, 10))
	b := r.start("", toKafka("orders", ""))
	b.awaitAcked()
	b.await("it says so", func() bool { return b.logs.FilterMessageSnippet("refused the acks").Len() > 0 })
	copies := r.Records("orders")
	identity := func(record *kgo.Record) string { return string(record.Headers[0].Value) }
	if len(copies) != 2 || identity(copies[0]) != identity(copies[1]) || b.route(0).AckFailures == 0 {
		t.Errorf("%d copies and %d failed acks", len(copies), b.route(0).AckFailures)
	}
}
