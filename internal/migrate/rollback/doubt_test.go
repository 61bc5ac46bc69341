package rollback

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func TestItFallsBackWhenItCannotBeSure(t *testing.T) {
	t.Parallel()
	hang := func(method string) func(*world) {
		return func(w *world) {
			w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault { return pubsubd.Fault{Hang: call.Method == method} })
		}
	}
	for name, c := range map[string]struct {
		spoil   func(*world)
		timeout time.Duration
		reason  string
	}{
		"the seek never lands":    {func(w *world) { w.PubSub.SetSeekDelay(time.Hour) }, 300 * time.Millisecond, "not read to the end"},
		"nothing is delivered":    {hang(pubsubd.MethodStreamingPull), 300 * time.Millisecond, "not read to the end"},
		"no right to snapshot":    {func(w *world) { w.PubSub.Deny("", "CreateSnapshot") }, 0, "PermissionDenied"},
		"the backlog is too old":  {func(w *world) { w.PubSub.AdvanceClock(pubsub.SnapshotLife - 30*time.Minute) }, 0, "too old"},
		"the backlog is expiring": {func(w *world) { w.PubSub.AdvanceClock(pubsub.SnapshotLife + time.Minute) }, 0, "may have been dropped"},
		"expiry times mean nothing": {func(w *world) {
			w.PubSub.AdvanceClock(time.Hour)
			w.PubSub.SetClockSkew(30 * time.Minute)
		}, 0, "proves nothing"},
		"the subscription is gone": {func(w *world) {
			_, err := w.Subscriptions.DeleteSubscription(w.t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: subscription})
			rig.Must(w.t, err)
		}, 0, "NotFound"},
		"its topic is gone": {func(w *world) {
			_, err := w.Topics.DeleteTopic(w.t.Context(), &pubsubpb.DeleteTopicRequest{Topic: w.link("orders").PubSubTopic})
			rig.Must(w.t, err)
		}, 0, "no longer attached"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := halfway(t, oneWay)
			c.spoil(w)
			done := w.rollBack(Options{Timeout: c.timeout})
			wantText(t, done.Subscriptions[0].Reason, c.reason)
			wantOverlap(t, done, 0, 8)
			w.wantOffsets("orders", 2, 2)
		})
	}
}

// The oldest message comes and then there is silence, which a reader that goes by silence would take for the end.
func TestSilenceIsNotTakenForTheEnd(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	var first sync.Once
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == pubsubd.MethodStreamingPull {
			first.Do(func() { w.holdBack(call.Resource, "v10") })
		}
		return pubsubd.Fault{}
	})
	unsure, err := NewPlan(t.Context(), w.open(), quick(Options{Timeout: 500 * time.Millisecond}))
	rig.Must(w.t, err)
	wantText(t, unsure.Subscriptions[0].Reason, "not read to the end")
}

// holdBack leases one value for ten minutes, and gives the others back.
func (w *world) holdBack(subscription, value string) {
	batch, _ := w.Subscriptions.Pull(w.t.Context(), &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 1000})
	for _, received := range batch.GetReceivedMessages() {
		request := &pubsubpb.ModifyAckDeadlineRequest{Subscription: subscription, AckIds: []string{received.GetAckId()}}
		if string(received.GetMessage().GetData()) == value {
			request.AckDeadlineSeconds = 600
		}
		_, _ = w.Subscriptions.ModifyAckDeadline(w.t.Context(), request) // a failure shows in the plan
	}
}

