package pubsub

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

var billing = sandbox.SubscriptionName("billing")

func pulled(t *testing.T, count int) (*rig.Rig, []*pubsubpb.ReceivedMessage) {
	r := rig.New(t)
	r.PubSubTopic("orders")
	r.Subscription(billing, "orders")
	for range count {
		r.Publish("orders", &pubsubpb.PubsubMessage{Data: []byte("x")})
	}
	return r, r.Pull(billing, count)
}

func TestLeasesAreAckedInChunksAndTheRestReleasedAfterAnInterrupt(t *testing.T) {
	const acked, kept = AckIDsPerRequest + 1, 2
	r, received := pulled(t, acked+kept)
	var acks atomic.Int64
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == pubsubd.MethodAcknowledge {
			acks.Add(1)
		}
		return pubsubd.Fault{}
	})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	leases := KeepLeases(ctx, r.Subscriptions, billing, time.Minute)
	var ids []string
	for _, message := range leases.Add(received) {
		ids = append(ids, message.GetMessageId())
	}
	rig.Equal(t, "new among messages that came again", len(leases.Add(received)), 0)
	inTime, err := leases.Ack(ctx, ids[:acked])
	rig.Must(t, err)
	rig.Equal(t, "in time", inTime, true)
	rig.Equal(t, "requests", acks.Load(), 2)

	interrupt()
	if _, err := leases.Ack(ctx, ids[acked:]); err == nil {
		t.Error("it acked after the interrupt")
	}
	rig.Equal(t, "still leased", leases.Len(), kept)
	rig.Must(t, leases.Release(ctx))
	rig.Equal(t, "outstanding", r.PubSub.Outstanding(billing), 0)
	rig.Equal(t, "backlog", r.PubSub.Backlog(billing), kept)
}

func TestAFailureToRenewIsKept(t *testing.T) {
	r, received := pulled(t, 1)
	r.PubSub.Deny(billing, pubsubd.MethodModifyAckDeadline)
	leases := KeepLeases(t.Context(), r.Subscriptions, billing, time.Second)
	leases.Add(received)
	rig.Eventually(t, "a renewal fails", func() bool { return leases.Err() != nil })
	r.PubSub.Allow(billing, pubsubd.MethodModifyAckDeadline)
	rig.Must(t, leases.Release(t.Context()))
}
