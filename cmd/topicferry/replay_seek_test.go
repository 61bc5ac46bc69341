package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/repair/snapshot"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func retainingTopic() *pubsubpb.Topic {
	return &pubsubpb.Topic{MessageRetentionDuration: durationpb.New(24 * time.Hour)}
}

func (r *replayRig) handover() handover.Client {
	client, err := handover.Open(r.cfg, nil)
	rig.Must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// history gives billing three acked messages from three hours ago, two unacked from two hours ago, and one from an hour ago.
func (r *replayRig) history() {
	r.PubSub.SetClockSkew(-3 * time.Hour)
	for i, count := range []int{3, 2, 1} {
		for range count {
			rig.Must(r.t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: []byte("m"), Attributes: map[string]string{"n": "123"[i : i+1]}}))
		}
		r.PubSub.AdvanceClock(time.Hour)
	}
	r.ackUpTo("billing", 150*time.Minute)
}

func (r *replayRig) ackUpTo(subscription string, age time.Duration) {
	_, err := r.handover().Subscriptions.Seek(r.t.Context(), &pubsubpb.SeekRequest{
		Subscription: sandbox.SubscriptionName(subscription), Target: &pubsubpb.SeekRequest_Time{Time: timestamppb.New(time.Now().Add(-age))},
	})
	rig.Must(r.t, err)
}

func (r *replayRig) requireBacklog(want int) {
	r.t.Helper()
	if got := r.PubSub.Backlog(sandbox.SubscriptionName("billing")); got != want {
		r.t.Fatalf("the backlog is %d, want %d", got, want)
	}
}

func (r *replayRig) setPhase(phase state.Phase, snapshot string) {
	_ = r.CreateKafkaTopic("_topicferry", 1) // it may exist
	rig.Must(r.t, r.handover().Write(r.t.Context(), map[string]state.Handover{
		sandbox.SubscriptionName("billing"): {Group: "biller", Phase: phase, Snapshot: snapshot},
	}))
}

func TestSeekCountsWithoutTouchingTheSubscriptionAndCanBeUndone(t *testing.T) {
	r := newReplayRig(t, retainingTopic(), "", "")
	r.history()
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Resource == sandbox.SubscriptionName("billing") && strings.Contains(call.Method, "Pull") {
			t.Error("the subscription was pulled")
		}
		return pubsubd.Fault{}
	})
	r.run("replay --subscription billing --since 4h", exitUsage, "Repeat 3 messages", "Keep 3 unacked", "Purge nothing", "--yes")
	r.run("replay --subscription billing --since 2d --dry-run --yes", exitOK, "retained for 1 day")
	r.run("replay --subscription billing --since 90m --yes", exitFailed, "PURGE 2 unacked messages", "Keep 1 unacked", "add --purge")
	r.requireBacklog(3)
	r.run("snapshot list", exitOK, "0 snapshots")
	left, err := r.handover().Topics.ListTopicSubscriptions(t.Context(), &pubsubpb.ListTopicSubscriptionsRequest{Topic: sandbox.TopicName("orders")})
	rig.Must(r.t, err)
	if len(left.GetSubscriptions()) != 1 {
		t.Errorf("left behind: %v", left)
	}

	for args, backlog := range map[string]int{"--since 4h": 6, "--since now --purge": 0} {
		sought := decodeResult[seekResult](r, r.run("replay --subscription billing --yes -o json "+args, exitOK))
		r.requireBacklog(backlog)
		r.run(sought.Undo+" --yes --no-snapshot", exitOK, "cannot be undone")
		r.requireBacklog(3)
	}
	r.run("snapshot list", exitOK, "undoing a seek", "2 snapshots")
}

func TestSeekSaysWhatItCannotCount(t *testing.T) {
	r := newReplayRig(t, &pubsubpb.Topic{}, "", "")
	rig.Must(r.t, r.PubSub.CreateSubscription(&pubsubpb.Subscription{
		Name: sandbox.SubscriptionName("picky"), Topic: sandbox.TopicName("orders"), RetainAckedMessages: true, Filter: `attributes.n != "3"`,
	}))
	r.history()
	r.ackUpTo("picky", 150*time.Minute)
	r.run("replay --subscription billing --since 4h --dry-run", exitOK, "Repeat 0 messages", "restores nothing")
	r.run("replay --subscription picky --since 4h --dry-run", exitOK, "Repeat at least 0", "Keep 2 unacked")

	r.run("replay --subscription billing --since 4h --dry-run --count-timeout 0", exitOK, "no counts", "Purge nothing")
	r.PubSub.Deny("", "CreateSubscription")
	r.run("replay --subscription billing --since 90m --yes", exitFailed, "no counts", "PermissionDenied", "The oldest is from", "add --purge")
	r.PubSub.Deny("", "CreateSnapshot")
	r.run("replay --subscription billing --since 4h --yes", exitFailed, "did not show that there is none", "may drop")
	r.run("replay --subscription billing --since now --yes --purge", exitFailed, "--no-snapshot", "was not changed")
	r.requireBacklog(3)
	r.run("replay --subscription billing --since now --yes --purge --no-snapshot", exitOK, "Sought billing")
	r.requireBacklog(0)
}

