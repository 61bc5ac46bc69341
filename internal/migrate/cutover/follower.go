package cutover

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// maxHeld bounds the unconsumed messages on lease. Only their IDs and ack IDs are kept, which come to some 100 MB.
	maxHeld = 250_000
	// A stream carries at most 10 MB/s.
	streams = 4
	// lease is also how long a killed run keeps messages from the next.
	lease = 30 * time.Second
	// linger is how long a stream gets to hand over what is on its way, so that the subscriber finds no message on lease.
	linger, ackPause = time.Second, 5 * time.Millisecond
)

// A follower reads the group's own subscription. It acks what the group has consumed, so it can skip nothing.
// It keeps the rest on lease, so that it does not come again in place of what is still to be acked.
type follower struct {
	ledger *ledger
	leases *pubsub.Leases
	// failed ends when a stream or an ack fails. stop says why, gives back what is held, and may be called again.
	failed context.Context
	stop   func() error

	// The ledger's lock guards the rest. The messages are in the order in which they came.
	fresh, held []sighting
	blocked     map[uint64]bool
	version     int
}

func (r *run) startFollower(ctx context.Context, m *move) *follower {
	ctx, end := context.WithCancel(ctx)
	running, ctx := errgroup.WithContext(ctx)
	f := &follower{ledger: m.ledger, leases: pubsub.KeepLeases(ctx, r.client.Subscriptions, m.Name, lease), failed: ctx, blocked: map[uint64]bool{}}
	f.stop = sync.OnceValue(func() error { end(); return errors.Join(running.Wait(), f.leases.Release(ctx)) })
	monitor, limit := new(pullstream.Monitor), cmp.Or(r.limit, maxHeld)
	request := &pubsubpb.StreamingPullRequest{
		Subscription: m.Name, StreamAckDeadlineSeconds: int32(lease / time.Second), MaxOutstandingMessages: int64(limit / streams),
	}
	for range streams {
		stream, sight := &pullstream.Stream{Monitor: monitor, Client: r.client.Subscriptions, Linger: linger, Request: request}, m.ledger.sighter()
		running.Go(func() error {
			return stream.Run(ctx, func(received []*pubsubpb.ReceivedMessage) {
				if f.leases.Len() >= 2*limit { // Each new call starts flow control afresh. These come again when their leases lapse.
					return
				}
				for _, message := range f.leases.Add(received) {
					f.ledger.see(sight(message), f)
				}
			})
		})
	}
	// The acks run apart from the streams, so that one call takes all that came during the last, however small the responses are.
	running.Go(func() error {
		for retry.Sleep(ctx, ackPause) {
			due, ids := f.sort()
			inTime, err := f.leases.Ack(ctx, ids)
			if err := cmp.Or(err, f.leases.Err()); err != nil && ctx.Err() == nil {
				return err
			} else if inTime {
				f.ledger.noteAcked(due)
			}
		}
		return nil
	})
	return f
}

// sort returns the consumed messages, and holds the others. It also holds those behind a held one of their key,
// since their acks would be undone, or with exactly-once delivery refused.
func (f *follower) sort() (due []sighting, messageIDs []string) {
	f.ledger.mu.Lock()
	defer f.ledger.mu.Unlock()
	if f.version != f.ledger.version {
		f.version, f.fresh, f.held = f.ledger.version, append(f.held, f.fresh...), nil
		clear(f.blocked)
	}
	for _, s := range f.fresh {
		if !f.blocked[s.key] && f.ledger.find(s.message).consumed() {
			due, messageIDs = append(due, s), append(messageIDs, s.messageID)
		} else {
			f.held, f.blocked[s.key] = append(f.held, s), s.key != 0
		}
	}
	f.fresh = nil
	return due, messageIDs
}
