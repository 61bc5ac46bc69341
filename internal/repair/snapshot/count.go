package snapshot

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/filter"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	scratchOwner = "replay"
	// mostCounted bounds the memory of a count, at some 40 MB a side.
	mostCounted = 1_000_000
)

var countPolling = retry.Policy{Initial: 20 * time.Millisecond, Max: 2 * time.Second}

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
func (d *Desk) count(ctx context.Context, s *Seek, options SeekOptions) (*Counts, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, options.CountTimeout, fmt.Errorf("counting took over %s", units.Span(options.CountTimeout)))
	defer cancel()
	wanted := filter.Filter(func(map[string]string) bool { return true })
	if expression := s.live.GetFilter(); expression != "" {
		var err error
		wanted, err = filter.Parse(expression)
		if err != nil {
			return nil, fmt.Errorf("read the subscription's filter: %w", err)
		}
	}
	project := pubsub.ProjectOf(s.Subscription)
	_, _ = scratch.Sweep(ctx, d.client.Pool, project) // what a killed run has left also expires
	var readers [2]*scratch.Subscription
	for i := range readers {
		made, err := scratch.Create(ctx, d.client.Pool, scratch.Options{Project: project, Topic: s.Topic, Owner: scratchOwner, Retention: pubsub.SnapshotLife})
		if err != nil {
			return nil, err
		}
		defer func() { d.warnOfLeftover(made.Delete(ctx)) }()
		readers[i] = made
	}
	// A new subscription holds nothing from before itself, so this reads Pub/Sub's clock.
	fence, err := scratch.AckedBefore(ctx, d.client.Pool, project, scratchOwner, readers[1].Name)
	if err != nil {
		return nil, err
	}
	present, err := readers[0].Snapshot(ctx, s.Subscription)
	if err != nil {
		return nil, err
	}
	err = readers[0].SeekToSnapshot(ctx, present.GetName())
	if s.Snapshot != nil {
		err = errors.Join(err, readers[1].SeekToSnapshot(ctx, s.Snapshot.Name))
	} else {
		err = errors.Join(err, readers[1].SeekToTime(ctx, *s.Time))
	}
	if err != nil {
		return nil, err
	}
	var tallies [2]tally
	reading, limited := errgroup.WithContext(ctx)
	for i, reader := range readers {
		reading.Go(func() (err error) {
			tallies[i], err = d.tally(limited, reader, wanted, fence, options.SeekDelay)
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
		counts.RepeatIsLeast = s.reach() > topic && s.Time.Before(fence.Add(-topic))
	}
	return counts
}

// tally reads until Pub/Sub confirms that the scratch subscription holds nothing more from before the fence.
func (d *Desk) tally(ctx context.Context, reader *scratch.Subscription, wanted filter.Filter, fence time.Time, seekDelay time.Duration) (tally, error) {
	seen := tally{}
	ctx, stop := context.WithCancelCause(ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer stop(nil)
	reading.Go(func() {
		stop(reader.Read(ctx, func(batch []*pubsubpb.PubsubMessage) error {
			for _, m := range batch {
				// The fence is rounded down, by up to a millisecond.
				if published := m.GetPublishTime().AsTime(); published.Before(fence.Add(time.Millisecond)) && wanted(m.GetAttributes()) {
					seen[xxhash.Sum64String(m.GetMessageId())] = published.UnixNano()
				}
			}
			if len(seen) > mostCounted {
				return fmt.Errorf("there are over %s", units.Count(mostCounted, "message"))
			}
			return nil
		}))
	})
	// Until its seek has had its effect, the subscription looks like one that has been read to the end.
	retry.Sleep(ctx, seekDelay-reader.SinceSeek())
	for probes := 1; ctx.Err() == nil; probes++ {
		acked, err := scratch.AckedBefore(ctx, d.client.Pool, pubsub.ProjectOf(reader.Name), scratchOwner, reader.Name)
		if ctx.Err() == nil && (err != nil || acked.After(fence)) {
			return seen, err
		}
		retry.Sleep(ctx, countPolling.Delay(probes))
	}
	return nil, context.Cause(ctx)
}

func (d *Desk) warnOfLeftover(err error) {
	if err != nil {
		d.log.Warn("cannot clean up; the next count tries again, and it expires within 8 days", zap.Error(err))
	}
}
