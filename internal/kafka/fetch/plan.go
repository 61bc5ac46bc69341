package fetch

import (
	"slices"
	"time"
)

const (
	// A poll cannot be interrupted, so these are how long a partition can wait to join one.
	longPoll  = 250 * time.Millisecond
	shortPoll = 5 * time.Millisecond
	// liveFor is how long a partition may be behind and stay in the live loop.
	liveFor = 500 * time.Millisecond
	// liveEmpties is how many empty answers it may get there. Records in tiered storage need a longer wait.
	liveEmpties = 2
)

// A plan is what a loop is going to ask for.
type plan struct {
	slots []*slot
	grant grant
	wait  time.Duration
}

// plan takes the slots that are caught up, and as many others as the budget covers, longest unserved first.
func (l *loop) plan(now time.Time) plan {
	p := plan{wait: longPoll}
	wanting, tailing := l.wanting[:0], l.tailing[:0]
	var waiting []Reader
	for _, s := range l.slots {
		if role(s.role.Load()) != l.role || s.asked {
			continue
		}
		l.collect(s)
		s.demand = s.reader.Demand()
		s.lookAhead(now, l.fetcher.byName.Load())
		if !s.measured {
			s.sizing = *l.fetcher.sizing.Load()
		}
		ready, caughtUp := s.demand.Room > 0 && !now.Before(s.notBefore), s.tailing(now)
		if l.role == liveRole && s.entry.spoiled {
			ready = false
		}
		if caughtUp || !ready && !s.behind() {
			s.behindSince = time.Time{}
		} else if s.behindSince.IsZero() {
			s.behindSince = now
		}
		if l.handOver(s, now) {
			continue
		}
		if !s.behindSince.IsZero() && !now.Before(s.notBefore) {
			// A partition that has just fallen behind keeps the poll short. One that has long been behind can wait longer.
			p.wait = min(p.wait, shortPoll+now.Sub(s.behindSince)/4)
			if l.role == backlogRole {
				waiting = append(waiting, s.reader)
			}
		}
		if s.ahead && !ready { // it may want more as soon as its page has been read
			p.wait = min(p.wait, shortPoll)
		}
		if ready && caughtUp {
			tailing = append(tailing, s)
		} else if ready {
			wanting = append(wanting, s)
		}
	}
	slices.SortStableFunc(wanting, func(a, b *slot) int { return a.served.Compare(b.served) })

	var inLine *claim // the live loop does not queue, since its partitions have little to fetch
	if l.role == backlogRole {
		inLine = &l.claim
		l.fetcher.budget.queue(inLine, waiting, now)
	}
	if len(wanting) > 0 && l.failures > 0 { // a broker that hangs must not sit on the budget
		p.grant = l.fetcher.budget.reserve(wanting[:1], inLine, now)
	} else if len(wanting) > 0 {
		p.grant = l.fetcher.budget.reserve(wanting, inLine, now)
	}
	p.slots = append(l.asking[:0], wanting[:p.grant.slots]...)
	if p.grant.slots > 0 {
		p.wait = min(p.wait, shortPoll)
		for _, s := range wanting[p.grant.slots:] {
			// Partitions whose ends are not known yet go along without a grant. Most have no new records,
			// and a thousand of them must not take turns to find that out.
			if !s.behind() || l.failures > 0 {
				p.slots = append(p.slots, s)
			}
		}
		if l.role == backlogRole && p.slots[0].behind() {
			p.wait = remoteWait
		}
	}
	p.slots = append(p.slots, tailing...)
	l.wanting, l.tailing, l.asking = wanting, tailing, p.slots
	return p
}

// handOver gives a slot to the other loop if it belongs there. The loop must then leave it alone.
func (l *loop) handOver(s *slot, now time.Time) bool {
	other := liveRole
	if l.role == liveRole {
		other = backlogRole
		if s.behindSince.IsZero() || now.Sub(s.behindSince) < liveFor && s.empties < liveEmpties || s.failures > 0 && !s.behind() {
			return false
		}
	} else if !s.behindSince.IsZero() {
		return false
	}
	s.role.Store(int32(other))
	l.reassigned.Store(true)
	l.broker.loops[other].reassign()
	return true
}

// maxBytes adds to the grant a little for partitions that are caught up. They reserve nothing, since most of their polls bring nothing.
func (l *loop) maxBytes(g grant) int32 {
	if l.role == backlogRole {
		return int32(g.wire)
	}
	if l.wire > 0 {
		l.inflation, l.wire, l.inflated = float64(l.inflated)/float64(l.wire), 0, 0
	}
	share := l.fetcher.limits.Room() / int64(4*max(len(*l.fetcher.active.Load()), roles))
	return int32(g.wire + int(min(max(float64(share)/l.inflation, minPartitionBytes), maxPartitionBytes)))
}
