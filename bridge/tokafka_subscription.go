package bridge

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
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/mapping"
)

// leastAckDeadline is the shortest that a subscription can have.
const leastAckDeadline = 10 * time.Second

// A subscription is the Pub/Sub end of a link towards Kafka, with what is known of its settings. It outlives its sessions.
type subscription struct {
	link
	bridge *Bridge
	route  *route
	owner  string // prefixes its problems

	exactlyOnce atomic.Bool
	ownDeadline atomic.Int64 // its ack deadline; 0 until it has been seen

	// Only the goroutine that looks uses the rest.
	sessions     sync.WaitGroup
	stopSessions context.CancelFunc // nil while none runs
	misdirected  bool               // its delivery is not the route's
	wasHeld      bool               // by the settings that were last seen
	unseen       bool               // pushes are taken although Pub/Sub has never answered
}

// runSubscription moves a subscription's messages to Kafka until ctx ends, except while its settings hold it.
func runSubscription(ctx context.Context, b *Bridge, r *route, l link) {
	sub := &subscription{link: l, bridge: b, route: r, owner: "subscription " + l.Subscription + " "}
	sub.exactlyOnce.Store(l.Route.PubSub.ExactlyOnce)
	defer r.problems.forget(sub.owner)
	defer sub.stopReceiving()
	for faults := 0; ; {
		hold := sub.review(ctx)
		if ctx.Err() != nil {
			return
		}
		if hold != nil {
			r.problems.set(sub.owner+"hold", *hold)
			r.count(func(c *counts) { c.retries++ })
			sub.stopReceiving()
		} else {
			r.problems.clear(sub.owner + "hold")
			sub.startReceiving(ctx)
		}
		// Nothing but another look would tell of the cure.
		wait := b.inspections.untilNext()
		faults++
		if hold != nil || sub.misdirected || sub.unseen {
			wait = r.retry.Delay(faults)
		} else {
			faults = 0
		}
		if !retry.Sleep(ctx, wait) {
			return
		}
	}
}

func (s *subscription) startReceiving(ctx context.Context) {
	if s.stopSessions != nil {
		return
	}
	ctx, s.stopSessions = context.WithCancel(ctx)
	s.sessions.Go(func() {
		for ctx.Err() == nil {
			newSession(s).run(ctx)
		}
	})
}

// stopReceiving returns once the session has drained.
func (s *subscription) stopReceiving() {
	if s.stopSessions != nil {
		s.stopSessions()
		s.sessions.Wait()
		s.stopSessions = nil
	}
}

// review looks at the subscription and its topic, and returns why nothing may be received, if anything.
func (s *subscription) review(ctx context.Context) *health.Problem {
	hold, failure := s.findHold(ctx)
	switch {
	case failure == nil:
		s.unseen, s.wasHeld = false, hold != nil
		s.route.problems.clear(s.owner + "unseen")
		return hold
	case s.stopSessions != nil:
		return nil // a failure says nothing about the settings, and receiving reports an outage anyway
	case s.Route.Pushed() && s.PubSubTopic != "" && !s.wasHeld && !s.misdirected:
		s.unseen = true
		s.route.problems.set(s.owner+"unseen", health.Problem{
			State: health.Running, Where: s.Subscription, Cause: "the bridge cannot ask Pub/Sub for the subscription's settings, so it takes what is pushed without checking them",
			Cure: "Let it reach pubsub.endpoint with valid credentials, or run topicferry doctor from a machine that can, after every change to the subscription or its topic.",
		})
		return nil
	}
	return failure
}

// findHold returns a fault in the settings, or else the failure that hides them. What our rights hide is taken to be in order.
func (s *subscription) findHold(ctx context.Context) (hold, failure *health.Problem) {
	found, err := s.look(ctx)
	if err != nil && !cannotSee(err) {
		return nil, new(pubsubProblem(err, s.Subscription, "look at the subscription", "roles/pubsub.viewer"))
	}
	if hold := s.settleTopic(found.GetTopic()); hold != nil || s.Route.PubSub.AcceptTransforms {
		return hold, nil
	}
	if pubsub.HasTransform(found) {
		return new(transformProblem(s.Subscription)), nil
	}
	if found.GetTopic() == pubsub.DeletedTopic {
		return nil, nil // only its backlog is left
	}
	topic, err := s.bridge.lookAtTopic(ctx, s.PubSubTopic)
	if pubsub.HasTransform(topic) {
		return new(transformProblem(s.PubSubTopic)), nil
	} else if err != nil && !cannotSee(err) && status.Code(err) != codes.NotFound {
		return nil, new(pubsubProblem(err, s.PubSubTopic, "look at the topic", "roles/pubsub.viewer"))
	}
	return nil, nil
}

// ackDeadline is how long a message is ours where Pub/Sub goes by the subscription's setting, as it does for Pull and push.
func (s *subscription) ackDeadline() time.Duration {
	return min(max(time.Duration(s.ownDeadline.Load()), leastAckDeadline), s.bridge.config.PubSub.AckDeadline)
}

