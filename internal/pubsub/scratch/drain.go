package scratch

import (
	"cmp"
	"context"
	"fmt"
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
	outstandingBytes   = 2 << 20
)

// probing spaces out the snapshots with which Drain asks Pub/Sub what is left.
var probing = retry.Policy{Initial: 20 * time.Millisecond, Max: 2 * time.Second}

// End says what must hold for a scratch subscription to count as drained. Every condition must, as none is proof alone.
type End struct {
	// Fence is a publish time by Pub/Sub's clock. A snapshot must confirm that no message up to then is unacked.
	// Only what has been taken is ever acked, so all of that has then been seen.
	// A caller without the right to take snapshots leaves it zero, and must say that it relies on silence.
	Fence time.Time
	// SeekDelay must have passed since the last seek, and then Quiet. Until a seek has had its effect,
	// a subscription looks like one that has been read to the end, and one message does not show that the others are there.
	SeekDelay time.Duration
	// Quiet is for how long no awaited message must have come.
	Quiet time.Duration
	// Incomplete says that the caller knows of a message that has yet to come.
	Incomplete bool
	// GiveUp, unless it is zero, is the silence after which Drain fails if Pub/Sub still has messages.
	GiveUp time.Duration
}

// State is how far a read has come.
type State int

// The states of a read.
const (
	// Reading means that messages are still coming, or that Pub/Sub still has some from before the fence.
	Reading State = iota
	// Quiet means that nothing is left for now, but that the seek may yet bring more.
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
}

// Start begins to read, until Stop, an error from take, or until Pub/Sub refuses or stays away. The caller must call Stop.
func (s *Subscription) Start(ctx context.Context, take Take) *Reader {
	r := &Reader{subscription: s}
	ctx, r.stop = context.WithCancel(ctx)
	request := &pubsubpb.StreamingPullRequest{
		Subscription: s.Name, StreamAckDeadlineSeconds: ackDeadlineSeconds, MaxOutstandingBytes: outstandingBytes,
	}
	for range streams {
		stream := &pullstream.Stream{Monitor: &s.monitor, Client: s.client, Request: request, AutoAck: true}
		r.running.Go(func() {
			defer r.stop()
			err := stream.Run(ctx, func(received []*pubsubpb.ReceivedMessage) { r.takeBatch(received, take) })
			r.mu.Lock()
			defer r.mu.Unlock()
			r.err = cmp.Or(r.err, err, context.Cause(ctx))
		})
	}
	r.running.Go(func() {
		for ticks := time.Tick(pubsub.SilenceTick); ctx.Err() == nil; {
			<-ticks
			r.mu.Lock()
			r.silence += pubsub.SilenceTick
			r.mu.Unlock()
		}
	})
	return r
}

func (r *Reader) takeBatch(received []*pubsubpb.ReceivedMessage, take Take) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, delivery := range received {
		var awaited bool
		if r.err == nil {
			awaited, r.err = take(delivery.GetMessage())
		}
		if r.err != nil {
			r.stop()
			return
		}
		if awaited {
			r.silence = 0
		}
	}
}

// Stop returns once no more messages are taken.
func (r *Reader) Stop() {
	r.stop()
	r.running.Wait()
}

// Silence returns for how long no awaited message has come, and the error that has ended the read, if one has.
func (r *Reader) Silence() (time.Duration, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.silence, r.err
}

// State looks once. It is the only place that decides whether a scratch subscription is drained.
func (r *Reader) State(ctx context.Context, end End) (State, error) {
	// This comes first, because an answer counts only if the seek was over before the question was asked.
	sought := r.sought(end)
	// Silence on a dead connection or a detached subscription looks like the end of the messages.
	if err := r.subscription.checkAttached(ctx); err != nil {
		return Reading, fmt.Errorf("check the scratch subscription: %w", err)
	}
	if silence, err := r.Silence(); err != nil || silence < end.Quiet {
		return Reading, err
	}
	if !end.Fence.IsZero() {
		acked, err := r.subscription.AckedBefore(ctx, r.subscription.Name)
		if err != nil || !acked.After(end.Fence) {
			return Reading, err
		}
	}
	// A batch that could not be taken may have been acked meanwhile.
	if _, err := r.Silence(); err != nil {
		return Reading, err
	}
	if !sought {
		return Quiet, nil
	}
	return Drained, nil
}

func (r *Reader) sought(end End) bool {
	return !end.Incomplete && r.subscription.SinceSeek() >= end.SeekDelay+end.Quiet
}

// Drain reads until the subscription is drained. end is asked again and again, and never while take runs.
func (s *Subscription) Drain(ctx context.Context, take Take, end func() End) error {
	r := s.Start(ctx, take)
	defer r.Stop()
	for probes, wait := 0, time.Duration(0); retry.Sleep(ctx, wait); {
		r.mu.Lock()
		now, silence, err := end(), r.silence, r.err
		r.mu.Unlock()
		if err != nil {
			return err
		}
		wait = pubsub.SilenceTick
		if !r.sought(now) || silence < now.Quiet {
			continue // No answer could end the read yet, so the admin quota is spared.
		}
		state, err := r.State(ctx, now)
		switch {
		case ctx.Err() != nil:
		case err != nil || state == Drained:
			return err
		case now.GiveUp > 0 && silence >= now.GiveUp:
			return fmt.Errorf("read %s: Pub/Sub does not hand out messages that it says are unacked", s.Name)
		}
		probes++
		wait = probing.Delay(probes)
	}
	return context.Cause(ctx)
}
