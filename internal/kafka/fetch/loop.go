package fetch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// quietFailures is how many failures in a row go unreported, since a moving leader causes a few.
	quietFailures = 2
	// firstByID is the first version of Fetch that gives topics by ID.
	firstByID = 13
	// While a request for a backlog is on the wire, another may follow every tripSpacing, up to maxTrips.
	// So the number adapts to the round trip, and is mostly one for a broker nearby.
	tripSpacing = 10 * time.Millisecond
	maxTrips    = 8
	maxUnread   = 2
	// throttleMemory is how long past its end a throttle still counts as recent.
	throttleMemory = 10 * time.Second
)

var backoff = retry.Policy{Initial: 100 * time.Millisecond, Max: 3 * time.Second}

// A role says which of a broker's two loops one is.
type role int32

const (
	// liveRole polls, in a session, for partitions that are caught up or soon will be.
	liveRole role = iota
	// backlogRole asks only when a reader has room, so it needs no poll, and gives tiered storage time to answer.
	// It has no session, so that the broker reads the partitions in our order.
	backlogRole
	roles = 2
)

// A loop is one goroutine, which alone touches its slots. Others carry its requests and read its large pages.
type loop struct {
	fetcher *Fetcher
	broker  *broker
	role    role
	client  *kgo.Client
	woken   chan struct{}
	// reassigned says that the broker's slots, or their roles, have changed. vacant says that none is this loop's.
	reassigned, vacant atomic.Bool

	adopted *assignment
	// slots are those of its role, but for the quiet ones.
	slots   []*slot
	quiet   quiet
	session session
	claim   claim
	pace    pace
	// trips counts the backlog loop's requests on the wire. Each comes back through returned.
	trips    int
	returned chan *trip
	// unread counts the responses whose pages are being read in the background.
	unread atomic.Int32
	// inflation is that of the last pages. wire and inflated add up those since.
	inflation      float64
	wire, inflated int
	failures       int // requests in a row
	// redirects says that the broker, when told our rack, has named another for a partition that it leads.
	redirects bool
	// These are scratch slices, kept to save allocations.
	wanting, tailing, asking []*slot
}

func (f *Fetcher) startLoops(t *clientSet, id int32) *broker {
	b := &broker{id: id, slots: map[Partition]*slot{}}
	for i, client := range t.clients {
		l := &loop{
			fetcher: f, broker: b, role: role(i), client: client, adopted: new(assignment), inflation: 1,
			woken: make(chan struct{}, 1), returned: make(chan *trip, maxTrips),
		}
		l.claim.loop, b.loops[i] = l, l
	}
	for _, l := range b.loops {
		f.running.Go(func() { l.run(f.ctx) })
	}
	return b
}

func (l *loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *loop) reassign() {
	l.reassigned.Store(true)
	l.wake()
}

// replica is the leader's, also for a slot that is read from a follower.
func (l *loop) replica(s *slot) replica {
	r := replica{Partition: s.Partition, leader: s.leader, client: l.client, topology: l.fetcher.topology}
	if s.follower != nil {
		r.client = s.state.set.scout
	}
	return r
}

func (l *loop) run(ctx context.Context) {
	for ctx.Err() == nil {
		if !l.mayAsk() {
			l.sleep(ctx, longPoll)
			continue
		}
		now := time.Now()
		l.adopt(now)
		p := l.plan(now)
		switch {
		case len(p.slots) > 0:
			l.ask(ctx, p)
		case len(l.quiet.slots) > 0: // they need a poll all the same
			l.reassigned.Store(true)
		case l.session.spoiled: // there is no request to mend it with
			l.session.reset()
		case l.role == backlogRole || len(l.wanting) == 0:
			l.sleep(ctx, longPoll) // it is woken when there is room
		default:
			l.sleep(ctx, p.wait)
		}
	}
}

// mayAsk reports whether another request may go out before the earlier ones are done with.
func (l *loop) mayAsk() bool {
	switch {
	case l.role == liveRole: // its polls reserve nothing, so this is what bounds their memory
		return l.unread.Load() < maxUnread
	case l.trips == 0:
		return true
	}
	// A broker serves a connection's requests in turn. One by name must not wait there long after its topic's identity was checked.
	return l.trips < maxTrips && l.failures == 0 && !l.fetcher.byName.Load() && l.fetcher.throttles.Last(l.broker.id, throttleMemory) == 0
}

// sleep returns when there may be something new to ask for. It takes in a response that comes meanwhile.
func (l *loop) sleep(ctx context.Context, wait time.Duration) {
	woken := l.woken
	var due <-chan time.Time
	if l.trips > 0 { // room comes back a little at a time, and should not go out so
		woken, due = nil, time.After(tripSpacing)
	} else if !l.vacant.Load() {
		due = time.After(wait)
	}
	select {
	case <-ctx.Done():
	case <-woken:
	case <-due:
	case t := <-l.returned:
		l.trips--
		l.claim.onWire -= t.grant.cost
		for _, s := range t.slots {
			s.asked = false
		}
		l.finish(ctx, t)
	}
}

// adopt lists the loop's slots anew, if they have changed or it is time to look at the quiet ones.
func (l *loop) adopt(now time.Time) {
	if !l.reassigned.Swap(false) && !l.sweepDue(now) {
		return
	}
	l.rouseAll()
	if current := l.broker.assignment(); current != l.adopted {
		if current.lacksID != l.adopted.lacksID || l.session.conflictsWith(current) {
			l.session.reset()
		}
		l.adopted, l.slots, l.wanting, l.tailing, l.asking = current, nil, nil, nil, nil
	}
	l.slots = l.slots[:0]
	for _, s := range l.adopted.slots {
		if role(s.role.Load()) == l.role {
			l.slots = append(l.slots, s)
		}
	}
	l.vacant.Store(len(l.slots) == 0)
}

// fail backs a slot off. It tells the reader at once of a final error, and of any other once it has recurred.
// A follower's error is never told.
func (l *loop) fail(s *slot, err error) {
	if s.follower != nil {
		l.leave(s)
		return
	}
	s.sound.Store(false)
	s.failures++
	s.served = time.Now()
	s.notBefore, s.identityKnown = s.served.Add(backoff.Delay(s.failures)), false
	l.askAfresh(s)
	if isFinal(err) {
		s.failures, s.validated = 0, noPosition
	} else if !errors.Is(err, ErrWithheld) {
		l.fetcher.topology.Refresh()
	}
	if s.failures == 0 || s.failures > quietFailures {
		l.report(s, err)
	}
}

// askAfresh has the broker answer for a partition again, even with no news.
func (l *loop) askAfresh(s *slot) {
	if l.role == liveRole {
		l.session.spoil(s)
	}
}
