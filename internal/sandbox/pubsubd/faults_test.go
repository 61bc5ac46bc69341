package pubsubd_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2/apierror"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestHookDecidesTheFateOfACall(t *testing.T) {
	aborted := status.Error(codes.Aborted, "injected")
	for name, c := range map[string]struct {
		fault  pubsubd.Fault
		want   codes.Code
		stored int
	}{
		"pass":                {pubsubd.Fault{}, codes.OK, 1},
		"delay":               {pubsubd.Fault{Delay: time.Millisecond}, codes.OK, 1},
		"fail":                {pubsubd.Fault{Err: aborted}, codes.Aborted, 0},
		"lose the reply":      {pubsubd.Fault{LoseReply: true}, codes.Unavailable, 1},
		"lose it with status": {pubsubd.Fault{LoseReply: true, Err: aborted}, codes.Aborted, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := sandboxService(t, pubsubd.Options{Latency: 2 * time.Millisecond})
			topic, subscription := r.newPair()
			calls := make(chan pubsubd.Call, 1)
			r.server.SetHook(func(call pubsubd.Call) pubsubd.Fault { calls <- call; return c.fault })
			wantCode(t, "publish", r.tryPublish(topic, "k", "x"), c.want)
			call := <-calls
			rig.Equal(t, "call", call.Method+" "+call.Resource, "Publish "+topic)
			rig.Equal(t, "key seen", call.Publish.GetMessages()[0].GetOrderingKey(), "k")
			rig.Equal(t, "backlog", r.server.Backlog(subscription), c.stored)
			rig.Equal(t, "requests", r.server.TopicStats(topic).Requests, 1)
			rig.Equal(t, "violations", r.server.ViolationCount(), 0)
		})
	}
}

// abandonPublish sends a request, and gives it up once the fault has got hold of it.
func (r *service) abandonPublish(topic, data string, fault pubsubd.Fault) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	r.server.SetHook(func(pubsubd.Call) pubsubd.Fault { cancel(); return fault })
	_, err := pubsubpb.NewPublisherClient(r.conn).Publish(ctx, &pubsubpb.PublishRequest{Topic: topic, Messages: messages("k", data)})
	wantCode(r.t, "abandoned publish", err, codes.Canceled)
	r.server.SetHook(nil)
}

func TestHeldRequestLandsLateAndHungOneNever(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	release := make(chan struct{})
	r.abandonPublish(topic, "hung", pubsubd.Fault{Hang: true})
	r.abandonPublish(topic, "late", pubsubd.Fault{Until: release})
	r.abandonPublish(topic, "must not hold up Close", pubsubd.Fault{Delay: time.Hour})
	r.publish(topic, "k", "retry")
	close(release)
	r.eventually("the held request lands", func() bool { return r.server.Backlog(subscription) == 2 })
	wantData(t, r.pull(subscription, 2), "retry", "late")
}

func TestLatencyHoldsACallBack(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.server.SetLatency(time.Hour)
	go func() { _ = r.tryPublish(topic, "", "slow") }()
	r.eventually("the request is in", func() bool { return r.server.TopicStats(topic).Requests == 1 })
	time.Sleep(r.quietTime)
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 0)
}

func TestHookSeesAcksOnAStream(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.publish(topic, "", "x")
	r.server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == pubsubd.MethodAcknowledge && call.Resource == subscription {
			return pubsubd.Fault{Err: status.Error(codes.Internal, "injected")}
		}
		return pubsubd.Fault{}
	})
	stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	rig.Must(t, stream.rpc.Send(&pubsubpb.StreamingPullRequest{AckIds: ackIDsOf(stream.take(1))}))
	wantCode(t, "stream", <-stream.ended, codes.Internal)
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 1)
}

func TestOutage(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	r.eventually("the stream is open", func() bool { return r.server.OpenStreams(subscription) == 1 })
	r.server.SetOutage(true)
	wantCode(t, "open stream", <-stream.ended, codes.Unavailable)
	rig.Equal(t, "streams", r.server.OpenStreams(subscription), 0)
	wantCode(t, "publish", r.tryPublish(topic, "", "x"), codes.Unavailable)
	wantCode(t, "bad publish", r.tryPublish(topic, "", ""), codes.Unavailable)
	rig.Equal(t, "violations, which an outage does not hide", r.server.ViolationCount(), 1)
	r.server.SetOutage(false)
	r.publish(topic, "", "x")
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 1)
}

func TestDenyCoversOneResourceAndMethod(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.server.Deny(topic, pubsubd.MethodPublish)
	wantCode(t, "publish", r.tryPublish(topic, "", "x"), codes.PermissionDenied)
	r.publish(r.newTopic(), "", "x")
	_, err := r.topics.GetTopic(r.ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	rig.Must(t, err)
	r.server.Allow(topic, pubsubd.MethodPublish)
	r.publish(topic, "", "x")

	stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	stream.take(1)
	r.server.Deny(subscription, "")
	wantCode(t, "open stream", <-stream.ended, codes.PermissionDenied)
	_, err = r.subs.GetSubscription(r.ctx, &pubsubpb.GetSubscriptionRequest{Subscription: subscription})
	wantCode(t, "get", err, codes.PermissionDenied)
}

func TestRefusedMessageFailsItsRequestLikeASchema(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.server.RefuseMessages(func(_ string, message *pubsubpb.PubsubMessage) bool { return string(message.GetData()) == "bad" })
	err := r.tryPublish(topic, "", "good", "bad")
	wantCode(t, "publish", err, codes.InvalidArgument)
	details, _ := apierror.FromError(err)
	rig.Equal(t, "reason", details.Domain()+" "+details.Reason(), "pubsub.googleapis.com INVALID_BINARY_AVRO_MESSAGE")
	r.publish(topic, "", "good")
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 1)
	rig.Equal(t, "violations", r.server.ViolationCount(), 0)
}

func TestLeasesSurviveABrokenStreamUntilExpired(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	r.publish(topic, "k", "1", "2")
	stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	stale := stream.take(2)
	r.server.SetOutage(true)
	wantCode(t, "stream", <-stream.ended, codes.Unavailable)
	r.server.SetOutage(false)
	r.eventually("the stream is gone", func() bool { return r.server.OpenStreams(subscription) == 0 })
	rig.Equal(t, "leases", r.server.Outstanding(subscription), 2)
	r.server.ExpireLeases(subscription)
	r.ack(subscription, stale...) // too late
	wantData(t, r.pull(subscription, 2), "1", "2")
}

func TestObserverSeesArrivalsInOrder(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newPair()
	seen := make(chan string, 10)
	stop := r.server.Observe(func(name string, message *pubsubpb.PubsubMessage) {
		if name == topic && r.server.Backlog(subscription) > 0 {
			seen <- string(message.GetData())
		}
	})
	r.publish(topic, "", "1", "2")
	rig.Must(t, r.server.Publish(topic, messages("k", "3")...))
	stop()
	r.publish(topic, "", "unseen")
	close(seen)
	var got []string
	for data := range seen {
		got = append(got, data)
	}
	if !slices.Equal(got, []string{"1", "2", "3"}) {
		t.Errorf("saw %q", got)
	}
}
