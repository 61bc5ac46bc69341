package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	inspectTimeout = 10 * time.Second
	// inspectInterval keeps 200 routes on a few replicas within Pub/Sub's 6,000 admin calls a minute.
	inspectInterval = time.Minute
)

var (
	errKeepsNothing = errors.New("the topic has no subscription and no retention, so Pub/Sub would discard what it is sent")
	errOnlyEchoes   = errors.New("the topic has no retention and only the bridge's own subscription, so nobody can read the records from Kafka")
	errTransformed  = errors.New("it has a message transform")
)

const keepsNothingCure = "Create a subscription, or set message retention on the topic."

// inspections is what the routes share to tell whether Pub/Sub does as it seems to.
type inspections struct {
	interval         atomic.Int64 // tests put one in place of inspectInterval
	deadLetterTopics sync.Map     // *deadLetterLook by deadLetterUse
	streams          pullstream.Monitor
}

func (i *inspections) untilNext() time.Duration {
	interval := cmp.Or(time.Duration(i.interval.Load()), inspectInterval)
	return retry.Policy{Initial: interval, Max: interval}.Delay(1)
}

// inspect returns a topic's first subscriptions, or errKeepsNothing or errTransformed: Pub/Sub confirms
// publishes to such topics too. Where our rights do not let us see, the topic is taken to keep them.
func (b *Bridge) inspect(ctx context.Context, name, ownSubscription string, acceptTransforms bool) (subscriptions []string, err error) {
	topic, err := b.lookAtTopic(ctx, name)
	if err != nil && !cannotSee(err) {
		return nil, err
	} else if pubsub.HasTransform(topic) && !acceptTransforms {
		return nil, errTransformed
	}
	ctx, cancel := context.WithTimeout(pubsub.Routed(ctx, "topic", name), inspectTimeout)
	defer cancel()
	listed, err := pubsubpb.NewPublisherClient(b.pubsub).ListTopicSubscriptions(ctx, &pubsubpb.ListTopicSubscriptionsRequest{Topic: name, PageSize: 100})
	subscriptions = listed.GetSubscriptions()
	switch {
	case cannotSee(err):
		return nil, nil
	case err != nil || topic == nil || topic.GetMessageRetentionDuration().AsDuration() > 0 || listed.GetNextPageToken() != "":
		return subscriptions, err
	case len(subscriptions) == 0:
		return nil, errKeepsNothing
	case slices.Equal(subscriptions, []string{ownSubscription}):
		return subscriptions, errOnlyEchoes
	}
	return subscriptions, nil
}

func (b *Bridge) lookAtTopic(ctx context.Context, name string) (*pubsubpb.Topic, error) {
	ctx, cancel := context.WithTimeout(pubsub.Routed(ctx, "topic", name), inspectTimeout)
	defer cancel()
	return pubsubpb.NewPublisherClient(b.pubsub).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: name})
}

func cannotSee(err error) bool {
	return status.Code(err) == codes.PermissionDenied || status.Code(err) == codes.Unimplemented
}

func transformProblem(resource string) health.Problem {
	return health.Problem{
		State: health.Held, Where: resource,
		Cause: resource + " has a message transform, which can drop messages unseen or void the markers that stop loops",
		Cure: "Remove or disable the transform, or set pubsub.accept_transforms on the route and restart. " +
			"If it was added while the route ran, check with topicferry verify what passed before the bridge saw it.",
	}
}
