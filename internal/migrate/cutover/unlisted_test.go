package cutover

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

// whenWaiting runs do once, as the cutover begins to wait for the bridge.
func whenWaiting(do func()) Options {
	do = sync.OnceFunc(do)
	options := Options{Timing: quickTiming(), Progress: func(step string, _, _ int64) {
		if strings.HasPrefix(step, "waiting for the bridge") {
			do()
		}
	}}
	options.BridgeTimeout = time.Second
	return options
}

func TestWhatKafkaCannotListIsNotSoughtPast(t *testing.T) {
	t.Parallel()
	slowBridge := func(t *testing.T, s setup) (*world, Options) {
		w := newWorld(t, s)
		w.history(2)
		w.consume(20, 20, 20)
		w.produce(0, 6, 0)
		w.send(0, 22, 26) // and it never sends them again
		w.wait(time.Hour)
		bridge := w.target.Links[0].Group
		leave := w.Join(bridge, "orders").Close
		// Only a member may commit for a group that has one.
		return w, whenWaiting(func() { leave(); w.bridgeTo(0, 22); w.Join(bridge, "orders") })
	}
	together(t, map[string]func(*testing.T){
		"a message on its way through another route": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.configure(`[{name: out, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}, consumers: [{group: billing, subscription: billing}]},
				{name: back, direction: to-kafka, kafka: {topic: orders}, pubsub: {subscription: ferry}}]`)
			w.publish()
			w.wait(time.Hour)
			w.history(3)
			w.consume(30, 30, 29)
			w.expectExact(SeekToTime)
		},
		"the first copies of records that a crashed bridge has published again": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.produce(0, 30, 1)
			w.bridgeTo(0, 5)
			w.send(0, 5, 25)
			w.wait(2 * time.Minute)
			w.send(0, 25, 30)
			w.wait(45 * time.Second)
			w.bridgeTo(0, 15)
			w.wait(15 * time.Second)
			w.bridgeTo(0, 30)
			w.consume(20)
			w.expectDelivery(w.cutOver(Options{}).Repeats)
		},
		"the same, from before the subscription": func(t *testing.T) {
			w := newWorld(t, setup{lateSubscription: true})
			w.produce(0, 10, 1)
			w.send(0, 0, 5)
			w.subscribe()
			w.send(0, 5, 10)
			w.bridge()
			w.consume(0)
			w.expectDelivery(w.cutOver(Options{}).Repeats)
		},
		"a message behind an open transaction": func(t *testing.T) {
			w := newWorld(t, setup{both: true})
			producer := w.NewClient(kgo.TransactionalID("shop"))
			rig.Must(w.t, errors.Join(producer.BeginTransaction(), producer.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr()))
			w.publish()
			w.receive(0)
			w.wait(10 * time.Minute)
			w.expectRefusal(Options{}, "open transaction at offset 0 of orders/0")
			rig.Must(w.t, producer.EndTransaction(t.Context(), kgo.TryAbort))
			w.cutOver(Options{})
			w.expectDelivery(0)
		},
		"records that a slow bridge has published and not committed": func(t *testing.T) {
			w, options := slowBridge(t, setup{})
			w.expectRefusal(options, "stands at offset 22")
		},
	})
}

func TestAPositionIsKeptOnlyInTheSameSubscription(t *testing.T) {
	t.Parallel()
	w := standard(t, setup{})
	w.cutOver(Options{})
	entry := w.entry()
	live, err := w.Subscriptions.GetSubscription(t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: billing})
	if err != nil || entry.Label == "" || handover.Replaced(live, entry) {
		t.Fatalf("%v, with the labels %v for %+v", err, live.GetLabels(), entry)
	}
	entry.Phase, entry.Positioned = state.CuttingOver, true
	w.store(entry)
	_, err = w.Subscriptions.DeleteSubscription(t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: billing})
	rig.Must(w.t, err)
	w.subscribe()
	w.expectExact(SeekToTime)
}
