package scratch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// A stream carries at most 10 MB/s.
	streams            = 4
	ackDeadlineSeconds = 10
	// MostOutstanding is how many bytes a Reader lets Pub/Sub send ahead, on all its streams together.
	MostOutstanding = 8 << 20
)

// probeWaits add to the silence that must come before a snapshot, after each that still shows old messages. Snapshots are
// billed, so a read takes no more than one beyond these. The longer waits outlast the lease of a message whose ack was lost.
var probeWaits = [...]time.Duration{100 * time.Millisecond, time.Second, 12 * time.Second, 45 * time.Second}

// probeQuiet is the least time without a message from before the fence after which a snapshot is taken.
const probeQuiet = 50 * time.Millisecond

// End says what must hold for a scratch subscription to count as drained. Every condition must, as none is proof alone.
type End struct {
	// Fence is a publish time by Pub/Sub's clock. A snapshot must confirm that no message up to then is unacked.
	// Only what has been taken is ever acked, so all of that has then been seen.
	// A caller without the right to take snapshots leaves it zero, and must say that it relies on silence.
	Fence time.Time
	// Slack is Timing.ExpirySlack. The snapshot must be past the fence by that much.
	Slack time.Duration
	// SeekDelay must have passed since the last seek, and then Quiet. Until a seek has had its effect,
	// a subscription looks like one that has been read to the end, and one message does not show that the others are there.
	SeekDelay time.Duration
	// Quiet is for how long no awaited message must have come, nor any from before the fence.
	Quiet time.Duration
	// Incomplete says that the caller knows of a message that has yet to come.
	Incomplete bool

	// notBefore puts off the first snapshot.
	notBefore time.Time
}

// State is how far a read has come.
type State int

// The states of a read.
const (
	// Reading means that messages are still coming, or that Pub/Sub still has some from before the fence.
	Reading State = iota
	// Quiet means that nothing is coming for now, but that the seek may yet bring more.
	Quiet
	// Drained means that every message up to the fence has been taken.
	Drained
)

// Take gets one message at a time, which is acked afterwards. On an ordered subscription a key's messages come in order.
// A message can come again under the same ID, and then the later ones of its key do too.
//
// It reports whether the message was awaited, which breaks the silence. Live traffic must not count as awaited,
// or it keeps the read going. An error ends the read.
type Take func(*pubsubpb.PubsubMessage) (awaited bool, err error)

// A Reader reads a scratch subscription in the background, and decides when it is drained.
type Reader struct {
	subscription *Subscription
	stop         context.CancelFunc
	running      sync.WaitGroup

	// mu is locked while a message is taken.
	mu      sync.Mutex
	silence time.Duration
	err     error
	// fence is the last that State was given, and sinceOld the time without a message from before it.
	fence    time.Time
	sinceOld time.Duration
	// heard counts the messages that were awaited or from before the fence.
	heard int

	// Only State uses these. confirmed is the time before which a snapshot has shown everything acked.
	probes    int
	pause     time.Duration
	nextProbe time.Time
	confirmed time.Time
}

// Start begins to read, until Stop, an error from take, or until Pub/Sub refuses or stays away. The caller must call Stop.
func (s *Subscription) Start(ctx context.Context, take Take) *Reader {
	r := &Reader{subscription: s}
	ctx, r.stop = context.WithCancel(ctx)
	opened := max(streams*s.outstanding/MostOutstanding, 1)
	request := &pubsubpb.StreamingPullRequest{
		Subscription: s.Name, StreamAckDeadlineSeconds: ackDeadlineSeconds, MaxOutstandingBytes: int64(s.outstanding / opened),
	}
	var all []*pullstream.Stream
	for range opened {
		stream := &pullstream.Stream{Monitor: &s.monitor, Client: s.client, Request: request, AutoAck: true, Made: s.made}
		all = append(all, stream)
		r.running.Go(func() {
			defer r.stop()
			err := stream.Run(ctx, func(received []*pubsubpb.ReceivedMessage) { r.takeBatch(received, take) })
			r.mu.Lock()
			defer r.mu.Unlock()
			r.err = cmp.Or(r.err, err, context.Cause(ctx))
		})
	}
	r.running.Go(func() { r.countSilence(ctx, all) })
	return r
}

// Tick is the step in which a Reader counts silence. To ask for its State more often is of little use.
func (s *Subscription) Tick() time.Duration {
	if s.shared != nil {
		return sharedTick
	}
	return pubsub.SilenceTick
}

