package pubsubd_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestConformanceLeases(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	r.publish(topic, "", "x")
	first := r.pull(subscription, 1)
	r.letPass(11 * time.Second)
	second := r.pull(subscription, 1)
	rig.Equal(t, "message ID", second[0].GetMessage().GetMessageId(), first[0].GetMessage().GetMessageId())
	rig.Equal(t, "the ack ID is new", second[0].GetAckId() != first[0].GetAckId(), true)

	r.setDeadline(subscription, 120, second...)
	r.letPass(11 * time.Second)
	r.wantNothingToPull(subscription)

	r.nack(subscription, second...)
	third := r.pull(subscription, 1)
	r.ack(subscription, third...)
	r.ack(subscription, third...) // twice is no error
	r.letPass(11 * time.Second)
	r.wantNothingToPull(subscription)
}

func TestConformanceAckRequestLimits(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	r.publish(topic, "", "x")
	ids := ackIDsOf(r.pull(subscription, 1))
	for name, bad := range map[string][]string{"none": nil, "malformed": {"nonsense"}, "over 512 KiB": slices.Repeat(ids, 4000)} {
		err := r.subs.Acknowledge(r.ctx, &pubsubpb.AcknowledgeRequest{Subscription: subscription, AckIds: bad})
		wantCode(t, "ack, "+name, err, codes.InvalidArgument)
		err = r.subs.ModifyAckDeadline(r.ctx, &pubsubpb.ModifyAckDeadlineRequest{Subscription: subscription, AckIds: bad})
		wantCode(t, "nack, "+name, err, codes.InvalidArgument)
	}
	err := r.subs.ModifyAckDeadline(r.ctx, &pubsubpb.ModifyAckDeadlineRequest{Subscription: subscription, AckIds: ids, AckDeadlineSeconds: 601})
	wantCode(t, "601 seconds", err, codes.InvalidArgument)
	rig.Must(t, r.subs.Acknowledge(r.ctx, &pubsubpb.AcknowledgeRequest{Subscription: subscription, AckIds: slices.Repeat(ids, 2000)}))
}

func TestConformanceRedeliveryRepeatsLaterMessagesOfTheKey(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	r.publish(topic, "k", "1", "2", "3", "4")
	stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	received := stream.take(4)
	wantData(t, received, "1", "2", "3", "4")
	r.ack(subscription, received[0], received[2], received[3])
	r.nack(subscription, received[1])
	wantData(t, stream.take(3), "2", "3", "4")
}

func TestConformancePullHasOneBatchOutPerKey(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	r.publish(topic, "k", "1")
	first := r.pull(subscription, 1)
	r.setDeadline(subscription, 300, first...)
	r.publish(topic, "k", "2")
	r.publish(topic, "other", "a")
	other := r.pull(subscription, 1)
	wantData(t, other, "a")
	r.ack(subscription, other...)
	r.wantNothingToPull(subscription)
	r.ack(subscription, first...)
	wantData(t, r.pull(subscription, 1), "2")
}

func TestConformanceKeyStaysWithItsDeadStream(t *testing.T) {
	for name, c := range map[string]struct {
		release func(r *service, subscription string, held ...*pubsubpb.ReceivedMessage)
		want    []string
	}{
		"until acked":  {(*service).ack, []string{"2"}},
		"until nacked": {(*service).nack, []string{"1", "2"}},
		"until lapsed": {func(r *service, _ string, _ ...*pubsubpb.ReceivedMessage) { r.letPass(61 * time.Second) }, []string{"1", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := conformanceService(t)
			topic, subscription := r.newPair()
			r.publish(topic, "k", "1")
			first := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription, MaxOutstandingMessages: 1})
			held := first.take(1)
			first.kill()
			r.publish(topic, "k", "2")
			second := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
			second.wantQuiet()
			c.release(r, subscription, held...)
			wantData(t, second.take(len(c.want)), c.want...)
		})
	}
}

func TestConformanceFlowControl(t *testing.T) {
	for name, first := range map[string]*pubsubpb.StreamingPullRequest{
		"messages": {MaxOutstandingMessages: 2},
		"bytes":    {MaxOutstandingBytes: 15_000},
	} {
		t.Run(name, func(t *testing.T) {
			r := conformanceService(t)
			topic, subscription := r.newPair()
			for range 4 {
				r.publish(topic, "", strings.Repeat("x", 10_000))
			}
			first.Subscription = subscription
			stream := r.openStream(first)
			ids := ackIDsOf(stream.take(2))
			stream.wantQuiet()
			rig.Must(t, stream.rpc.Send(&pubsubpb.StreamingPullRequest{AckIds: ids[:1]}))
			stream.take(1)
			rig.Must(t, stream.rpc.Send(&pubsubpb.StreamingPullRequest{ModifyDeadlineAckIds: ids[1:], ModifyDeadlineSeconds: []int32{0}}))
			stream.take(1)
			stream.wantQuiet()
		})
	}
}

