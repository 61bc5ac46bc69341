package rollback

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

var (
	oneWay       = route(config.ToPubSub, "", "")
	bothWays     = route(config.Both, "", "")
	pushed       = route(config.ToPubSub, "", `push: {endpoint: "https://billing.example/push"}`)
	subscription = sandbox.SubscriptionName("orders-billing")
)

// wantRefusal also checks that nothing was changed.
func wantRefusal(t *testing.T, w *world, options Options, words ...string) {
	t.Helper()
	before := w.offsets("orders")
	_, err := w.attempt(t.Context(), options)
	if !errors.Is(err, ErrRefused) {
		t.Fatalf("got %v, want a refusal", err)
	}
	wantText(t, err.Error(), words...)
	w.wantOffsets("orders", before...)
	w.wantPhase(state.OnPubSub)
	w.wantNothingLeftBehind()
}

func TestEachPartitionGoesBackToItsFirstUnackedRecord(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	wantOverlap(t, w.rollBack(Options{}), 3, 3)
	w.wantOffsets("orders", 3, 4)
	if backlog := w.PubSub.Backlog(subscription); backlog != 2 {
		t.Errorf("the subscription has %d messages, want its 2", backlog)
	}
	if entries, err := w.client.Read(t.Context(), w.targets); err != nil || entries[subscription].Consumed != nil {
		t.Errorf("the cutover's consumed IDs outlive it: %+v, %v", entries, err)
	}

	w.Commit(billing, "orders", 6, 6)
	if again, err := w.attempt(t.Context(), Options{}); err != nil || again.Needed() {
		t.Errorf("a finished rollback is needed again, or fails: %v", err)
	}
	w.wantOffsets("orders", 6, 6)
}

func TestExpiredOffsetsAreSetAgain(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	_, err := w.Admin.DeleteGroup(t.Context(), billing)
	rig.Must(w.t, err)
	w.rollBack(Options{})
	w.wantOffsets("orders", 3, 4)
}

func TestARecordWithOneCopyUnackedIsNotConsumed(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	w.publish(w.records[5]) // as a redrive or a late request does
	w.publish(w.records[0]) // consumed from Kafka, so no reason to go below the cutover
	w.rollBack(Options{})
	w.wantOffsets("orders", 3, 2)
}

func TestCopiedAttributesDoNotPassForARecord(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	first, err := w.Subscriptions.Pull(t.Context(), &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 1})
	rig.Must(w.t, err)
	w.send(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: []byte("new"), Attributes: first.GetReceivedMessages()[0].GetMessage().GetAttributes()})
	wantRefusal(t, w, Options{}, "Kafka lacks 1 unacked message", "direction: both", "--time=")
}

func TestMergedTopicsMoveTogether(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay, strings.NewReplacer("name: orders", "name: clicks", "kafka: {topic: orders", "kafka: {topic: clicks").Replace(oneWay))
	w.fill("clicks", 6)
	w.ackAllBut(7, 10, 15)
	wantOverlap(t, w.rollBack(Options{Routes: []string{"orders"}}), 4, 4)
	w.wantOffsets("orders", 3, 4)
	w.wantOffsets("clicks", 1, 3)
}

func TestOneRoutesRefusalChangesNoOther(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay, strings.ReplaceAll(oneWay, "orders", "clicks"))
	w.send(sandbox.TopicName("clicks"), &pubsubpb.PubsubMessage{Data: []byte("only here")})
	wantRefusal(t, w, Options{}, "clicks-billing")
	_, err := w.attempt(t.Context(), Options{Routes: []string{"orders"}})
	rig.Must(w.t, err)
	w.wantOffsets("orders", 3, 4)
	w.wantOffsets("clicks", 0, 0)
}

func TestWhatAFilterLeavesOutHoldsNothingBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, route(config.ToPubSub, "", `filter: 'attributes."kafka.partition" = "1"'`))
	w.cutOver(state.OnPubSub)
	w.fill("orders", 6)
	w.ackAllBut(4)
	w.acked["v1"], w.acked["v3"], w.acked["v5"] = true, true, true
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == "Seek" { // not in Kafka, but the subscriber would never get it either
			w.send(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: []byte("for others")})
		}
		return pubsubd.Fault{}
	})
	wantOverlap(t, w.rollBack(Options{}), 0, 1)
	w.wantOffsets("orders", 3, 1)
}

func TestItWaitsForAMessageThatIsStillInTheBridge(t *testing.T) {
	t.Parallel()
	w := halfway(t, bothWays)
	w.ackAllBut()
	message := w.bear("key")
	// On a busy machine a short timeout can end before the message has been seen.
	var refusal error
	for timeout := 200 * time.Millisecond; !errors.Is(refusal, ErrRefused) && timeout < time.Minute; timeout *= 2 {
		planned, err := NewPlan(t.Context(), w.open(), quick(Options{Timeout: timeout}))
		rig.Must(w.t, err)
		refusal = planned.Refused()
	}
	wantText(t, fmt.Sprint(refusal), "Kafka lacks 1 unacked message", "topicferry status")

	finished := make(chan error)
	read := make(chan struct{}, 1)
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == "DeleteSubscription" {
			read <- struct{}{}
		}
		return pubsubd.Fault{}
	})
	go func() {
		_, err := w.attempt(t.Context(), Options{})
		finished <- err
	}()
	<-read
	w.carry(message, 1)
	rig.Must(w.t, <-finished)
	w.wantOffsets("orders", 6, 6)
	w.wantNothingSkipped()
}

