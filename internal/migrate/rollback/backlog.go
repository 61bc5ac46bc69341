package rollback

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

const (
	scratchOwner = "rollback"
	// noMessage is a filter that keeps a subscription empty.
	noMessage = "attributes:ferry_id AND NOT attributes:ferry_id"
)

// A backlog is what reading a subscription's snapshot has shown. Its times are by Pub/Sub's clock, give or take ExpirySlack.
type backlog struct {
	// began is before the snapshot. oldest is the publish time of its oldest message, or its own time if it has none.
	began, oldest time.Time
	// shrank says that something in the snapshot has been acked since.
	shrank bool
}

// A reading is one pass over a snapshot, through a scratch subscription.
type reading struct {
	*run
	backlog
	reader *scratch.Subscription
	// clockRead is our own time when began was known.
	clockRead time.Time
	// beforeReader is a publish time that is surely before the scratch subscription was made.
	beforeReader time.Time
	// earliest is the lowest publish time delivered, and earliestKept the lowest that take kept.
	earliest, earliestKept time.Time
}

// A takeFunc reports whether a message is one that the subscription gets, which a filter may prevent.
type takeFunc func(*pubsubpb.PubsubMessage) bool

// readBacklog shows take every message that was published before the call and is unacked in the subscription,
// and some that are published meanwhile, one at a time and perhaps twice.
// Without an error, Pub/Sub has confirmed that none was left out.
//
// A dry run shows nothing. It only tries the rights, with a snapshot that is empty and therefore free.
func (r *run) readBacklog(ctx context.Context, sub *pubsubpb.Subscription, take takeFunc) (backlog, error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	options := scratch.Options{
		Project: pubsub.ProjectOf(sub.GetName()), Topic: sub.GetTopic(), Owner: scratchOwner, Retention: pubsub.SnapshotLife,
	}
	step := "Reading %s through two snapshots; %s"
	if r.options.DryRun {
		options.Filter, step = noMessage, "A rollback would read %s through two snapshots; %s"
	}
	r.options.Progress.Step(step, pubsub.ShortName(sub.GetName()), pubsub.SnapshotRate)
	started := time.Now()
	reader, err := scratch.Create(ctx, r.client.PubSub, options)
	if err != nil {
		return backlog{}, err
	}
	pass := &reading{run: r, reader: reader}
	err = pass.readClock(ctx, started)
	if err == nil && !r.options.DryRun {
		err = pass.read(ctx, sub.GetName(), take)
	}
	if err != nil && ctx.Err() != nil {
		err = unsure(fmt.Sprintf("its snapshot was not read to the end within %s", r.options.Timeout), "Give a longer --timeout.")
	}
	if err := reader.Delete(ctx); err != nil {
		r.client.Log.Warn("cannot clean up; the next rollback tries again, and they expire within 8 days", zap.Error(err))
	}
	return pass.backlog, err
}

// slack is how far a time from a snapshot's expiry may lie from the publish time of a message of the same moment.
func (r *run) slack() time.Duration {
	return r.options.Timing.ExpirySlack + r.options.Timing.ClockMargin
}

// readClock takes started to be just before the scratch subscription was made.
func (r *reading) readClock(ctx context.Context, started time.Time) (err error) {
	r.began, err = r.reader.Clock(ctx)
	r.clockRead = time.Now()
	r.beforeReader = r.began.Add(-time.Since(started) - r.slack())
	return err
}

func (r *reading) read(ctx context.Context, subscription string, take takeFunc) (err error) {
	asked := time.Now()
	r.oldest, err = r.reader.SeekToBacklog(ctx, subscription)
	if err != nil {
		return err
	}
	if err := r.drain(ctx, r.oldest, asked, take); err != nil {
		return err
	}
	// The first snapshot cannot tell an empty backlog from one that is seconds old. By now it is old enough to show.
	asked = time.Now()
	oldestNow, err := r.reader.AckedBefore(ctx, subscription)
	if err == nil && !oldestNow.IsZero() && r.awaits(oldestNow, asked) {
		err = r.drain(ctx, oldestNow, asked, take)
	}
	if err != nil {
		return err
	}
	if r.seekHasShown() && r.earliest.Before(r.oldest.Add(-r.slack())) {
		return unsure("its snapshot holds a message that is older than the snapshot's expiry time allows, so that time proves nothing",
			"See with topicferry doctor --probe how far expiry times are off in this project, and repeat the rollback.")
	}
	r.shrank = !r.earliestKept.IsZero() && oldestNow.After(r.earliestKept.Add(r.slack()))
	return nil
}

// drain reads up to the fence, and until the oldest message of a snapshot that was asked for at a time has come.
func (r *reading) drain(ctx context.Context, oldest, asked time.Time, take takeFunc) error {
	timing := r.options.Timing
	// The fence is surely after the scratch subscription was made, and so after the bridge's offsets were read.
	// Whatever is published later lies beyond those offsets, where the group gets it anyway.
	end := scratch.End{Fence: r.began.Add(r.slack()), Slack: timing.ExpirySlack}
	return r.reader.Drain(ctx, func(message *pubsubpb.PubsubMessage) (bool, error) {
		published, kept := message.GetPublishTime().AsTime(), take(message)
		r.earliest = handover.Earlier(r.earliest, published)
		if kept {
			r.earliestKept = handover.Earlier(r.earliestKept, published)
		}
		return false, nil
	}, func() scratch.End {
		// Even an exact expiry time is not past the fence any sooner. If nothing comes, the second snapshot
		// must prove that nothing was there, while both it and the clock may be off in the worse direction.
		wait := 2 * r.slack()
		if r.earliest.IsZero() {
			wait *= 2
		}
		end.SeekDelay, end.Incomplete = max(timing.SeekDelay, wait), r.awaits(oldest, asked)
		return end
	})
}

// awaits reports whether a snapshot surely had a message, and none that old has come. The seek is then yet to happen.
func (r *reading) awaits(oldest, asked time.Time) bool {
	leastIfEmpty := r.began.Add(asked.Sub(r.clockRead) - 2*r.slack())
	switch {
	case !oldest.Before(leastIfEmpty):
		return false
	case r.earliest.IsZero():
		return true
	case !r.earliest.After(oldest.Add(r.slack())):
		return false
	default: // An expiry time may be earlier still, and then no message matches it. Any that the seek brought back must do.
		return !r.seekHasShown() || r.reader.SinceSeek() < pubsub.ServiceSeekDelay
	}
}

// seekHasShown reports whether a message has come that only the seek can have brought.
func (r *reading) seekHasShown() bool {
	return !r.earliest.IsZero() && r.earliest.Before(r.beforeReader)
}
