// Package tokafka is the direction from Pub/Sub to Kafka. docs/internals/engine.md follows a message through it.
//
// Each subscription has one lock, pipeline.mu, which guards its writers, its streams and its push requests.
// Locks are taken in this order: the push server's; then pipeline.mu; then a route's rate limit or an acker's own; then the budget's,
// a route's counts or its problems, under which no other is taken.
package tokafka

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/bridge/internal/tokafka/push"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/mapping"
	"github.com/topicferry/topicferry/mapping/iam"
)

// leastAckDeadline is the shortest that a subscription can have.
const leastAckDeadline = 10 * time.Second

// A worker is what every part of one subscription's work needs. Nothing in it changes while a pipeline runs.
type worker struct {
	services   *route.Services
	budget     *Budget
	pushServer *push.Server // nil if no route is pushed
	route      *route.Route
	link       env.Link
}

// A subscription is the Pub/Sub end of a link towards Kafka, with what is known of its settings. It outlives its pipelines.
type subscription struct {
	*worker
	problems *route.Problems

	exactlyOnce atomic.Bool
	ownDeadline atomic.Int64 // its ack deadline; 0 until it has been seen

	// Only Run's goroutine uses the rest.
	pipelines    sync.WaitGroup
	stopPipeline context.CancelFunc // nil while none runs
	misdirected  bool               // the subscription pushes and the route pulls, or it pushes elsewhere
	answered     bool               // a look has found the settings, or that there are none
	wasHeld      bool               // the settings that were last seen held the route
	wasStopped   bool               // and it had been running, so a listing that lags must not let it go on
	unseen       bool               // pushes are taken although Pub/Sub has never answered
}

// Run moves a subscription's messages to Kafka until ctx ends, except while its settings hold it.
func Run(ctx context.Context, services *route.Services, budget *Budget, pushServer *push.Server, r *route.Route, l env.Link) {
	sub := &subscription{worker: &worker{services, budget, pushServer, r, l}, problems: r.NewProblems()}
	sub.exactlyOnce.Store(r.Config.PubSub.ExactlyOnce)
	defer sub.problems.Close()
	defer sub.stopReceiving()
	for faults := 0; ; {
		hold := sub.review(ctx)
		if ctx.Err() != nil {
			return
		}
		if hold != nil {
			sub.problems.Set("hold", *hold)
			r.CountRetry()
			sub.stopReceiving()
		} else {
			sub.problems.Clear("hold")
			sub.startReceiving(ctx)
		}
		// Only another look can show that a fault has been mended, so look sooner while there is one.
		wait := services.UntilNextInspection()
		faults++
		if hold != nil || sub.misdirected || sub.unseen {
			wait = r.Backoff.Delay(faults)
		} else {
			faults = 0
		}
		if !retry.Sleep(ctx, wait) {
			return
		}
	}
}

func (s *subscription) startReceiving(ctx context.Context) {
	if s.stopPipeline != nil {
		return
	}
	ctx, s.stopPipeline = context.WithCancel(ctx)
	s.pipelines.Go(func() {
		for ctx.Err() == nil {
			newPipeline(s).run(ctx)
		}
	})
}

// stopReceiving returns once the pipeline has drained.
func (s *subscription) stopReceiving() {
	if s.stopPipeline != nil {
		s.stopPipeline()
		s.pipelines.Wait()
		s.stopPipeline = nil
	}
}

// review looks at the subscription and its topic, and returns why nothing may be received, if anything.
func (s *subscription) review(ctx context.Context) *health.Problem {
	hold, failure := s.findHold(ctx)
	switch {
	case failure == nil:
		s.answered, s.unseen, s.wasHeld = true, false, hold != nil
		s.wasStopped = s.wasHeld && (s.wasStopped || s.stopPipeline != nil)
		s.problems.Clear("unseen")
		return hold
	case s.stopPipeline != nil:
		return nil // a failure says nothing about the settings, and receiving reports an outage anyway
	case s.route.Config.Pushed() && s.link.PubSubTopic != "" && !s.wasHeld && !s.misdirected:
		s.unseen = true
		s.problems.Set("unseen", health.Problem{
			State: health.Running, Where: s.link.Subscription, Cause: "the bridge cannot ask Pub/Sub for the subscription's settings, so it takes what is pushed without checking them",
			Cure: "Let it reach pubsub.endpoint with valid credentials, or run topicferry doctor from a machine that can, after every change to the subscription or its topic.",
		})
		return nil
	}
	return failure
}

// findHold returns a fault in the settings, or else the failure that kept it from seeing them.
// Settings that our rights do not let us see are taken to be in order.
func (s *subscription) findHold(ctx context.Context) (hold, failure *health.Problem) {
	occasion := route.First
	if s.wasStopped {
		occasion = route.Afresh
	} else if s.answered {
		occasion = route.Again
	}
	look := s.services.NewLook(s.route, occasion)
	found, err := s.look(ctx, look)
	s.answered = s.answered || status.Code(err) == codes.NotFound
	if err != nil && !pubsub.CannotSee(err) {
		return nil, new(route.PubSubProblem(err, s.link.Subscription, "look at the subscription", iam.Viewer))
	}
	if hold := s.fixTopic(found.GetTopic()); hold != nil || s.route.Config.PubSub.AcceptTransforms {
		return hold, nil
	}
	if pubsub.HasTransform(found) {
		return new(route.TransformProblem(s.link.Subscription)), nil
	}
	if found.GetTopic() == pubsub.DeletedTopic {
		return nil, nil // only its backlog is left
	}
	topic, err := look.Topic(ctx, s.link.PubSubTopic)
	if pubsub.HasTransform(topic) {
		return new(route.TransformProblem(s.link.PubSubTopic)), nil
	} else if err != nil && !pubsub.CannotSee(err) && status.Code(err) != codes.NotFound {
		return nil, new(route.PubSubProblem(err, s.link.PubSubTopic, "look at the topic", iam.Viewer))
	}
	return nil, nil
}

