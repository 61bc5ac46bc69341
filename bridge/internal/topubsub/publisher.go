// Package topubsub is the direction from Kafka to Pub/Sub. docs/internals/engine.md follows a record through it.
//
// One lock, Publisher.mu, guards every partition, routeQueue and destination. Encoding and sending happen outside it.
// Locks are taken in this order: membership.committing or the fetcher's own; then Publisher.mu; then a route's
// rate limit; then a route's counts, its problems or the state store's cache, under which no other is taken.
package topubsub

import (
	"sync"
	"time"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

const (
	// commonRequests can be in flight for any route. The spare ones go only to routes that have
	// few, and a route can always have one, so that a topic that hangs cannot stop the others.
	commonRequests = 1600
	spareRequests  = 400
	fewRequests    = 100
)

// A Publisher schedules the requests of every route towards Pub/Sub, and shares the memory budget among them.
type Publisher struct {
	services *route.Services
	fetcher  *fetch.Fetcher
	// wake tells the fetcher that a partition may want more records.
	wake    func()
	budget  int64
	running sync.WaitGroup

	mu sync.Mutex
	// bytes is the memory that all partitions' records take, and holders counts the partitions that have any.
	bytes       int64
	holders     int
	routeQueues map[*route.Route]*routeQueue
	// waiting are the routes that have something to send, in the order of their turns.
	waiting  route.Queue[*routeQueue]
	inFlight int
	// requests is the number of the latest request.
	requests uint64
	// idle are senders that wait for a request. Growing a new goroutine's stack would cost as much as the call.
	idle   []chan request
	closed bool
}

// A routeQueue is one route's place in the publisher.
type routeQueue struct {
	route     *route.Route
	publisher *Publisher
	// waiting are the partitions that have something to send. scheduled says that the route is in the publisher's.
	waiting   route.Queue[*partition]
	scheduled bool
	// timerSet says that a timer will dispatch once the rate limit allows more.
	timerSet bool
	// bytes and records are what the route's partitions have in memory.
	bytes   int64
	records int
	// requests are in flight, and inFlight is what they carry.
	requests int
	inFlight route.Size
}

// NewPublisher returns a publisher that keeps at most budget bytes of records, and reads batches of up to maxBatch.
func NewPublisher(services *route.Services, budget int64, maxBatch int) *Publisher {
	p := &Publisher{services: services, budget: budget, routeQueues: map[*route.Route]*routeQueue{}}
	p.fetcher = fetch.New(services.Kafka, services.Topology, fetch.Limits{Room: p.room, MaxBatch: maxBatch})
	p.wake = p.fetcher.Wake
	return p
}

// FollowLeaders says that the view of the cluster may have changed.
func (p *Publisher) FollowLeaders() { p.fetcher.FollowLeaders() }

func (p *Publisher) queueOf(r *route.Route) *routeQueue {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.routeQueues[r] == nil {
		p.routeQueues[r] = &routeQueue{route: r, publisher: p}
	}
	return p.routeQueues[r]
}

// after makes a change under the lock once wait has passed, and then sends whatever that allows.
func (p *Publisher) after(wait time.Duration, change func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		change()
		p.dispatch()
	})
}

// common is the part of the budget that any partition may use.
func (p *Publisher) common() int64 { return p.budget * 3 / 4 }

// window is how much one partition may read ahead: an equal share of the common part, within bounds.
func (p *Publisher) window() int64 {
	return min(max(p.common()/int64(max(p.holders, 1)), minWindow), maxWindow)
}

// slack is the memory that a route can have however much the others take. A read may also pass its window by this much.
func (p *Publisher) slack() int64 { return p.budget / 16 }

// room is how much the responses in flight should bring between them.
func (p *Publisher) room() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(max(p.common()-p.bytes, 0)+p.slack(), p.budget-p.bytes)
}

// Close ends the fetcher and the senders. Every Run must have returned.
func (p *Publisher) Close() {
	p.fetcher.Close()
	p.stopSenders()
}

func (p *Publisher) stopSenders() {
	p.mu.Lock()
	p.closed = true
	for _, sender := range p.idle {
		close(sender)
	}
	p.mu.Unlock()
	p.running.Wait()
}

func (o *routeQueue) schedule(p *partition) {
	if !p.queues.scheduled {
		p.queues.scheduled = true
		o.waiting.Push(p)
	}
	if !o.scheduled {
		o.scheduled = true
		o.publisher.waiting.Push(o)
	}
}

// dispatch starts all that may be sent, taking turns between routes and, within each, between partitions.
func (p *Publisher) dispatch() {
	if p.waiting.Len() == 0 {
		return
	}
	now := time.Now()
	for blocked := 0; blocked < p.waiting.Len(); {
		o := p.waiting.Pop()
		if o.sendOne(now) {
			blocked = 0
		} else if o.waiting.Len() > 0 {
			blocked++
		}
		o.scheduled = o.waiting.Len() > 0
		if o.scheduled {
			p.waiting.Push(o)
		}
	}
}

func (o *routeQueue) sendOne(now time.Time) (sent bool) {
	total, flow := o.publisher.inFlight, route.FlowLimit(o.route.Config.Flow)
	allowed := fullRequest.Within(route.Size{Records: flow.Records - o.inFlight.Records, Bytes: flow.Bytes - o.inFlight.Bytes})
	if allowed.Records <= 0 || allowed.Bytes <= 0 ||
		o.requests > 0 && total >= commonRequests && (o.requests >= fewRequests || total >= commonRequests+spareRequests) {
		return false
	}
	for turns := o.waiting.Len(); turns > 0 && !sent; turns-- {
		p := o.waiting.Pop()
		sent = o.sendFrom(p, allowed, now)
		if p.queues.scheduled {
			o.waiting.Push(p)
		}
	}
	return sent
}

// sendFrom starts one request of a partition if it can, and notes whether the partition needs another turn.
func (o *routeQueue) sendFrom(p *partition, allowed route.Size, now time.Time) (sent bool) {
	more := p.state != closed && p.checkDestination() && p.checkLease(now)
	if more {
		rate := o.route.Rate
		if p.drained != nil {
			rate = nil // a drain that ran out of time would make duplicates
		}
		wait := rate.Spend(allowed, func(allowed route.Size) route.Size {
			b, count := p.nextBatch(allowed)
			more, sent = b != nil, b != nil
			if !sent {
				return route.Size{}
			}
			return o.start(p, b, count, now)
		})
		if wait > 0 && !o.timerSet {
			o.timerSet = true
			o.publisher.after(wait, func() { o.timerSet = false })
		}
	}
	p.queues.scheduled = more && p.queues.ready.Len()+p.queues.resumed.Len() > 0
	return sent
}

func (o *routeQueue) start(p *partition, b *batch, count int, now time.Time) route.Size {
	pub := o.publisher
	pub.requests++
	r := request{partition: p, batch: b, count: count, number: pub.requests, lastAccepted: p.destination.lastAccepted, deadline: p.deadlineAt(now)}
	for _, e := range b.entries[:count] {
		r.bytes += len(e.message)
	}
	if p.note.Checkpoints.Due(now) {
		p.note.Checkpoints = p.note.Checkpoints.Add(now, max(p.highest.sent+1, p.ledger.settledUpTo().Offset))
	}
	p.highest.sent = max(p.highest.sent, b.entries[count-1].offset)
	r.track(1)
	if n := len(pub.idle); n > 0 {
		pub.idle[n-1] <- r
		pub.idle = pub.idle[:n-1]
	} else {
		pub.running.Go(func() { pub.send(r) })
	}
	return route.Size{Records: count, Bytes: r.bytes}
}