func TestALongStayOnPubSub(t *testing.T) {
	t.Parallel()
	const retention = 2 * units.Day
	stay := func(t *testing.T) *world {
		w := newWorld(t, route(config.ToPubSub, "", "retention: 48h"))
		w.cutOver(state.OnPubSub)
		w.fill("orders", 4)
		return w
	}
	fillLater := func(w *world, later time.Duration) {
		w.PubSub.AdvanceClock(later)
		for partition := range int32(partitions) {
			w.publish(w.write(&kgo.Record{Topic: "orders", Partition: partition, Value: w.nextValue(), Timestamp: time.Now().Add(later)}))
		}
		w.commitBridge("orders", w.ends("orders")...)
	}
	t.Run("with a subscriber that kept up", func(t *testing.T) {
		t.Parallel()
		w := stay(t)
		w.ackAllBut()
		fillLater(w, 2*retention)
		w.ackAllBut(6)
		wantText(t, fmt.Sprint(w.rollBack(Options{}).Subscriptions[0].Warnings), "--to-cutover")
		w.wantOffsets("orders", 3, 2)
	})
	t.Run("with one that fell behind the retention", func(t *testing.T) {
		t.Parallel()
		w := stay(t)
		fillLater(w, time.Hour)
		w.PubSub.AdvanceClock(retention - 30*time.Minute)
		w.ackAllBut(6)
		wantText(t, w.rollBack(Options{}).Subscriptions[0].Reason, "about to outlive")
		w.wantOffsets("orders", 0, 0)
	})
}

func TestTheOffsetsAreSetEvenIfDeliveryCannotBeSwitchedOff(t *testing.T) {
	t.Parallel()
	w := halfway(t, pushed)
	w.PubSub.Deny("", "")
	if _, err := w.attempt(t.Context(), Options{}); !errors.Is(err, ErrDeliveryStillOn) {
		t.Fatalf("got %v", err)
	}
	w.wantOffsets("orders", 2, 2)
	w.wantPhase(state.RollingBack)

	w.PubSub.Allow("", "")
	w.Commit(billing, "orders", 3, 3)
	w.rollBack(Options{})
	w.wantOffsets("orders", 3, 3)
}

func TestForwardedMessagesAreNotConsumed(t *testing.T) {
	t.Parallel()
	for _, leave := range []bool{false, true} {
		w := newWorld(t, route(config.Both, "", "dead_letter: {pubsub_topic: failed}"))
		w.cutOver(state.OnPubSub)
		w.fill("orders", 4)
		w.carry(w.bear("key"), 1)
		w.fill("orders", 2)
		w.ackAllBut(3, 5)
		for w.PubSub.Backlog(subscription) > 0 {
			_, err := w.Subscriptions.Pull(t.Context(), &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 10})
			rig.Must(w.t, err)
			w.PubSub.ExpireLeases(subscription)
		}
		done := w.rollBack(Options{LeaveDeadLetters: leave})
		if leave {
			w.wantOffsets("orders", 3, 4)
		} else {
			w.wantOffsets("orders", 1, 2)
			wantText(t, fmt.Sprint(done.Subscriptions[0].Warnings), "2 messages that the dead-letter policy forwarded")
		}
	}
}

func TestTheBridgesDeadLettersAreNotConsumed(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"kafka_topic", "pubsub_topic"} {
		t.Run(strings.TrimSuffix(setting, "_topic"), func(t *testing.T) {
			t.Parallel()
			w := halfway(t, route(config.ToPubSub, "dead_letter: {"+setting+": dead}", ""))
			refused, link := w.produce("orders", 1, "large"), w.link("orders")
			writer, err := deadletter.NewWriter(w.client.Dialer, w.client.Pool)
			rig.Must(w.t, err)
			defer writer.Close()
			rig.Must(w.t, writer.Write(t.Context(), deadletter.Target{KafkaTopic: link.DeadLetterKafkaTopic, PubSubTopic: link.DeadLetterPubSubTopic}, deadletter.Letter{
				Direction: config.ToPubSub, Destination: link.PubSubTopic, Reason: deadletter.TooLarge, Time: time.Now(), Value: refused.Value,
				Source: deadletter.Source{Topic: "orders", TopicID: link.TopicID, Partition: 1, Offset: refused.Offset},
			}))
			w.fill("orders", 2)
			w.ackAllBut()
			done := w.rollBack(Options{})
			wantText(t, fmt.Sprint(done.Subscriptions[0].Warnings), "1 dead letter of orders")
			wantOverlap(t, done, 1, 1)
			w.wantOffsets("orders", 7, 6)
		})
	}
}
