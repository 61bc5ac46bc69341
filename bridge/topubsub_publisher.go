package bridge

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

const (
	// commonRequests can be in flight for any route. The spare ones go only to routes that have
	// few, and a route can always have one, so that a topic that hangs cannot stop the others.
	commonRequests = 1600
	spareRequests  = 400
	fewRequests    = 100

	publishMethod = "/google.pubsub.v1.Publisher/Publish"
)

// The publisher schedules every request towards Pub/Sub. Its one lock guards all partitions,
// outlets and destinations; encoding and sending happen outside it.
type publisher struct {
	bridge  *Bridge
	budget  int64
	running sync.WaitGroup

	mu   sync.Mutex
	held int64
	// holders counts the partitions that hold records.
	holders  int
	outlets  map[*route]*outlet
	line     fifo[*outlet]
	inFlight int
	requests uint64 // numbers them
	// Senders are kept, since growing a new goroutine's stack costs as much as the call.
	idle   []chan request
	closed bool
}

// An outlet is a route's place in the publisher.
type outlet struct {
	*route
	publisher *publisher
	line      fifo[*partition]
	scheduled bool
	timerSet  bool
	held      int64
	records   int
	requests  int
	flying    quota
}

// A request is one attempt at the first count records of a batch.
type request struct {
	partition *partition
	batch     *batch
	count     int
	bytes     int
	number    uint64
	// lastAccepted is the destination's at the time of sending.
	lastAccepted uint64
	deadline     *deadline
}

// A deadline ends the requests that a partition starts within a second. Giving each call its own
// costs a timer and a header that never repeats, which shows when every key is distinct.
type deadline struct {
	ctx     context.Context
	began   time.Time
	timeout time.Duration
}

var errTimedOut = status.Error(codes.DeadlineExceeded, "no reply in time")

func (p *partition) deadlineAt(now time.Time) *deadline {
	if p.deadline == nil || now.Sub(p.deadline.began) >= time.Second {
		ctx, cancel := context.WithCancelCause(p.ctx)
		p.deadline = &deadline{ctx: ctx, began: now, timeout: p.destination.timeout}
		time.AfterFunc(p.deadline.timeout+time.Second, func() { cancel(errTimedOut) })
	}
	return p.deadline
}

func newPublisher(b *Bridge, budget int64) *publisher {
	p := &publisher{bridge: b, budget: budget, outlets: map[*route]*outlet{}}
	for _, r := range b.routes {
		p.outlets[r] = &outlet{route: r, publisher: p}
	}
	return p
}

// common is the part of the budget that any partition may use.
func (p *publisher) common() int64 { return p.budget * 3 / 4 }

// window is one partition's share of it.
func (p *publisher) window() int64 {
	return min(max(p.common()/int64(max(p.holders, 1)), minWindow), maxWindow)
}

// slack is what a route can have however much the others hold, and how far a read may go past a window.
func (p *publisher) slack() int64 { return p.budget / 16 }

// room is how much the responses in flight should bring between them.
func (p *publisher) room() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(max(p.common()-p.held, 0)+p.slack(), p.budget-p.held)
}

// close ends the senders. Every partition must have been closed.
func (p *publisher) close() {
	p.mu.Lock()
	p.closed = true
	for _, sender := range p.idle {
		close(sender)
	}
	p.mu.Unlock()
	p.running.Wait()
}

func (o *outlet) schedule(p *partition) {
	if !p.queues.scheduled {
		p.queues.scheduled = true
		o.line.push(p)
	}
	if !o.scheduled {
		o.scheduled = true
		o.publisher.line.push(o)
	}
}

// dispatch starts all that may be sent, taking turns between routes and, within each, between partitions.
func (p *publisher) dispatch() {
	if p.line.len() == 0 {
		return
	}
	now := time.Now()
	for blocked := 0; blocked < p.line.len(); {
		o := p.line.pop()
		if o.sendOne(now) {
			blocked = 0
		} else if o.line.len() > 0 {
			blocked++
		}
		o.scheduled = o.line.len() > 0
		if o.scheduled {
			p.line.push(o)
		}
	}
}

func (o *outlet) sendOne(now time.Time) (sent bool) {
	total, flow := o.publisher.inFlight, flowLimit(o.config.Flow)
	allowed := fullRequest.within(quota{flow.records - o.flying.records, flow.bytes - o.flying.bytes})
	if allowed.records <= 0 || allowed.bytes <= 0 ||
		o.requests > 0 && total >= commonRequests && (o.requests >= fewRequests || total >= commonRequests+spareRequests) {
		return false
	}
	for turns := o.line.len(); turns > 0 && !sent; turns-- {
		p := o.line.pop()
		rate := o.rate
		if p.drained != nil {
			rate = nil // a drain that ran out of time would make duplicates
		}
		more := !p.closed && p.maySend(now)
		if more {
			wait := rate.spend(allowed, func(allowed quota) quota {
				b, count := p.nextBatch(allowed)
				more, sent = b != nil, b != nil
				if sent {
					return o.start(p, b, count, now)
				}
				return quota{}
			})
			o.dispatchAfter(wait)
		}
		p.queues.scheduled = more && p.queues.ready.len()+p.queues.resumed.len() > 0
		if p.queues.scheduled {
			o.line.push(p)
		}
	}
	return sent
}