func TestRecordsThatOnlyKafkaHasAreNotPassedOnARouteToKafka(t *testing.T) {
	t.Parallel()
	w := newWorld(t, route(config.ToKafka, "", ""))
	w.cutOver(state.OnPubSub)
	w.carry(w.bear("a"), 0)
	w.produce("orders", 0, "b")
	w.carry(w.bear("c"), 0)
	w.carry(w.bear("d"), 1)
	w.carry(w.bear("e"), 1)
	w.ackAllBut(5)
	wantOverlap(t, w.rollBack(Options{}), 1, 1)
	w.wantOffsets("orders", 1, 1)
}

func TestItRefusesWhileTheGroupHasMembers(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	early, err := NewPlan(t.Context(), w.open(), quick(Options{}))
	rig.Must(w.t, err)
	w.Join(billing, "orders", kgo.ClientID("old-billing"))

	if err := early.Apply(t.Context()); !errors.Is(err, ErrRefused) {
		t.Errorf("a plan from before the member joined gives %v", err)
	}
	wantRefusal(t, w, Options{AcceptLoss: true}, "1 live member", "old-billing")
}

func (w *world) trim(partition int32, before int64) {
	var offsets kadm.Offsets
	offsets.AddOffset("orders", partition, before, -1)
	deleted, err := w.Admin.DeleteRecords(w.t.Context(), offsets)
	rig.Must(w.t, errors.Join(err, deleted.Error()))
}

func TestItRefusesWhenKafkaHasRemovedWhatIsNeeded(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	w.trim(1, 3) // acked, so not needed
	w.trim(0, 4)
	wantRefusal(t, w, Options{}, "orders/0 from offset 3 to 3", "--accept-loss")
	wantRefusal(t, w, Options{ToCutover: true}, "orders/0 from offset 2 to 3", "orders/1 from offset 2 to 2")
	done := w.rollBack(Options{AcceptLoss: true})
	wantText(t, fmt.Sprint(done.Subscriptions[0].Warnings), "loss accepted")
	w.wantOffsets("orders", 4, 4)
}

func TestItRefusesARecreatedTopic(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	_, err := w.Admin.DeleteTopic(t.Context(), "orders")
	rig.Must(w.t, errors.Join(err, w.CreateKafkaTopic("orders", partitions)))
	wantRefusal(t, w, Options{}, "re-created")
	w.rollBack(Options{AcceptLoss: true})
	w.wantOffsets("orders", 0, 0)
}

func TestWhatIsPushedUntilTheSwitchIsTakenIn(t *testing.T) {
	t.Parallel()
	w := halfway(t, pushed)
	planned, err := NewPlan(t.Context(), w.open(), quick(Options{}))
	rig.Must(w.t, err)
	wantOverlap(t, planned, 0, 5)
	w.ackAllBut(10)
	rig.Must(w.t, planned.Apply(t.Context()))
	wantOverlap(t, planned, 1, 1)
	w.wantOffsets("orders", 6, 4)
}

func TestASubscriberThatStillAcksIsNoticed(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == "Seek" {
			w.ackAllBut()
			w.PubSub.AdvanceClock(time.Second) // Acks show once they are further on than an expiry time may be off.
		}
		return pubsubd.Fault{}
	})
	done := w.rollBack(Options{})
	wantText(t, fmt.Sprint(done.Subscriptions[0].Warnings), "still acking")
	wantOverlap(t, done, 0, 5)
	w.wantOffsets("orders", 3, 4)
}

func TestTheSlowerOfTwoOperatorsChangesNothing(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay)
	outdated, err := NewPlan(t.Context(), w.open(), quick(Options{}))
	rig.Must(w.t, err)
	w.rollBack(Options{})
	w.Commit(billing, "orders", 6, 6)
	if err := outdated.Apply(t.Context()); !errors.Is(err, handover.ErrTakenOver) {
		t.Errorf("got %v", err)
	}
	w.wantOffsets("orders", 6, 6)
	w.wantPhase(state.OnKafka)
}

func TestOperatorsAtOnceEndRight(t *testing.T) {
	t.Parallel()
	w := halfway(t, pushed)
	results := make(chan error)
	for range 3 {
		go func() {
			_, err := w.attempt(t.Context(), Options{})
			results <- err
		}()
	}
	for range 3 {
		if err := <-results; err != nil && !errors.Is(err, handover.ErrTakenOver) {
			t.Error(err)
		}
	}
	w.rollBack(Options{})
	w.wantOffsets("orders", 3, 4)
}
