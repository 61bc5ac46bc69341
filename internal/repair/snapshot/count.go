package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	scratchOwner = "replay"
	// mostCounted bounds the memory of a count, at some 40 MB a side.
	mostCounted = 1_000_000
)

// Counts are what a seek does to the messages that were published before they were taken.
type Counts struct {
	// Repeat are acked, or older than the subscription, and will be delivered.
	Repeat int64 `json:"repeat"`
	// Purge are unacked, and will never be delivered.
	Purge int64 `json:"purge"`
	// Keep are unacked, and stay so.
	Keep int64 `json:"keep"`
	// RepeatIsLeast says that the subscription itself retains acked messages, which nothing but the seek can show.
	RepeatIsLeast bool `json:"repeat_is_a_minimum"`
	// AsOf is the publish time up to which messages are counted. It is the start of the count, or seconds after it.
	AsOf time.Time `json:"as_of"`

	// keptBeyondTopic says that the topic no longer has some of those that are kept.
	keptBeyondTopic bool
}

// Held is what a dry run can count: the messages that are unacked after the seek, whether or not they are now.
type Held struct {
	Messages int64 `json:"messages"`
	// IsLeast says that the subscription may have older ones than the topic retains.
	IsLeast bool `json:"is_a_minimum"`
}

// A tally is what a scratch subscription has delivered, up to the end point.
type tally struct {
	// published has the publish time, in nanoseconds, of each message by a digest of its ID.
	published map[uint64]int64
	oldest    time.Time
	bytes     int64
}

// scratchFor makes a subscription that gets what the seek's own does.
func (c Client) scratchFor(ctx context.Context, s *Seek, ordered bool) (made *scratch.Subscription, remove func(), err error) {
	made, err = scratch.Create(ctx, c.PubSub, scratch.Options{
		Project: pubsub.ProjectOf(s.Subscription), Topic: s.Topic, Owner: scratchOwner,
		Ordered: ordered, Filter: s.live.GetFilter(), Retention: pubsub.SnapshotLife,
	})
	return made, func() {
		if err := made.Delete(ctx); err != nil {
			c.Log.Warn("cannot clean up; the next count tries again, and it expires within 8 days", zap.Error(err))
		}
	}, err
}

// count reads the seek's target and, except in a dry run, the backlog. It does so through scratch subscriptions,
// which takes nothing from the real one.
func (c Client) count(ctx context.Context, s *Seek) error {
	timeout, timing := s.options.CountTimeout, s.options.Timing
	switch {
	case timeout <= 0:
		return errors.New("no count was asked for")
	case s.onEmulator && s.topicRetention == 0:
		return errors.New("the emulator shows a subscription's messages to no other, unless the topic has retention")
	case s.options.DryRun && s.Time != nil && s.topicRetention == 0:
		return nil // Only the subscription has anything.
	case timing.SeekDelay >= time.Minute:
		s.options.Progress.Step("Counting what the seek would do, which takes over a minute. --count-timeout 0 does without.")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("counting took over %s", units.Span(timeout)))
	defer cancel()
	_, _ = scratch.Sweep(ctx, c.PubSub, pubsub.ProjectOf(s.Subscription)) // what a killed run has left also expires
	after, remove, err := c.scratchFor(ctx, s, false)
	if err != nil {
		return err
	}
	defer remove()
	point, err := after.EndPoint(ctx, timing)
	if err != nil {
		return err
	}
	if err := after.Seek(ctx, s.target); err != nil {
		return err
	}
	var target, backlog tally
	reading, limited := errgroup.WithContext(ctx)
	reading.Go(func() error { return target.read(limited, after, point, timing) })
	if !s.options.DryRun {
		reading.Go(func() error { return c.readBacklog(limited, s, &backlog, point) })
	}
	if err := reading.Wait(); err != nil {
		return err
	}
	if s.options.DryRun {
		s.Held = &Held{Messages: int64(len(target.published)), IsLeast: s.isBeyondTopic(point.Latest)}
	} else {
		s.Counts, s.BacklogBytes = s.compare(backlog, target, point.Latest), backlog.bytes
	}
	return nil
}

func (c Client) readBacklog(ctx context.Context, s *Seek, backlog *tally, point scratch.EndPoint) error {
	reader, remove, err := c.scratchFor(ctx, s, false)
	if err != nil {
		return err
	}
	defer remove()
	s.announceProbe()
	s.oldest, err = reader.SeekToBacklog(ctx, s.Subscription)
	if err != nil {
		return err
	}
	// The snapshot has told whether there is a backlog, so an empty read needs no longer wait.
	timing := s.options.Timing
	timing.EmptySeekDelay = timing.SeekDelay
	if err := backlog.read(ctx, reader, point, timing); err != nil {
		return err
	}
	if due := s.oldest.Add(timing.ExpirySlack); due.Before(point.Earliest) && (backlog.oldest.IsZero() || backlog.oldest.After(due)) {
		return errors.New("Pub/Sub did not hand out a message that it says is unacked")
	}
	return nil
}

func (s *Seek) isBeyondTopic(now time.Time) bool {
	return s.Time != nil && s.Time.Before(now.Add(-s.topicRetention))
}

func (s *Seek) compare(backlog, target tally, asOf time.Time) *Counts {
	counts := &Counts{AsOf: asOf.UTC(), RepeatIsLeast: s.ackedRetention() > s.topicRetention && s.isBeyondTopic(asOf)}
	for id, published := range backlog.published {
		_, inTarget := target.published[id]
		delete(target.published, id)
		stays := inTarget
		if s.Time != nil { // the backlog can reach further back than the topic does
			stays = !time.Unix(0, published).Before(*s.Time)
		}
		if stays {
			counts.Keep++
			counts.keptBeyondTopic = counts.keptBeyondTopic || !inTarget
		} else {
			counts.Purge++
		}
	}
	counts.Repeat = int64(len(target.published))
	return counts
}

// read drains a scratch subscription.
func (t *tally) read(ctx context.Context, reader *scratch.Subscription, point scratch.EndPoint, timing pubsub.Timing) error {
	t.published = map[uint64]int64{}
	take := func(m *pubsubpb.PubsubMessage) (awaited bool, err error) {
		published, id := m.GetPublishTime().AsTime(), xxhash.Sum64String(m.GetMessageId())
		if _, again := t.published[id]; again || published.After(point.Latest) {
			return false, nil
		}
		t.published[id] = published.UnixNano()
		t.bytes += int64(proto.Size(m))
		if t.oldest.IsZero() || published.Before(t.oldest) {
			t.oldest = published
		}
		if len(t.published) > mostCounted {
			return false, fmt.Errorf("there are over %s", units.Count(mostCounted, "message"))
		}
		return true, nil
	}
	return reader.Drain(ctx, take, func() scratch.End {
		end := scratch.End{SeekDelay: timing.SeekDelay, Quiet: timing.Quiet}
		if t.oldest.IsZero() || !t.oldest.Before(point.Earliest) {
			end.SeekDelay = timing.EmptySeekDelay
		}
		return point.Fenced(end)
	})
}
