package topubsub

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/mapping"
	"github.com/topicferry/topicferry/mapping/iam"
)

// maxOrderChecked is how many of a topic's subscriptions are looked at, since each may take a call.
const maxOrderChecked = 100

// A watcher keeps a destination closed while its topic would keep nothing, or has a transform.
// It has a goroutine only during a look.
type watcher struct {
	*destination
	problems *route.Problems
	// looked lets the route show as running. A first look may wait long for its turn, and nothing is read until it ends.
	looked func()
	// These belong to look, of which one runs at a time. failures counts those in a row that left the destination closed.
	occasion route.Occasion
	failures int

	// checkingSchema is held while the schema of an open destination is read again.
	checkingSchema sync.Mutex
	// checkingOrder guards unordered, which has each subscription that was looked at.
	checkingOrder sync.Mutex
	unordered     map[string]bool
}

// watch has the destination's topic looked at until ctx ends. It returns at once.
func (d *destination) watch(ctx context.Context) {
	w := &watcher{destination: d, problems: d.route.NewProblems(), looked: d.route.DelayStart(), occasion: route.First, unordered: map[string]bool{}}
	d.publisher.mu.Lock()
	defer d.publisher.mu.Unlock()
	d.nextLook = time.AfterFunc(0, func() { w.look(ctx) })
	context.AfterFunc(ctx, func() {
		w.problems.Close()
		w.looked()
		d.publisher.mu.Lock()
		defer d.publisher.mu.Unlock()
		d.nextLook.Stop()
	})
}

// wentMissing closes the destination until it has been looked at again: a topic that is made anew has no subscription at first.
func (d *destination) wentMissing(why health.Problem) {
	d.open, d.whyClosed, d.missed = false, why, true
	if d.nextLook != nil && d.nextLook.Stop() { // otherwise a look is under way, and will see missed
		d.nextLook.Reset(0)
	}
}

func (w *watcher) look(ctx context.Context) {
	publisher := w.publisher
	publisher.mu.Lock()
	if w.missed {
		w.missed, w.occasion = false, route.Afresh
	}
	wasOpen := w.open
	publisher.mu.Unlock()
	look := publisher.services.NewLook(w.route, w.occasion)
	err := look.CheckTopic(ctx, w.PubSubTopic, w.Subscription, w.Route.PubSub.AcceptTransforms)
	if errors.Is(err, pubsub.ErrOnlyEchoes) {
		w.problems.Set("echoes", route.OnlyEchoesProblem(w.PubSubTopic))
		err = nil
	} else if err == nil {
		w.problems.Clear("echoes")
	}
	if err == nil && !wasOpen {
		w.checkSchema(ctx, look)
	}
	if ctx.Err() != nil {
		return
	}
	w.conclude(err)
	w.looked()
	// These can wait long for their turns, which must not delay the next look.
	if err == nil && wasOpen && w.checkingSchema.TryLock() {
		w.checkSchema(ctx, look)
		w.checkingSchema.Unlock()
	}
	if err == nil && w.Route.Ordering != mapping.OrderNone && w.checkingOrder.TryLock() {
		defer w.checkingOrder.Unlock()
		w.checkOrdering(ctx, look.ForWarnings())
	}
}

func (w *watcher) checkSchema(ctx context.Context, look route.Look) {
	if w.gate != nil {
		_ = w.gate.Look(look.AwaitTurn(ctx)) // the last view stays, and a partition that needs a newer one reports the error
	}
}

// conclude opens or closes the destination by the outcome of a look, and sets the time of the next.
func (w *watcher) conclude(err error) {
	transformed := errors.Is(err, pubsub.ErrTransformed)
	drops := transformed || errors.Is(err, pubsub.ErrKeepsNothing) || status.Code(err) == codes.NotFound
	if err == nil || drops && w.occasion == route.First {
		w.occasion = route.Again
	}
	wait := w.publisher.services.UntilNextInspection()

	w.publisher.mu.Lock()
	defer w.publisher.mu.Unlock()
	// An outage says nothing about the topic, and publishing reports it anyway.
	open := err == nil || w.open && !drops
	if open && !w.open {
		w.publisher.wake()
	} else if !open && w.open { // a listing that lags must not open it again
		w.occasion = route.Afresh
	}
	w.open = open && !w.missed
	if open {
		w.failures = 0
		w.problems.Clear("keeps")
	} else {
		w.whyClosed = route.PubSubProblem(err, w.PubSubTopic, "look at the topic", iam.Viewer)
		if transformed {
			w.whyClosed = route.TransformProblem(w.PubSubTopic)
		}
		w.failures++
		wait = w.route.Backoff.Delay(w.failures)
		w.problems.Set("keeps", w.whyClosed)
		w.route.CountRetry()
	}
	if w.missed {
		wait = 0
	}
	w.nextLook.Reset(wait)
}

// checkOrdering warns of subscriptions that throw away the order we keep. The setting never changes, so each is asked once.
// Those that our other commands make for a while feed no application.
func (w *watcher) checkOrdering(ctx context.Context, look route.Look) {
	subscriptions, all, err := look.SubscriptionsOf(ctx, w.PubSubTopic)
	if err != nil {
		return
	}
	unlisted := func(name string) bool { return !all && pubsub.ProjectOf(name) != pubsub.ProjectOf(w.PubSubTopic) }
	consumers := w.publisher.services.Config.ConsumerSubscriptions(w.Link.Link)
	subscriptions = slices.Concat(subscriptions[:min(len(subscriptions), maxOrderChecked)], lists.Filter(consumers, unlisted))
	for name, unordered := range w.unordered {
		if unlisted(name) && unordered { // only asking again shows that it has been replaced
			subscriptions = append(subscriptions, name)
			delete(w.unordered, name)
		} else if !unlisted(name) && !slices.Contains(subscriptions, name) {
			delete(w.unordered, name)
			w.problems.Clear(name)
		}
	}
	for _, name := range subscriptions {
		if _, checked := w.unordered[name]; checked || strings.HasPrefix(pubsub.ShortName(name), scratch.Prefix) {
			continue
		}
		subscription, err := look.Subscription(ctx, name)
		if err == nil && !subscription.GetEnableMessageOrdering() {
			w.unordered[name] = true
			w.problems.Set(name, route.UnorderedProblem(name))
			continue
		}
		w.problems.Clear(name)
		if err == nil || pubsub.CannotSee(err) {
			w.unordered[name] = false
		}
	}
}
