package pubsubd_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2/apierror"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	invalidAckID   = "PERMANENT_FAILURE_INVALID_ACK_ID"
	unorderedAckID = "TRANSIENT_FAILURE_UNORDERED_ACK_ID"
)

func (r *service) newExactlyOncePair() (topic, subscription string) {
	r.t.Helper()
	topic = r.newTopic()
	return topic, r.newSubscription(&pubsubpb.Subscription{Topic: topic, EnableMessageOrdering: true, EnableExactlyOnceDelivery: true})
}

func (r *service) tryAck(subscription string, received ...*pubsubpb.ReceivedMessage) error {
	return r.subs.Acknowledge(r.ctx, &pubsubpb.AcknowledgeRequest{Subscription: subscription, AckIds: ackIDsOf(received)}, noRetry)
}

// wantFailures reads an error as Google's client does.
func wantFailures(t *testing.T, err error, reason string, failed ...*pubsubpb.ReceivedMessage) {
	t.Helper()
	want := map[string]string{}
	for _, id := range ackIDsOf(failed) {
		want[id] = reason
	}
	if refusal, ok := apierror.FromError(err); !ok || !maps.Equal(refusal.Metadata(), want) {
		t.Errorf("got %v, want %s for %q", err, reason, dataOf(failed))
	}
}

func TestConformanceExactlyOnceNamesLateAckIDs(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newExactlyOncePair()
	r.publish(topic, "", "x")
	late := r.pull(subscription, 1)[0]
	r.letPass(61 * time.Second)
	fresh := r.pull(subscription, 1)[0]

	wantFailures(t, r.subs.ModifyAckDeadline(r.ctx, &pubsubpb.ModifyAckDeadlineRequest{
		Subscription: subscription, AckIds: []string{late.GetAckId(), fresh.GetAckId()}, AckDeadlineSeconds: 60,
	}), invalidAckID, late)
	err := r.tryAck(subscription, late, fresh)
	wantCode(t, "late ack", err, codes.InvalidArgument)
	wantFailures(t, err, invalidAckID, late)
	r.ack(subscription, fresh) // twice is no error
	r.letPass(61 * time.Second)
	r.wantNothingToPull(subscription)
}

func TestConformanceStreamReportsExactlyOnce(t *testing.T) {
	r := conformanceService(t)
	topic, subscription := r.newExactlyOncePair()
	r.publish(topic, "k", "x")
	rpc, err := r.subs.StreamingPull(r.ctx)
	rig.Must(t, err)
	rig.Must(t, rpc.Send(&pubsubpb.StreamingPullRequest{Subscription: subscription, StreamAckDeadlineSeconds: 60}))
	response, err := rpc.Recv()
	rig.Must(t, err)
	rig.Equal(t, "exactly-once is reported", response.GetSubscriptionProperties().GetExactlyOnceDeliveryEnabled(), true)
}

// Not a conformance test, since the real service may hand out one message of a key at a time.
func TestExactlyOnceConfirmsOnlyAcksThatAreFinal(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newExactlyOncePair()
	r.publish(topic, "k", "1", "2", "3", "4")
	first := r.pull(subscription, 4)
	wantFailures(t, r.tryAck(subscription, first[2], first[0]), unorderedAckID, first[2])
	r.nack(subscription, first[1])
	wantFailures(t, r.tryAck(subscription, first[2:]...), invalidAckID, first[2:]...)

	second := r.pull(subscription, 3)
	wantData(t, second, "2", "3", "4")
	r.nack(subscription, second...)
	third := r.pull(subscription, 3)
	slices.Reverse(third)
	rig.Must(t, r.tryAck(subscription, third...))
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 0)
	rig.Equal(t, "violations", r.server.ViolationCount(), 0)
}

func TestGooglesClientReadsAckResults(t *testing.T) {
	t.Parallel()
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newExactlyOncePair()
	r.publish(topic, "k", "x")
	var failedOnce sync.Map
	r.server.FailAckIDs(func(call pubsubd.Call, ackID string) bool {
		if call.Method != pubsubd.MethodAcknowledge {
			return false
		}
		_, before := failedOnce.LoadOrStore(ackID, true)
		return !before
	})
	client, err := pubsub.NewClient(r.ctx, "test", option.WithGRPCConn(r.conn), option.WithoutAuthentication())
	rig.Must(t, err)
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var results []pubsub.AcknowledgeStatus
	rig.Must(t, client.Subscriber(subscription).Receive(ctx, func(_ context.Context, message *pubsub.Message) {
		if len(results) == 0 {
			r.server.ExpireLeases(subscription)
		}
		result, _ := message.AckWithResult().Get(r.ctx)
		results = append(results, result)
		if len(results) == 2 {
			stop()
		}
	}))
	if want := []pubsub.AcknowledgeStatus{pubsub.AcknowledgeStatusInvalidAckID, pubsub.AcknowledgeStatusSuccess}; !slices.Equal(results, want) {
		t.Errorf("got the results %v, want %v", results, want)
	}
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 0)
}

func TestTransientAckFailureSparesTheOtherIDs(t *testing.T) {
	r := sandboxService(t, pubsubd.Options{})
	topic, subscription := r.newExactlyOncePair()
	r.publish(topic, "", "a", "b")
	received := r.pull(subscription, 2)
	r.server.FailAckIDs(func(_ pubsubd.Call, ackID string) bool { return ackID == received[0].GetAckId() })
	wantFailures(t, r.tryAck(subscription, received...), "TRANSIENT_FAILURE_SERVICE_UNAVAILABLE", received[0])
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 1)
	r.server.FailAckIDs(nil)
	rig.Must(t, r.tryAck(subscription, received...))
	rig.Equal(t, "backlog", r.server.Backlog(subscription), 0)
}
