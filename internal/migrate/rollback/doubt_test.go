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
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func TestItChangesNothingWhenItCannotBeSure(t *testing.T) {
	t.Parallel()
	hang := func(method string) func(*world) {
		return func(w *world) {
			w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault { return pubsubd.Fault{Hang: call.Method == method} })
		}
	}
	for name, c := range map[string]struct {
		spoil       func(*world)
		timeout     time.Duration
		cause, cure string
		// dry says that a dry run sees it too.
		dry bool
	}{
		"the seek never lands":    {func(w *world) { w.PubSub.SetSeekDelay(time.Hour) }, time.Second, "not read to the end", "--timeout", false},
		"nothing is delivered":    {hang(pubsubd.MethodStreamingPull), 300 * time.Millisecond, "not read to the end", "--timeout", false},
		"no right to snapshot":    {func(w *world) { w.PubSub.Deny("", "CreateSnapshot") }, 0, "PermissionDenied", "roles/pubsub.editor", true},
		"the backlog is too old":  {func(w *world) { w.PubSub.AdvanceClock(pubsub.SnapshotLife - 30*time.Minute) }, 0, "too old", "consume the oldest", false},
		"the backlog is expiring": {func(w *world) { w.PubSub.AdvanceClock(pubsub.SnapshotLife + time.Minute) }, 0, "may have been dropped", "ack one new", false},
		"expiry times mean nothing": {func(w *world) {
			w.PubSub.AdvanceClock(time.Hour)
			w.PubSub.SetClockSkew(30 * time.Minute)
		}, 0, "proves nothing", "doctor --probe", false},
		"the oldest message never comes": {func(w *world) {
			w.PubSub.AdvanceClock(time.Minute)
			w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				if call.Method == "CreateSnapshot" && w.PubSub.SnapshotStats().Taken == 1 {
					w.PubSub.SetExpiryError(-time.Hour, -time.Hour)
				}
				return pubsubd.Fault{}
			})
		}, time.Second, "which has not come", "doctor --probe", false},
		"the subscription is gone": {func(w *world) {
			_, err := w.Subscriptions.DeleteSubscription(w.t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: subscription})
			rig.Must(w.t, err)
		}, 0, "does not exist", "cannot be recovered", true},
		"its topic is gone": {func(w *world) {
			_, err := w.Topics.DeleteTopic(w.t.Context(), &pubsubpb.DeleteTopicRequest{Topic: w.link("orders").PubSubTopic})
			rig.Must(w.t, err)
		}, 0, "no longer attached", "put the old one back", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := halfway(t, oneWay)
			c.spoil(w)
			w.wantDoubt(t, Options{Timeout: c.timeout, AcceptLoss: true}, c.cause, c.cure)
			if c.dry {
				w.wantDoubt(t, Options{DryRun: true}, c.cause, c.cure)
			}
			wantOverlap(t, w.rollBack(Options{ToCutover: true}), 0, 8)
			w.wantOffsets("orders", 2, 2)
		})
	}
}

func TestOneSubscriptionsDoubtChangesNoOther(t *testing.T) {
	t.Parallel()
	w := halfway(t, pushed, strings.ReplaceAll(oneWay, "orders", "clicks"))
	_, err := w.Subscriptions.DeleteSubscription(t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: sandbox.SubscriptionName("clicks-billing")})
	rig.Must(t, err)
	w.wantDoubt(t, Options{}, "clicks-billing: it does not exist")
	if live, err := w.client.Describe(t.Context(), subscription); live.GetPushConfig().GetPushEndpoint() == "" {
		t.Errorf("the push was switched off: %v", err)
	}
}

func TestDeadLettersThatCannotBeReadAreADoubt(t *testing.T) {
	t.Parallel()
	for name, definition := range map[string]string{
		"the bridge's dead letters":    route(config.ToPubSub, "dead_letter: {pubsub_topic: dead}", ""),
		"dead-letter policy forwarded": route(config.ToPubSub, "", "dead_letter: {pubsub_topic: dead}"),
	} {
		w := halfway(t, definition)
		_, err := w.Topics.DeleteTopic(t.Context(), &pubsubpb.DeleteTopicRequest{Topic: sandbox.TopicName("dead")})
		rig.Must(t, err)
		for _, dry := range []bool{true, false} {
			w.wantDoubt(t, Options{DryRun: dry}, name, "--leave-dead-letters")
		}
		_, err = w.attempt(t.Context(), Options{LeaveDeadLetters: true})
		rig.Must(t, err)
		w.wantOffsets("orders", 3, 4)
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
	w.wantDoubt(t, Options{Timeout: 500 * time.Millisecond}, "not read to the end")
}

// holdBack keeps one value leased, and gives the others back.
func (w *world) holdBack(subscription, value string) {
	others := &pubsubpb.ModifyAckDeadlineRequest{Subscription: subscription}
	w.pullEach(subscription, func(received *pubsubpb.ReceivedMessage) {
		if string(received.GetMessage().GetData()) != value {
			others.AckIds = append(others.AckIds, received.GetAckId())
		}
	})
	_, _ = w.Subscriptions.ModifyAckDeadline(w.t.Context(), others) // a failure shows in the plan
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
		w.wantDoubt(t, Options{}, "about to outlive")
		w.rollBack(Options{ToCutover: true})
		w.wantOffsets("orders", 0, 0)
	})
}

func TestTheOffsetsAreSetEvenIfDeliveryCannotBeSwitchedOff(t *testing.T) {
	t.Parallel()
	w := halfway(t, pushed)
	w.PubSub.Deny("", "")
	w.wantDoubt(t, Options{}, "cannot be described")
	if _, err := w.attempt(t.Context(), Options{ToCutover: true}); !errors.Is(err, ErrDeliveryStillOn) {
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
