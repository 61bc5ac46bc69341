package retry_test

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAConnectionWaitsOnlyForWhatItHasMade(t *testing.T) {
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
