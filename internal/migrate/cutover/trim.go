package cutover

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
)

const (
	// maxLeased bounds the unconsumed messages on lease. Only their IDs and ack IDs are kept, which come to some 100 MB.
	maxLeased = 250_000
	// lease is also how long a killed run keeps messages from the next.
	lease = 30 * time.Second
	// linger is how long a stream gets to hand over what is on its way, so that the next run finds no message on lease.
	linger = 5 * time.Second
)

// A trimmer reads the real subscription. It acks what the group has consumed, and keeps the rest on lease,
// so that it does not come again in place of what is still to be acked.
type trimmer struct {
	*run
	move    *move
	monitor pullstream.Monitor
	leases  *pubsub.Leases
	// limit is the most messages to keep on lease.
	limit int
	// pending are the rehearsal's messages to ack that have not come yet.
	pending map[digest]int64
	// blocked has, for an ordering key, the publish time of its first leased message.
	blocked map[digest]int64
	// behind are consumed messages that follow a leased one of their key. Releasing that brings them back.
	behind              map[digest]struct{}
	unmatched           map[digest]struct{}
	acked, ackedUnknown int64
	// gotFirst says that the first message which the subscriber must get has come.
	gotFirst bool
	// oldest is the earliest publish time that has come.
	oldest  time.Time
	silence time.Duration
}

// ackConsumed reports whether the subscription has shown the first message that the subscriber must get.
func (r *run) ackConsumed(ctx context.Context, m *move) (gotFirst bool, err error) {
	t := &trimmer{
		run: r, move: m, leases: pubsub.KeepLeases(ctx, r.client.Subscriptions, m.Name, lease),
		limit: cmp.Or(r.leaseLimit, maxLeased), pending: maps.Clone(m.rehearsal.toAck), gotFirst: m.rehearsal.firstExpected.IsZero(),
		blocked: map[digest]int64{}, behind: map[digest]struct{}{}, unmatched: map[digest]struct{}{},
	}
	// The second pass, on a new stream, gets what a late seek or a lost ack has brought back.
	for pass := 0; pass < 2 && err == nil && !t.full(); pass++ {
		err = t.pass(ctx, pass > 0)
	}
	released := t.leases.Release(ctx)
	if err := errors.Join(cmp.Or(err, t.leases.Err()), released); err != nil {
		return false, err
	}
	if t.full() {
		m.notef("it stopped acking once it held %d unconsumed messages", t.limit)
	}
	m.Acked, m.Repeats, m.Unmatched = t.acked, t.repeats(), int64(len(t.unmatched))
	return t.gotFirst, nil
}

func (t *trimmer) full() bool { return t.leases.Len() >= t.limit }

func (t *trimmer) complete() bool { return t.gotFirst && len(t.pending) == 0 }

// pass reads until there is silence. The subscription keeps its unconsumed messages, so no snapshot could tell the end.
func (t *trimmer) pass(ctx context.Context, confirming bool) error {
	stream := &pullstream.Stream{
		Monitor: &t.monitor, Client: t.client.Subscriptions, Linger: linger,
		Request: &pubsubpb.StreamingPullRequest{
			Subscription: t.move.Name, StreamAckDeadlineSeconds: int32(lease / time.Second),
			MaxOutstandingMessages: int64(t.limit - t.leases.Len()),
		},
	}
	reading, stop := context.WithCancel(ctx)
	deliveries := make(chan []*pubsubpb.ReceivedMessage)
	var streamErr error
	go func() {
		defer close(deliveries)
		streamErr = stream.Run(reading, func(received []*pubsubpb.ReceivedMessage) { deliveries <- received })
	}()
	defer func() {
		stop()
		for received := range deliveries { // What still comes after a failure must be released too.
			t.leases.Add(received)
		}
	}()
	ticks, checks := time.Tick(pubsub.SilenceTick), time.Tick(lease/3)
	t.silence = 0
	for {
		var err error
		select {
		case received, open := <-deliveries:
			if !open {
				return cmp.Or(streamErr, ctx.Err())
			}
			err = t.take(ctx, received)
		case <-checks:
			err = errors.Join(t.leases.Err(), t.checkRun(ctx, t.move))
		case <-ticks:
			if stream.IsOpen() {
				t.silence += pubsub.SilenceTick
			}
		}
		if err != nil {
			return err
		}
		if t.full() || t.silence >= t.silenceNeeded(confirming || t.complete()) {
			stop()
		}
	}
}

func (t *trimmer) take(ctx context.Context, received []*pubsubpb.ReceivedMessage) error {
	t.leases.Add(received)
	var consumed []string
	for _, delivery := range received {
		message := delivery.GetMessage()
		v, published := t.move.rehearsal.classifier.classify(message), message.GetPublishTime().AsTime()
		id, key := digestOf(message.GetMessageId()), digestOf(message.GetOrderingKey())
		if v.consumed || published.Before(t.began) || !t.gotFirst && !published.After(t.move.rehearsal.firstExpected) {
			t.silence = 0 // Live traffic must not keep the pass going.
		}
		t.oldest = handover.Earlier(t.oldest, published)
		if !v.consumed {
			t.keep(message, v, id, key)
			continue
		}
		consumed = append(consumed, message.GetMessageId())
		// A message that was acked before its key was blocked, and has only come again, is not behind the leased one.
		if first, blocked := t.blocked[key]; blocked && (published.UnixNano() > first || has(t.pending, id)) {
			t.behind[id] = struct{}{}
		}
	}
	inTime, err := t.leases.Ack(ctx, consumed)
	if inTime {
		for _, messageID := range consumed {
			id := digestOf(messageID)
			if !has(t.move.rehearsal.toAck, id) {
				t.ackedUnknown++
			}
			delete(t.pending, id)
		}
		t.acked += int64(len(consumed))
	}
	return err
}

// keep notes an unconsumed message, which stays on lease.
func (t *trimmer) keep(message *pubsubpb.PubsubMessage, v classification, id, key digest) {
	published := message.GetPublishTime().AsTime()
	t.gotFirst = t.gotFirst || !published.After(t.move.rehearsal.firstExpected)
	if t.move.ordered && message.GetOrderingKey() != "" && !has(t.blocked, key) {
		t.blocked[key] = published.UnixNano()
	}
	if !v.bornHere && published.Before(t.began) && !has(t.move.needs.others, v.id) {
		t.unmatched[id] = struct{}{}
	}
}

// repeats counts the consumed messages that the subscriber may still get.
func (t *trimmer) repeats() int64 {
	h := t.move.rehearsal
	repeats := int64(len(t.behind)) + h.classifier.unlisted + max(h.untracked-t.ackedUnknown, 0)
	// A seek is imprecise. A message that lies near the seek time, and before all that came, was sought past.
	landed := handover.Earlier(t.oldest, t.move.SeekTime.Add(t.Margin/2))
	for id, published := range t.pending {
		soughtPast := t.move.Method == SeekToTime && !t.full() && published < landed.UnixNano()
		if !soughtPast && !has(t.behind, id) {
			repeats++
		}
	}
	return repeats
}
