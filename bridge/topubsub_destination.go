package bridge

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
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping"
)

const (
	minPublishTimeout = 10 * time.Second
	maxPublishTimeout = 80 * time.Second
)

// A destination is the Pub/Sub end of a link. The publisher's lock guards what changes.
type destination struct {
	link
	outlet      *outlet
	encoder     *mapping.Encoder
	topicField  mem.Buffer
	deadLetters deadletter.Target
	// codec and gate are nil on a route without a schema.
	codec *schema.Codec
	gate  *schema.Gate

	// open says that the topic is not known to discard what it is given.
	open                   bool
	whyClosed              health.Problem
	missed                 chan struct{}
	timeout                time.Duration
	breaker, decodeBreaker breaker
	// lastAccepted is the number of the latest request that Pub/Sub took.
	lastAccepted uint64

	orderChecked map[string]bool // by subscription; only watch uses it
}

func newDestination(l link, o *outlet) *destination {
	bridge := o.publisher.bridge
	codec := bridge.schemas.Codec(l.Link)
	return &destination{
		link: l, outlet: o, timeout: minPublishTimeout, orderChecked: map[string]bool{}, missed: make(chan struct{}, 1),
		encoder:       mapping.NewEncoder(l.EncoderConfig(l.clusterID, l.topicID)),
		topicField:    mem.SliceBuffer(rawproto.AppendBytes(nil, 1, []byte(l.PubSubTopic))),
		deadLetters:   l.deadLetterTarget(),
		breaker:       breaker{limit: l.Route.DeadLetter.Breaker},
		decodeBreaker: breaker{limit: l.Route.DeadLetter.Breaker},
		codec:         codec, gate: codec.Gate(bridge.pubsub, l.PubSubTopic),
	}
}

// tookLong adapts the timeout, so that a slow network is not made slower by repeats.
func (d *destination) tookLong(elapsed time.Duration, timedOut bool) {
	if timedOut {
		d.timeout = min(max(d.timeout, 2*elapsed), maxPublishTimeout)
	} else if elapsed < d.timeout/16 {
		d.timeout = max(d.timeout-d.timeout/8, minPublishTimeout)
	}
}

// watch keeps the destination closed while its topic would keep nothing, or has a transform.
func (d *destination) watch(ctx context.Context, owner string) {
	publisher := d.outlet.publisher
	for failures := 0; ; {
		subscriptions, err := publisher.bridge.inspect(ctx, d.PubSubTopic, d.Subscription, d.Route.PubSub.AcceptTransforms)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errOnlyEchoes) {
			d.outlet.problems.set(owner+"echoes", health.Problem{State: health.Running, Where: d.PubSubTopic, Cause: err.Error(), Cure: keepsNothingCure})
			err = nil
		} else if err == nil {
			d.outlet.problems.clear(owner + "echoes")
		}
		if err == nil {
			d.checkOrdering(ctx, owner, subscriptions)
			_ = d.gate.Look(ctx) // the last view stays, and a partition that needs a newer one reports the error
		}
		publisher.mu.Lock()
		// An outage says nothing about the topic, and publishing reports it anyway.
		transformed := errors.Is(err, errTransformed)
		open := err == nil || d.open && !transformed && !errors.Is(err, errKeepsNothing) && status.Code(err) != codes.NotFound
		d.open = open && len(d.missed) == 0
		if transformed {
			d.whyClosed = transformProblem(d.PubSubTopic)
		} else if !open {
			d.whyClosed = pubsubProblem(err, d.PubSubTopic, "look at the topic", "roles/pubsub.viewer")
		}
		whyClosed := d.whyClosed
		publisher.mu.Unlock()
		publisher.bridge.fetcher.Wake()

		wait := publisher.bridge.inspections.untilNext()
		failures++
		if open {
			failures = 0
			d.outlet.problems.clear(owner + "keeps")
		} else {
			wait = d.outlet.retry.Delay(failures)
			d.outlet.problems.set(owner+"keeps", whyClosed)
			d.outlet.count(func(c *counts) { c.retries++ })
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
func (d *destination) checkOrdering(ctx context.Context, owner string, subscriptions []string) {
	if d.Route.Ordering == mapping.OrderNone {
		return
	}
	for name := range d.orderChecked {
		if !slices.Contains(subscriptions, name) {
			delete(d.orderChecked, name)
			d.outlet.problems.clear(owner + name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	client := pubsubpb.NewSubscriberClient(d.outlet.publisher.bridge.pubsub)
	for _, name := range subscriptions {
		if d.orderChecked[name] || strings.HasPrefix(pubsub.ShortName(name), scratch.Prefix) {
			continue
		}
		subscription, err := client.GetSubscription(pubsub.Routed(ctx, "subscription", name), &pubsubpb.GetSubscriptionRequest{Subscription: name})
		d.orderChecked[name] = err == nil || cannotSee(err)
		if err == nil && !subscription.GetEnableMessageOrdering() {
			d.outlet.problems.set(owner+name, unorderedProblem(name))
		}
	}
}

func unorderedProblem(subscription string) health.Problem {
	return health.Problem{
		State: health.Running, Where: subscription,
		Cause: "the route is ordered, but this subscription has message ordering off and delivers in any order",
		Cure:  "Replace it with one made with --enable-message-ordering; the setting cannot be changed. If order does not matter, set ordering: none.",
	}
}
