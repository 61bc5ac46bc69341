package pubsubd_test

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// roughPair is an ordered subscription of a rough server, with two publish requests of one key.
func roughPair(t *testing.T) (r *service, subscription string) {
	r = sandboxService(t, pubsubd.Options{Rough: true})
	r.server.SetCreationDelay(0)
	topic := r.newTopic()
	subscription = r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true})
	r.publish(topic, "k", "a", "b", "c")
	r.publish(topic, "k", "d", "e")
	return r, subscription
}

func TestARoughServerRedeliversAPublishRequestWhole(t *testing.T) {
	r, subscription := roughPair(t)
	stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 60})
	received := stream.take(5)
	r.ack(subscription, received[:4]...)
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 2)
	r.nack(subscription, received[4])
	wantData(t, stream.take(2), "d", "e")
}

func TestARoughServerAnswersWithOnePublishRequest(t *testing.T) {
	r, subscription := roughPair(t)
	response, err := r.subs.Pull(r.ctx, &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 100})
	rig.Must(t, err)
	wantData(t, response.GetReceivedMessages(), "a", "b", "c")
}

func TestAHeldKeyGivesOnePublishRequestAtATime(t *testing.T) {
	r, subscription := roughPair(t)
	r.server.HoldKeys()
	stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 60})
	first := stream.take(3)
	stream.wantQuiet()
	r.ack(subscription, first...)
	wantData(t, stream.take(2), "d", "e")
}

func TestANewResourceIsDescribedBeforeItCanBeUsed(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	r.server.SetCreationDelay(time.Hour)
	topic := r.newTopic()
	describe := func() error {
		_, err := r.topics.GetTopic(r.ctx, &pubsubpb.GetTopicRequest{Topic: topic})
		return err
	}
	wantCode(t, "describe at once", describe(), codes.NotFound)
	r.server.AdvanceClock(31 * time.Minute)
	wantCode(t, "describe later", describe(), codes.OK)
	wantCode(t, "publish", r.tryPublish(topic, "", "x"), codes.NotFound)
	_, err := r.trySubscription(&pubsubpb.Subscription{Topic: topic})
	wantCode(t, "subscribe", err, codes.NotFound)
	r.server.AdvanceClock(30 * time.Minute)
	wantCode(t, "publish at last", r.tryPublish(topic, "", "x"), codes.OK)
}

func TestASnapshotIsBilledForItsBacklogAndItsExpiryIsOff(t *testing.T) {
	r, subscription := roughPair(t)
	r.server.SetExpiryError(time.Hour, time.Hour)
	snapshot, err := r.subs.CreateSnapshot(r.ctx, &pubsubpb.CreateSnapshotRequest{Name: r.newName("snapshots"), Subscription: subscription})
	rig.Must(t, err)
	received := r.pull(subscription, 3)
	life := snapshot.GetExpireTime().AsTime().Sub(received[0].GetMessage().GetPublishTime().AsTime())
	rig.Equal(t, "life", life, 7*24*time.Hour+time.Hour)
	if stats := r.server.SnapshotStats(); stats.Taken != 1 || stats.BilledBytes < 5 {
		t.Errorf("%+v", stats)
	}
}
