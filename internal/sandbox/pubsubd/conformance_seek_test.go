package pubsubd_test

import (
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	week = 7 * 24 * time.Hour
	// settleTime is how long the service may take over a seek, or over counting an ack.
	settleTime = time.Minute
)

func (r *service) trySnapshot(subscription string) (*pubsubpb.Snapshot, error) {
	name := r.newName("snapshots")
	if r.server == nil {
		r.t.Cleanup(func() { _ = r.subs.DeleteSnapshot(r.ctx, &pubsubpb.DeleteSnapshotRequest{Snapshot: name}) })
	}
	return r.subs.CreateSnapshot(r.ctx, &pubsubpb.CreateSnapshotRequest{
		Name: name, Subscription: subscription, Labels: map[string]string{"by": "test"},
	})
}

func (r *service) newSnapshot(subscription string) *pubsubpb.Snapshot {
	r.t.Helper()
	taken, err := r.trySnapshot(subscription)
	rig.Must(r.t, err)
	return taken
}

func (r *service) trySeekToSnapshot(subscription, snapshot string) error {
	_, err := r.subs.Seek(r.ctx, &pubsubpb.SeekRequest{Subscription: subscription, Target: &pubsubpb.SeekRequest_Snapshot{Snapshot: snapshot}})
	return err
}

func (r *service) seekToTime(subscription string, to time.Time) {
	r.t.Helper()
	_, err := r.subs.Seek(r.ctx, &pubsubpb.SeekRequest{Subscription: subscription, Target: &pubsubpb.SeekRequest_Time{Time: timestamppb.New(to)}})
	rig.Must(r.t, err)
}

// consume acks exactly the given messages of one key, and returns them.
func (r *service) consume(subscription string, want ...string) (all []*pubsubpb.ReceivedMessage) {
	r.t.Helper()
	for range want {
		received := r.pull(subscription, 1)
		r.ack(subscription, received...)
		all = append(all, received...)
	}
	wantData(r.t, all, want...)
	return all
}

func publishTime(received *pubsubpb.ReceivedMessage) time.Time {
	return received.GetMessage().GetPublishTime().AsTime()
}

func TestConformanceSnapshotAdministration(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	taken := r.newSnapshot(subscription)
	name := taken.GetName()
	rig.Equal(t, "topic", taken.GetTopic(), topic)
	rig.Equal(t, "life without a backlog", time.Until(taken.GetExpireTime().AsTime()).Round(time.Hour), week)
	_, err := r.subs.CreateSnapshot(r.ctx, &pubsubpb.CreateSnapshotRequest{Name: name, Subscription: subscription})
	wantCode(t, "the same name again", err, codes.AlreadyExists)
	_, err = r.trySnapshot(r.newName("subscriptions"))
	wantCode(t, "no such subscription", err, codes.NotFound)

	_, err = r.subs.UpdateSnapshot(r.ctx, &pubsubpb.UpdateSnapshotRequest{
		Snapshot: &pubsubpb.Snapshot{Name: name, Labels: map[string]string{"by": "update"}}, UpdateMask: mask("labels"),
	})
	rig.Must(t, err)
	got, err := r.subs.GetSnapshot(r.ctx, &pubsubpb.GetSnapshotRequest{Snapshot: name})
	rig.Must(t, err)
	rig.Equal(t, "label", got.GetLabels()["by"], "update")

	var listed []string
	for snapshot, err := range r.subs.ListSnapshots(r.ctx, &pubsubpb.ListSnapshotsRequest{Project: r.project}).All() {
		rig.Must(t, err)
		listed = append(listed, snapshot.GetName())
	}
	rig.Equal(t, "listed in the project", slices.Contains(listed, name), true)
	first, err := r.topics.ListTopicSnapshots(r.ctx, &pubsubpb.ListTopicSnapshotsRequest{Topic: topic}).Next()
	rig.Must(t, err)
	rig.Equal(t, "listed on the topic", first, name)

	_, ofOtherTopic := r.newPair()
	wantCode(t, "seek from another topic", r.trySeekToSnapshot(ofOtherTopic, name), codes.FailedPrecondition)
	_, err = r.subs.Seek(r.ctx, &pubsubpb.SeekRequest{Subscription: subscription})
	wantCode(t, "seek to nothing", err, codes.InvalidArgument)
	rig.Must(t, r.subs.DeleteSnapshot(r.ctx, &pubsubpb.DeleteSnapshotRequest{Snapshot: name}))
	wantCode(t, "seek to a deleted snapshot", r.trySeekToSnapshot(subscription, name), codes.NotFound)
}

func TestConformanceSnapshotServesEverySubscriptionOfItsTopic(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	r.publish(topic, "k", "acked", "unacked")
	r.consume(subscription, "acked")
	r.letPass(settleTime)
	snapshot := r.newSnapshot(subscription).GetName()
	r.publish(topic, "k", "later")
	r.consume(subscription, "unacked", "later")

	newer := r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true})
	filtered := r.newSubscription(&pubsubpb.Subscription{Topic: topic, Filter: "attributes:absent"})
	for _, seeker := range []string{subscription, newer, filtered} {
		rig.Must(t, r.trySeekToSnapshot(seeker, snapshot))
	}
	r.letPass(settleTime)
	r.consume(subscription, "unacked", "later")
	r.consume(newer, "unacked", "later")
	r.wantNothingToPull(filtered)
}

func TestConformanceSeekToTimeRestoresOnlyWhatIsRetained(t *testing.T) {
	r := conformanceService(t)
	topic, forgetful := r.newPair()
	retaining := r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true, RetainAckedMessages: true})
	untouched := r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true})
	r.publish(topic, "k", "1")
	r.letPass(20 * time.Second)
	r.publish(topic, "k", "2", "3")
	r.consume(forgetful, "1", "2", "3")
	between := publishTime(r.consume(retaining, "1", "2", "3")[0]).Add(10 * time.Second)
	r.letPass(settleTime)

	for _, subscription := range []string{forgetful, retaining, untouched} {
		r.seekToTime(subscription, between)
	}
	r.letPass(settleTime)
	r.wantNothingToPull(forgetful)
	r.consume(retaining, "2", "3")
	r.consume(untouched, "2", "3")
}

func TestConformanceTopicRetentionReachesBeforeTheSubscription(t *testing.T) {
	r := conformanceService(t)
	topic := r.newTopic()
	_, err := r.topics.UpdateTopic(r.ctx, &pubsubpb.UpdateTopicRequest{
		Topic: &pubsubpb.Topic{Name: topic, MessageRetentionDuration: durationpb.New(time.Hour)}, UpdateMask: mask("message_retention_duration"),
	})
	rig.Must(t, err)
	r.letPass(settleTime)
	r.publish(topic, "k", "1", "2")
	subscription := r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true})
	r.publish(topic, "k", "3")
	r.seekToTime(subscription, time.Now().Add(-time.Hour))
	r.letPass(settleTime)
	r.consume(subscription, "1", "2", "3")
	r.wantNothingToPull(subscription)
}