func TestConformanceStreamRules(t *testing.T) {
	r := conformanceService(t)
	_, subscription := r.newPair()
	for name, later := range map[string]*pubsubpb.StreamingPullRequest{
		"flow control again": {MaxOutstandingMessages: 1},
		"uneven deadlines":   {ModifyDeadlineSeconds: []int32{10}},
		"malformed ack ID":   {AckIds: []string{"nonsense"}},
		"long deadline":      {StreamAckDeadlineSeconds: 601},
	} {
		stream := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
		rig.Must(t, stream.rpc.Send(later))
		wantCode(t, name, <-stream.ended, codes.InvalidArgument)
	}
	short := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 9})
	wantCode(t, "short deadline", <-short.ended, codes.InvalidArgument)

	halfClosed := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	rig.Must(t, halfClosed.rpc.CloseSend())
	if err := <-halfClosed.ended; !errors.Is(err, io.EOF) {
		t.Errorf("after a half-close: got %v, want EOF", err)
	}

	orphan := r.openStream(&pubsubpb.StreamingPullRequest{Subscription: subscription})
	orphan.wantQuiet()
	rig.Must(t, r.subs.DeleteSubscription(r.ctx, &pubsubpb.DeleteSubscriptionRequest{Subscription: subscription}))
	wantCode(t, "deleted subscription", <-orphan.ended, codes.NotFound)
}

func TestConformanceStreamAnswersPings(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newPair()
	rpc, err := r.subs.StreamingPull(r.ctx)
	rig.Must(t, err)
	rig.Must(t, rpc.Send(&pubsubpb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 60, ProtocolVersion: 1}))
	rig.Must(t, rpc.Send(&pubsubpb.StreamingPullRequest{}))
	response, err := rpc.Recv()
	rig.Must(t, err)
	wantData(t, response.GetReceivedMessages())

	r.publish(topic, "k", "x")
	for len(response.GetReceivedMessages()) == 0 {
		response, err = rpc.Recv()
		rig.Must(t, err)
	}
	rig.Equal(t, "ordering is reported", response.GetSubscriptionProperties().GetMessageOrderingEnabled(), true)
}

func TestConformanceRetryPolicyDelaysRedelivery(t *testing.T) {
	for _, key := range []string{"", "k"} {
		r := conformanceService(t)
		topic := r.newTopic()
		subscription := r.newSubscription(&pubsubpb.Subscription{
			Topic: topic, EnableMessageOrdering: true, RetryPolicy: &pubsubpb.RetryPolicy{MinimumBackoff: durationpb.New(time.Minute)},
		})
		r.publish(topic, key, "x")
		r.nack(subscription, r.pull(subscription, 1)...)
		r.wantNothingToPull(subscription)
		r.letPass(time.Minute)
		wantData(t, r.pull(subscription, 1), "x")
	}
}

func TestConformanceDeadLetterPolicy(t *testing.T) {
	r := conformanceService(t)
	deadTopic, deadSubscription := r.newPair()
	topic := r.newTopic()
	subscription := r.newSubscription(&pubsubpb.Subscription{
		Topic: topic, EnableMessageOrdering: true, DeadLetterPolicy: &pubsubpb.DeadLetterPolicy{DeadLetterTopic: deadTopic},
	})
	r.publish(topic, "k", "poison")
	var received []*pubsubpb.ReceivedMessage
	for attempt := range int32(5) {
		received = r.pull(subscription, 1)
		rig.Equal(t, "attempt", received[0].GetDeliveryAttempt(), attempt+1)
		r.nack(subscription, received...)
	}
	letters := r.pull(deadSubscription, 1)
	wantData(t, letters, "poison")
	original, letter := received[0].GetMessage(), letters[0].GetMessage()
	rig.Equal(t, "the ID is new", letter.GetMessageId() != original.GetMessageId(), true)
	source := func(name string) string { return letter.GetAttributes()["CloudPubSubDeadLetterSource"+name] }
	rig.Equal(t, "count", source("DeliveryCount"), "5")
	rig.Equal(t, "source", "projects/"+source("SubscriptionProject")+"/subscriptions/"+source("Subscription"), subscription)
	published, err := time.Parse(time.RFC3339, source("TopicPublishTime"))
	rig.Must(t, err)
	rig.Equal(t, "publish time", published.UnixMilli(), original.GetPublishTime().AsTime().UnixMilli())

	r.publish(topic, "k", "next")
	wantData(t, r.pull(subscription, 1), "next")
}
