package verify

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub/scratch"
)

const owner = "verify"

var errNoRetention = errors.New("has no retention, so what it held cannot be read again; set pubsub.retention and run apply, " +
	"and from then on its messages can be verified with --since")

// A feed reads a Pub/Sub topic's past through a scratch subscription, and says when that seems done.
type feed struct {
	*session
	subscription *scratch.Subscription
	retention    time.Duration
	topic        *pubsubpb.Topic
	// opened is Pub/Sub's time when the subscription was made. Any older message proves the seek.
	opened time.Time
	// end is the fixed end point: the same moment, by whichever clock is ahead.
	end time.Time
	// skew is how far Pub/Sub's clock is ahead of ours.
	skew time.Duration
	// noSnapshots says why only silence tells the end.
	noSnapshots error
	stop        func()
	isDrained   bool

	mu sync.Mutex
	// lastOld is when a message from before the end point last came, and lastAwaited any that matters.
	lastOld, lastAwaited time.Time
	deliveries           int64
	firstReplayed        int64
	// oldest and newest are publish times.
	oldest, newest time.Time
	err            error
}

// openFeed fixes the end point. The caller closes the feed.
func (s *session) openFeed(ctx context.Context, topic string, ordered bool) (*feed, error) {
	var described *pubsubpb.Topic
	err := retryPubSub(ctx, func(ctx context.Context) (err error) {
		described, err = pubsubpb.NewPublisherClient(s.pubsub).GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topic})
		return err
	})
	if err != nil {
		return nil, describeFailure(topic, err)
	}
	f := &feed{session: s, topic: described, retention: described.GetMessageRetentionDuration().AsDuration(), stop: func() {}}
	if f.retention == 0 {
		return nil, fmt.Errorf("%s %w", topic, errNoRetention)
	}
	f.opened = time.Now()
	f.subscription, err = scratch.Create(ctx, s.pubsub, scratch.Options{Project: s.project, Topic: topic, Owner: owner, Ordered: ordered})
	if err != nil {
		return nil, err
	}
	theirs, err := s.ackedBefore(ctx, f.subscription.Name)
	f.end, f.noSnapshots = time.Now(), err
	if err == nil && !theirs.IsZero() {
		f.opened, f.skew = theirs, theirs.Sub(f.end)
		f.end = latest(f.end, theirs.Add(time.Millisecond))
	}
	return f, nil
}

func (s *session) ackedBefore(ctx context.Context, subscription string) (time.Time, error) {
	return scratch.AckedBefore(ctx, s.pubsub, s.project, owner, subscription)
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// start reads from a publish time on. take gets one message at a time, and says whether it was awaited.
func (f *feed) start(ctx context.Context, from time.Time, take func(m *pubsubpb.PubsubMessage, delivery int64) bool) error {
	if err := f.subscription.SeekToTime(ctx, latest(from, time.Unix(1, 0))); err != nil {
		return err
	}
	f.lastOld, f.lastAwaited = time.Now(), time.Now()
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	f.stop = func() { cancel(); reading.Wait() }
	reading.Go(func() {
		err := f.subscription.Read(ctx, func(batch []*pubsubpb.PubsubMessage) error {
			f.takeBatch(batch, take)
			return nil
		})
		f.mu.Lock()
		defer f.mu.Unlock()
		f.err = err
	})
	return nil
}

func (f *feed) takeBatch(batch []*pubsubpb.PubsubMessage, take func(*pubsubpb.PubsubMessage, int64) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var old, awaited bool
	for _, m := range batch {
		published := m.GetPublishTime().AsTime()
		f.deliveries++
		if f.firstReplayed == 0 && published.Before(f.opened) {
			f.firstReplayed = f.deliveries
		}
		if f.oldest.IsZero() || published.Before(f.oldest) {
			f.oldest = published
		}
		f.newest = latest(f.newest, published)
		old = old || !published.After(f.end)
		awaited = take(m, f.deliveries) || awaited
	}
	if old {
		f.lastOld = time.Now()
	}
	if old || awaited {
		f.lastAwaited = time.Now()
	}
}

// silence returns for how long no message from before the end point has come, and none that matters.
func (f *feed) silence() (old, awaited time.Duration, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.lastOld), time.Since(f.lastAwaited), f.err
}

// evidence is what a feed knows at one moment.
type evidence struct {
	// quiet is whether nothing from before the end point is coming, and drained whether the seek has surely happened too.
	quiet, drained bool
	// firstReplayed is the first delivery that the seek brought back, or 0.
	firstReplayed int64
	// now is by whichever clock is ahead, and horizon is where the topic's retention ends.
	now, horizon, oldest time.Time
	skew                 time.Duration
}

// look asks Pub/Sub, where it may, whether messages from before the end point are still unread.
func (f *feed) look(ctx context.Context) (evidence, error) {
	f.mu.Lock()
	e := evidence{firstReplayed: f.firstReplayed, oldest: f.oldest, skew: f.skew, now: latest(time.Now().Add(max(f.skew, 0)), f.newest)}
	e.quiet = time.Since(f.lastOld) >= min(f.Settle, f.Timeout)
	f.mu.Unlock()
	e.horizon = e.now.Add(-f.retention)
	sought := e.firstReplayed > 0 || f.subscription.SinceSeek() >= f.SeekDelay+f.Settle
	if err := f.subscription.Check(ctx); err != nil {
		return e, fmt.Errorf("check the scratch subscription: %w", err)
	}
	if e.quiet && f.noSnapshots == nil && !f.isDrained {
		read, err := f.ackedBefore(ctx, f.subscription.Name)
		if err != nil {
			return e, err
		}
		e.quiet = read.After(f.opened)
	}
	e.drained = e.quiet && sought
	f.isDrained = e.drained
	return e, nil
}

// close returns why the scratch subscription is left behind, if it is.
func (f *feed) close(ctx context.Context) error {
	f.stop()
	return f.subscription.Delete(ctx)
}
