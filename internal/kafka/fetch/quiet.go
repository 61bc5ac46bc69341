package fetch

import (
	"cmp"
	"slices"
	"time"
)

const (
	// quietAfter is how long a partition must have had no news to be left to its session.
	quietAfter = time.Second
	// The quiet are looked at again after sweepPerSlot for each of them, and at least every maxSweep.
	// That is how late the loop may see that such a reader has gone back in its log.
	sweepPerSlot = 5 * time.Millisecond
	maxSweep     = time.Second
)

// quiet has the slots that the live loop leaves out of its plans. They stay in its session, so the broker
// answers as soon as one has news, and a poll costs the same beside thousands of them as alone.
type quiet struct {
	// slots may have some that have been roused since.
	slots []*slot
	// heard is when the session last answered, and until is when the next sweep is due.
	heard, until time.Time
}

func (l *loop) sweepDue(now time.Time) bool {
	return len(l.quiet.slots) > 0 && (!l.mayHush() || now.After(l.quiet.until))
}

// mayHush is false for fetches by name, since any of those may need its topic's identity checked first.
func (l *loop) mayHush() bool {
	return l.role == liveRole && l.session.epoch > 0 && !l.fetcher.byName.Load()
}

// hush sets aside the slots of an answered poll that have long had no news.
func (l *loop) hush(t *trip) {
	if t.response == nil || len(l.quiet.slots) > 0 || !l.mayHush() {
		return
	}
	// This one stays, so that the pace is still that of the most urgent reader.
	urgent := slices.MinFunc(t.slots, func(a, b *slot) int { return cmp.Compare(a.demand.Linger, b.demand.Linger) })
	for _, s := range t.slots {
		if s != urgent && s.tailing(t.arrived) && s.failures == 0 && len(s.readings) == 0 && !s.entry.spoiled && t.arrived.Sub(s.served) > quietAfter {
			s.entry.quiet, l.quiet.slots = true, append(l.quiet.slots, s)
		}
	}
	if len(l.quiet.slots) > 0 {
		isQuiet := func(s *slot) bool { return s.entry.quiet }
		l.slots, l.session.members = slices.DeleteFunc(l.slots, isQuiet), slices.DeleteFunc(l.session.members, isQuiet)
		l.quiet.until = t.arrived.Add(min(time.Duration(len(l.quiet.slots))*sweepPerSlot, maxSweep))
	}
}

func (l *loop) rouse(s *slot) {
	s.entry.quiet, s.heard = false, l.quiet.heard
	l.slots, l.session.members = append(l.slots, s), append(l.session.members, s)
}

func (l *loop) rouseAll() {
	for _, s := range l.quiet.slots {
		if s.entry.quiet {
			l.rouse(s)
		}
	}
	clear(l.quiet.slots)
	l.quiet.slots = l.quiet.slots[:0]
}
