package cutover

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/state"
)

// together runs subtests at once. They mostly wait, and t.Parallel would allow only one per core.
func together(t *testing.T, cases map[string]func(*testing.T)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 8)
	for name, test := range cases {
		running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			t.Run(name, test)
		})
	}
	running.Wait()
}

// standard is four hours of records, with each partition consumed up to its own point in the last two.
func standard(t *testing.T, s setup) *world {
	w := newWorld(t, s)
	w.history(4)
	w.consume(35, 40, 23)
	return w
}

// rollBack leaves the state that a rollback does, with the group at those offsets.
func (w *world) rollBack(offsets ...int) {
	entry := w.entry()
	entry.Phase, entry.Rollback = state.OnKafka, &state.RollbackProgress{}
	rig.Must(w.t, w.client.Write(w.t.Context(), map[string]state.Handover{billing: entry}))
	w.consume(offsets...)
}

func TestTheSubscriberGetsExactlyWhatIsUnconsumed(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"each partition at its own offset": func(t *testing.T) {
			w := standard(t, setup{})
			done := w.expectExact(SeekToTime)
			if done.Unconsumed != 22 || done.Acked != 38 || !slices.Equal(w.entry().Topics[0].Offsets, []int64{35, 40, 23}) {
				t.Errorf("%+v, stored %+v", done, w.entry())
			}
			w.PubSub.SetCreationDelay(0)
			_, err := w.Subscriptions.Seek(t.Context(), &pubsubpb.SeekRequest{Subscription: billing, Target: &pubsubpb.SeekRequest_Snapshot{Snapshot: done.Snapshot}})
			if backlog := w.PubSub.Backlog(billing); err != nil || backlog != 22 {
				t.Errorf("the snapshot holds %d messages, and 22 were unconsumed: %v", backlog, err)
			}
		},
		"nothing unconsumed": func(t *testing.T) {
			w := standard(t, setup{})
			w.consume(40, 40, 40)
			w.cutOver(Options{})
			w.history(1)
			w.expectDelivery(0)
		},
		"no offset in a partition": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.history(2)
			w.consume(15, -1, 20)
			if done := w.expectExact(SeekToTime); len(done.Notes) != 1 {
				t.Errorf("notes: %q", done.Notes)
			}
		},
		"unordered":                   func(t *testing.T) { standard(t, setup{unordered: true}).expectExact(SeekToTime) },
		"exactly-once delivery":       func(t *testing.T) { standard(t, setup{exactlyOnce: true}).expectExact(SeekToTime) },
		"a topic without retention":   func(t *testing.T) { standard(t, setup{noRetention: true}).expectExact(KeepBacklog) },
		"a replica's clock far ahead": func(t *testing.T) { standard(t, setup{replicaSkew: 3 * time.Hour}).expectExact(SeekToTime) },
		"a subscription made after the backfill": func(t *testing.T) {
			w := newWorld(t, setup{lateSubscription: true})
			w.history(4)
			w.consume(35, 40, 23)
			w.subscribe()
			w.expectExact(SeekToTime)
		},
		"a seek that lands past the first needed message": func(t *testing.T) {
			w := standard(t, setup{})
			w.cutOver(Options{Confirm: func(*Report) error { w.PubSub.SetSeekImprecision(5 * time.Minute); return nil }})
			w.expectDelivery(0)
		},
		"a backlog too old for a snapshot": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.history(1)
			w.wait(pubsub.SnapshotLife - 270*time.Minute)
			w.history(3)
			w.consume(5, 40, 33)
			done := w.cutOver(Options{})
			w.expectDelivery(done.Repeats)
			if done.Snapshot != "" {
				t.Errorf("%+v", done)
			}
		},
		"a stopped bridge that is past the group": func(t *testing.T) {
			w := standard(t, setup{})
			w.produce(1, 5, 2)
			if done := w.cutOver(Options{}); done.Awaited != 5 {
				t.Errorf("%+v", done)
			}
			w.bridge()
			w.expectDelivery(0)
		},
		"records that Kafka has deleted unconsumed": func(t *testing.T) {
			w := standard(t, setup{})
			w.deleteRecords(2, 32)
			w.expectExact(SeekToTime)
		},
		"transactions, the last one aborted": func(t *testing.T) {
			w := standard(t, setup{})
			producer := w.NewClient(kgo.TransactionalID("shop"))
			for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
				record := &kgo.Record{Topic: "orders", Value: w.nextValue()}
				rig.Must(w.t, errors.Join(producer.BeginTransaction(), producer.ProduceSync(t.Context(), record).FirstErr(), producer.EndTransaction(t.Context(), end)))
				if end == kgo.TryCommit {
					w.log[0] = append(w.log[0], record)
				}
			}
			if done := w.cutOver(Options{}); done.Awaited != 1 {
				t.Errorf("%+v", done)
			}
			w.bridge()
			w.expectDelivery(0)
		},
		"a push subscription that was switched on too early": func(t *testing.T) {
			w := standard(t, setup{consumer: `push: {endpoint: "https://127.0.0.1/"}`})
			rig.Must(w.t, w.client.SwitchOn(t.Context(), w.target))
			w.cutOver(Options{})
			sub, err := w.Subscriptions.GetSubscription(t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: billing})
			if err != nil || sub.GetPushConfig().GetPushEndpoint() == "" {
				t.Errorf("%v in %v", err, sub)
			}
			rig.Must(w.t, w.client.SwitchOff(t.Context(), w.target))
			w.expectDelivery(0)
		},
		"one route, and then the group's others": func(t *testing.T) {
			w := standard(t, setup{})
			rig.Must(w.t, errors.Join(w.CreateKafkaTopic("refunds", 1), w.CreateSubscription("second", "dead")))
			w.configure(twoRoutes)
			w.cutOver(Options{Routes: []string{"a"}})
			report, err := w.run(t.Context(), Options{})
			rig.Must(w.t, err)
			if subs := report.Subscriptions; len(subs) != 2 || subs[0].Method != None || subs[1].Method != KeepBacklog || subs[1].Phase != state.OnPubSub {
				t.Errorf("%+v", report)
			}
			w.expectDelivery(0)
		},
		"after a rollback": func(t *testing.T) {
			w := standard(t, setup{})
			w.expectExact(SeekToTime)
			w.rollBack(37, 40, 23)
			w.expectExact(SeekToTime)
			if w.entry().Rollback != nil {
				t.Error("the rollback's progress is still stored")
			}
		},
		"after a rollback, without retention": func(t *testing.T) {
			w := standard(t, setup{noRetention: true})
			w.expectExact(KeepBacklog)
			w.rollBack(37, 40, 23)
			w.expectExact(SeekToSnapshot)
		},
		"messages born in Pub/Sub": func(t *testing.T) {
			w := newWorld(t, setup{both: true})
			w.history(3)
			for range 4 {
				w.publish()
			}
			w.receive(1)
			w.wait(time.Hour)
			w.history(1)
			w.receive(1)
			w.consume(40, 32, 40)
			w.expectExact(SeekToTime)
		},
		"an old message that has not reached Kafka": func(t *testing.T) {
			w := newWorld(t, setup{both: true})
			w.history(1)
			w.receive(0)
			w.publish()
			w.history(3)
			w.consume(40, 40, 39)
			if done := w.expectExact(SeekToTime); done.Unmatched != 1 {
				t.Errorf("%+v", done)
			}
		},
		"an old message that Kafka refused": func(t *testing.T) {
			w := newWorld(t, setup{both: true, route: "dead_letter: {pubsub_topic: dead}"})
			rig.Must(w.t, w.CreateSubscription("dead", "dead"))
			w.history(2)
			w.receive(0)
			w.publish()
			w.refuse()
			w.wait(time.Hour)
			w.history(3)
			w.receive(0)
			w.consume(50, 50, 49)
			rig.Equal(t, "acked, of those after the letter", w.expectExact(SeekToTime).Acked, 89)
		},
		"a dead letter that cannot be read": func(t *testing.T) {
			w := newWorld(t, setup{both: true, route: "dead_letter: {pubsub_topic: dead}"})
			rig.Must(w.t, w.CreateSubscription("dead", "dead"))
			w.publish()
			w.Drain(ferry)
			w.PubSub.Deny(sandbox.SubscriptionName("dead"), pubsubd.MethodPull)
			w.PubSub.Deny(sandbox.SubscriptionName("dead"), pubsubd.MethodStreamingPull)
			w.wait(time.Hour)
			w.history(3)
			w.receive(0)
			w.consume(30, 30, 29)
			w.expectExact(SeekToTime)
		},
		"a marker that a publisher has copied": func(t *testing.T) {
			w := standard(t, setup{})
			copied := w.Drain(ferry)[0]
			rig.Must(w.t, w.PubSub.Publish(topicName, &pubsubpb.PubsubMessage{Data: []byte("news"), Attributes: copied.GetAttributes()}))
			w.inTransit = append(w.inTransit, "news")
			w.expectExact(SeekToTime)
		},
	})
}

