package rollback

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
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
	// adminTimeout bounds one administrative call, with its retries.
	adminTimeout = 30 * time.Second
)

var polling = retry.Policy{Initial: 20 * time.Millisecond, Max: 2 * time.Second}

// A backlog is what reading a subscription's snapshot has shown. Its times are by Pub/Sub's clock.
type backlog struct {
	// began is just before the snapshot. oldest is later than that if nothing was unacked.
	began, oldest time.Time
	// shrank says that something in the snapshot has been acked since.
	shrank bool
}

// A reading is one pass over a snapshot.
type reading struct {
	desk    *Desk
	options Options
	scratch *scratch.Subscription
	// snapshots counts those made, and undeleted names those that may still exist.
	snapshots int
	undeleted []string

	mu sync.Mutex
	// earliest is the lowest publish time delivered, and earliestKept the lowest that take kept.
	earliest, earliestKept time.Time
}

// readBacklog shows take every message that is unacked in the subscription, and some that are published
// meanwhile, one at a time and perhaps twice. take reports whether the message is one that the subscription gets.
// Without an error, Pub/Sub has confirmed that none was left out.
func (d *Desk) readBacklog(ctx context.Context, sub *pubsubpb.Subscription, options Options, take func(*pubsubpb.PubsubMessage) bool) (backlog, error) {
	limited, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	options.Progress.Step("Reading a snapshot of %s", pubsub.ShortName(sub.GetName()))
	started := time.Now()
	made, err := scratch.Create(limited, d.client.Pool, scratch.Options{
		Project: pubsub.ProjectOf(sub.GetName()), Topic: sub.GetTopic(), Owner: scratchOwner, Retention: pubsub.SnapshotLife,
	})
	if err != nil {
		return backlog{}, err
	}
	r := &reading{desk: d, options: options, scratch: made}
	defer r.cleanUp(ctx)
	found, err := r.read(limited, sub.GetName(), started, take)
	if err != nil && limited.Err() != nil {
		err = fmt.Errorf("its snapshot was not read to the end within %s; a longer --timeout may help", options.Timeout)
	}
	return found, err
}

func (r *reading) read(ctx context.Context, subscription string, started time.Time, take func(*pubsubpb.PubsubMessage) bool) (found backlog, err error) {
	// The new subscription holds nothing from before itself, so this reads Pub/Sub's clock.
	found.began, err = r.oldestUnacked(ctx, r.scratch.Name)
	if err != nil {
		return found, err
	}
	beforeScratch := found.began.Add(-time.Since(started) - r.options.ClockMargin)
	retry.Sleep(ctx, 2*timeGrain) // so that an empty backlog shows as later than began
	snapshot, oldest, err := r.snapshot(ctx, subscription)
	if err != nil {
		return found, err
	}
	found.oldest = oldest
	afterSnapshot := found.began.Add(time.Since(started) + r.options.ClockMargin)
	if err := r.scratch.SeekToSnapshot(ctx, snapshot); err != nil {
		return found, err
	}
	if err := r.drain(ctx, found, beforeScratch, afterSnapshot, take); err != nil {
		return found, err
	}
	if !r.earliest.IsZero() && r.earliest.Before(beforeScratch) && r.earliest.Before(oldest.Add(-r.options.ClockMargin)) {
		return found, errors.New("its snapshot holds a message that is older than the snapshot's expiry time allows, so that time proves nothing")
	}
	now, err := r.oldestUnacked(ctx, subscription)
	found.shrank = !r.earliestKept.IsZero() && now.After(r.earliestKept.Add(timeGrain)) && now.After(oldest)
	return found, err
}

// drain reads until the seek has taken effect and the scratch subscription holds nothing from before the fence.
// Only what take has seen is ever acked there, so take has then seen it all.
func (r *reading) drain(ctx context.Context, found backlog, beforeScratch, fence time.Time, take func(*pubsubpb.PubsubMessage) bool) error {
	ctx, stop := context.WithCancelCause(ctx)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stop(nil)
	reader.Go(func() {
		stop(r.scratch.Read(ctx, func(batch []*pubsubpb.PubsubMessage) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, message := range batch {
				lower(&r.earliest, message.GetPublishTime().AsTime())
				if take(message) {
					lower(&r.earliestKept, message.GetPublishTime().AsTime())
				}
			}
			return nil
		}))
	})
	// Before then, no answer could be past the fence.
	retry.Sleep(ctx, fence.Sub(found.began))
	for probes := 1; ctx.Err() == nil; {
		if r.sought(found, beforeScratch) {
			oldest, err := r.oldestUnacked(ctx, r.scratch.Name)
			if err != nil || oldest.After(fence) {
				return err
			}
			probes++
		}
		retry.Sleep(ctx, polling.Delay(probes))
	}
	return context.Cause(ctx)
}

// sought reports whether the scratch subscription is known to have been given the whole snapshot.
// Until then it looks just like one that has been read to the end.
func (r *reading) sought(found backlog, beforeScratch time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.scratch.SinceSeek() < r.options.seekDelay: // one message does not show that the others are there
		return false
	case found.oldest.After(found.began): // all of it was published while the scratch subscription existed
		return true
	case r.earliest.IsZero():
		return false
	case !r.earliest.After(found.oldest.Add(timeGrain)): // its oldest message has come
		return true
	default: // an expiry time may be early, and then no message matches it
		return r.earliest.Before(beforeScratch) && r.scratch.SinceSeek() > pubsub.ServiceSeekDelay
	}
}

func lower(least *time.Time, t time.Time) {
	if least.IsZero() || t.Before(*least) {
		*least = t
	}
}

// snapshot takes one that is named after the scratch subscription, which is how sweep tells whose it is.
func (r *reading) snapshot(ctx context.Context, subscription string) (name string, oldest time.Time, err error) {
	r.snapshots++
	name = strings.Replace(r.scratch.Name, "/subscriptions/", "/snapshots/", 1) + "." + strconv.Itoa(r.snapshots)
	r.undeleted = append(r.undeleted, name)
	// An interrupt waits for the answer: a snapshot made after the clean-up would stay behind.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), adminTimeout)
	defer cancel()
	made, err := r.desk.client.TakeSnapshot(ctx, name, subscription)
	return name, handover.OldestIn(made), err
}

// oldestUnacked returns the publish time of a subscription's oldest unacked message, or Pub/Sub's time now.
func (r *reading) oldestUnacked(ctx context.Context, subscription string) (time.Time, error) {
	name, oldest, err := r.snapshot(ctx, subscription)
	if err == nil && r.desk.client.DeleteSnapshot(ctx, name) == nil {
		r.undeleted = r.undeleted[:len(r.undeleted)-1]
	}
	return oldest, err
}

func (r *reading) cleanUp(ctx context.Context) {
	var err error
	for _, name := range r.undeleted {
		err = errors.Join(err, r.desk.client.DeleteSnapshot(ctx, name))
	}
	if err = errors.Join(err, r.scratch.Delete(ctx)); err != nil {
		r.desk.log.Warn("cannot clean up; the next rollback tries again, and they expire within 8 days", zap.Error(err))
	}
}
