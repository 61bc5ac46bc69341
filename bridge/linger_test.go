package bridge_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	longLinger  = 300 * time.Millisecond
	trickleSize = 30
)

func (r *scene) countCalls(method string) *atomic.Int64 {
	var count atomic.Int64
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == method {
			count.Add(1)
		}
		return pubsubd.Fault{}
	})
	return &count
}

// requireOnePerLinger allows for the time that has passed, so a slow machine cannot fail it.
func (r *scene) requireOnePerLinger(what string, count *atomic.Int64, since time.Time) {
	r.t.Helper()
	if got, most := count.Load(), int64(3+time.Since(since)/longLinger); got == 0 || got > most {
		r.t.Errorf("%d %s for %d records, want 1 to %d", got, what, trickleSize, most)
	}
}

func TestATrickleSharesItsFetchesAndPublishes(t *testing.T) {
	r := newScene(t, pubsubd.Options{}, kfake.NumBrokers(1))
	r.pair("orders", 1)
	all := records("orders", 0, 1+trickleSize, 1+trickleSize, 10)
	b := r.start("", toPubSub("orders", "ordering: none, linger: "+longLinger.String()))
	r.Produce(all[0])
	b.awaitSettled(0, 1)

	began, publishes := time.Now(), r.countCalls(pubsubd.MethodPublish)
	var polls atomic.Int64
	rig.Intercept(r.Kafka, func(request *kmsg.FetchRequest) kmsg.Response {
		if request.SessionEpoch > 0 && len(request.Topics) > 0 { // it follows one that brought records
			polls.Add(1)
		}
		return nil
	})
	for _, record := range all[1:] {
		r.Produce(record)
	}
	b.awaitSettled(0, len(all))
	b.await("it polls again", func() bool { return polls.Load() > 0 })
	r.requireOnePerLinger("polls", &polls, began)
	r.requireOnePerLinger("publishes", publishes, began)
	r.requireOnceInOrder(r.inPubSub("orders"), len(all))
}

func TestATrickleSharesItsProduceRequestsAndAcks(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	all := records("orders", 0, 1+trickleSize, 1+trickleSize, 10)
	b := r.start("", toKafka("orders", "linger: "+longLinger.String()))
	r.publish(all[:1])
	b.awaitAcked()

	began, acks, writes := time.Now(), r.countCalls(pubsubd.MethodAcknowledge), rig.CountRequests[*kmsg.ProduceRequest](r.Kafka)
	for i := 1; i < len(all); i++ {
		r.publish(all[i : i+1])
		b.await("it has the message", func() bool {
			status := b.route(0)
			return status.Delivered.Records+status.LagRecords > int64(i)
		})
	}
	b.stop() // with messages that linger
	rig.Equal(t, "unacked after the drain", r.PubSub.Backlog(ordersSubscription), 0)
	r.requireOnePerLinger("produce requests", writes, began)
	r.requireOnePerLinger("acks", acks, began)
	r.requireOnceInOrder(r.Records("orders"), len(all))
}