func TestWhatCannotBeExactIsStated(t *testing.T) {
	t.Parallel()
	duplicates := func(s setup) func(*testing.T) {
		return func(t *testing.T) {
			w := newWorld(t, s)
			w.produce(0, 10, 1)
			w.bridge()
			w.send(0, 4, 10)
			w.consume(7)
			if done := w.cutOver(Options{}); done.Repeats != 3 || w.expectDelivery(3) != 3 {
				t.Errorf("%+v", done)
			}
		}
	}
	together(t, map[string]func(*testing.T){
		"duplicates behind an unconsumed record": duplicates(setup{}),
		"the same, on a server that hides them":  duplicates(setup{heldKeys: true}),
		"the consumed start of a publish request": func(t *testing.T) {
			w := newWorld(t, setup{batched: true})
			for range 2 {
				w.produce(0, 500, 1)
				w.bridge()
			}
			w.consume(890)
			if done := w.cutOver(Options{}); done.Repeats != 390 || w.expectDelivery(390) != 390 {
				t.Errorf("%+v", done)
			}
		},
		"more unconsumed messages than can be held or tracked": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.produce(0, 300, 0)
			w.produce(1, 10, 0)
			w.bridge()
			w.consume(0, 10)
			if done := w.cutOver(Options{limit: 100}); done.Repeats != 10 || w.expectDelivery(10) != 10 || done.Unconsumed != 300 {
				t.Errorf("%+v", done)
			}
		},
		"a filter": func(t *testing.T) {
			w := standard(t, setup{filter: `attributes."kafka.partition" = "0"`})
			if done := w.cutOver(Options{}); done.Filtered != 17 || done.Repeats != 0 {
				t.Errorf("%+v", done)
			}
			w.offsets[2] = 40
			w.expectDelivery(0)
		},
	})
}