func (r *Reader) countSilence(ctx context.Context, all []*pullstream.Stream) {
	tick := r.subscription.Tick()
	for ticks := time.Tick(tick); ctx.Err() == nil; {
		<-ticks
		if !slices.ContainsFunc(all, (*pullstream.Stream).IsOpen) {
			continue
		}
		r.mu.Lock()
		r.silence, r.sinceOld = lengthened(r.silence, tick), lengthened(r.sinceOld, tick)
		r.mu.Unlock()
	}
}

// lengthened counts little of the first tick, at the end of which the last message may have come.
func lengthened(silence, tick time.Duration) time.Duration {
	if silence == 0 {
		return pubsub.SilenceTick
	}
	return silence + tick
}

func (r *Reader) takeBatch(received []*pubsubpb.ReceivedMessage, take Take) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, delivery := range received {
		var awaited bool
		published := delivery.GetMessage().GetPublishTime().AsTime()
		if !published.After(r.fence) {
			r.sinceOld, r.heard = 0, r.heard+1
		}
		if r.err == nil && !published.Before(r.subscription.from) {
			awaited, r.err = take(delivery.GetMessage())
		}
		if r.err != nil {
			r.stop()
			return
		}
		if awaited {
			r.silence, r.heard = 0, r.heard+1
		}
	}
}

// Stop returns once no more messages are taken.
func (r *Reader) Stop() {
	r.stop()
	r.running.Wait()
}

// Silence returns for how long no awaited message has come on an open stream, and the error that has ended the read, if one has.
func (r *Reader) Silence() (time.Duration, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.silence, r.err
}

// State looks once. It is the only place that decides whether a scratch subscription is drained.
// It may be asked as often as the caller likes, from one goroutine: it calls Pub/Sub only when the answer could end the read.
func (r *Reader) State(ctx context.Context, end End) (State, error) {
	r.mu.Lock()
	if end.Fence.After(r.fence) {
		r.fence, r.sinceOld = end.Fence, 0
	}
	silence, sinceOld, heard, err := r.silence, r.sinceOld, r.heard, r.err
	r.mu.Unlock()
	sinceSeek := r.subscription.SinceSeek()
	switch {
	case err != nil || silence < end.Quiet:
		return Reading, err
	case end.Incomplete || sinceSeek < end.SeekDelay+end.Quiet:
		return Quiet, nil
	case end.Fence.IsZero() || r.confirmed.After(end.Fence):
	case time.Now().Before(end.notBefore):
		return Reading, nil
	case sinceOld < max(end.Quiet, probeQuiet)+r.pause || sinceSeek < 2*end.Slack || time.Now().Before(r.nextProbe):
		return Reading, nil
	default:
		if err := r.probe(ctx, end, heard); err != nil || !r.confirmed.After(end.Fence) {
			return Reading, err
		}
	}
	// Silence on a dead connection or a detached subscription looks like the end of the messages.
	if err := r.subscription.checkAttached(ctx); err != nil {
		return Reading, fmt.Errorf("check the scratch subscription: %w", err)
	}
	// A batch that could not be taken may have been acked meanwhile.
	if _, err := r.Silence(); err != nil {
		return Reading, err
	}
	return Drained, nil
}

// probe asks a snapshot how far the subscription is acked, unless more than heard messages have come by then.
func (r *Reader) probe(ctx context.Context, end End, heard int) error {
	// Pub/Sub sends more only once it has our acks, so on a slow link a backlog comes with a round trip between batches.
	// This call takes as long, and is free.
	if err := r.subscription.checkAttached(ctx); err != nil {
		return fmt.Errorf("check the scratch subscription: %w", err)
	}
	r.mu.Lock()
	flowing := r.heard != heard
	r.mu.Unlock()
	if flowing {
		return nil
	}
	acked, err := r.subscription.AckedBefore(ctx, r.subscription.Name)
	r.confirmed = acked.Add(-end.Slack)
	switch {
	case err != nil || r.confirmed.After(end.Fence):
		return err
	case r.probes == len(probeWaits):
		return fmt.Errorf("read %s: Pub/Sub does not hand out messages that it says are unacked", r.subscription.Name)
	}
	r.pause = max(probeWaits[r.probes], 2*end.Slack)
	r.nextProbe, r.probes = time.Now().Add(r.pause), r.probes+1
	return nil
}

// Drain reads until the subscription is drained. end is asked again and again, and never while take runs.
func (s *Subscription) Drain(ctx context.Context, take Take, end func() End) error {
	r := s.Start(ctx, take)
	defer r.Stop()
	for retry.Sleep(ctx, pubsub.SilenceTick) {
		r.mu.Lock()
		now := end()
		r.mu.Unlock()
		if state, err := r.State(ctx, now); ctx.Err() == nil && (err != nil || state == Drained) {
			return err
		}
	}
	return context.Cause(ctx)
}
