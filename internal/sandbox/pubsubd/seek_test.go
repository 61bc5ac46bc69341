package pubsubd_test

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestSnapshotLifeShrinksWithTheBacklogsAge(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.publish(topic, "", "old")
	r.letPass(week - 2*time.Hour)
	taken := r.newSnapshot(subscription)
	rig.Equal(t, "life from the publish", time.Until(taken.GetExpireTime().AsTime()).Round(time.Hour), week)

	r.letPass(90 * time.Minute)
	_, err := r.trySnapshot(subscription)
	wantCode(t, "half an hour left", err, codes.FailedPrecondition)
	rig.Must(t, r.trySeekToSnapshot(subscription, taken.GetName()))
	r.letPass(time.Hour)
	wantCode(t, "expired", r.trySeekToSnapshot(subscription, taken.GetName()), codes.NotFound)
}

func TestSnapshotKeepsAcksThatWaitForEarlierOnes(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.publish(topic, "k", "1", "2")
	r.ack(subscription, r.pull(subscription, 2)[1])
	rig.Must(t, r.trySeekToSnapshot(subscription, r.newSnapshot(subscription).GetName()))
	r.consume(subscription, "1", "2")
}

func TestSeekRedeliversOnOpenStreamsAndVoidsEarlierAckIDs(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.publish(topic, "k", "1", "2", "3")
	stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription, MaxOutstandingMessages: 2})
	before := stream.take(2)
	r.publish(topic, "k", "4")
	r.seekToTime(subscription, time.Unix(0, 0))
	r.ack(subscription, before...)
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 4)
	again := stream.take(2)
	wantData(t, again, "1", "2")
	r.ack(subscription, again...)
	wantData(t, stream.take(2), "3", "4")
}

func TestDelayedSeekUndoesAcksMadeMeanwhile(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.server.SetSeekDelay(time.Hour)
	r.publish(topic, "k", "1")
	r.seekToTime(subscription, time.Unix(0, 0))
	r.publish(topic, "k", "2")
	r.consume(subscription, "1", "2")
	rig.Equal(t, "pending seeks", r.server.PendingSeeks(subscription), 1)
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 0)

	r.letPass(time.Hour)
	rig.Equal(t, "pending seeks", r.server.PendingSeeks(subscription), 0)
	r.consume(subscription, "1", "2")
}

func TestImpreciseSeekMissesEitherWay(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic := r.newTopic()
	subscription := r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true, RetainAckedMessages: true})
	for _, data := range []string{"1", "2", "3"} {
		r.publish(topic, "k", data)
		r.letPass(time.Hour)
	}
	second := publishTime(r.consume(subscription, "1", "2", "3")[1])
	for miss, want := range map[time.Duration][]string{0: {"2", "3"}, time.Second: {"3"}, -2 * time.Hour: {"1", "2", "3"}} {
		r.server.SetSeekImprecision(miss)
		r.seekToTime(subscription, second)
		r.consume(subscription, want...)
	}
}

func TestClockSkewMovesPublishTimesAndSeeks(t *testing.T) {
	for skew, wantBacklog := range map[time.Duration]int{time.Hour: 1, -time.Hour: 0} {
		r := sandboxService(t, pubsubd.Options{})
		topic, subscription := r.newPair()
		r.server.SetClockSkew(skew)
		r.publish(topic, "", "x")
		rig.Equal(t, "skew", time.Until(publishTime(r.pull(subscription, 1)[0])).Round(time.Hour), skew)
		r.seekToTime(subscription, time.Now())
		rig.Equal(t, "backlog after a seek to the caller's now", r.server.Backlog(subscription), wantBacklog)
	}
}

func TestSnapshotsNeedRightsOnBothResources(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	_, subscription := r.newPair()
	snapshot := r.newSnapshot(subscription).GetName()
	member := r.as(iamMember)
	rig.Must(t, r.server.Grant(subscription, subscriberRole, iamMember))
	member.seekToTime(subscription, time.Unix(0, 0))
	wantCode(t, "seek to a snapshot", member.trySeekToSnapshot(subscription, snapshot), codes.PermissionDenied)

	rig.Must(t, r.server.Grant(r.project, subscriberRole, iamMember))
	rig.Must(t, member.trySeekToSnapshot(subscription, snapshot))
	_, err := member.trySnapshot(subscription)
	wantCode(t, "create as a subscriber", err, codes.PermissionDenied)

	rig.Must(t, r.server.Grant(r.project, "roles/pubsub.editor", iamMember))
	own := member.newSnapshot(subscription).GetName()
	rig.Must(t, member.subs.DeleteSnapshot(r.ctx, &pubsubpb.DeleteSnapshotRequest{Snapshot: own}))
	_, err = member.subs.CreateSnapshot(r.ctx, &pubsubpb.CreateSnapshotRequest{Name: own, Subscription: "projects/other/subscriptions/theirs"})
	wantCode(t, "create from another project's subscription", err, codes.PermissionDenied)
}
