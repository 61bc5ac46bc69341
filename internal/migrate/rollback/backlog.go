package rollback

import (
	"context"
	"errors"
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
	// timeGrain is what an expiry time may be rounded by.
	timeGrain = time.Millisecond
)

// A backlog is what reading a subscription's snapshot has shown. Its times are by Pub/Sub's clock.
type backlog struct {
	// began is just before the snapshot. oldest is later than that if nothing was unacked.
	began, oldest time.Time
	// shrank says that something in the snapshot has been acked since.
	shrank bool
}

// A reading is one pass over a snapshot, through a scratch subscription.
type reading struct {
	*run
	backlog
	reader *scratch.Subscription
	// beforeReader is a publish time that is surely before the scratch subscription was made.
	beforeReader time.Time
	// earliest is the lowest publish time delivered, and earliestKept the lowest that take kept.
	earliest, earliestKept time.Time
}

// A takeFunc reports whether a message is one that the subscription gets, which a filter may prevent.
type takeFunc func(*pubsubpb.PubsubMessage) bool

// readBacklog shows take every message that is unacked in the subscription, and some that are published
// meanwhile, one at a time and perhaps twice.
// Without an error, Pub/Sub has confirmed that none was left out.
func (r *run) readBacklog(ctx context.Context, sub *pubsubpb.Subscription, take takeFunc) (backlog, error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	r.options.Progress.Step("Reading a snapshot of %s", pubsub.ShortName(sub.GetName()))
	started := time.Now()
	reader, err := scratch.Create(ctx, r.client.PubSub, scratch.Options{
		Project: pubsub.ProjectOf(sub.GetName()), Topic: sub.GetTopic(), Owner: scratchOwner, Retention: pubsub.SnapshotLife,
	})
	if err != nil {
		return backlog{}, err
	}
	pass := &reading{run: r, reader: reader}
	err = pass.read(ctx, sub.GetName(), started, take)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("its snapshot was not read to the end within %s; a longer --timeout may help", r.options.Timeout)
	}
	if err := reader.Delete(ctx); err != nil {
		r.client.Log.Warn("cannot clean up; the next rollback tries again, and they expire within 8 days", zap.Error(err))
	}
	return pass.backlog, err
}

func (r *reading) read(ctx context.Context, subscription string, started time.Time, take takeFunc) (err error) {
	margin := r.options.Timing.ClockMargin
	r.began, err = r.reader.Clock(ctx)
	if err != nil {
		return err
	}
	r.beforeReader = r.began.Add(-time.Since(started) - margin)
	retry.Sleep(ctx, 2*timeGrain) // An empty backlog must show as later than began.
	r.oldest, err = r.reader.SeekToBacklog(ctx, subscription)
	if err != nil {
		return err
	}
	// The fence is surely after the snapshot. No answer can be past it until that much time has gone by.
	untilFence := time.Since(started) + margin
	end := scratch.End{Fence: r.began.Add(untilFence), SeekDelay: max(r.options.Timing.SeekDelay, untilFence)}
	err = r.reader.Drain(ctx, func(message *pubsubpb.PubsubMessage) (bool, error) {
		published, kept := message.GetPublishTime().AsTime(), take(message)
		r.earliest = handover.Earlier(r.earliest, published)
		if kept {
			r.earliestKept = handover.Earlier(r.earliestKept, published)
		}
		return false, nil
	}, func() scratch.End {
		end.Incomplete = !r.oldestHasCome()
		return end
	})
	if err != nil {
		return err
	}
	if !r.earliest.IsZero() && r.earliest.Before(r.beforeReader) && r.earliest.Before(r.oldest.Add(-margin)) {
		return errors.New("its snapshot holds a message that is older than the snapshot's expiry time allows, so that time proves nothing")
	}
	now, err := r.reader.AckedBefore(ctx, subscription)
	r.shrank = !r.earliestKept.IsZero() && now.After(r.earliestKept.Add(timeGrain)) && now.After(r.oldest)
	return err
}

// oldestHasCome reports whether the snapshot's oldest message has been delivered, which shows that the seek has happened.
func (r *reading) oldestHasCome() bool {
	switch {
	case r.oldest.After(r.began): // All of the snapshot was published while the scratch subscription existed.
		return true
	case r.earliest.IsZero():
		return false
	case !r.earliest.After(r.oldest.Add(timeGrain)):
		return true
	default: // An expiry time may be early, and then no message matches it. Any that the seek brought back must do.
		return r.earliest.Before(r.beforeReader) && r.reader.SinceSeek() > pubsub.ServiceSeekDelay
	}
}
