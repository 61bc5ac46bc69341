package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/repair/snapshot"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func retainingTopic() *pubsubpb.Topic {
	return &pubsubpb.Topic{MessageRetentionDuration: durationpb.New(24 * time.Hour)}
}

// startSeeks is startOrders with short delays, and waits to match.
func startSeeks(t *testing.T, topic *pubsubpb.Topic, route string) (*rig.Rig, shell) {
	t.Helper()
	const slack = 20 * time.Millisecond
	r, sh := startOrders(t, topic, route, "")
	r.PubSub.SetCreationDelay(slack)
	r.PubSub.SetExpiryError(-slack, slack)
	seekTiming = pubsub.Timing{Quiet: slack, ExpirySlack: slack + time.Millisecond} // an expiry is rounded too
	t.Cleanup(func() { seekTiming = pubsub.Timing{} })
	return r, sh
}

// publishHistory gives billing three acked messages from three hours ago, two unacked from two hours ago, and one from an hour ago.
func publishHistory(t *testing.T, r *rig.Rig) {
	r.PubSub.SetClockSkew(-3 * time.Hour)
	for i, count := range []int{3, 2, 1} {
		for range count {
			rig.Must(t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: []byte("m"), Attributes: map[string]string{"n": "123"[i : i+1]}}))
		}
		r.PubSub.AdvanceClock(time.Hour)
	}
	ackUpTo(t, r, "billing", 150*time.Minute)
}

func ackUpTo(t *testing.T, r *rig.Rig, subscription string, age time.Duration) {
	_, err := r.Subscriptions.Seek(t.Context(), &pubsubpb.SeekRequest{
		Subscription: sandbox.SubscriptionName(subscription), Target: &pubsubpb.SeekRequest_Time{Time: timestamppb.New(time.Now().Add(-age))},
	})
	rig.Must(t, err)
}

// decline runs a command on a terminal, requires words in its preview, and answers no.
func (s shell) decline(line string, words ...string) {
	s.t.Helper()
	var out, errs strings.Builder
	app := newApp(strings.NewReader("n\n"), &out, &errs)
	app.interactive = true
	code := app.execute(s.t.Context(), append([]string{"-c", s.file}, strings.Fields(line)...))
	for _, word := range append(words, "Go ahead?") {
		if code == exitOK || !strings.Contains(errs.String(), word) {
			s.t.Fatalf("%s: got %d\n%s\nwant %q", line, code, &errs, word)
		}
	}
}

func requireBacklog(t *testing.T, r *rig.Rig, want int) {
	t.Helper()
	if got := r.PubSub.Backlog(sandbox.SubscriptionName("billing")); got != want {
		t.Fatalf("the backlog is %d, want %d", got, want)
	}
}

func setPhase(r *rig.Rig, sh shell, phase state.Phase, safety string) {
	_ = r.CreateKafkaTopic("_topicferry", 1) // it may exist
	client, err := handover.Open(sh.config(), nil)
	rig.Must(sh.t, err)
	defer client.Close()
	rig.Must(sh.t, client.Write(sh.t.Context(), map[string]state.Handover{
		sandbox.SubscriptionName("billing"): {Group: "biller", Phase: phase, Snapshot: safety},
	}))
}