func (o *outlet) dispatchAfter(wait time.Duration) {
	if wait > 0 && !o.timerSet {
		o.timerSet = true
		time.AfterFunc(wait, func() {
			o.publisher.mu.Lock()
			defer o.publisher.mu.Unlock()
			o.timerSet = false
			o.publisher.dispatch()
		})
	}
}

func (o *outlet) start(p *partition, b *batch, count int, now time.Time) quota {
	pub := o.publisher
	pub.requests++
	r := request{partition: p, batch: b, count: count, number: pub.requests, lastAccepted: p.destination.lastAccepted, deadline: p.deadlineAt(now)}
	for _, e := range b.entries[:count] {
		r.bytes += len(e.message)
	}
	if p.note.Checkpoints.Due(now) {
		p.note.Checkpoints = p.note.Checkpoints.Add(now, max(p.highestSent+1, p.ledger.settledUpTo().Offset))
	}
	p.highestSent = max(p.highestSent, b.entries[count-1].offset)
	r.track(1)
	if n := len(pub.idle); n > 0 {
		pub.idle[n-1] <- r
		pub.idle = pub.idle[:n-1]
	} else {
		pub.running.Go(func() { pub.send(r) })
	}
	return quota{count, r.bytes}
}

// track counts a request in (1) or out (-1).
func (r *request) track(sign int) {
	p := r.partition
	p.inFlight += sign
	p.unconfirmed += sign * r.count
	p.outlet.requests += sign
	p.outlet.flying.records += sign * r.count
	p.outlet.flying.bytes += sign * r.bytes
	p.publisher.inFlight += sign
}

func (p *publisher) send(r request) {
	next := make(chan request, 1)
	for open := true; open; r, open = <-next {
		began := time.Now()
		err := r.attempt()

		p.mu.Lock()
		r.track(-1)
		r.partition.conclude(&r, err, began)
		r = request{} // an idle sender must not keep records alive
		if p.closed {
			close(next)
		} else {
			p.idle = append(p.idle, next)
			p.dispatch()
		}
		p.mu.Unlock()
	}
}

func (r *request) attempt() error {
	p, bridge := r.partition, r.partition.publisher.bridge
	if why := r.batch.condemned; why != nil {
		letter, err := p.letter(r.batch, *why)
		if err != nil {
			return err
		}
		return bridge.writeDeadLetter(p.ctx, p.destination.link, letter)
	}
	err := bridge.pubsub.Invoke(r.deadline.ctx, publishMethod, r.frame(), (*rawproto.Frame)(nil), p.membership.callOptions...)
	if err != nil && r.deadline.ctx.Err() != nil {
		return context.Cause(r.deadline.ctx)
	} else if err != nil {
		return r.explainRefusal(err)
	}
	return nil
}

func publishOptions(cfg config.PubSub, member *group.Member) []grpc.CallOption {
	options := []grpc.CallOption{rawproto.Passthrough, grpc.PerRPCCredentials(leaseCheck{member})}
	if cfg.Compression == gzip.Name {
		options = append(options, grpc.UseCompressor(gzip.Name))
	}
	return options
}

// A leaseCheck poses as credentials because gRPC asks for those last: after any wait for
// a connection, during which the process may have been paused, and before each attempt.
type leaseCheck struct{ member *group.Member }

func (c leaseCheck) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if !c.member.Leased(time.Now()) {
		return nil, status.Error(codes.Unavailable, "the group membership may have lapsed")
	}
	return nil, nil
}

func (leaseCheck) RequireTransportSecurity() bool { return false }

// frame gathers the request from where its messages lie. Neighbours in a slab go as one piece.
func (r *request) frame() *rawproto.Frame {
	pieces := append(make(mem.BufferSlice, 0, min(r.count, 64)+1), r.partition.destination.topicField)
	run := r.batch.entries[0].message
	for _, e := range r.batch.entries[1:r.count] {
		if cap(run)-len(run) >= len(e.message) && &run[:len(run)+1][len(run)] == &e.message[0] {
			run = run[:len(run)+len(e.message)]
		} else {
			pieces, run = append(pieces, mem.SliceBuffer(run)), e.message
		}
	}
	return &rawproto.Frame{Pieces: append(pieces, mem.SliceBuffer(run))}
}
