package route

import (
	"cmp"
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	// InspectTimeout bounds one look at a topic or a subscription.
	InspectTimeout = 10 * time.Second
	// inspectInterval keeps 200 routes on a few replicas within Pub/Sub's 6,000 admin calls a minute.
	inspectInterval = time.Minute
	// maxInspected is how many of a topic's subscriptions are looked at, since each takes a call.
	maxInspected = 100
)

// UntilNextInspection is the time until the next look at Pub/Sub's settings, with jitter so that routes drift apart.
func (s *Services) UntilNextInspection() time.Duration {
	interval := cmp.Or(time.Duration(s.InspectEvery.Load()), inspectInterval)
	return retry.Policy{Initial: interval, Max: interval}.Delay(1)
}

// Inspect returns a topic's first subscriptions, and pubsub.Audience's error if the topic can drop a record.
func (s *Services) Inspect(ctx context.Context, name, ownSubscription string, acceptTransforms bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*InspectTimeout)
	defer cancel()
	subscriptions, err := pubsub.Audience(ctx, pubsubpb.NewPublisherClient(s.PubSub), name, ownSubscription, acceptTransforms)
	return subscriptions[:min(len(subscriptions), maxInspected)], err
}

const keepsNothingCure = "Create a subscription, or set message retention on the topic."

// OnlyEchoesProblem warns of a topic whose records nobody but the bridge will get.
func OnlyEchoesProblem(topic string) health.Problem {
	return health.Problem{
		State: health.Running, Where: topic, Cure: keepsNothingCure,
		Cause: "the topic has no retention and only the bridge's own subscription, so nobody can read the records from Kafka",
	}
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
		Cure: "Set the route's pubsub.topic and restart, or grant the bridge's identity " + iam.Viewer + " on the subscription.",
	}
}
