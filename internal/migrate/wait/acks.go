package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	owner = "wait"
	// mostLooks bounds the snapshots of one subscription, since each is billed by its backlog.
	mostLooks           = 8
	subscriptionsAtOnce = 16
)

// A backlog is what is known of one of the bridge's subscriptions.
type backlog struct {
	env.Link
	leg  *Leg
	live *pubsubpb.Subscription
	// oldest is what the last snapshot told, at seenAt by our clock. It is zero for a backlog that is too old for one.
	oldest, seenAt time.Time
	acked          bool
	err, undeleted error
}

func (b *backlog) isOpen() bool { return !b.acked && (b.err == nil || env.MayPass(b.err)) }

// awaitAcks waits towards Kafka, until snapshots show that the bridge has acked all that has been published by now.
func (w *waiter) awaitAcks(ctx context.Context) {
	backlogs := w.findBacklogs(ctx)
	if len(backlogs) == 0 {
		return
	}
	w.subscriptionsLeft.Store(int64(len(backlogs)))
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	// This removes what a killed run has left. It needs rights that the wait does not.
	sweeping.Go(func() { _, _ = scratch.Sweep(ctx, w.env.PubSub, w.env.Config.PubSub.Project) })

	call, err := w.readClock(ctx, backlogs[0].live.GetTopic())
	if err != nil {
		for _, b := range backlogs {
			b.leg.fail(ctx, fmt.Errorf("read Pub/Sub's clock: %w", err))
		}
		return
	}
	began := time.Now()
	shown := max(call.Shown.Sub(began), time.Millisecond)
	looks := schedule(shown, w.deadline.Sub(began))
	w.announce(looks, backlogs)
	open := backlogs
	for _, after := range looks {
		if len(open) == 0 || !retry.Sleep(ctx, time.Until(began.Add(after))) {
			break
		}
		each(open, func(b *backlog) { w.look(ctx, b, call) })
		open = lists.Filter(open, (*backlog).isOpen)
		w.subscriptionsLeft.Store(int64(len(open)))
		if time.Now().After(w.deadline) {
			break
		}
	}
	for _, b := range backlogs {
		w.judge(ctx, b, call, shown)
		w.warnOfLeftover(b.undeleted)
	}
}

// announce tells of the snapshots and their price, unless the only one is due before anyone could act on that.
func (w *waiter) announce(looks []time.Duration, backlogs []*backlog) {
	subject := "each of " + units.Count(len(backlogs), "subscription")
	if len(backlogs) == 1 {
		subject = pubsub.ShortName(backlogs[0].Subscription)
	}
	first := units.Span(max(looks[0], time.Second))
	if len(looks) > 1 {
		w.notify("Up to %d snapshots of %s will show how far the bridge has got, the first in %s: %s.", len(looks), subject, first, pubsub.SnapshotRate)
	} else if looks[0] >= time.Second {
		w.notify("A snapshot of %s will be taken in %s: %s.", subject, first, pubsub.SnapshotRate)
	}
}

func each(backlogs []*backlog, do func(*backlog)) {
	var all errgroup.Group
	all.SetLimit(subscriptionsAtOnce)
	for _, b := range backlogs {
		all.Go(func() error {
			do(b)
			return nil
		})
	}
	_ = all.Wait() // each backlog keeps its own error
}

// findBacklogs returns the subscriptions that can be waited for, and gives the leg of any other a problem.
func (w *waiter) findBacklogs(ctx context.Context) (backlogs []*backlog) {
	for _, leg := range w.towards(config.ToKafka) {
		for _, link := range leg.links {
			backlogs = append(backlogs, &backlog{Link: link, leg: leg})
		}
	}
	each(backlogs, func(b *backlog) { b.live, b.err = w.describe(ctx, b.Link) })
	for _, b := range backlogs {
		if topic := b.live.GetDeadLetterPolicy().GetDeadLetterTopic(); topic != "" && topic != b.DeadLetterPubSubTopic {
			b.leg.forwardsTo = topic
		}
		if b.err != nil {
			b.leg.fail(ctx, b.err)
		}
	}
	return slices.DeleteFunc(backlogs, func(b *backlog) bool { return b.err != nil })
}

