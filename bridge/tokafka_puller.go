package bridge

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/mapping"
)

// A puller is the source that pulls, on streams or with single calls, and keeps what it holds leased.
// Dropping one of its messages and writing the next could reorder a key. So once a lease may have
// lapsed, the whole session is dropped.
type puller struct {
	*session
	// lease is the least time for which a message is ours on arrival.
	lease       time.Duration
	leasedUntil atomic.Pointer[time.Time]
	receiving   sync.WaitGroup
	acker       *acker
	exactAcker  *exactAcker

	// The session's lock guards the rest.
	streams        []*stream
	largestMessage int // of late
}

func newPuller(s *session) *puller {
	p := &puller{session: s, lease: s.bridge.config.PubSub.AckDeadline}
	if s.Route.PubSub.Delivery == config.Pull {
		p.lease = s.ackDeadline()
	}
	p.acker, p.exactAcker = &acker{puller: p}, &exactAcker{puller: p}
	return p
}

func (p *puller) open() {
	p.renewLease(time.Now())
	p.working.Go(p.keepLeases)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addStream(flowControl(p.bridge.allowance.first()).within(p.flowLeft(nil)), 0)
}

func (p *puller) connections() int { return len(p.streams) }

func (p *puller) ack(messages []*inbound) {
	if p.exactlyOnce.Load() {
		p.exactAcker.ack(messages)
	} else {
		p.acker.ack(messages)
	}
}

func (p *puller) unconfirmed() int { return p.acker.unconfirmed() + p.exactAcker.unconfirmed() }

func (p *puller) drain() {
	deadline, cancel := context.WithTimeout(p.ctx, p.bridge.config.DrainTimeout)
	defer cancel()
	p.receiving.Wait()
	pollWhile(deadline, p.busy)
	acking, cancel := context.WithTimeout(p.ctx, commitTimeout)
	defer cancel()
	pollWhile(acking, func() bool { return p.unconfirmed() > 0 })
}

// close nacks what is still ours, which hands it on at once.
func (p *puller) close(leased bool) {
	p.receiving.Wait()
	p.working.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), farewellTimeout)
	defer cancel()
	p.exactAcker.try(ctx)
	p.mu.Lock()
	ackIDs, repeats := p.heldAckIDs(), p.unconfirmed()+p.inWaves()
	for _, st := range p.streams {
		st.retire()
	}
	p.mu.Unlock()
	if !leased {
		p.route.log.Warn("dropped messages whose leases may have lapsed; Pub/Sub will deliver them again",
			zap.String("where", p.Subscription), zap.Int("dropped", len(ackIDs)), zap.Int("may_repeat", repeats))
	} else if repeats > 0 {
		p.route.log.Warn("gave up a subscription before it had drained", zap.String("where", p.Subscription), zap.Int("may_repeat", repeats))
	}
	// With exactly-once, the ID of a lapsed lease cannot touch the next holder's.
	if leased || p.exactlyOnce.Load() {
		_, _ = p.modifyDeadlines(ctx, append(ackIDs, p.exactAcker.ackIDs()...), 0) // otherwise their leases run out
	}
}

// receive takes in a StreamingPullResponse or a PullResponse, and returns how many messages it held.
func (p *puller) receive(st *stream, response []byte) (count int, err error) {
	d := &delivery{stream: st, receivedAt: time.Now()}
	largest := 0
	fields := rawproto.Fields(response)
	for fields.Next() {
		switch fields.Number {
		case 1: // received_messages
			// A copy, since one slow message would otherwise keep the whole response alive.
			m, err := p.decodeReceived(bytes.Clone(fields.Bytes))
			if err != nil {
				return 0, err
			}
			d.messages, largest = append(d.messages, m), max(largest, m.size)
		case 4: // subscription_properties
			p.readProperties(st, fields.Bytes)
		}
	}
	if fields.Malformed() {
		return 0, errors.New("the response is not valid protobuf")
	}
	count = len(d.messages)
	if count > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.largestMessage, st.largest = max(p.largestMessage, largest), largest
		p.admit(d)
		p.growIfNeeded(d)
	}
	return count, nil
}

func (p *puller) decodeReceived(received []byte) (*inbound, error) {
	var ackID, message []byte
	for fields := rawproto.Fields(received); fields.Next(); {
		switch fields.Number {
		case 1:
			ackID = fields.Bytes
		case 2:
			message = fields.Bytes
		}
	}
	m, err := p.decode(message)
	m.ackID = ackID
	return m, err
}

