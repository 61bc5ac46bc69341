package cutover

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

const twoRoutes = `[{name: a, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}, consumers: [{group: billing, subscription: billing}]},
	{name: b, direction: to-pubsub, kafka: {topic: refunds}, pubsub: {topic: dead}, consumers: [{group: billing, subscription: second}]}]`

func (w *world) deleteRecords(partition int32, before int64) {
	var offsets kadm.Offsets
	offsets.AddOffset("orders", partition, before, -1)
	deleted, err := w.Admin.DeleteRecords(w.t.Context(), offsets)
	rig.Must(w.t, errors.Join(err, deleted.Error()))
}

func (w *world) expectRefusal(options Options, says string) {
	w.t.Helper()
	_, err := w.run(w.t.Context(), options)
	if !problem.Is(err, problem.Refused) || !strings.Contains(err.Error(), says) {
		w.t.Fatalf("got %v, want a refusal that says %q", err, says)
	}
}

func (w *world) expectUntouched(backlog int) {
	w.t.Helper()
	snapshots, err := w.Subscriptions.ListSnapshots(w.t.Context(), &pubsubpb.ListSnapshotsRequest{Project: "projects/sandbox"})
	rig.Must(w.t, err)
	subscriptions, err := w.Subscriptions.ListSubscriptions(w.t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: "projects/sandbox"})
	rig.Must(w.t, err)
	if entry := w.entry(); entry.Run != "" || w.PubSub.Backlog(billing) != backlog || len(snapshots.GetSnapshots()) > 0 || strings.Contains(subscriptions.String(), "scratch") {
		w.t.Fatalf("left %+v, a backlog of %d, %v and %v", entry, w.PubSub.Backlog(billing), snapshots, subscriptions)
	}
}

func TestRefusesBeforeItChangesAnything(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*testing.T){}
	for says, arrange := range map[string]func(*world){
		"has live members":               func(w *world) { w.Join("billing", "orders") },
		"live members (1)":               func(w *world) { w.Join("billing", "orders", kgo.ServerSideBalancer()) },
		"which ends at 40":               func(w *world) { w.consume(41) },
		"is stopped at offset 40":        func(w *world) { w.produce(0, 2, 1); w.consume(41) },
		"stands at offset 40":            func(w *world) { w.produce(0, 2, 1); w.Join(w.target.Links[0].Group, "orders") },
		"re-created":                     func(w *world) { w.commit(w.target.Links[0].Group, 0, 40, note.Note{TopicID: "another"}.Metadata()) },
		"a rollback of billing has not ": func(w *world) { w.store(state.Handover{Group: "billing", Phase: state.RollingBack}) },
		"is on-pubsub for group audit":   func(w *world) { w.store(state.Handover{Group: "audit", Phase: state.OnPubSub}) },
		"gives it no subscription: clicks, refunds": func(w *world) {
			for _, topic := range []string{"refunds", "clicks"} {
				w.KafkaTopic(topic, 1)
				w.Commit("billing", topic, 0)
			}
		},
		"second does not exist": func(w *world) {
			rig.Must(w.t, w.CreateKafkaTopic("refunds", 1))
			w.configure(twoRoutes)
		},
	} {
		cases[says] = func(t *testing.T) {
			w := standard(t, setup{})
			arrange(w)
			backlog := w.PubSub.Backlog(billing)
			w.expectRefusal(Options{}, says)
			w.expectUntouched(backlog)
		}
	}
	cases["the bridge's group reads only other topics"] = func(t *testing.T) {
		w := standard(t, setup{kafkaSide: "group: ferry"})
		w.produce(0, 2, 1)
		w.consume(41)
		w.KafkaTopic("clicks", 1)
		w.Join("ferry", "clicks")
		w.expectRefusal(Options{}, "is stopped at offset 40")
	}
	cases["settings that Pub/Sub does not accept"] = func(t *testing.T) {
		w := standard(t, setup{consumer: "dead_letter: {pubsub_topic: nowhere}"})
		w.expectRefusal(Options{}, "refuses the dead_letter settings of billing")
		w.expectUntouched(120)
	}
	together(t, cases)
}

func TestAGroupOfWhichKafkaCannotTellNeedsTheOperatorsWord(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.history(1)
	unsaid := func(says string) {
		for _, wait := range []bool{false, true} {
			_, err := Run(t.Context(), w.open(), Options{Group: "billing", Wait: wait, Timing: quickTiming()})
			if !problem.Is(err, problem.Refused) || !strings.Contains(err.Error(), says) || !strings.Contains(err.Error(), "--stopped") {
				t.Errorf("got %v, want a refusal that says %q", err, says)
			}
		}
	}
	unsaid("has no offsets in its topics")
	w.consume(1, 2, 3)
	unsaid("commits without joining")
	w.expectUntouched(30)

	w.KafkaTopic("clicks", 1)
	w.Commit("billing", "clicks", 0)
	w.cutOver(Options{Partial: true})
	w.expectDelivery(0)
}

