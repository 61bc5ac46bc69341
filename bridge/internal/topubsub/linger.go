package topubsub

import (
	"time"

	"github.com/topicferry/topicferry/mapping"
)

// Steady traffic lingers in the broker, where waiting costs nothing: the fetcher spaces its polls.
// But one poll serves every route, at the pace of the most hurried. So records without
// an ordering key, which gain the most from a batch, wait out the rest of their linger here.

// brokerLinger is how long the partition's records may wait in the broker.
// An ordered record gets half, since it may then have to wait for its key's last request too.
func (p *partition) brokerLinger() time.Duration {
	if p.route.Config.Ordering == mapping.OrderNone {
		return p.route.Config.Linger
	}
	return p.route.Config.Linger / 2
}

// unordered spaces the requests of a partition's records without an ordering key.
type unordered struct {
	releasedAt time.Time
	timer      *time.Timer // nil unless records linger
}

// offerUnordered lets the queue go if it is about a linger since the last time, or if waiting would gain nothing.
func (p *partition) offerUnordered(q *keyQueue) {
	u, linger := &p.queues.unordered, p.route.Config.Linger
	// Polls are never quite punctual. The leeway lets the one that is due take the batch along, and spares the timer.
	wait, leeway := linger-q.tail.chunk.readAt.Sub(u.releasedAt), linger/4
	switch {
	case linger == 0 || wait <= leeway || q.worthwhile() || p.ledger.position.Offset < p.lag.end:
		p.releaseUnordered(q)
	case u.timer == nil:
		q.state = keyLingering
		var timer *time.Timer
		timer = p.publisher.after(min(wait, linger)+leeway, func() {
			if u.timer == timer { // not after a release or a rewind
				p.releaseUnordered(q)
			}
		})
		u.timer = timer
	}
}

func (p *partition) releaseUnordered(q *keyQueue) {
	if timer := p.queues.unordered.timer; timer != nil {
		timer.Stop()
	}
	p.queues.unordered = unordered{releasedAt: time.Now()}
	p.makeReady(q)
}

// hurryUnordered ends the wait when a drain or a stall needs the records gone.
func (p *partition) hurryUnordered() {
	if p.queues.unordered.timer != nil && (p.drained != nil || !p.wantsRecords()) {
		p.releaseUnordered(p.queues.byKey[""])
	}
}