func TestSeekCountsWithoutTouchingTheSubscriptionAndCanBeUndone(t *testing.T) {
	r, sh := startSeeks(t, retainingTopic(), "")
	publishHistory(t, r)
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Resource == sandbox.SubscriptionName("billing") && strings.Contains(call.Method, "Pull") {
			t.Error("the subscription was pulled")
		}
		return pubsubd.Fault{}
	})
	sh.decline("replay --subscription billing --since 4h", "Repeat 3 messages", "Keep 3 unacked", "Purge nothing")
	sh.run("replay --subscription billing --since 2d --dry-run --yes", exitOK, "retained for 1 day")
	sh.run("replay --subscription billing --since 90m --yes", exitFailed, "PURGE 2 unacked messages", "Keep 1 unacked", "add --purge")
	requireBacklog(t, r, 3)
	sh.run("snapshot list", exitOK, "0 snapshots")
	left, err := r.Topics.ListTopicSubscriptions(t.Context(), &pubsubpb.ListTopicSubscriptionsRequest{Topic: sandbox.TopicName("orders")})
	rig.Must(t, err)
	if len(left.GetSubscriptions()) != 1 {
		t.Errorf("left behind: %v", left)
	}

	for args, backlog := range map[string]int{"--since 4h": 6, "--since now --purge": 0} {
		sought := decodeResult[seekResult](t, sh.run("replay --subscription billing --yes -o json "+args, exitOK))
		requireBacklog(t, r, backlog)
		sh.run(sought.Undo+" --yes --no-snapshot", exitOK, "cannot be undone")
		requireBacklog(t, r, 3)
	}
	sh.run("snapshot list", exitOK, "undoing a seek", "2 snapshots")
}

func TestADryRunTakesNoSnapshotOfTheBacklog(t *testing.T) {
	r, sh := startSeeks(t, retainingTopic(), "")
	publishHistory(t, r)
	const line = "replay --subscription billing --dry-run --since "
	if out := sh.run(line+"90m", exitOK, "a dry run takes no", "leaves 1 message unacked", "is not known", pubsub.SnapshotRate); strings.Contains(out, "no counts") {
		t.Errorf("it gives a count, and says that it has none:\n%s", out)
	}
	sh.run("replay --subscription billing --since 4h", exitUsage, "leaves 6 messages unacked", "add --yes") // Nobody can say yes.
	sh.run(line+"2d", exitOK, "leaves at least 6 messages")
	sh.run(line+"90m --count-timeout 0", exitOK, "no count was asked for")
	planned := decodeResult[seekResult](t, sh.run(line+"4h -o json", exitOK))
	if planned.Counts != nil || planned.Purges != snapshot.MayPurge || *planned.Held != (snapshot.Held{Messages: 6}) {
		t.Errorf("got %+v", planned.Seek)
	}
	rig.Equal(t, "the bytes billed", r.PubSub.SnapshotStats().BilledBytes, 0)
}

func TestASeekAtFullRoughnessTakesTwoSnapshotsOfTheBacklog(t *testing.T) {
	r, sh := startOrders(t, retainingTopic(), "", "")
	publishHistory(t, r)
	r.Publish("orders", &pubsubpb.PubsubMessage{Data: []byte("fresh")})
	sh.run("snapshot create safe --subscription billing --yes", exitOK)
	before := r.PubSub.SnapshotStats()
	sh.run("replay --subscription billing --snapshot safe --yes", exitOK, "Taking a snapshot", "Repeat 0 messages", "Keep 4 unacked", "Purge nothing")
	// Besides those, one reads the clock, and up to two confirm each read.
	if after := r.PubSub.SnapshotStats(); after.BilledBytes != 3*before.BilledBytes || after.Taken-before.Taken > 7 {
		t.Errorf("the snapshots went from %+v to %+v", before, after)
	}
	sh.run("snapshot create fresh --subscription billing --yes", exitOK)
	sh.run("replay --subscription billing --snapshot fresh --yes --purge --no-snapshot --count-timeout 0", exitOK, "Sought")
}

func TestAnExpiryThatIsOffHidesNoPurge(t *testing.T) {
	const slack = 200 * time.Millisecond
	for _, off := range []time.Duration{-slack, slack} {
		r, sh := startSeeks(t, retainingTopic(), "")
		r.PubSub.SetExpiryError(off, off)
		seekTiming.ExpirySlack = slack + time.Millisecond
		r.Publish("orders", &pubsubpb.PubsubMessage{Data: []byte("fresh")})
		seek := func(after time.Duration) string {
			at := r.Published("orders")[0].GetPublishTime().AsTime().Add(after)
			time.Sleep(time.Until(at))
			return "replay --subscription billing --yes --since " + at.Format(time.RFC3339Nano)
		}
		sh.run(seek(time.Millisecond), exitFailed, "PURGE 1 unacked message")
		sh.run(seek(time.Millisecond)+" --count-timeout 0", exitFailed, "add --purge")
		sh.run(seek(0)+" --count-timeout 0", exitFailed, "may drop")
	}
}

