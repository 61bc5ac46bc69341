package topubsub

import (
	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

// Demand implements fetch.Reader.
func (p *partition) Demand() fetch.Demand {
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	demand := fetch.Demand{From: p.ledger.position, Anchor: fetch.Anchor(p.note.Anchor), Linger: p.brokerLinger()}
	if p.wantsRecords() {
		demand.Room, demand.Group, demand.GroupRoom = p.roomWorthFetching(), p.routeQueue, p.sharedRoom()
	}
	if p.state == probing {
		demand.Room = min(demand.Room, 1)
	} else {
		demand.Slack = min(p.publisher.slack(), maxWindow-p.publisher.window(), p.routeQueue.rateRoom())
	}
	return demand
}

func (p *partition) wantsRecords() bool {
	return p.state.reads() && !p.awaitingSchema && !p.awaitsCommit() &&
		p.destination.open && p.leased && p.ledger.position.Offset < p.drainTo
}

// roomWorthFetching is how many bytes the partition asks for. One that is nearly full waits, so that fetches stay large.
func (p *partition) roomWorthFetching() int64 {
	window := p.publisher.window()
	if window-p.ledger.bytes < window/4 || p.sharedRoom() <= 0 || p.state == probing && p.ledger.records > 0 {
		return 0
	}
	return min(window-p.ledger.bytes, p.routeQueue.rateRoom())
}

// sharedRoom is how many bytes the route's partitions may ask for between them. The last quarter of the budget
// is kept for partitions that hold nothing, of routes that hold little, so slow ones cannot starve the rest.
func (p *partition) sharedRoom() int64 {
	pub := p.publisher
	room := pub.common() - pub.bytes
	if p.ledger.records == 0 {
		room = max(room, min(pub.slack()-p.routeQueue.bytes, pub.budget-pub.bytes))
	}
	return min(room, p.routeQueue.rateRoom())
}

// rateRoom is how many more bytes a route with a rate limit has a use for.
func (o *routeQueue) rateRoom() int64 {
	ahead := o.route.Rate.Backlog()
	perRecord := float64(entryBytes)
	if o.records > 0 {
		perRecord = float64(o.bytes) / float64(o.records)
	}
	return int64(min(float64(int64(ahead.Bytes)-o.bytes), float64(ahead.Records-o.records)*perRecord, float64(o.publisher.budget)))
}

// room is how many bytes the partition may take of what has come. That is more than it would ask for:
// a response cannot be sized exactly, and what is left of one has to be fetched again.
func (p *partition) room() int64 {
	pub := p.publisher
	if p.state == probing && p.ledger.records > 0 {
		return 0
	}
	shared := max(pub.common()-pub.bytes, -p.routeQueue.bytes) + 2*pub.slack()
	own := min(pub.window()+2*pub.slack(), maxWindow+maxWindow/8) - p.ledger.bytes
	return min(own, p.routeQueue.rateRoom()+2*pub.slack(), shared, pub.budget-pub.bytes)
}