func (p *puller) readProperties(st *stream, properties []byte) {
	var exactlyOnce, ordered bool
	for fields := rawproto.Fields(properties); fields.Next(); {
		exactlyOnce = exactlyOnce || fields.Number == 1 && fields.Varint != 0
		ordered = ordered || fields.Number == 2 && fields.Varint != 0
	}
	p.exactlyOnce.Store(exactlyOnce)
	if !st.told && !ordered && p.Route.Ordering != mapping.OrderNone {
		p.route.problems.set(p.subscription.owner+"ordering", unorderedProblem(p.Subscription))
	}
	st.told = true
}

func (p *puller) heldAckIDs() (ackIDs [][]byte) {
	for d := range p.deliveries {
		for _, m := range d.messages {
			if m != nil {
				ackIDs = append(ackIDs, m.ackID)
			}
		}
	}
	return ackIDs
}

// flowLeft is what the route's flow and rate limits leave for one more stream.
func (p *puller) flowLeft(beside []*stream) quota {
	left := p.flowLimit()
	for _, other := range beside {
		left.records -= other.limit.records
		left.bytes -= other.limit.bytes
	}
	return left
}

// borrowStream adds a stream with spare memory, and reports whether it could.
func (p *puller) borrowStream(left quota) bool {
	// Flow control always lets one message through, however large, and it is copied on its way.
	memory := max(streamMemory, 2*int64(p.largestMessage))
	if left.records <= 0 || left.bytes <= 0 || p.stopping.Err() != nil || !p.bridge.allowance.borrow(memory) {
		return false
	}
	p.addStream(flowControl(streamMemory).within(left), memory)
	return true
}

func (p *puller) addStream(limit quota, borrowed int64) {
	now := time.Now()
	st := &stream{puller: p, limit: limit, borrowed: borrowed, periodStart: now, lastBusy: now}
	st.stopping, st.stop = context.WithCancel(p.stopping)
	p.streams = append(p.streams, st)
	p.receiving.Go(st.run)
}

// growIfNeeded adds a stream beside one that is near Pub/Sub's speed limit or its own flow control.
func (p *puller) growIfNeeded(d *delivery) {
	st := d.stream
	for _, m := range d.messages {
		if m != nil {
			st.periodBytes += m.size
		}
	}
	elapsed := d.receivedAt.Sub(st.periodStart)
	fast := float64(st.periodBytes) >= busyRate*max(elapsed, ratePeriod).Seconds()
	if fast || elapsed >= ratePeriod {
		st.periodStart, st.periodBytes = d.receivedAt, 0
	}
	// A single call waits a round trip for each response, so a large one means that there is a backlog.
	if fast || st.isFull() || p.Route.PubSub.Delivery == config.Pull && len(d.messages) >= busyPull {
		st.lastBusy = d.receivedAt
	}
	// Streams that have nothing to carry show that more would not help.
	keepingUp := func(other *stream) bool {
		return !other.ended && d.receivedAt.Sub(other.lastBusy) > 5*ratePeriod && !other.isFull()
	}
	if st.lastBusy.Equal(d.receivedAt) && !slices.ContainsFunc(p.streams, keepingUp) {
		p.borrowStream(p.flowLeft(p.streams))
	}
}

// unclog adds a stream when all are full, so that stuck messages do not stop the other keys.
// Halted ones are not on their way anywhere, so they do not count against the route's limits.
func (p *puller) unclog() {
	clogged := !slices.ContainsFunc(p.streams, func(st *stream) bool { return !st.ended && !st.isFull() })
	switch {
	case clogged && p.busyLocked():
		p.borrowStream(p.flowLeft(p.streams))
	case clogged && p.stopping.Err() == nil && p.held.records > 0 && !p.borrowStream(p.flowLeft(nil)):
		p.route.problems.set(p.owner+"clogged", health.Problem{
			State: health.Halted, Where: p.Subscription, Cause: "halted messages fill the route's memory, so the whole subscription waits",
			Cure: "Mend what halts them, or raise memory_budget.",
		})
	case !clogged:
		p.route.problems.clear(p.owner + "clogged")
	}
}

// shrink closes the added streams that have long been idle, and returns the memory of those that have ended.
func (p *puller) shrink(now time.Time) {
	p.largestMessage /= 2
	p.streams = slices.DeleteFunc(p.streams, func(st *stream) bool {
		// A stream that is clogged still needs the others.
		if st.borrowed > 0 && now.Sub(st.lastBusy) > idleAfter && !slices.ContainsFunc(p.streams, func(other *stream) bool { return other != nil && other.isFull() }) {
			st.stop()
		}
		if !st.ended || st.held.records > 0 {
			return false
		}
		st.retire()
		return true
	})
}
