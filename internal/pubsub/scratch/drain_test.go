package scratch

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// sought returns a subscription that has been sought back to three messages, and a fence after them.
func sought(t *testing.T) (*pubsubd.Server, *Subscription, time.Time) {
	server, conn := start(t)
	for range 3 {
		rig.Must(t, server.Publish(topic, &pubsubpb.PubsubMessage{Data: []byte("x")}))
	}
	server.AdvanceClock(time.Minute)
	s := create(t, conn)
	fence, err := s.Clock(t.Context())
	rig.Must(t, err)
	rig.Must(t, s.Seek(t.Context(), pubsub.Position{Time: time.Unix(1, 0)}))
	return server, s, fence
}

func takeAll(*pubsubpb.PubsubMessage) (bool, error) { return true, nil }

func TestEveryConditionMustHoldBeforeASubscriptionIsDrained(t *testing.T) {
	_, s, fence := sought(t)
	var taken atomic.Int64
	reader := s.Start(t.Context(), func(*pubsubpb.PubsubMessage) (bool, error) { return taken.Add(1) > 0, nil })
	defer reader.Stop()
	stateAt := func(end End) State {
		state, err := reader.State(t.Context(), end)
		rig.Must(t, err)
		return state
	}
	rig.Eventually(t, "it is drained", func() bool { return stateAt(End{Fence: fence}) == Drained })
	rig.Equal(t, "messages taken", taken.Load(), 3)
	rig.Equal(t, "within the seek delay, although messages have come", stateAt(End{Fence: fence, SeekDelay: time.Hour}), Quiet)
	rig.Equal(t, "with a message missing", stateAt(End{Fence: fence, Incomplete: true}), Quiet)
	rig.Equal(t, "before the silence", stateAt(End{Fence: fence, Quiet: time.Hour}), Reading)
	rig.Equal(t, "before the fence", stateAt(End{Fence: fence.Add(time.Hour)}), Reading)
}

func TestDrainDoesNotTakeSilenceForTheEnd(t *testing.T) {
	server, s, fence := sought(t)
	server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		return pubsubd.Fault{Hang: call.Method == pubsubd.MethodStreamingPull}
	})
	waits := probeWaits
	probeWaits = [len(waits)]time.Duration{}
	defer func() { probeWaits = waits }()
	before := server.SnapshotStats().Taken
	err := s.Drain(t.Context(), takeAll, func() End { return End{Fence: fence, Quiet: 10 * time.Millisecond} })
	if err == nil || !strings.Contains(err.Error(), "does not hand out") {
		t.Errorf("got %v", err)
	}
	rig.Equal(t, "snapshots", server.SnapshotStats().Taken-before, len(waits)+1)
}

func TestSilenceCountsOnlyWhileAStreamIsOpen(t *testing.T) {
	server, s, fence := sought(t)
	const outage = 500 * time.Millisecond
	until := time.Now().Add(outage)
	server.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Method == pubsubd.MethodStreamingPull && time.Now().Before(until) {
			fault.Err = status.Error(codes.Unavailable, "away")
		}
		return fault
	})
	rig.Must(t, s.Drain(t.Context(), takeAll, func() End { return End{Fence: fence, Quiet: outage / 2} }))
	rig.Equal(t, "bytes billed", server.SnapshotStats().BilledBytes, 0)
}

// Each message comes after a stall that is longer than the first two waits.
func TestALongReadDoesNotUseUpTheSnapshots(t *testing.T) {
	server, conn := start(t)
	const messages, stall = 8, 150 * time.Millisecond
	for range messages {
		rig.Must(t, server.Publish(topic, &pubsubpb.PubsubMessage{Data: []byte("x")}))
	}
	server.AdvanceClock(time.Minute)
	s := create(t, conn)
	fence, err := s.Clock(t.Context())
	rig.Must(t, err)
	rig.Must(t, s.Seek(t.Context(), pubsub.Position{Time: time.Unix(1, 0)}))
	held, err := s.client.Pull(t.Context(), &pubsubpb.PullRequest{Subscription: s.Name, MaxMessages: messages})
	rig.Must(t, err)
	rig.Equal(t, "messages held", len(held.GetReceivedMessages()), messages)
	waits := probeWaits
	probeWaits = [len(waits)]time.Duration{0, 0, 2 * stall, 2 * stall}
	defer func() { probeWaits = waits }()
	var releasing sync.WaitGroup
	defer releasing.Wait()
	releasing.Go(func() {
		for _, id := range pubsub.AckIDs(held.GetReceivedMessages()) {
			time.Sleep(stall)
			_, _ = s.client.ModifyAckDeadline(t.Context(), &pubsubpb.ModifyAckDeadlineRequest{Subscription: s.Name, AckIds: []string{id}}) // a failure ends the drain
		}
	})
	rig.Must(t, s.Drain(t.Context(), takeAll, func() End { return End{Fence: fence} }))
}

func TestANewSubscriptionIsReadWithFewAndFreeSnapshots(t *testing.T) {
	server, conn := start(t)
	for range 3000 {
		rig.Must(t, server.Publish(topic, &pubsubpb.PubsubMessage{Data: []byte("x")}))
	}
	const slack = 20 * time.Millisecond
	server.SetCreationDelay(100 * time.Millisecond)
	server.SetExpiryError(-slack, slack)
	s := create(t, conn)
	fence, err := s.Clock(t.Context())
	rig.Must(t, err)
	rig.Must(t, s.Seek(t.Context(), pubsub.Position{Time: time.Unix(1, 0)}))
	var taken int
	count := func(*pubsubpb.PubsubMessage) (bool, error) { taken++; return true, nil }
	rig.Must(t, s.Drain(t.Context(), count, func() End { return End{Fence: fence, Slack: slack, Quiet: 4 * slack, Incomplete: taken < 3000} }))
	if stats := server.SnapshotStats(); stats.Taken > 3 || stats.BilledBytes > 0 {
		t.Errorf("%+v", stats)
	}
}

func TestDrainFailsIfAMessageCannotBeTaken(t *testing.T) {
	_, s, fence := sought(t)
	full := errors.New("full")
	err := s.Drain(t.Context(), func(*pubsubpb.PubsubMessage) (bool, error) { return false, full }, func() End { return End{Fence: fence} })
	if !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func TestASubscriptionThatHasLostItsTopicIsNotDrained(t *testing.T) {
	server, s, _ := sought(t)
	topics := pubsubpb.NewPublisherClient(rig.Dial(t, server.Addr()))
	_, err := topics.DeleteTopic(t.Context(), &pubsubpb.DeleteTopicRequest{Topic: topic})
	rig.Must(t, err)
	if err := s.Drain(t.Context(), takeAll, func() End { return End{} }); err == nil || !strings.Contains(err.Error(), "lost its topic") {
		t.Errorf("got %v", err)
	}
}

func TestDeleteRemovesASnapshotThatCouldNotBeDeletedAtOnce(t *testing.T) {
	server, s, _ := sought(t)
	left := func() int {
		snapshots, err := pubsub.ListSnapshots(t.Context(), s.client, s.project)
		rig.Must(t, err)
		return len(snapshots)
	}
	server.Deny("", "DeleteSnapshot")
	_, err := s.AckedBefore(t.Context(), s.Name)
	rig.Must(t, err)
	rig.Equal(t, "snapshots before", left(), 1)
	server.Allow("", "DeleteSnapshot")
	rig.Must(t, s.Delete(t.Context()))
	rig.Equal(t, "snapshots after", left(), 0)
}
