package cutover

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// maxHeld bounds the unconsumed messages on lease. Only their ack IDs are kept, which come to some 100 MB.
const maxHeld = 250_000

// A sweep reads the real subscription. It acks what the group has consumed, and keeps the rest on lease,
// so that it does not come again in place of what is still to be acked.
type sweep struct {
	*run
	move   *move
	leases *leases
	// pending are the rehearsal's messages to ack that have not come yet.
	pending map[digest]int64
	// blocked has, for an ordering key, the publish time of its first held message.
	blocked map[digest]int64
	// behind are consumed messages that follow a held one of their key. Releasing that brings them back.
	behind              map[digest]struct{}
	unmatched           map[digest]struct{}
	acked, ackedUnknown int64
	witnessed           bool
	// oldest is the earliest publish time that has come.
	oldest  time.Time
	silence lull
}

// sweep reports whether the subscription has shown the first message that the subscriber must get.
func (r *run) sweep(ctx context.Context, m *move) (witnessed bool, err error) {
	s := &sweep{
		run: r, move: m, leases: &leases{client: r.client.Subscriptions, subscription: m.Name, limit: cmp.Or(r.holdLimit, maxHeld)},
		pending: maps.Clone(m.rehearsal.toAck), witnessed: m.rehearsal.witness.IsZero(),
		blocked: map[digest]int64{}, behind: map[digest]struct{}{}, unmatched: map[digest]struct{}{},
	}
	// The second pass, on a new stream, gets what a late seek or a lost ack has brought back.
	for pass := 0; pass < 2 && err == nil && !s.leases.full(); pass++ {
		err = s.pass(ctx, pass > 0)
	}
	if err = errors.Join(err, s.leases.release(ctx)); err != nil {
		return false, err
	}
	if s.leases.full() {
		m.notef("it stopped acking once it held %d unconsumed messages", s.leases.limit)
	}
	m.Acked, m.Repeats, m.Unmatched = s.acked, s.repeats(), int64(len(s.unmatched))
	return s.witnessed, nil
}

func (s *sweep) complete() bool { return s.witnessed && len(s.pending) == 0 }

func (s *sweep) pass(ctx context.Context, confirming bool) error {
	stream := s.leases.open(ctx)
	defer stream.close()
	ticker, renewal := time.NewTicker(lullTick), time.NewTicker(lease/3)
	defer ticker.Stop()
	defer renewal.Stop()
	s.silence.interrupt()
	for {
		var err error
		select {
		case received, open := <-stream.deliveries:
			if !open {
				return stream.err
			}
			err = s.take(ctx, received)
		case <-renewal.C:
			err = errors.Join(s.leases.extend(ctx), s.checkRun(ctx, s.move))
		case <-ticker.C:
			if stream.listening.Load() {
				s.silence.tick()
			}
		}
		if err != nil {
			return err
		}
		if s.leases.full() || s.silence.ends(s.Timing, confirming || s.complete()) {
			stream.drain()
		}
	}
}

func (s *sweep) take(ctx context.Context, received []*pubsubpb.ReceivedMessage) error {
	var ackIDs []string
	var cleared []digest
	for _, delivery := range received {
		message := delivery.GetMessage()
		v, published := s.move.rehearsal.judge.judge(message), message.GetPublishTime().AsTime()
		id, key := digestOf(message.GetMessageId()), digestOf(message.GetOrderingKey())
		if v.consumed || published.Before(s.began) || !s.witnessed && !published.After(s.move.rehearsal.witness) {
			s.silence.interrupt() // live traffic must not keep it going
		}
		s.oldest = earlier(s.oldest, published)
		if !v.consumed {
			s.hold(delivery, v, id, key)
			continue
		}
		ackIDs, cleared = append(ackIDs, delivery.GetAckId()), append(cleared, id)
		// One that was acked ahead of the held one, and has come again, is still ahead.
		if first, blocked := s.blocked[key]; blocked && (published.UnixNano() > first || has(s.pending, id)) {
			s.behind[id] = struct{}{}
		}
	}
	taken, err := s.leases.ack(ctx, ackIDs)
	if taken {
		for _, id := range cleared {
			if !has(s.move.rehearsal.toAck, id) {
				s.ackedUnknown++
			}
			delete(s.pending, id)
		}
		s.acked += int64(len(cleared))
	}
	return err
}

func (s *sweep) hold(delivery *pubsubpb.ReceivedMessage, v verdict, id, key digest) {
	published := delivery.GetMessage().GetPublishTime().AsTime()
	s.leases.held = append(s.leases.held, delivery.GetAckId())
	s.witnessed = s.witnessed || !published.After(s.move.rehearsal.witness)
	if s.move.ordered && delivery.GetMessage().GetOrderingKey() != "" && !has(s.blocked, key) {
		s.blocked[key] = published.UnixNano()
	}
	if !v.native && published.Before(s.began) && !has(s.move.needs.others, v.id) {
		s.unmatched[id] = struct{}{}
	}
}

// repeats counts what was not acked for good.
func (s *sweep) repeats() int64 {
	h := s.move.rehearsal
	repeats := int64(len(s.behind)) + h.judge.unlisted + max(h.untracked-s.ackedUnknown, 0)
	// A seek is imprecise, so what lies at its very start, and before all that came, is not there.
	landed := earlier(s.oldest, s.move.SeekTime.Add(s.Margin/2))
	for id, published := range s.pending {
		soughtPast := s.move.Method == SeekToTime && !s.leases.full() && published < landed.UnixNano()
		if !soughtPast && !has(s.behind, id) {
			repeats++
		}
	}
	return repeats
}
