package route

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// InspectTimeout bounds one look at a topic or a subscription.
	InspectTimeout = 10 * time.Second
	// inspectInterval keeps 200 routes on a few replicas within Pub/Sub's 6,000 admin calls a minute.
	inspectInterval = time.Minute
)

// The faults that Inspect finds.
var (
	ErrKeepsNothing = errors.New("the topic has no subscription and no retention, so Pub/Sub would discard what it is sent")
	ErrOnlyEchoes   = errors.New("the topic has no retention and only the bridge's own subscription, so nobody can read the records from Kafka")
	ErrTransformed  = errors.New("it has a message transform")
)

// KeepsNothingCure mends ErrKeepsNothing and ErrOnlyEchoes.
const KeepsNothingCure = "Create a subscription, or set message retention on the topic."

// UntilNextInspection is the time until the next look at Pub/Sub's settings, with jitter so that routes drift apart.
func (s *Services) UntilNextInspection() time.Duration {
	interval := cmp.Or(time.Duration(s.InspectEvery.Load()), inspectInterval)
	return retry.Policy{Initial: interval, Max: interval}.Delay(1)
}

// Inspect returns a topic's first subscriptions, or ErrKeepsNothing or ErrTransformed: Pub/Sub confirms
// publishes to such topics too. Where our rights do not let us see, the topic is taken to keep them.
func (s *Services) Inspect(ctx context.Context, name, ownSubscription string, acceptTransforms bool) (subscriptions []string, err error) {
	topic, err := s.LookAtTopic(ctx, name)
	if err != nil && !CannotSee(err) {
		return nil, err
	} else if pubsub.HasTransform(topic) && !acceptTransforms {
		return nil, ErrTransformed
	}
	ctx, cancel := context.WithTimeout(pubsub.Routed(ctx, "topic", name), InspectTimeout)
	defer cancel()
	listed, err := pubsubpb.NewPublisherClient(s.PubSub).ListTopicSubscriptions(ctx, &pubsubpb.ListTopicSubscriptionsRequest{Topic: name, PageSize: 100})
	subscriptions = listed.GetSubscriptions()
	switch {
	case CannotSee(err):
		return nil, nil
	case err != nil || topic == nil || topic.GetMessageRetentionDuration().AsDuration() > 0 || listed.GetNextPageToken() != "":
		return subscriptions, err
	case len(subscriptions) == 0:
		return nil, ErrKeepsNothing
	case slices.Equal(subscriptions, []string{ownSubscription}):
		return subscriptions, ErrOnlyEchoes
	}
	return subscriptions, nil
}

// LookAtTopic returns a Pub/Sub topic's settings.
func (s *Services) LookAtTopic(ctx context.Context, name string) (*pubsubpb.Topic, error) {
	ctx, cancel := context.WithTimeout(pubsub.Routed(ctx, "topic", name), InspectTimeout)
	defer cancel()
	return pubsubpb.NewPublisherClient(s.PubSub).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: name})
}

// CannotSee reports that the bridge's rights, or the server, do not allow a look.
func CannotSee(err error) bool {
	return status.Code(err) == codes.PermissionDenied || status.Code(err) == codes.Unimplemented
}

// TransformProblem holds a route for a topic or subscription with a message transform.
func TransformProblem(resource string) health.Problem {
	return health.Problem{
		State: health.Held, Where: resource,
		Cause: resource + " has a message transform, which can drop messages unseen or void the markers that stop loops",
		Cure: "Remove or disable the transform, or set pubsub.accept_transforms on the route and restart. " +
			"If it was added while the route ran, check with topicferry verify what passed before the bridge saw it.",
	}
}

// UnorderedProblem warns of a subscription that throws away the order which the route keeps.
func UnorderedProblem(subscription string) health.Problem {
	return health.Problem{
		State: health.Running, Where: subscription,
		Cause: "the route is ordered, but this subscription has message ordering off and delivers in any order",
		Cure:  "Replace it with one made with --enable-message-ordering; the setting cannot be changed. If order does not matter, set ordering: none.",
	}
}

// UnknownTopicProblem holds a route that cannot learn its subscription's topic.
func UnknownTopicProblem(subscription string) health.Problem {
	return health.Problem{
		State: health.Held, Where: subscription, Cause: "the route names no Pub/Sub topic, and the bridge cannot look up the subscription's",
		Cure: "Set the route's pubsub.topic and restart, or grant the bridge's identity roles/pubsub.viewer on the subscription.",
	}
}