func TestASeekThatTheEmulatorLacksIsRefusedBeforeAnyChange(t *testing.T) {
	r, sh := startSeeks(t, &pubsubpb.Topic{}, "")
	publishHistory(t, r)
	r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Method == "Seek" || call.Method == "ValidateSchema" {
			fault.Err = status.Error(codes.Unimplemented, "Unimplemented")
		}
		return fault
	})
	for _, flag := range []string{"--dry-run", "--yes"} {
		sh.run("replay --subscription billing --since 4h "+flag, exitFailed, "the emulator cannot", "no retention")
	}
	rig.Equal(t, "snapshots", r.PubSub.SnapshotStats().Taken, 0)
}

func TestTheCostOfALargeSnapshotIsEstimated(t *testing.T) {
	planned := &snapshot.Seek{Time: new(time.Now()), Safety: "undo", BacklogBytes: 100 << 30}
	if text := seekPlanText(planned, time.Now()); !strings.Contains(text, "100 GiB costs about $6.20") {
		t.Error(text)
	}
}

func TestSeekSaysWhatItCannotCount(t *testing.T) {
	r, sh := startSeeks(t, &pubsubpb.Topic{}, "")
	rig.Must(t, r.PubSub.CreateSubscription(&pubsubpb.Subscription{
		Name: sandbox.SubscriptionName("picky"), Topic: sandbox.TopicName("orders"), RetainAckedMessages: true, Filter: `attributes.n != "3"`,
	}))
	publishHistory(t, r)
	ackUpTo(t, r, "picky", 150*time.Minute)
	sh.decline("replay --subscription billing --since 4h", "Repeat 0 messages", "restores nothing")
	sh.decline("replay --subscription picky --since 4h", "Repeat at least 0", "Keep 2 unacked")

	sh.decline("replay --subscription billing --since 4h --count-timeout 0", "no counts", "Purge nothing")
	r.PubSub.Deny("", "CreateSubscription")
	sh.run("replay --subscription billing --since 90m --yes", exitFailed, "no counts", "PermissionDenied", "The oldest is from", "add --purge")
	r.PubSub.Deny("", "CreateSnapshot")
	sh.run("replay --subscription billing --since 4h --yes", exitFailed, "is not known", "may drop")
	sh.run("replay --subscription billing --since now --yes --purge", exitFailed, "--no-snapshot", "was not changed")
	requireBacklog(t, r, 3)
	sh.run("replay --subscription billing --since now --yes --purge --no-snapshot", exitOK, "Sought billing")
	requireBacklog(t, r, 0)
}

func TestSeekDoubtsACountThatASlowSeekHasEmptied(t *testing.T) {
	r, sh := startSeeks(t, retainingTopic(), "")
	publishHistory(t, r)
	r.PubSub.SetSeekDelay(time.Hour)
	sh.run("replay --subscription billing --since 90m --yes", exitFailed, "no counts", "add --purge")
}

func TestSeekGuardsTheBridgesOwnSubscription(t *testing.T) {
	r, sh := startSeeks(t, retainingTopic(), "direction: to-kafka, pubsub: {subscription: billing}")
	publishHistory(t, r)
	sh.run("replay --offset 0-", exitUsage, "seek the route's subscription")
	sh.run("replay --subscription biling --since 1h", exitUsage, "did you mean billing")
	sh.run("replay --subscription billing --since 4h --dry-run", exitOK, "duplicates with the same ferry_id", "never written back")
	sh.run("replay --subscription orders --since 1h", exitUsage, "the routes name billing")
	sh.run("replay --subscription billing --since now --purge --yes", exitFailed, "never reach Kafka", "--route")
	requireBacklog(t, r, 3)
	sh.run("replay --subscription billing --since now --purge --yes --route orders", exitOK)
	requireBacklog(t, r, 0)
}