// ackDeadline is how long a message is ours where Pub/Sub goes by the subscription's setting, as it does for Pull and push.
func (s *subscription) ackDeadline() time.Duration {
	return min(max(time.Duration(s.ownDeadline.Load()), leastAckDeadline), s.services.Config.PubSub.AckDeadline)
}

// look notes the subscription's settings and returns them. It reports a deleted topic, since such a subscription looks merely quiet.
func (s *subscription) look(ctx context.Context, look route.Look) (*pubsubpb.Subscription, error) {
	found, err := look.Subscription(ctx, s.link.Subscription)
	s.checkDelivery(found, err)
	if err != nil {
		return nil, err
	}
	s.exactlyOnce.Store(found.GetEnableExactlyOnceDelivery())
	s.ownDeadline.Store(int64(found.GetAckDeadlineSeconds()) * int64(time.Second))
	if !found.GetEnableMessageOrdering() && s.route.Config.Ordering != mapping.OrderNone {
		s.problems.Set("ordering", route.UnorderedProblem(s.link.Subscription))
	} else {
		s.problems.Clear("ordering")
	}
	if found.GetTopic() == pubsub.DeletedTopic {
		s.problems.Set("orphan", health.Problem{
			State: health.Held, Where: s.link.Subscription, Cause: "the subscription's topic was deleted, so it gets nothing new, even from a topic of the same name",
			Cure: "Once its backlog has been copied, delete the subscription and create it again on the topic.",
		})
	} else {
		s.problems.Clear("orphan")
	}
	return found, nil
}

// checkDelivery reports a subscription whose messages cannot arrive. Unlike a puller, an endpoint would only see silence.
func (s *subscription) checkDelivery(found *pubsubpb.Subscription, err error) {
	fault := health.Problem{State: health.Held, Where: s.link.Subscription}
	switch {
	case status.Code(err) == codes.NotFound && s.route.Config.Pushed():
		fault.Cause, fault.Cure = "the subscription does not exist", "Run topicferry apply, which creates it."
	case err != nil:
		return
	case s.route.Config.Pushed():
		fault = s.pushProblem(found.GetPushConfig())
	case found.GetPushConfig().GetPushEndpoint() != "":
		fault.Cause = "the subscription pushes, but the route pulls"
		fault.Cure = "Give the route delivery: push, or stop the pushing, as topicferry apply does unless the route has pubsub.keep_settings."
	}
	s.misdirected = fault.Cause != "" && fault.State == health.Held
	if fault.Cause != "" {
		s.problems.Set("delivery", fault)
	} else {
		s.problems.Clear("delivery")
	}
}

// pushProblem has no cause if all is well. It never quotes the subscription's endpoint, which may hold a secret.
func (s *subscription) pushProblem(got *pubsubpb.PushConfig) health.Problem {
	want, token := s.services.Config.Push, got.GetOidcToken()
	endpoint, audience := want.Endpoint(s.link.Subscription), want.AudienceOf(s.link.Subscription)
	fault := health.Problem{State: health.Held, Where: s.link.Subscription, Cure: fmt.Sprintf(
		"Make it push to %s as %s, for the audience %s, as topicferry apply does unless the route has pubsub.keep_settings. "+
			"To keep its settings, make push.url, push.service_account and push.audience agree with them, and restart.", endpoint, want.ServiceAccount, audience)}
	forUs := cmp.Or(token.GetAudience(), got.GetPushEndpoint()) == audience
	switch elsewhere := got.GetPushEndpoint() != endpoint; {
	case got.GetPushEndpoint() == "":
		fault.Cause = "the route has delivery: push, but the subscription does not push"
	case elsewhere && !forUs:
		fault.Cause = "the subscription does not push to " + endpoint
	case !strings.EqualFold(token.GetServiceAccountEmail(), want.ServiceAccount):
		fault.Cause = "the subscription does not push as " + want.ServiceAccount
	case !forUs:
		fault.Cause = "the subscription's tokens are not for the audience " + audience
	case elsewhere: // its requests pass if they get here
		fault.State, fault.Cause = health.Running, "the subscription pushes to an address other than "+endpoint
		fault.Cure = "Nothing, if a proxy brings its requests here with a path that ends in the subscription's full name. Otherwise run topicferry apply."
	}
	return fault
}

// fixTopic checks the subscription's topic against the route's, or adopts it if the route names none.
// The markers that stop loops depend on that name, so no pipeline runs before it is known.
func (s *subscription) fixTopic(actual string) *health.Problem {
	topic, err := env.SubscribedTopic(s.link.Link, actual)
	if wrong := problem.As(err); wrong != nil {
		return &health.Problem{
			State: health.Held, Where: s.link.Subscription, Cause: wrong.Cause,
			Cure: "Correct the route's pubsub.topic or pubsub.subscription, and restart.",
		}
	} else if err != nil {
		return new(route.UnknownTopicProblem(s.link.Subscription))
	}
	if s.link.PubSubTopic == "" { // a running pipeline reads the field, so it is written only once
		s.link.PubSubTopic = topic
	}
	return nil
}