// look notes the subscription's settings and returns them. It reports a deleted topic, since such a subscription looks merely quiet.
func (s *subscription) look(ctx context.Context) (*pubsubpb.Subscription, error) {
	ctx, cancel := context.WithTimeout(pubsub.Routed(ctx, "subscription", s.Subscription), inspectTimeout)
	defer cancel()
	found, err := pubsubpb.NewSubscriberClient(s.bridge.pubsub).GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: s.Subscription})
	s.checkDelivery(found, err)
	if err != nil {
		return nil, err
	}
	s.exactlyOnce.Store(found.GetEnableExactlyOnceDelivery())
	s.ownDeadline.Store(int64(found.GetAckDeadlineSeconds()) * int64(time.Second))
	if !found.GetEnableMessageOrdering() && s.Route.Ordering != mapping.OrderNone {
		s.route.problems.set(s.owner+"ordering", unorderedProblem(s.Subscription))
	} else {
		s.route.problems.clear(s.owner + "ordering")
	}
	if found.GetTopic() == pubsub.DeletedTopic {
		s.route.problems.set(s.owner+"orphan", health.Problem{
			State: health.Held, Where: s.Subscription, Cause: "the subscription's topic was deleted, so it gets nothing new, even from a topic of the same name",
			Cure: "Once its backlog has been copied, delete the subscription and create it again on the topic.",
		})
	} else {
		s.route.problems.clear(s.owner + "orphan")
	}
	return found, nil
}

// checkDelivery reports a subscription whose messages cannot arrive. Unlike a puller, an endpoint would only see silence.
func (s *subscription) checkDelivery(found *pubsubpb.Subscription, err error) {
	problem := health.Problem{State: health.Held, Where: s.Subscription}
	switch {
	case status.Code(err) == codes.NotFound && s.Route.Pushed():
		problem.Cause, problem.Cure = "the subscription does not exist", "Run topicferry apply, which creates it."
	case err != nil:
		return
	case s.Route.Pushed():
		problem = s.pushProblem(found.GetPushConfig())
	case found.GetPushConfig().GetPushEndpoint() != "":
		problem.Cause = "the subscription pushes, but the route pulls"
		problem.Cure = "Give the route delivery: push, or stop the pushing, as topicferry apply does unless the route has pubsub.keep_settings."
	}
	s.misdirected = problem.Cause != "" && problem.State == health.Held
	if problem.Cause != "" {
		s.route.problems.set(s.owner+"delivery", problem)
	} else {
		s.route.problems.clear(s.owner + "delivery")
	}
}

// pushProblem has no cause if all is well. It never quotes the subscription's endpoint, which may hold a secret.
func (s *subscription) pushProblem(got *pubsubpb.PushConfig) health.Problem {
	want, token := s.bridge.config.Push, got.GetOidcToken()
	endpoint, audience := want.Endpoint(s.Subscription), want.AudienceOf(s.Subscription)
	problem := health.Problem{State: health.Held, Where: s.Subscription, Cure: fmt.Sprintf(
		"Make it push to %s as %s, for the audience %s, as topicferry apply does unless the route has pubsub.keep_settings. "+
			"To keep its settings, make push.url, push.service_account and push.audience agree with them, and restart.", endpoint, want.ServiceAccount, audience)}
	forUs := cmp.Or(token.GetAudience(), got.GetPushEndpoint()) == audience
	switch elsewhere := got.GetPushEndpoint() != endpoint; {
	case got.GetPushEndpoint() == "":
		problem.Cause = "the route has delivery: push, but the subscription does not push"
	case elsewhere && !forUs:
		problem.Cause = "the subscription does not push to " + endpoint
	case !strings.EqualFold(token.GetServiceAccountEmail(), want.ServiceAccount):
		problem.Cause = "the subscription does not push as " + want.ServiceAccount
	case !forUs:
		problem.Cause = "the subscription's tokens are not for the audience " + audience
	case elsewhere: // its requests pass if they get here
		problem.State, problem.Cause = health.Running, "the subscription pushes to an address other than "+endpoint
		problem.Cure = "Nothing, if a proxy brings its requests here with a path that ends in the subscription's full name. Otherwise run topicferry apply."
	}
	return problem
}

// settleTopic fixes the name of the topic, on which the markers that stop loops depend. No session runs before it has one.
func (s *subscription) settleTopic(actual string) *health.Problem {
	known := actual != "" && actual != pubsub.DeletedTopic
	switch {
	case s.PubSubTopic == "" && !known:
		return new(unknownTopicProblem(s.Subscription))
	case s.PubSubTopic == "":
		s.PubSubTopic = actual
	case known && !pubsub.MayBeOneResource(s.PubSubTopic, actual):
		return &health.Problem{
			State: health.Held, Where: s.Subscription, Cause: fmt.Sprintf("the subscription belongs to %s, not to %s", actual, s.PubSubTopic),
			Cure: "Correct the route's pubsub.topic or pubsub.subscription, and restart.",
		}
	}
	return nil
}

func unknownTopicProblem(subscription string) health.Problem {
	return health.Problem{
		State: health.Held, Where: subscription, Cause: "the route names no Pub/Sub topic, and the bridge cannot look up the subscription's",
		Cure: "Set the route's pubsub.topic and restart, or grant the bridge's identity roles/pubsub.viewer on the subscription.",
	}
}
