package verify

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/internal/migrate/handover"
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
	// point is the fixed end point.
	point scratch.EndPoint
	// noSnapshots says why only silence tells the end.
	noSnapshots error
	stream      *scratch.Reader
	isDrained   bool

	mu sync.Mutex
	// lastAwaited is when a copy that a leg waits for last came, even if it was published after the end point.
	lastAwaited       time.Time
	deliveries, bytes int64
	// replaying says that the seek has brought a message back, which does not show that it has brought them all.
	replaying bool
	// oldest and newest are publish times.
	oldest, newest time.Time
}

// openTopicReader fixes the end point. The caller closes the reader.
func (p *pairing) openTopicReader(ctx context.Context, topic string, ordered bool) (*topicReader, error) {
	described, err := p.workspace.Topic(ctx, topic)
	if err != nil {
		return nil, describeFailure(topic, err)
	}
	r := &topicReader{verifier: p.verifier, topic: described, retention: described.GetMessageRetentionDuration().AsDuration()}
	if r.retention == 0 {
		return nil, fmt.Errorf("%s has no retention, so what it held cannot be read again; set pubsub.retention and run apply, "+
			"and from then on its messages can be verified with --since", topic)
	}
	options := scratch.Options{Topic: topic, Ordered: ordered, Outstanding: int(p.weight.of(scratch.MostOutstanding))}
	r.subscription, err = p.workspace.Create(ctx, options)
	if err != nil {
		return nil, err
	}
	r.point, err = r.subscription.EndPoint(ctx, p.timing)
	switch status.Code(err) {
	case codes.OK, codes.PermissionDenied, codes.Unimplemented:
		r.noSnapshots = err
	default:
		return nil, errors.Join(err, r.close(ctx))
	}
	return r, nil
}

// start reads from a publish time on. take gets one message at a time, and says whether it was awaited.
func (r *topicReader) start(ctx context.Context, from time.Time, take func(m *pubsubpb.PubsubMessage, delivery int64) bool) error {
	if err := r.subscription.Seek(ctx, pubsub.Position{Time: handover.Later(from, time.Unix(1, 0))}); err != nil {
		return err
	}
	// Only a message from before the end point breaks the reader's silence, or live traffic would keep it going.
	r.stream = r.subscription.Start(ctx, func(m *pubsubpb.PubsubMessage) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		published := m.GetPublishTime().AsTime()
		r.deliveries++
		r.bytes += int64(proto.Size(m))
		r.replaying = r.replaying || published.Before(r.point.Earliest)
		if r.oldest.IsZero() || published.Before(r.oldest) {
			r.oldest = published
		}
		r.newest = handover.Later(r.newest, published)
		if take(m, r.deliveries) {
			r.lastAwaited = time.Now()
		}
		return !published.After(r.point.Latest), nil
	})
	return nil
}

// meanSize is that of the messages so far.
func (r *topicReader) meanSize() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bytes / max(r.deliveries, 1)
}

// awaitSilence waits until copies have stopped coming, and returns what is left of the timeout.
// The timeout runs from when both sides' past was read, so a large topic does not use it up.
// It does not wait for notBefore if the topic turns out to be read to its end.
func (r *topicReader) awaitSilence(ctx context.Context, kafkaRead, notBefore time.Time) (time.Duration, error) {
	for {
		if !r.isDrained {
			if _, err := r.look(ctx); err != nil {
				return 0, err
			} else if r.isDrained {
				notBefore = time.Time{}
			}
		}
		sinceOld, err := r.stream.Silence()
		r.mu.Lock()
		sinceAwaited, replaying := time.Since(r.lastAwaited), r.replaying
		r.mu.Unlock()
		left := r.Timeout - min(sinceOld, time.Since(kafkaRead))
		if replaying && !r.isDrained { // a seek that has begun gets its time to bring the rest, and a snapshot to show that
			quiet := min(r.Settle, r.Timeout)
			left = max(left, r.timing.SeekDelay+quiet-r.subscription.SinceSeek(), time.Until(r.point.Shown)+quiet+r.timing.ExpirySlack)
		}
		if err != nil || left <= 0 || min(sinceOld, sinceAwaited) >= r.Settle && time.Now().After(notBefore) {
			return left, err
		}
		if !retry.Sleep(ctx, 2*r.subscription.Tick()) {
			return 0, ctx.Err()
		}
	}
}

// readState is what a topicReader knows at one moment.
type readState struct {
	// quiet is whether nothing from before the end point is coming, and drained whether the seek has surely happened too.
	quiet, drained, replaying bool
	// now is by whichever clock is ahead, and horizon is where the topic's retention ends.
	now, horizon, oldest time.Time
	skew, blur           time.Duration
}

// state is what the last look has left known.
func (r *topicReader) state() readState {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := readState{quiet: r.isDrained, drained: r.isDrained, replaying: r.replaying, oldest: r.oldest, skew: r.point.Skew, blur: r.point.Blur}
	e.now = handover.Later(time.Now().Add(max(r.point.Skew, 0)), r.newest)
	e.horizon = e.now.Add(-r.retention)
	return e
}

// look asks Pub/Sub, where it may, whether messages from before the end point are still unread.
func (r *topicReader) look(ctx context.Context) (readState, error) {
	e := r.state()
	end := scratch.End{SeekDelay: r.timing.SeekDelay, Quiet: min(r.Settle, r.Timeout)}
	if !e.replaying {
		end.SeekDelay = r.timing.EmptySeekDelay + r.Settle - end.Quiet
	}
	if r.noSnapshots == nil {
		end = r.point.Fenced(end)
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
