package rollback

import (
	"context"
	"errors"
	"fmt"
	"strings"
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
	"github.com/topicferry/topicferry/internal/store/state"
)

// A reading's snapshots are the clock, the backlog, the fence and the backlog again. The bits of signs say which are late.
func TestExpiryTimesMayBeOffEitherWay(t *testing.T) {
	t.Parallel()
	const off = 100 * time.Millisecond // far more than the age of the last records
	var cases sync.WaitGroup           // They mostly wait.
	defer cases.Wait()
	for signs := range 16 {
		for name, left := range map[string][]int{"caught up": nil, "all but the last records": {3, 4}} {
			cases.Go(func() {
				t.Run(fmt.Sprintf("%s %04b", name, signs), func(t *testing.T) {
					w := newWorld(t, oneWay)
					w.cutOver(state.OnPubSub)
					w.fill("orders", 2)
					w.ackAllBut()
					var taken atomic.Int32
					w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
						if call.Method == "CreateSnapshot" {
							shift := off * time.Duration(signs>>min(taken.Add(1)-1, 3)&1*2-1)
							w.PubSub.SetExpiryError(shift, shift)
						}
						return pubsubd.Fault{}
					})
					w.PubSub.SetCreationDelay(0)
					w.PubSub.SetSeekDelay(8 * off) // later than promised, and than every wait for the fence
					want := int64(2)
					if len(left) > 0 {
						want = 1
					}
					w.fill("orders", 2)
					w.ackAllBut(left...)
					done := w.rollBack(Options{Timing: pubsub.Timing{ExpirySlack: off}})
					w.wantOffsets("orders", want, want)
					wantOverlap(t, done, 0, 0)
					if warnings := done.Subscriptions[0].Warnings; len(warnings) > 0 {
						t.Errorf("it warns: %s", warnings)
					}
				})
			})
		}
	}
}

func TestOnTheRoughestSandboxUnderLiveTraffic(t *testing.T) {
	t.Parallel()
	w := halfway(t, bothWays)
	w.PubSub.SetCreationDelay(pubsubd.RoughCreationDelay)
	w.PubSub.SetExpiryError(-pubsubd.RoughExpiryError, pubsubd.RoughExpiryError)
	w.PubSub.SetSeekDelay(400 * time.Millisecond)
	done := w.rollBackUnderTraffic(Options{Timing: pubsub.DefaultTiming()})
	w.wantOffsets("orders", 3, 4)
	wantOverlap(t, done, 3, 3)
	if warnings := fmt.Sprint(done.Subscriptions[0].Warnings); strings.Contains(warnings, "still acking") {
		t.Error(warnings)
	}
}

// rollBackUnderTraffic has the producers and the bridge go on meanwhile.
func (w *world) rollBackUnderTraffic(options Options) *Plan {
	var done *Plan
	finished := make(chan error)
	go func() {
		var err error
		done, err = w.attempt(w.t.Context(), options)
		finished <- err
	}()
	for {
		select {
		case err := <-finished:
			rig.Must(w.t, err)
			w.wantNothingSkipped()
			return done
		case <-time.After(100 * time.Millisecond):
			w.fill("orders", 2)
		}
	}
}

// The subscriber has only just stopped. The bits of signs say whether the clock's snapshot is late, and whether the others are.
func TestLiveTrafficDoesNotPassForALateSeek(t *testing.T) {
	t.Parallel()
	const off = 200 * time.Millisecond
	var cases sync.WaitGroup // They mostly wait.
	defer cases.Wait()
	for signs := range 4 {
		for _, ahead := range []time.Duration{0, time.Minute} { // A clock that is not ours is known only roughly, as Google's is.
			cases.Go(func() {
				t.Run(fmt.Sprintf("%02b %s", signs, ahead), func(t *testing.T) {
					w := newWorld(t, oneWay)
					w.PubSub.AdvanceClock(ahead)
					w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
						if call.Method == "CreateSnapshot" {
							shift := off * time.Duration(signs>>min(w.PubSub.SnapshotStats().Taken, 1)&1*2-1)
							w.PubSub.SetExpiryError(shift, shift)
						}
						return pubsubd.Fault{}
					})
					w.PubSub.SetSeekDelay(10 * off)
					w.cutOver(state.OnPubSub)
					w.fill("orders", 4)
					w.ackAllBut(3, 4)
					w.rollBackUnderTraffic(Options{Timing: pubsub.Timing{ExpirySlack: off}})
					w.wantOffsets("orders", 1, 1)
				})
			})
		}
	}
}

func TestABacklogIsNotSnapshottedWhileItIsRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneWay)
	w.cutOver(state.OnPubSub)
	const messages, size = 30, 1 << 20 // several times what the streams may have outstanding
	for range messages {
		record := w.produce("orders", 0, fmt.Sprint(w.values))
		record.Value = make([]byte, size)
		w.publish(record)
	}
	w.commitBridge("orders", w.ends("orders")...)
	w.PubSub.SetLatency(150 * time.Millisecond)
	_, err := NewPlan(t.Context(), w.open(), quick(Options{}))
	rig.Must(t, err)
	if stats := w.PubSub.SnapshotStats(); stats.Taken > 5 || stats.BilledBytes > (2*messages+1)*size {
		t.Errorf("%+v for a backlog of %d bytes", stats, messages*size)
	}
}