func TestMissingRecordsCallTheCutoverOff(t *testing.T) {
	t.Parallel()
	refuses := func(w *world, says string, options Options) {
		w.expectRefusal(options, says)
		rig.Equal(w.t, "phase", w.entry().Phase, state.OnKafka)
	}
	together(t, map[string]func(*testing.T){
		"skipped": func(t *testing.T) {
			w := standard(t, setup{})
			w.produce(1, 3, 1)
			w.published[1]++
			w.bridge()
			refuses(w, "such as offset 40 of orders/1", Options{})
		},
		"skipped, in a dry run": func(t *testing.T) {
			w := standard(t, setup{})
			w.produce(1, 3, 1)
			w.published[1]++
			w.bridge()
			refuses(w, "such as offset 40 of orders/1", Options{DryRun: true})
			w.expectUntouched(122)
		},
		"too large, and the bridge has yet to find out": func(t *testing.T) {
			w := standard(t, setup{})
			w.write(&kgo.Record{Topic: "orders", Partition: 2, Headers: []kgo.RecordHeader{{Key: "large", Value: make([]byte, 100_000)}}})
			refuses(w, "such as offset 40 of orders/2", Options{})
		},
		"retention has passed, unless that is accepted": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.history(1)
			w.wait(pubsub.SnapshotLife)
			w.history(1)
			w.consume(8, 15, 20)
			refuses(w, "--accept-missing 2", Options{AcceptMissing: 1})
			rig.Equal(t, "missing", w.cutOver(Options{AcceptMissing: 2}).Missing, 2)
			w.offsets[0] = 10
			w.expectDelivery(0)
		},
		"a message is in neither Kafka nor the subscription": func(t *testing.T) {
			w := newWorld(t, setup{both: true, noRetention: true, lateSubscription: true})
			w.publish()
			w.wait(30 * time.Second)
			w.subscribe()
			w.history(1)
			refuses(w, "have not reached Kafka", Options{})
		},
		"a dead letter towards Kafka has outlived the retention": func(t *testing.T) {
			w := newWorld(t, setup{both: true, route: "dead_letter: {pubsub_topic: dead}"})
			w.Subscription("dead", "dead", func(s *pubsubpb.Subscription) { s.MessageRetentionDuration = durationpb.New(config.MaxRetention) })
			w.publish()
			w.refuse()
			w.wait(8 * 24 * time.Hour)
			refuses(w, "1, such as dead letters towards Kafka", Options{})
			rig.Equal(t, "missing", w.cutOver(Options{AcceptMissing: 1}).Missing, 1)
		},
	})
}

func (w *world) store(entry state.Handover) {
	rig.Must(w.t, w.client.Write(w.t.Context(), map[string]state.Handover{billing: entry}))
}

// onSeek runs do once, while the real subscription's seek is on its way.
func (w *world) onSeek(do func()) {
	do = sync.OnceFunc(do)
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == "Seek" && call.Resource == billing {
			do()
		}
		return pubsubd.Fault{}
	})
}

func TestStopsWhenOthersInterfere(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"a member joins midway": func(t *testing.T) {
			w := standard(t, setup{})
			leave := make(chan func(), 1)
			w.onSeek(func() { leave <- w.Join("billing", "orders").Close })
			w.expectRefusal(Options{}, "has live members")
			(<-leave)()
			w.expectExact(SeekToTime)
		},
		"the group is rewound midway": func(t *testing.T) {
			w := standard(t, setup{})
			w.onSeek(func() { w.commit("billing", 1, 5, "") })
			w.expectRefusal(Options{}, "from offset 40 to 5")
			w.offsets[1] = 5
			w.expectExact(SeekToTime)
		},
		"a subscriber has taken the backlog": func(t *testing.T) {
			w := newWorld(t, setup{})
			w.history(1)
			w.consume(3, 10, 7)
			done := w.cutOver(Options{Confirm: func(*Report) error { w.Drain(billing); return nil }})
			w.expectDelivery(0)
			if done.Method != SeekToTime {
				t.Errorf("%+v", done)
			}
		},
		"another operator finishes first": func(t *testing.T) {
			w := standard(t, setup{})
			report, err := w.run(t.Context(), Options{Confirm: func(*Report) error { w.expectExact(SeekToTime); return nil }})
			if !errors.Is(err, handover.ErrTakenOver) || report.Changed || w.PubSub.Backlog(billing) > 0 {
				t.Errorf("%v, with a backlog of %d", err, w.PubSub.Backlog(billing))
			}
		},
		"another operator starts midway": func(t *testing.T) {
			w := standard(t, setup{})
			w.onSeek(func() { w.store(state.Handover{Group: "billing", Phase: state.CuttingOver, Run: "another"}) })
			if _, err := w.run(t.Context(), Options{}); !errors.Is(err, handover.ErrTakenOver) || w.entry().Run != "another" {
				t.Errorf("%v, and stored %+v", err, w.entry())
			}
		},
		"the stream breaks, and the acks' replies are lost": func(t *testing.T) {
			w := standard(t, setup{})
			var failed sync.Map
			w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				_, again := failed.LoadOrStore(call.Method+call.Resource, true)
				return pubsubd.Fault{LoseReply: !again && call.Resource == billing && call.Method != pubsubd.MethodPull}
			})
			w.expectExact(SeekToTime)
		},
		"a subscription of another topic": func(t *testing.T) {
			w := newWorld(t, setup{lateSubscription: true})
			rig.Must(w.t, w.PubSub.CreateSubscription(&pubsubpb.Subscription{Name: billing, Topic: sandbox.TopicName("dead")}))
			w.expectRefusal(Options{}, "is not attached")
		},
	})
}
