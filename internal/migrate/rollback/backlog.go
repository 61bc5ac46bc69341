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
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	scratchOwner = "rollback"
)

// A backlog is what reading a subscription's snapshot has shown. Its times are by Pub/Sub's clock.
type backlog struct {
	// began is before the snapshot.
	began scratch.EndPoint
	// oldest is the publish time of the snapshot's oldest message, or its own time if it has none, give or take a slack.
	oldest time.Time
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
	// earliest is the lowest publish time delivered, and earliestKept the lowest that take kept.
	earliest, earliestKept time.Time
	// settled is earliest as of before the last look at the fence, which says nothing of a seek that landed after it.
	settled time.Time
	// missing is the time of a message that a snapshot has named, for as long as it has not come.
	missing time.Time
}

// A takeFunc reports whether a message is one that the subscription gets, which a filter may prevent.
type takeFunc func(*pubsubpb.PubsubMessage) bool

// readBacklog shows take every message that was published before the call and is unacked in the subscription,
// and some that are published meanwhile, one at a time and perhaps twice.
// Without an error, Pub/Sub has confirmed that none was left out.
//
// A dry run shows nothing. It only tries the rights, with a snapshot that is empty and therefore free.
func (r *run) readBacklog(ctx context.Context, sub *pubsubpb.Subscription, take takeFunc) (backlog, error) {
	options := scratch.Options{
		Project: pubsub.ProjectOf(sub.GetName()), Topic: sub.GetTopic(), Owner: scratchOwner, Retention: pubsub.SnapshotLife,
	}
	step := "Reading %s through two snapshots; %s"
	if r.options.DryRun {
		options.Filter, step = scratch.NoMessage, "A rollback would read %s through two snapshots; %s"
	}
	r.options.Progress.Step(step, pubsub.ShortName(sub.GetName()), pubsub.SnapshotRate)
	if !r.options.DryRun && !retry.Sleep(ctx, r.headStart()) {
		return backlog{}, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	reader, err := scratch.Create(ctx, r.client.PubSub, options)
	if err != nil {
		return backlog{}, err
	}
	pass := &reading{run: r, reader: reader}
	pass.began, err = reader.EndPoint(ctx, r.options.Timing)
	pass.clockRead = time.Now()
	if err == nil && !r.options.DryRun {
		err = pass.read(ctx, sub.GetName(), take)
	}
	if err != nil && ctx.Err() != nil {
		err = pass.timedOut()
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

// headStart is the wait before the scratch subscription is made. An expiry time may be a slack late, and a message up to
// a slack later is taken for the one that it names. After this wait, no live message can pass for one from before it.
func (r *run) headStart() time.Duration { return 2 * r.slack() }

func (r *reading) timedOut() error {
	cause := fmt.Sprintf("its snapshot was not read to the end within %s", r.options.Timeout)
	if r.missing.IsZero() {
		return unsure(cause, "Give a longer --timeout.")
	}
	return unsure(cause+": by its expiry time it holds a message from about "+rfc3339(r.missing)+", which has not come",
		"Give a longer --timeout, and see with topicferry doctor --probe how far expiry times are off in this project.")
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
	// The first snapshot may not tell an empty backlog from one that is seconds old. By now it is old enough to show.
	asked = time.Now()
	oldestNow, err := r.reader.AckedBefore(ctx, subscription)
	if err == nil && !oldestNow.IsZero() && r.awaits(oldestNow, asked) {
		err = r.drain(ctx, oldestNow, asked, take)
	}
	if err != nil {
		return err
	}
	// A message from after the reading began may have come without the seek, and so need not be in the snapshot.
	if !r.earliest.IsZero() && r.earliest.Before(r.began.Earliest) && r.earliest.Before(r.oldest.Add(-r.slack())) {
		return unsure("its snapshot holds a message that is older than the snapshot's expiry time allows, so that time proves nothing",
			"See with topicferry doctor --probe how far expiry times are off in this project, and repeat the rollback.")
	}
	r.shrank = !r.earliestKept.IsZero() && oldestNow.After(r.earliestKept.Add(r.slack()))
	return nil
}

// drain reads up to the fence, and until the oldest message of a snapshot that was asked for at a time has come.
func (r *reading) drain(ctx context.Context, oldest, asked time.Time, take takeFunc) error {
	end := r.began.Fenced(scratch.End{SeekDelay: r.options.Timing.SeekDelay, Quiet: r.options.Timing.Quiet})
	// Only what was published before the head start must be read, and a snapshot can show that so much sooner.
	end.Fence = end.Fence.Add(-r.headStart())
	shown := r.began.Shown.Add(-r.headStart())
	return r.reader.Drain(ctx, func(message *pubsubpb.PubsubMessage) (bool, error) {
		published, kept := message.GetPublishTime().AsTime(), take(message)
		r.earliest = handover.Earlier(r.earliest, published)
		if kept {
			r.earliestKept = handover.Earlier(r.earliestKept, published)
		}
		return !published.After(r.began.Latest), nil
	}, func() scratch.End {
		r.settled, r.missing = r.earliest, time.Time{}
		if r.awaits(oldest, asked) {
			r.missing = oldest
		}
		end.Incomplete = !r.missing.IsZero() || time.Now().Before(shown)
		return end
	})
}

// awaits reports whether a snapshot surely had a message, and none that old has come. The seek is then yet to happen.
func (r *reading) awaits(oldest, asked time.Time) bool {
	leastIfEmpty := r.began.Earliest.Add(asked.Sub(r.clockRead) - r.slack())
	return oldest.Before(leastIfEmpty) && (r.settled.IsZero() || r.settled.After(oldest.Add(r.slack())))
}
