package verify

import (
	"context"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/retry"
)

const owner = "verify"

// A topicReader reads a Pub/Sub topic's past through a scratch subscription, and says when that seems done.
type topicReader struct {
	*verifier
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
	stream      *scratch.Reader
	isDrained   bool

	mu sync.Mutex
	// lastAwaited is when a copy that a leg waits for last came, even if it was published after the end point.
	lastAwaited   time.Time
	deliveries    int64
	firstReplayed int64
	// oldest and newest are publish times.
	oldest, newest time.Time
}

// openTopicReader fixes the end point. The caller closes the reader.
func (v *verifier) openTopicReader(ctx context.Context, topic string, ordered bool) (*topicReader, error) {
	described, err := v.env.Topics.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	if err != nil {
		return nil, describeFailure(topic, err)
	}
	r := &topicReader{verifier: v, topic: described, retention: described.GetMessageRetentionDuration().AsDuration()}
	if r.retention == 0 {
		return nil, fmt.Errorf("%s has no retention, so what it held cannot be read again; set pubsub.retention and run apply, "+
			"and from then on its messages can be verified with --since", topic)
	}
	r.opened = time.Now()
	options := scratch.Options{Project: v.env.Config.PubSub.Project, Topic: topic, Owner: owner, Ordered: ordered}
	r.subscription, err = scratch.Create(ctx, v.env.Pool, options)
	if err != nil {
		return nil, err
	}
	theirs, err := v.ackedBefore(ctx, r.subscription.Name)
	r.end, r.noSnapshots = time.Now(), err
	if err == nil && !theirs.IsZero() {
		r.opened, r.skew = theirs, theirs.Sub(r.end)
		r.end = latest(r.end, theirs.Add(time.Millisecond))
	}
	return r, nil
}

func (v *verifier) ackedBefore(ctx context.Context, subscription string) (time.Time, error) {
	return scratch.AckedBefore(ctx, v.env.Pool, v.env.Config.PubSub.Project, owner, subscription)
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// start reads from a publish time on. take gets one message at a time, and says whether it was awaited.
func (r *topicReader) start(ctx context.Context, from time.Time, take func(m *pubsubpb.PubsubMessage, delivery int64) bool) error {
	if err := r.subscription.Seek(ctx, pubsub.Position{Time: latest(from, time.Unix(1, 0))}); err != nil {
		return err
	}
	// Only a message from before the end point breaks the reader's silence, or live traffic would keep it going.
	r.stream = r.subscription.Start(ctx, func(m *pubsubpb.PubsubMessage) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		published := m.GetPublishTime().AsTime()
		r.deliveries++
		if r.firstReplayed == 0 && published.Before(r.opened) {
			r.firstReplayed = r.deliveries
		}
		if r.oldest.IsZero() || published.Before(r.oldest) {
			r.oldest = published
		}
		r.newest = latest(r.newest, published)
		if take(m, r.deliveries) {
			r.lastAwaited = time.Now()
		}
		return !published.After(r.end), nil
	})
	return nil
}

// awaitSilence waits until copies have stopped coming, and returns what is left of the timeout.
// The timeout runs from when both sides' past was read, so a large topic does not use it up.
func (r *topicReader) awaitSilence(ctx context.Context, kafkaRead, notBefore time.Time) (time.Duration, error) {
	for {
		sinceOld, err := r.stream.Silence()
		r.mu.Lock()
		sinceAwaited, replaying := time.Since(r.lastAwaited), r.firstReplayed != 0
		r.mu.Unlock()
		left := r.Timeout - min(sinceOld, time.Since(kafkaRead))
		if replaying { // a seek that has brought some messages back gets its time to bring the rest
			left = max(left, r.timing.SeekDelay+min(r.Settle, r.Timeout)-r.subscription.SinceSeek())
		}
		if err != nil || left <= 0 || min(sinceOld, sinceAwaited) >= r.Settle && time.Now().After(notBefore) {
			return left, err
		}
		if !retry.Sleep(ctx, 20*time.Millisecond) {
			return 0, ctx.Err()
		}
	}
}

// readState is what a topicReader knows at one moment.
type readState struct {
	// quiet is whether nothing from before the end point is coming, and drained whether the seek has surely happened too.
	quiet, drained bool
	// firstReplayed is the first delivery that the seek brought back, or 0.
	firstReplayed int64
	// now is by whichever clock is ahead, and horizon is where the topic's retention ends.
	now, horizon, oldest time.Time
	skew                 time.Duration
}

// look asks Pub/Sub, where it may, whether messages from before the end point are still unread.
func (r *topicReader) look(ctx context.Context) (readState, error) {
	r.mu.Lock()
	e := readState{firstReplayed: r.firstReplayed, oldest: r.oldest, skew: r.skew}
	e.now = latest(time.Now().Add(max(r.skew, 0)), r.newest)
	r.mu.Unlock()
	e.horizon = e.now.Add(-r.retention)
	end := scratch.End{SeekDelay: r.timing.SeekDelay, Quiet: min(r.Settle, r.Timeout)}
	if e.firstReplayed == 0 {
		end.SeekDelay = r.timing.EmptySeekDelay + r.Settle - end.Quiet
	}
	if r.noSnapshots == nil && !r.isDrained {
		end.Fence = r.opened
	}
	progress, err := r.stream.State(ctx, end)
	e.quiet, e.drained = progress != scratch.Reading, progress == scratch.Drained
	r.isDrained = e.drained
	return e, err
}

// close returns why the scratch subscription is left behind, if it is.
func (r *topicReader) close(ctx context.Context) error {
	if r.stream != nil {
		r.stream.Stop()
	}
	return r.subscription.Delete(ctx)
}