func TestTheAckedPartOfAPublishRequestIsInTheOverlap(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneWay)
	w.cutOver(state.OnPubSub)
	for range 3 {
		w.publish(w.produce("orders", 0, "key"), w.produce("orders", 0, "key"), w.produce("orders", 0, "key"))
		w.PubSub.AdvanceClock(time.Second)
	}
	w.commitBridge("orders", w.ends("orders")...)
	w.ackAllBut(6) // 4 and 5 are acked, and come again. The third request is surely untouched.
	wantOverlap(t, w.rollBack(Options{}), 0, 3)
	w.wantOffsets("orders", 3, 0)
}

func TestABacklogIsBilledTwiceHoweverLongItsReadingTakes(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	_, err := w.Subscriptions.CreateSnapshot(t.Context(), &pubsubpb.CreateSnapshotRequest{
		Name: "projects/" + sandbox.Project + "/snapshots/weigh", Subscription: subscription,
	})
	rig.Must(t, err)
	backlog := w.PubSub.SnapshotStats().BilledBytes
	w.PubSub.SetSeekDelay(time.Second)
	w.PubSub.AdvanceClock(time.Minute)
	announced := false
	_, err = w.attempt(t.Context(), Options{Timing: pubsub.Timing{SeekDelay: 4 * slack}, Progress: func(text string, _, _ int64) {
		announced = announced || strings.Contains(text, pubsub.SnapshotRate) && w.PubSub.SnapshotStats().Taken == 1
	}})
	rig.Must(t, err)
	// On a busy machine, the fence can take a second look at the scratch subscription.
	stats := w.PubSub.SnapshotStats()
	taken, billed := int64(stats.Taken-1), stats.BilledBytes-backlog
	if taken < 4 || taken > 5 || billed < 2*backlog || billed > (taken-2)*backlog || !announced {
		t.Errorf("%+v for a backlog of %d bytes; announced: %t", stats, backlog, announced)
	}
}

func TestADryRunIsNotBilledAndGivesBounds(t *testing.T) {
	t.Parallel()
	w := halfway(t, route(config.Both, "dead_letter: {pubsub_topic: dead}", "dead_letter: {pubsub_topic: failed}"))
	w.produce("orders", 0, "not published")
	w.trim(1, 3)
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == "CreateSnapshot" {
			w.Publish("orders", &pubsubpb.PubsubMessage{Data: []byte("live traffic")})
		}
		return pubsubd.Fault{}
	})
	planned, err := w.attempt(t.Context(), Options{DryRun: true})
	if err == nil || planned.Refused() != nil {
		t.Fatalf("got %v, want a plan that cannot be applied", err)
	}
	var bounds []int64
	for _, p := range planned.Subscriptions[0].Partitions {
		bounds = append(bounds, p.Offset, *p.OffsetAtMost)
	}
	if got := fmt.Sprint(bounds); got != "[2 6 3 6]" || w.PubSub.SnapshotStats().BilledBytes != 0 {
		t.Errorf("the bounds are %s, for %+v", got, w.PubSub.SnapshotStats())
	}
	wantOverlap(t, planned, 0, 8)
	wantText(t, fmt.Sprint(planned.Subscriptions[0].Warnings), "Kafka has removed records")
	w.wantPhase(state.OnPubSub)
	w.wantNothingLeftBehind()
}

func TestTheCostOfALargeBacklogIsEstimated(t *testing.T) {
	t.Parallel()
	w := newWorld(t, pushed)
	w.cutOver(state.OnPubSub)
	// The estimate goes by the last records, so these 12 MB pass for 2 GiB.
	var records []*kgo.Record
	for i := range 20_000 {
		records = append(records, &kgo.Record{Topic: "orders", Value: make([]byte, i/(20_000-sampleRecords)*110_000)})
	}
	w.Produce(records[:20_000-sampleRecords]...)
	for _, large := range records[20_000-sampleRecords:] {
		w.Produce(large)
	}
	const total = "4 snapshots of about 8 GiB in all cost about $0.51"
	var asked, said string
	declined := errors.New("no")
	options := quick(Options{
		AskCost:  func(_ context.Context, notice string) error { asked += notice; return declined },
		Progress: func(text string, _, _ int64) { said += text },
	})
	if _, err := NewPlan(t.Context(), w.open(), options); !errors.Is(err, declined) {
		t.Errorf("got %v", err)
	}
	wantText(t, asked, total)
	rig.Equal(t, "snapshots", w.PubSub.SnapshotStats().Taken, 0)

	options.DryRun = true
	_, err := NewPlan(t.Context(), w.open(), options)
	rig.Must(t, err)
	wantText(t, said, total)
}
