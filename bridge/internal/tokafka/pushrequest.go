package tokafka

import (
	"context"
	"time"

	"github.com/topicferry/topicferry/bridge/internal/tokafka/push"
)

// A pushRequest is one request, from its admission until its message is settled or dropped.
type pushRequest struct {
	source   *pushSource
	bytes    int64
	admitted bool // a writer has its message
	gone     <-chan struct{}
	deadline time.Time
	settled  chan struct{}
}

// Admit implements push.Receiver.
func (p *pushSource) Admit(bytes int64) push.Ticket {
	p.pipeline.mu.Lock()
	defer p.pipeline.mu.Unlock()
	if limit := p.pipeline.flowLimit(); p.requests >= limit.Records || p.pipeline.unsettled.Bytes >= limit.Bytes {
		return nil
	}
	r := &pushRequest{source: p, settled: make(chan struct{})}
	if !r.reserve(bytes) {
		return nil
	}
	p.requests++
	return r
}

// reserve borrows what the subscription's own share does not cover. As on a stream, one message may go beyond that,
// or one larger than the budget would pass only when nothing else does.
func (r *pushRequest) reserve(bytes int64) bool {
	p := r.source
	spare := p.budget.first() + p.borrowed - p.reserved
	if short := bytes - spare; short > 0 && p.budget.borrow(short) {
		p.borrowed += short
	} else if othersOverdraw := spare+r.bytes < 0; short > 0 && othersOverdraw {
		return false
	}
	p.reserved += bytes
	r.bytes += bytes
	return true
}

func (r *pushRequest) release() {
	p := r.source
	p.requests, p.reserved = p.requests-1, p.reserved-r.bytes
	needed := min(p.borrowed, max(0, p.reserved-p.budget.first()))
	p.budget.giveBack(p.borrowed - needed)
	p.borrowed = needed
}

// Grow implements push.Ticket.
func (r *pushRequest) Grow(bytes int64) bool {
	r.source.pipeline.mu.Lock()
	defer r.source.pipeline.mu.Unlock()
	return r.reserve(bytes)
}

// Close implements push.Ticket.
func (r *pushRequest) Close() {
	if !r.admitted {
		r.source.pipeline.mu.Lock()
		defer r.source.pipeline.mu.Unlock()
		r.release()
	}
}

// Deliver implements push.Ticket. The ack deadline is the request's timeout, and cannot be extended.
// A sixth of it is left for a write that is already on its way.
func (r *pushRequest) Deliver(ctx context.Context, message []byte, sent time.Time) bool {
	p := r.source
	lease := p.subscription.ackDeadline()
	r.gone, r.deadline = ctx.Done(), sent.Add(lease-lease/6)
	m, err := p.pipeline.decode(message)
	if err != nil || !r.enter(m) {
		return false
	}
	ctx, cancel := context.WithDeadline(ctx, sent.Add(lease))
	defer cancel()
	select {
	case <-r.settled:
	case <-ctx.Done():
	case <-p.pipeline.ctx.Done():
	}
	select {
	case <-r.settled:
		return true
	default:
		return false
	}
}

func (r *pushRequest) enter(m *inbound) bool {
	p := r.source
	p.pipeline.mu.Lock()
	defer p.pipeline.mu.Unlock()
	r.admitted = p.pipeline.stopping.Err() == nil
	if r.admitted {
		p.forgetRejected()
		p.pipeline.admit(&delivery{request: r, messages: []*inbound{m}, receivedAt: time.Now()})
	}
	return r.admitted
}

func (r *pushRequest) lapsed() bool {
	select {
	case <-r.gone:
		return true
	default:
		return !time.Now().Before(r.deadline)
	}
}

// discard drops the request's message, which has lapsed in w. The lock must be held.
func (r *pushRequest) discard(m *inbound, w *partitionWriter) {
	p, now := r.source, time.Now()
	p.pipeline.remove(m)
	r.release()
	p.lastLapse[w] = now
	if m.refusals > 0 {
		p.histories[string(m.MessageID)] = pastAttempts{m.history, w, now.Add(p.subscription.ackDeadline() + pushMemory)}
	}
}

// recall gives a message the history of its lapsed copy, which has left the writer by now. The lock must be held.
func (r *pushRequest) recall(m *inbound, w *partitionWriter) {
	if past, found := r.source.histories[string(m.MessageID)]; found && m.refusals == 0 {
		// A message without a key may come to another writer, whose earlier successes say nothing about it.
		m.history = past.history
		if past.writer != w {
			m.acceptedBefore = w.accepted
		}
		delete(r.source.histories, string(m.MessageID))
	}
}
