package topubsub

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	minPublishTimeout = 10 * time.Second
	maxPublishTimeout = 80 * time.Second
)

// A destination is the Pub/Sub end of a link. The publisher's lock guards what changes.
type destination struct {
	env.Link
	publisher   *Publisher
	route       *route.Route
	encoder     *mapping.Encoder
	topicField  mem.Buffer
	deadLetters deadletter.Target
	// codec and gate are nil on a route without a schema.
	codec *schema.Codec
	gate  *schema.Gate

	// open says that the topic is not known to discard what it is given.
	open      bool
	whyClosed health.Problem
	// missed asks watch to look again, after a publish has found no topic.
	missed                 chan struct{}
	timeout                time.Duration
	breaker, decodeBreaker route.Breaker
	// lastAccepted is the number of the latest request that Pub/Sub took.
	lastAccepted uint64

	orderChecked map[string]bool // by subscription; only watch uses it
}

func newDestination(p *Publisher, r *route.Route, l env.Link) *destination {
	codec := p.services.Schemas.Codec(l.Link)
	return &destination{
		Link: l, publisher: p, route: r, timeout: minPublishTimeout, orderChecked: map[string]bool{}, missed: make(chan struct{}, 1),
		encoder:       mapping.NewEncoder(l.Encoding()),
		topicField:    mem.SliceBuffer(rawproto.AppendBytes(nil, 1, []byte(l.PubSubTopic))),
		deadLetters:   route.DeadLetterTarget(l),
		breaker:       route.Breaker{Limit: l.Route.DeadLetter.Breaker},
		decodeBreaker: route.Breaker{Limit: l.Route.DeadLetter.Breaker},
		codec:         codec, gate: codec.Gate(p.services.PubSub, l.PubSubTopic),
	}
}

// adaptTimeout adapts the timeout, so that a slow network is not made slower by repeats.
func (d *destination) adaptTimeout(elapsed time.Duration, timedOut bool) {
	if timedOut {
		d.timeout = min(max(d.timeout, 2*elapsed), maxPublishTimeout)
	} else if elapsed < d.timeout/16 {
		d.timeout = max(d.timeout-d.timeout/8, minPublishTimeout)
	}
}

// watch keeps the destination closed while its topic would keep nothing, or has a transform.
func (d *destination) watch(ctx context.Context) {
	publisher, problems := d.publisher, d.route.NewProblems()
	defer problems.Close()
	for failures := 0; ; {
		subscriptions, err := publisher.services.Inspect(ctx, d.PubSubTopic, d.Subscription, d.Route.PubSub.AcceptTransforms)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, pubsub.ErrOnlyEchoes) {
			problems.Set("echoes", route.OnlyEchoesProblem(d.PubSubTopic))
			err = nil
		} else if err == nil {
			problems.Clear("echoes")
		}
		if err == nil {
			d.checkOrdering(ctx, problems, subscriptions)
			_ = d.gate.Look(ctx) // the last view stays, and a partition that needs a newer one reports the error
		}
		publisher.mu.Lock()
		// An outage says nothing about the topic, and publishing reports it anyway.
		transformed := errors.Is(err, pubsub.ErrTransformed)
		open := err == nil || d.open && !transformed && !errors.Is(err, pubsub.ErrKeepsNothing) && status.Code(err) != codes.NotFound
		d.open = open && len(d.missed) == 0
		if transformed {
			d.whyClosed = route.TransformProblem(d.PubSubTopic)
		} else if !open {
			d.whyClosed = route.PubSubProblem(err, d.PubSubTopic, "look at the topic", iam.Viewer)
		}
		whyClosed := d.whyClosed
		publisher.mu.Unlock()
		publisher.wake()

		wait := publisher.services.UntilNextInspection()
		failures++
		if open {
			failures = 0
			problems.Clear("keeps")
		} else {
			wait = d.route.Backoff.Delay(failures)
			problems.Set("keeps", whyClosed)
			d.route.CountRetry()
		}
		select {
		case <-ctx.Done():
			return
		case <-d.missed:
		case <-time.After(wait):
		}
	}
}

// wentMissing closes the destination until it has been looked at again: a topic that is made anew has no subscription at first.
func (d *destination) wentMissing(why health.Problem) {
	d.open, d.whyClosed = false, why
	select {
	case d.missed <- struct{}{}:
	default:
	}
}

// checkOrdering warns of subscriptions that throw away the order we keep. The setting never changes, so each is asked once.
// Those that our other commands make for a while feed no application.
func (d *destination) checkOrdering(ctx context.Context, problems *route.Problems, subscriptions []string) {
	if d.Route.Ordering == mapping.OrderNone {
		return
	}
	for name := range d.orderChecked {
		if !slices.Contains(subscriptions, name) {
			delete(d.orderChecked, name)
			problems.Clear(name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, route.InspectTimeout)
	defer cancel()
	client := pubsubpb.NewSubscriberClient(d.publisher.services.PubSub)
	for _, name := range subscriptions {
		if d.orderChecked[name] || strings.HasPrefix(pubsub.ShortName(name), scratch.Prefix) {
			continue
		}
		subscription, err := client.GetSubscription(pubsub.Routed(ctx, "subscription", name), &pubsubpb.GetSubscriptionRequest{Subscription: name})
		d.orderChecked[name] = err == nil || pubsub.CannotSee(err)
		if err == nil && !subscription.GetEnableMessageOrdering() {
			problems.Set(name, route.UnorderedProblem(name))
		}
	}
}
