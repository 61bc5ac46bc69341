package fetch

import (
	"slices"
	"time"
)

const (
	// A poll cannot be interrupted, so these are how long a partition can wait to join one.
	longPoll  = 250 * time.Millisecond
	shortPoll = 5 * time.Millisecond
	// liveFor is how long a partition may be behind and stay in the live lane.
	liveFor = 500 * time.Millisecond
	// liveEmpties is how many empty answers it may get there. Records in tiered storage need a longer wait.
	liveEmpties = 2
)

// An order is what a loop is going to ask for.
type order struct {
	slots []*slot
	grant grant
	wait  time.Duration
}

// order takes the slots that are caught up, and as many others as the allowance covers, longest unserved first.
func (l *loop) order(now time.Time) order {
	o := order{wait: longPoll}
	wanting, tailing := l.wanting[:0], l.tailing[:0]
	var waiting []Reader
	for _, s := range l.slots {
		if lane(s.lane.Load()) != l.lane {
			continue
		}
		s.demand = s.reader.Demand()
		if !s.measured {
			s.shape = *l.fetcher.shape.Load()
		}
		ready, caughtUp := s.demand.Room > 0 && !now.Before(s.notBefore), s.tailing(now)
		if caughtUp || !ready && !s.behind() {
			s.behindSince = time.Time{}
		} else if s.behindSince.IsZero() {
			s.behindSince = now
		}
		if l.handOver(s, now) {
			continue
		}
		if !s.behindSince.IsZero() && !now.Before(s.notBefore) {
			// The longer it has had to wait, the less a little more matters.
			o.wait = min(o.wait, shortPoll+now.Sub(s.behindSince)/4)
			if l.lane == backlogLane {
				waiting = append(waiting, s.reader)
			}
		}
		if ready && caughtUp {
			tailing = append(tailing, s)
		} else if ready {
			wanting = append(wanting, s)
		}
	}
	slices.SortStableFunc(wanting, func(a, b *slot) int { return a.served.Compare(b.served) })

	var inLine *claim // the live lane does not queue, since its partitions have little to fetch
	if l.lane == backlogLane {
		inLine = &l.claim
		l.fetcher.allowance.queue(inLine, waiting, now)
	}
	if len(wanting) > 0 && l.failures > 0 { // a broker that hangs must not sit on the allowance
		o.grant = l.fetcher.allowance.reserve(wanting[:1], inLine, now)
	} else if len(wanting) > 0 {
		o.grant = l.fetcher.allowance.reserve(wanting, inLine, now)
	}
	o.slots = append(l.asking[:0], wanting[:o.grant.slots]...)
	if o.grant.slots > 0 {
		o.wait = min(o.wait, shortPoll)
		for _, s := range wanting[o.grant.slots:] {
			// Most that have not been heard of have nothing, and a thousand must not take turns to find that out.
			if !s.behind() || l.failures > 0 {
				o.slots = append(o.slots, s)
			}
		}
		if l.lane == backlogLane && o.slots[0].behind() {
			o.wait = remoteWait
		}
	}
	o.slots = append(o.slots, tailing...)
	l.wanting, l.tailing, l.asking = wanting, tailing, o.slots
	return o
}

// handOver gives a slot to the other lane if it belongs there. The loop must then leave it alone.
func (l *loop) handOver(s *slot, now time.Time) bool {
	other := liveLane
	if l.lane == liveLane {
		other = backlogLane
		if s.behindSince.IsZero() || now.Sub(s.behindSince) < liveFor && s.empties < liveEmpties || s.failures > 0 && !s.behind() {
			return false
		}
	} else if !s.behindSince.IsZero() {
		return false
	}
	s.lane.Store(int32(other))
	l.broker.loops[other].wake()
	return true
}

// maxBytes adds to the grant a little for partitions that are caught up. They reserve nothing, since most of their polls bring nothing.
func (l *loop) maxBytes(g grant) int32 {
	if l.lane == backlogLane {
		return int32(g.wire)
	}
	share := l.fetcher.limits.Room() / int64(4*max(len(*l.fetcher.sleepers.Load()), lanes))
	return int32(g.wire + int(min(max(float64(share)/l.inflation, minPartitionBytes), maxPartitionBytes)))
}
