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

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/filter"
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
	// AsOf is Pub/Sub's time at the start of the count.
	AsOf time.Time `json:"as_of"`
}

// A tally has the publish time, in nanoseconds, of each message by a digest of its ID.
type tally map[uint64]int64

// count reads the backlog and the seek's target through scratch subscriptions, which takes nothing from the real one.
func (c Client) count(ctx context.Context, s *Seek) (*Counts, error) {
	timeout, seekDelay := s.options.CountTimeout, pubsub.DefaultTiming().SeekDelay
	if timeout <= 0 {
		return nil, errors.New("no count was asked for")
	}
	if seekDelay >= time.Minute {
		s.options.Progress.Step("Counting what the seek would do, which takes over a minute. --count-timeout 0 does without.")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("counting took over %s", units.Span(timeout)))
	defer cancel()
	wanted, err := filter.Parse(s.live.GetFilter())
	if err != nil {
		return nil, fmt.Errorf("read the subscription's filter: %w", err)
	}
	project := pubsub.ProjectOf(s.Subscription)
	_, _ = scratch.Sweep(ctx, c.PubSub, project) // what a killed run has left also expires
	// The first reader gets the present backlog, and the second what the seek would leave.
	var readers [2]*scratch.Subscription
	for i := range readers {
		made, err := scratch.Create(ctx, c.PubSub, scratch.Options{Project: project, Topic: s.Topic, Owner: scratchOwner, Retention: pubsub.SnapshotLife})
		if err != nil {
			return nil, err
		}
		defer func() {
			if err := made.Delete(ctx); err != nil {
				c.Log.Warn("cannot clean up; the next count tries again, and it expires within 8 days", zap.Error(err))
			}
		}()
		readers[i] = made
	}
	fence, err := readers[1].Clock(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := readers[0].SeekToBacklog(ctx, s.Subscription); err != nil {
		return nil, err
	}
	if err := readers[1].Seek(ctx, s.target); err != nil {
		return nil, err
	}
	var tallies [2]tally
	reading, limited := errgroup.WithContext(ctx)
	for i, reader := range readers {
		reading.Go(func() (err error) {
			tallies[i], err = readTally(limited, reader, wanted, scratch.End{Fence: fence, SeekDelay: seekDelay})
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return s.compare(tallies[0], tallies[1], fence), nil
}

func (s *Seek) compare(backlog, target tally, fence time.Time) *Counts {
	counts := &Counts{AsOf: fence}
	for id, published := range backlog {
		_, stays := target[id]
		if s.Time != nil { // the backlog can reach further back than the topic does
			stays = !time.Unix(0, published).Before(*s.Time)
		}
		delete(target, id)
		if stays {
			counts.Keep++
		} else {
			counts.Purge++
		}
	}
	counts.Repeat = int64(len(target))
	if topic := s.live.GetTopicMessageRetentionDuration().AsDuration(); s.Time != nil {
		counts.RepeatIsLeast = s.ackedRetention() > topic && s.Time.Before(fence.Add(-topic))
	}
	return counts
}

// readTally drains a scratch subscription, and lists the wanted messages from before the fence.
func readTally(ctx context.Context, reader *scratch.Subscription, wanted filter.Filter, end scratch.End) (tally, error) {
	seen := tally{}
	take := func(m *pubsubpb.PubsubMessage) (awaited bool, err error) {
		// The fence is rounded down, by up to a millisecond.
		published := m.GetPublishTime().AsTime()
		if published.Before(end.Fence.Add(time.Millisecond)) && wanted(m.GetAttributes()) {
			seen[xxhash.Sum64String(m.GetMessageId())] = published.UnixNano()
		}
		if len(seen) > mostCounted {
			return false, fmt.Errorf("there are over %s", units.Count(mostCounted, "message"))
		}
		return false, nil
	}
	return seen, reader.Drain(ctx, take, func() scratch.End { return end })
}
