package retry_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAConnectionWaitsForWhatItHasMadeUntilItIsDeleted(t *testing.T) {
	r := rig.New(t)
	r.PubSub.SetCreationDelay(50 * time.Millisecond)
	conn, topic, name := retry.Conn(r.Conn), sandbox.TopicName("orders"), sandbox.SubscriptionName("billing")
	subscriptions := pubsubpb.NewSubscriberClient(conn)
	_, err := pubsubpb.NewPublisherClient(conn).CreateTopic(t.Context(), &pubsubpb.Topic{Name: topic})
	rig.Must(t, err)
	_, err = subscriptions.CreateSubscription(t.Context(), &pubsubpb.Subscription{Name: name, Topic: topic})
	rig.Must(t, err)
	_, err = subscriptions.DeleteSubscription(t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: name})
	rig.Must(t, err)
	for _, missing := range []string{name, sandbox.SubscriptionName("other")} {
		_, err = subscriptions.GetSubscription(t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: missing})
		rig.Equal(t, missing, status.Code(err), codes.NotFound)
	}
}

func TestADeleteWaitsLongOnlyForWhatHasNeverAnswered(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.PubSubTopic("orders")
	r.Subscription("billing", "orders")
	client := pubsubpb.NewSubscriberClient(retry.Conn(r.Conn))
	slow, stolen := sandbox.SnapshotName("slow"), sandbox.SnapshotName("stolen")
	take := func(name string) {
		_, err := client.CreateSnapshot(t.Context(), &pubsubpb.CreateSnapshotRequest{Name: name, Subscription: sandbox.SubscriptionName("billing")})
		rig.Must(t, err)
	}
	take(stolen)
	_, err := client.GetSnapshot(t.Context(), &pubsubpb.GetSnapshotRequest{Snapshot: stolen})
	rig.Must(t, err)
	_, err = r.Subscriptions.DeleteSnapshot(t.Context(), &pubsubpb.DeleteSnapshotRequest{Snapshot: stolen})
	rig.Must(t, err)
	take(slow)
	var appeared atomic.Bool
	r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Resource == slow && !appeared.Load() {
			// One answer comes later than the delete of the other snapshot waits.
			fault.Err, fault.Delay = status.Error(codes.NotFound, "not yet"), 3100*time.Millisecond
			appeared.Store(true)
		}
		return fault
	})

	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	deleted := make(chan error)
	go func() { deleted <- pubsub.DeleteSnapshot(ctx, client, slow) }()
	_, err = client.DeleteSnapshot(ctx, &pubsubpb.DeleteSnapshotRequest{Snapshot: stolen})
	rig.Equal(t, "what another has deleted", fmt.Sprint(status.Code(err), ctx.Err()), "NotFound <nil>")
	rig.Must(t, <-deleted)
	left, err := pubsub.ListSnapshots(ctx, client, sandbox.Project)
	rig.Must(t, err)
	rig.Equal(t, "snapshots left", len(left), 0)
}

func TestAUseWaitsForWhatAGetFinds(t *testing.T) {
	r := rig.New(t)
	r.PubSubTopic("orders")
	r.Subscription("billing", "orders")
	r.PubSubTopic("gone")
	r.Subscription("orphan", "gone")
	ctx, conn := t.Context(), retry.Conn(r.Conn)
	_, err := r.Topics.DeleteTopic(ctx, &pubsubpb.DeleteTopicRequest{Topic: sandbox.TopicName("gone")})
	rig.Must(t, err)
	topics, subscriptions := pubsubpb.NewPublisherClient(conn), pubsubpb.NewSubscriberClient(conn)
	snapshot := func(of string) error {
		_, _, err := pubsub.TakeSnapshot(ctx, subscriptions, &pubsubpb.CreateSnapshotRequest{Name: sandbox.SnapshotName("safe"), Subscription: sandbox.SubscriptionName(of)})
		return err
	}
	seek := func(to string) error {
		return pubsub.Seek(ctx, subscriptions, sandbox.SubscriptionName("billing"), pubsub.Position{Snapshot: sandbox.SnapshotName(to)})
	}
	stream := func(from string) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		s := pullstream.Stream{Monitor: new(pullstream.Monitor), Client: subscriptions, Request: &pubsubpb.StreamingPullRequest{
			Subscription: sandbox.SubscriptionName(from), StreamAckDeadlineSeconds: 10,
		}}
		return s.Run(ctx, func([]*pubsubpb.ReceivedMessage) { stop() })
	}
	publish := func(to string) error {
		_, err := topics.Publish(ctx, &pubsubpb.PublishRequest{Topic: sandbox.TopicName(to), Messages: []*pubsubpb.PubsubMessage{{Data: []byte("x")}}})
		return err
	}
	subscribe := func(to string) error {
		_, err := subscriptions.CreateSubscription(ctx, &pubsubpb.Subscription{Name: sandbox.SubscriptionName("on-" + to), Topic: sandbox.TopicName(to)})
		return err
	}
	for _, c := range []struct {
		use            func(string) error
		found, missing string
	}{
		{publish, "orders", "gone"},
		{subscribe, "orders", "gone"},
		{snapshot, "billing", "orphan"},
		{seek, "safe", "other"},
		{stream, "billing", "other"},
	} {
		var tries atomic.Int64
		r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
			if !strings.HasPrefix(call.Method, "Get") && tries.Add(1) <= 3 {
				fault.Err = status.Error(codes.NotFound, "not yet")
			}
			return fault
		})
		rig.Equal(t, c.missing, fmt.Sprint(status.Code(c.use(c.missing)), tries.Load()), "NotFound 1")
		rig.Equal(t, c.found, c.use(c.found), nil)
	}
}
