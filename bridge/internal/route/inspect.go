package route

import (
	"cmp"
	"context"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	// inspectTimeout bounds one call about Pub/Sub's settings.
	inspectTimeout  = 10 * time.Second
	inspectInterval = time.Minute
)

// An inspector is what the looks of all links share. The zero value is ready.
type inspector struct {
	ration ration

	mu        sync.Mutex
	projects  map[string]*project
	nextRound time.Time
}

// UntilNextInspection is the time until all links look at Pub/Sub's settings again. They do so together, to share a listing.
func (s *Services) UntilNextInspection() time.Duration {
	interval, in := cmp.Or(time.Duration(s.InspectEvery.Load()), inspectInterval), &s.inspector
	in.mu.Lock()
	defer in.mu.Unlock()
	if wait := time.Until(in.nextRound); wait <= 0 || wait > interval {
		in.nextRound = time.Now().Add(retry.Policy{Initial: interval, Max: interval}.Delay(1))
	}
	return time.Until(in.nextRound)
}

// An Occasion is why a link looks at its settings.
type Occasion int

const (
	// First is for a link that has had no answer yet.
	First Occasion = iota
	// Again is for the later looks, whether the link runs or is held.
	Again
	// Afresh trusts no listing. It is for a topic that has changed or gone, which a listing may still show as it was.
	Afresh
)

// A Look reads topics and subscriptions as they were at its beginning or later. It takes them from a listing of their
// project where many links ask at once, and otherwise makes calls of its own, which wait for their turns.
type Look struct {
	services *Services
	conn     rationedConn
	began    time.Time
	afresh   bool
}

// NewLook begins a look for a route, which is nil for a dead letter.
func (s *Services) NewLook(r *Route, occasion Occasion) Look {
	l := Look{services: s, conn: rationedConn{s.PubSub, &s.inspector.ration, toGuard, r}, began: time.Now(), afresh: occasion == Afresh}
	if occasion == First {
		l.conn.need = toStart
	}
	return l
}

// ForWarnings returns the same look, whose calls let all others go first.
func (l Look) ForWarnings() Look {
	l.conn.need = toWarn
	return l
}

// RationedPubSub is for other readers of a route's settings, so that they too keep to the admin quota.
func (s *Services) RationedPubSub(r *Route) grpc.ClientConnInterface {
	return rationedConn{s.PubSub, &s.inspector.ration, toGuard, r}
}

// AwaitTurn returns a context in which calls through RationedPubSub do not wait, for a reader that sets its own deadline.
func (l Look) AwaitTurn(ctx context.Context) context.Context {
	_ = l.conn.ration.await(ctx, l.conn.need, l.conn.route) // fails only if ctx has ended, as the calls will find
	return context.WithValue(ctx, turnKey{}, &turn{need: l.conn.need})
}

// Topic returns a topic's settings, which the caller must not change.
func (l Look) Topic(ctx context.Context, name string) (*pubsubpb.Topic, error) {
	return l.services.projectOf(name).topics.get(ctx, l, name, func() (*pubsubpb.Topic, error) {
		return pubsubpb.NewPublisherClient(l.conn).GetTopic(pubsub.Routed(ctx, "topic", name), &pubsubpb.GetTopicRequest{Topic: name})
	})
}

// Subscription returns a subscription's settings, which the caller must not change.
func (l Look) Subscription(ctx context.Context, name string) (*pubsubpb.Subscription, error) {
	return l.services.projectOf(name).subscriptions.get(ctx, l, name, func() (*pubsubpb.Subscription, error) {
		return pubsubpb.NewSubscriberClient(l.conn).GetSubscription(pubsub.Routed(ctx, "subscription", name), &pubsubpb.GetSubscriptionRequest{Subscription: name})
	})
}

// SubscriptionsOf returns the names of a topic's subscriptions. Unless it reports all, it leaves out those of other projects.
func (l Look) SubscriptionsOf(ctx context.Context, topic string) (names []string, all bool, err error) {
	listed, err := l.services.projectOf(topic).subscriptions.share(ctx, l, topic)
	if err != nil {
		return nil, false, err
	} else if listed != nil {
		return listed.attached[pubsub.ShortName(topic)], false, nil
	}
	names, err = l.allSubscriptionsOf(ctx, topic)
	return names, true, err
}

func (l Look) allSubscriptionsOf(ctx context.Context, topic string) ([]string, error) {
	return pubsub.SubscriptionsOf(pubsub.Routed(ctx, "topic", topic), pubsubpb.NewPublisherClient(l.conn), topic)
}

// CheckTopic returns pubsub.Audience's error if a topic can drop a record. What we may not see is taken to be in order.
func (l Look) CheckTopic(ctx context.Context, name, ownSubscription string, acceptTransforms bool) error {
	topic, err := l.Topic(ctx, name)
	if pubsub.CannotSee(err) {
		return nil
	}
	if err := cmp.Or(err, pubsub.CheckTransforms(name, topic, acceptTransforms)); err != nil || pubsub.Retains(topic) {
		return err
	}
	readers, all, err := l.SubscriptionsOf(ctx, name)
	if err == nil && !all && pubsub.CheckReaders(name, readers, ownSubscription) != nil {
		readers, err = l.allSubscriptionsOf(ctx, name) // another project may have one
	}
	if pubsub.CannotSee(err) {
		return nil
	}
	return cmp.Or(err, pubsub.CheckReaders(name, readers, ownSubscription))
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