func TestSnapshotsAndSeeksRespectACutover(t *testing.T) {
	r, sh := startSeeks(t, retainingTopic(), "consumers: [{group: biller, subscription: billing}]")
	publishHistory(t, r)
	const name = "topicferry-cutover-billing-1"
	_, err := r.Subscriptions.CreateSnapshot(t.Context(), &pubsubpb.CreateSnapshotRequest{
		Name: sandbox.SnapshotName(name), Subscription: sandbox.SubscriptionName("billing"),
	})
	rig.Must(t, err)
	const preview = "replay --subscription billing --since 4h --count-timeout 0 --dry-run"
	sh.run(preview, exitOK, "would go unnoticed")

	setPhase(r, sh, state.CuttingOver, sandbox.SnapshotName(name))
	sh.run("replay --subscription billing --since 4h --yes", exitFailed, "group biller is cutting-over")
	sh.run("snapshot delete --yes "+name, exitFailed, "only copy")
	requireBacklog(t, r, 3)

	setPhase(r, sh, state.OnPubSub, sandbox.SnapshotName(name))
	sh.run(preview, exitOK, "A rollback takes")
	sh.run("snapshot list", exitOK, "undoing the cutover of group biller (on-pubsub)")
	sh.run("snapshot delete --yes "+name, exitOK, "no longer be put back", "Deleted "+name)
}

func TestSnapshotsAndSeeksNeedNoKafka(t *testing.T) {
	r, sh := startSeeks(t, retainingTopic(), "")
	publishHistory(t, r)
	rig.Must(t, os.WriteFile(sh.file, []byte("pubsub: {project: sandbox}\ntopics: [{name: orders}]"), 0o600))
	sh.run("replay --subscription billing --since 4h --yes", exitOK, "Repeat 3 messages")
	requireBacklog(t, r, 6)
	sh.run("snapshot list", exitOK, "1 snapshot")
	sh.run("replay --since 1h", exitUsage, "has no routes")
	sh.run("run --until-idle", exitUsage, "has no routes")
}

func TestSnapshotCreateListDelete(t *testing.T) {
	r, sh := startSeeks(t, &pubsubpb.Topic{}, "")
	publishHistory(t, r)
	rig.Must(t, r.CreatePubSubTopic("clicks"))
	rig.Must(t, r.CreateSubscription("ads", "clicks"))
	sh.run("snapshot create safe --subscription billing", exitUsage, pubsub.SnapshotRate, "--yes")
	sh.run("snapshot create topicferry-scratch-1 --subscription billing --yes", exitUsage, "choose another name")
	sh.run("snapshot list", exitOK, "0 snapshots")

	lost := false
	r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Method == "CreateSnapshot" {
			fault.LoseReply, lost = !lost, true
		}
		return fault
	})
	made := decodeResult[snapshot.Snapshot](t, sh.run("snapshot create safe --subscription billing --yes -o json", exitOK))
	r.PubSub.SetHook(nil)
	if left := time.Until(made.Expires).Round(time.Hour); left != 7*24*time.Hour-2*time.Hour {
		t.Errorf("it expires in %s", left)
	}
	sh.run("snapshot create safe --subscription billing --yes", exitFailed, "exists already")
	sh.run("snapshot create --subscription ads --yes", exitOK, "Took ads-20")
	sh.run("snapshot list", exitOK, utcText(made.Expires), "2 snapshots")
	sh.run("snapshot list --route orders", exitOK, "safe", "1 snapshot")

	ackUpTo(t, r, "billing", 0)
	sh.run("replay --subscription ads --snapshot safe --yes", exitUsage, "is a snapshot of the topic")
	sh.run("replay --subscription billing --snapshot safe --yes --no-snapshot", exitOK, "Repeat 3 messages", "Purge nothing")
	requireBacklog(t, r, 3)

	sh.run("snapshot delete safe", exitUsage, "are lost", "--yes")
	sh.run("snapshot delete safe gone --yes", exitUsage, "there is no snapshot")
	sh.run("snapshot delete safe --yes", exitOK, "Deleted safe")
	sh.run("snapshot list", exitOK, "1 snapshot")
}