func TestRepeatingAFinishedCutoverChangesNothing(t *testing.T) {
	t.Parallel()
	w := standard(t, setup{})
	first := w.expectExact(SeekToTime)
	stored := w.entry()
	var calls atomic.Int32
	w.PubSub.SetHook(func(pubsubd.Call) pubsubd.Fault { calls.Add(1); return pubsubd.Fault{} })
	report, err := w.run(t.Context(), Options{})
	rig.Must(w.t, err)
	if again := report.Subscriptions[0]; report.Changed || again.Method != None || again.Snapshot != first.Snapshot || calls.Load() > 0 || !w.entry().Time.Equal(stored.Time) {
		t.Errorf("%+v after %d calls to Pub/Sub", report, calls.Load())
	}
}

func TestADryRunLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	w := standard(t, setup{})
	report, err := w.run(t.Context(), Options{DryRun: true})
	rig.Must(w.t, err)
	if planned := report.Subscriptions[0]; report.Changed || planned.ToAck != 38 || planned.Unconsumed != 22 {
		t.Errorf("%+v", report)
	}
	w.expectUntouched(120)
	rig.Equal(t, "bytes billed for snapshots", w.PubSub.SnapshotStats().BilledBytes, 0)
}

func TestOnlyWhatIsUnconsumedIsBilledForASnapshot(t *testing.T) {
	t.Parallel()
	for _, s := range []setup{{both: true}, {noRetention: true}} {
		w := newWorld(t, s)
		w.history(20)
		w.Drain(ferry)
		w.consume(200, 200, 199)
		w.cutOver(Options{})
		if stats := w.PubSub.SnapshotStats(); stats.Taken > 5 || stats.BilledBytes == 0 || stats.BilledBytes > 500 {
			t.Errorf("%+v for one unconsumed record", stats)
		}
	}
}

// refuse makes a dead letter of the message in the bridge's subscription.
func (w *world) refuse() {
	refused := w.Drain(ferry)[0]
	w.deadLetter(deadletter.Letter{
		Direction: config.ToKafka, Destination: "orders", Timestamp: refused.GetPublishTime().AsTime(),
		Source: deadletter.Source{Subscription: ferry, MessageID: refused.GetMessageId()},
	})
}

func (w *world) deadLetter(letter deadletter.Letter) {
	writer, err := deadletter.NewWriter(w.client.Dialer, w.client.Pool)
	rig.Must(w.t, err)
	defer writer.Close()
	letter.Reason, letter.Time, letter.Value = deadletter.TooLarge, time.Now(), []byte("refused")
	rig.Must(w.t, writer.Write(w.t.Context(), deadletter.Target{PubSubTopic: sandbox.TopicName("dead")}, letter))
}

func TestOneDeadLetterDoesNotMakeItReadTheWholeRetention(t *testing.T) {
	t.Parallel()
	for missing := range 2 {
		w := newWorld(t, setup{both: true, route: "dead_letter: {pubsub_topic: dead}"})
		rig.Must(w.t, w.CreateSubscription("dead", "dead"))
		w.history(10)
		w.produce(0, 1, 1)
		w.published[0]++
		w.bridge()
		w.Drain(ferry)
		source := deadletter.Source{Topic: "orders", TopicID: w.target.Links[0].TopicID, Offset: 100}
		w.deadLetter(deadletter.Letter{Direction: config.ToPubSub, Destination: topicName, Source: source})
		w.consume(101-missing, 100, 100)
		if done := w.cutOver(Options{AcceptMissing: 1}); done.Acked > 60 || done.Missing != int64(missing) {
			t.Errorf("%+v", done)
		}
	}
}