// describe fails for a subscription that does not get the route's messages, as its backlog would look acked.
func (w *waiter) describe(ctx context.Context, link env.Link) (*pubsubpb.Subscription, error) {
	ctx, cancel := w.bounded(ctx)
	defer cancel()
	live, err := w.env.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: link.Subscription})
	if err != nil {
		return nil, fmt.Errorf("describe %s: %w", link.Subscription, err)
	}
	if live.GetDetached() || live.GetTopic() == pubsub.DeletedTopic {
		return nil, problem.New(problem.Refused, "%s has lost its topic", link.Subscription).WithCure("see topicferry plan")
	}
	_, err = env.SubscribedTopic(link.Link, live.GetTopic())
	return live, err
}

// readClock places the call on Pub/Sub's clock, through a subscription that stays empty. Ours may be behind.
func (w *waiter) readClock(ctx context.Context, topic string) (scratch.EndPoint, error) {
	ctx, cancel := w.bounded(ctx)
	defer cancel()
	empty, err := scratch.Create(ctx, w.env.PubSub, scratch.Options{
		Project: w.env.Config.PubSub.Project, Topic: topic, Owner: owner, Filter: scratch.NoMessage,
	})
	if err != nil {
		return scratch.EndPoint{}, err
	}
	call, err := empty.EndPoint(ctx, w.timing)
	w.warnOfLeftover(empty.Delete(ctx))
	return call, err
}

func (w *waiter) warnOfLeftover(err error) {
	if err != nil {
		w.notify("Cannot clean up, so this stays until a later run removes it or it expires: %v", err)
	}
}

// schedule returns how long after the clock was read each snapshot is due. One that is taken after shown is sure to pass
// if the bridge keeps up. The first comes when it would pass if expiry times were exact, and the last at the timeout.
func schedule(shown, timeout time.Duration) (looks []time.Duration) {
	growth := max(math.Pow(max(timeout, shown).Seconds()/shown.Seconds(), 1.0/(mostLooks-2)), 1.5)
	looks = []time.Duration{shown * 6 / 10}
	for step := range mostLooks - 2 {
		looks = append(looks, time.Duration(float64(shown)*math.Pow(growth, float64(step))))
	}
	looks = slices.DeleteFunc(looks, func(after time.Duration) bool { return after >= timeout })
	return append(looks, timeout)
}

// look takes one snapshot.
func (w *waiter) look(ctx context.Context, b *backlog, call scratch.EndPoint) {
	asked, maker := time.Now(), scratch.NewMaker(w.env.Pool, w.env.Config.PubSub.Project, owner)
	oldest, err := maker.AckedBefore(ctx, b.Subscription)
	b.undeleted = errors.Join(b.undeleted, maker.Undeleted)
	if err == nil {
		_, err = w.describe(ctx, b.Link)
	}
	b.err = err
	if err != nil {
		return
	}
	before := b.oldest
	if b.seenAt.IsZero() {
		before = call.Earliest
	}
	b.oldest, b.seenAt = oldest, asked
	if !oldest.Add(-w.timing.ExpirySlack).After(call.Latest) {
		return
	}
	// A message that retention has dropped looks like an acked one.
	retention := cmp.Or(b.live.GetMessageRetentionDuration().AsDuration(), pubsub.SnapshotLife)
	if oldest.Sub(before) > retention*9/10 {
		b.err = problem.New(problem.Refused, "%s had a backlog about as old as its retention, so messages may have expired", b.Subscription).
			WithCure("see what %s finds", b.leg.command("verify"))
	}
	b.acked = b.err == nil
}

func (w *waiter) judge(ctx context.Context, b *backlog, call scratch.EndPoint, needed time.Duration) {
	name, leg := pubsub.ShortName(b.Subscription), b.leg
	cure := "start topicferry run; if it runs, " + leg.command("status") + " says what holds it up; if it is only slow, raise --timeout"
	switch {
	case b.acked:
		leg.settled++
	case b.err != nil || ctx.Err() != nil:
		leg.fail(ctx, b.err)
	case b.oldest.IsZero():
		leg.add(Unfinished, name+" has an unacked message that is about a week old", cure)
	case b.seenAt.Before(call.Shown) && !b.oldest.Add(w.timing.ExpirySlack).Before(call.Earliest): // as an empty backlog could look
		leg.add(Unknown, "the time ran out before a snapshot of "+name+" could tell", "give --timeout more than "+units.Span(needed+time.Second))
	default:
		oldest := b.oldest.UTC().Round(time.Second)
		if leg.OldestUnacked.IsZero() || oldest.Before(leg.OldestUnacked) {
			leg.OldestUnacked = oldest
		}
		leg.add(Unfinished, fmt.Sprintf("%s has unacked messages, the oldest from about %s", name, oldest.Format(time.RFC3339)), cure)
	}
}