func TestSeekDoubtsACountThatASlowSeekHasEmptied(t *testing.T) {
	r := newReplayRig(t, retainingTopic(), "", "")
	r.history()
	r.PubSub.SetSeekDelay(time.Hour)
	r.run("replay --subscription billing --since 90m --yes", exitFailed, "no counts", "add --purge")
}

func TestSeekGuardsTheBridgesOwnSubscription(t *testing.T) {
	r := newReplayRig(t, retainingTopic(), "direction: to-kafka, pubsub: {subscription: billing}", "")
	r.history()
	r.run("replay --offset 0-", exitUsage, "seek the route's subscription")
	r.run("replay --subscription biling --since 1h", exitUsage, "did you mean billing")
	r.run("replay --subscription billing --since 4h --dry-run", exitOK, "duplicates with the same ferry_id", "never written back")
	r.run("replay --subscription orders --since 1h", exitUsage, "the routes name billing")
	r.run("replay --subscription billing --since now --purge --yes", exitFailed, "never reach Kafka", "--route")
	r.requireBacklog(3)
	r.run("replay --subscription billing --since now --purge --yes --route orders", exitOK)
	r.requireBacklog(0)
}

func TestSnapshotsAndSeeksRespectACutover(t *testing.T) {
	r := newReplayRig(t, retainingTopic(), "consumers: [{group: biller, subscription: billing}]", "")
	r.history()
	const name = "topicferry-cutover-billing-1"
	_, err := r.handover().Subscriptions.CreateSnapshot(t.Context(), &pubsubpb.CreateSnapshotRequest{
		Name: sandbox.SnapshotName(name), Subscription: sandbox.SubscriptionName("billing"),
	})
	rig.Must(r.t, err)
	const preview = "replay --subscription billing --since 4h --count-timeout 0 --dry-run"
	r.run(preview, exitOK, "would go unnoticed")

	r.setPhase(state.CuttingOver, sandbox.SnapshotName(name))
	r.run("replay --subscription billing --since 4h --yes", exitFailed, "group biller is cutting-over")
	r.run("snapshot delete --yes "+name, exitFailed, "only copy")
	r.requireBacklog(3)

	r.setPhase(state.OnPubSub, sandbox.SnapshotName(name))
	r.run(preview, exitOK, "A rollback takes")
	r.run("snapshot list", exitOK, "undoing the cutover of group biller (on-pubsub)")
	r.run("snapshot delete --yes "+name, exitOK, "no longer be put back", "Deleted "+name)
}

func TestSnapshotsAndSeeksNeedNoKafka(t *testing.T) {
	r := newReplayRig(t, retainingTopic(), "", "")
	r.history()
	rig.Must(r.t, os.WriteFile(r.file, []byte("pubsub: {project: sandbox}\ntopics: [{name: orders}]"), 0o600))
	r.run("replay --subscription billing --since 4h --yes", exitOK, "Repeat 3 messages")
	r.requireBacklog(6)
	r.run("snapshot list", exitOK, "1 snapshot")
	r.run("replay --since 1h", exitUsage, "has no routes")
	r.run("run --until-idle", exitUsage, "has no routes")
}

func TestSnapshotCreateListDelete(t *testing.T) {
	r := newReplayRig(t, &pubsubpb.Topic{}, "", "")
	r.history()
	rig.Must(r.t, r.CreatePubSubTopic("clicks"))
	rig.Must(r.t, r.CreateSubscription("ads", "clicks"))
	r.run("snapshot create safe --subscription billing", exitUsage, "bills that storage", "--yes")
	r.run("snapshot create topicferry-probe-1 --subscription billing --yes", exitUsage, "choose another name")
	r.run("snapshot list", exitOK, "0 snapshots")

	lost := false
	r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Method == "CreateSnapshot" {
			fault.LoseReply, lost = !lost, true
		}
		return fault
	})
	made := decodeResult[snapshot.Snapshot](r, r.run("snapshot create safe --subscription billing --yes -o json", exitOK))
	r.PubSub.SetHook(nil)
	if left := time.Until(made.Expires).Round(time.Hour); left != 7*24*time.Hour-2*time.Hour {
		t.Errorf("it expires in %s", left)
	}
	r.run("snapshot create safe --subscription billing --yes", exitFailed, "exists already")
	r.run("snapshot create --subscription ads --yes", exitOK, "Took ads-20")
	r.run("snapshot list", exitOK, utcText(made.Expires), "2 snapshots")
	r.run("snapshot list --route orders", exitOK, "safe", "1 snapshot")

	r.ackUpTo("billing", 0)
	r.run("replay --subscription ads --snapshot safe --yes", exitUsage, "is a snapshot of the topic")
	r.run("replay --subscription billing --snapshot safe --yes --no-snapshot", exitOK, "Repeat 3 messages", "Purge nothing")
	r.requireBacklog(3)

	r.run("snapshot delete safe", exitUsage, "are lost", "--yes")
	r.run("snapshot delete safe gone --yes", exitUsage, "there is no snapshot")
	r.run("snapshot delete safe --yes", exitOK, "Deleted safe")
	r.run("snapshot list", exitOK, "1 snapshot")
}
