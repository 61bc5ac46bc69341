package wait

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// lateLook makes a wait call prepare once it has read the clock, and take one snapshot when that is sure to tell.
func (r *fixture) lateLook(prepare func()) Options {
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == "DeleteSubscription" {
			prepare()
			time.Sleep(5 * slack)
		}
		return pubsubd.Fault{}
	})
	return Options{Timeout: time.Nanosecond}
}

func TestKafkaHasEverythingUnderLiveTraffic(t *testing.T) {
	r := newFixture(t, bothWays)
	r.publish(slices.Repeat([]string{"before"}, 50)...)
	r.repeat(func() {
		r.publish("live")
		r.produce(r.Client, "live")
	})
	_, result := r.start(t.Context(), Options{})
	rig.Eventually(t, "a snapshot has shown the backlog", func() bool { return r.PubSub.SnapshotStats().BilledBytes > 0 })
	r.runBridge()
	result(Done)
	rig.Equal(t, "records in Kafka", lists.Count(r.Records("orders"), func(r *kgo.Record) bool { return string(r.Value) == "before" }), 50)
}

func TestALaterBacklogDoesNotCount(t *testing.T) {
	r := newFixture(t, inbound)
	r.publish("before")
	held := r.Pull("ferry", 1)
	_, result := r.start(t.Context(), Options{})
	rig.Eventually(t, "two snapshots have shown the backlog", func() bool { return r.PubSub.SnapshotStats().Taken >= 3 })
	r.PubSub.AdvanceClock(time.Second)
	r.publish("later")
	r.Ack("ferry", held...)
	result(Done)
	rig.Equal(t, "the backlog", r.PubSub.Backlog(sandbox.SubscriptionName("ferry")), 1)
}

func TestAnUnackedMessageIsSeenWhateverTheClocksSay(t *testing.T) {
	for name, c := range map[string]struct{ skew, clockError, backlogError time.Duration }{
		"Pub/Sub is ahead":           {skew: time.Hour},
		"Pub/Sub is behind":          {skew: -time.Hour},
		"the backlog seems young":    {backlogError: slack},
		"and the call seems earlier": {skew: time.Hour, clockError: -slack, backlogError: slack},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, inbound)
			r.PubSub.SetClockSkew(c.skew)
			r.PubSub.SetExpiryError(c.clockError, c.clockError)
			r.PubSub.SetCreationDelay(0)
			r.publish("just before")
			_, result := r.start(t.Context(), r.lateLook(func() { r.PubSub.SetExpiryError(c.backlogError, c.backlogError) }))
			rig.Equal(t, "the oldest is told", result(Unfinished, "ferry has unacked messages").OldestUnacked.IsZero(), false)
		})
	}
}

func TestAPushedSubscriptionIsWaitedFor(t *testing.T) {
	r := newFixture(t, strings.Replace(inbound, "ferry", "pushed", 1))
	// The sandbox knows no way to this host, and so pushes nothing.
	r.Subscription("pushed", "orders", func(s *pubsubpb.Subscription) {
		s.PushConfig = &pubsubpb.PushConfig{PushEndpoint: "https://ferry.example.com/"}
	})
	r.expect(Done)
	r.publish("never pushed")
	_, result := r.start(t.Context(), r.lateLook(func() {}))
	result(Unfinished, "pushed has unacked messages")
}

func TestWhatIsNotProofTowardsKafka(t *testing.T) {
	detach := func(r *fixture) {
		rig.Must(r.t, pubsub.DeleteTopic(r.t.Context(), r.Topics, sandbox.TopicName("orders")))
	}
	for name, c := range map[string]struct {
		prepare func(*fixture)
		words   string
	}{
		"missing":  {func(r *fixture) { r.configure(strings.Replace(inbound, "ferry", "missing", 1)) }, "describe projects/sandbox/subscriptions/missing"},
		"detached": {detach, "lost its topic"},
		"other topic": {func(r *fixture) {
			r.configure(strings.Replace(inbound, "orders, subscription", "other, subscription", 1))
		}, "belongs to"},
		"no clock":     {func(r *fixture) { r.PubSub.Deny("", "CreateSubscription") }, "read Pub/Sub's clock"},
		"no snapshots": {func(r *fixture) { r.PubSub.Deny("", "CreateSnapshot") }, "take a snapshot"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, inbound)
			c.prepare(r)
			r.expect(Unknown, c.words)
		})
	}
	t.Run("detached meanwhile", func(t *testing.T) {
		r := newFixture(t, inbound)
		r.publish("dropped")
		_, result := r.start(t.Context(), r.lateLook(func() { detach(r) }))
		result(Unknown, "topic")
	})
	t.Run("expired meanwhile", func(t *testing.T) {
		r := newFixture(t, strings.Replace(inbound, "ferry", "short", 1))
		r.Subscription("short", "orders", func(s *pubsubpb.Subscription) { s.MessageRetentionDuration = durationpb.New(10 * time.Minute) })
		r.publish("dropped")
		_, result := r.start(t.Context(), Options{Notify: func(string) { r.PubSub.AdvanceClock(11 * time.Minute) }})
		result(Unknown, "may have expired")
	})
}

func TestAnInterruptLeavesNoSnapshot(t *testing.T) {
	r := newFixture(t, inbound)
	r.publish("unacked")
	ctx, interrupt := context.WithCancel(t.Context())
	var told atomic.Bool
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == "CreateSnapshot" && told.Load() {
			interrupt()
		}
		return pubsubd.Fault{}
	})
	_, result := r.start(ctx, Options{Notify: func(text string) { told.Store(strings.Contains(text, "for each GiB")) }})
	result(Unknown, "interrupted")
	rig.Equal(t, "snapshots taken", r.PubSub.SnapshotStats().Taken, 2)
}

func TestSnapshotsAreFewAndTheLastIsAtTheTimeout(t *testing.T) {
	const shown = 48 * time.Second
	for _, timeout := range []time.Duration{-time.Second, time.Second, shown, time.Minute, DefaultTimeout, time.Hour, 1000 * time.Hour} {
		looks := schedule(shown, timeout)
		if len(looks) > mostLooks || !slices.IsSorted(looks) || looks[len(looks)-1] != timeout || timeout >= shown && !slices.Contains(looks, shown) {
			t.Errorf("within %s: %v", timeout, looks)
		}
	}
}

func TestSnapshotsAreAnnouncedInTime(t *testing.T) {
	announce := func(looks ...time.Duration) (said string) {
		w := waiter{Options: Options{Notify: func(text string) { said, _, _ = strings.Cut(text, ":") }}}
		w.announce(looks, make([]*backlog, 3))
		return said
	}
	rig.Equal(t, "one at once", announce(time.Millisecond), "")
	rig.Equal(t, "one", announce(5*time.Second), "A snapshot of each of 3 subscriptions will be taken in 5 seconds")
	rig.Equal(t, "two", announce(5*time.Second, time.Minute),
		"Up to 2 snapshots of each of 3 subscriptions will show how far the bridge has got, the first in 5 seconds")
}

func TestASnapshotThatStaysIsNamed(t *testing.T) {
	r := newFixture(t, inbound)
	var said string
	options := r.lateLook(func() { r.PubSub.Deny("", "DeleteSnapshot") })
	options.Notify = func(text string) { said += text }
	rig.Equal(t, "the result", r.open(options).run(t.Context()).Result, Done)
	left, err := pubsub.ListSnapshots(t.Context(), r.Subscriptions, sandbox.Project)
	rig.Must(t, err)
	if len(left) != 1 || !strings.Contains(said, left[0].GetName()) {
		t.Errorf("left %v, and said %q", left, said)
	}
}
