package fetch

import (
	"slices"
	"sync/atomic"
	"time"
)

// smallResponse is the memory up to which a loop reads a response itself. Waking another thread would cost more than it saves.
const smallResponse = 256 << 10

// A reading is a page that has been handed to the background.
type reading struct {
	page *Page
	// after is where the page ends, and cost the memory that it is likely to come to.
	after Position
	cost  int64
	done  chan struct{}
}

// deliver has a trip's pages read, each after the earlier ones of its partition, and then releases the trip's grant.
func (l *loop) deliver(pages []*Page, t *trip) {
	var wire int
	var cost int64
	for _, page := range pages {
		wire, cost = wire+len(page.batches), cost+page.cost()
	}
	pages = slices.DeleteFunc(pages, func(page *Page) bool {
		now := len(page.slot.readings) == 0 && (cost <= smallResponse || len(page.batches) == 0)
		if now {
			l.read(page)
			l.learn(page)
		}
		return now
	})
	if len(pages) == 0 {
		l.fetcher.budget.release(t.grant)
		return
	}
	grant, weight := t.grant, int32(1)
	if excess := wire - int(t.request.MaxBytes); excess > 0 { // a broker sends the first batch whatever its size, and one such is enough
		grant, weight = l.fetcher.budget.extend(grant, int64(excess)), maxUnread
	}
	l.unread.Add(weight)
	var left atomic.Int32
	left.Store(int32(len(pages)))
	for _, page := range pages {
		l.readLater(page, func() {
			if left.Add(-1) == 0 {
				l.fetcher.budget.release(grant)
				l.unread.Add(-weight)
				l.wake()
			}
		})
	}
}

// report tells a reader of an error, after the pages that it has yet to read.
func (l *loop) report(s *slot, err error) {
	page := &Page{From: s.demand.From, Position: s.demand.From, Err: err, slot: s}
	if len(s.readings) == 0 {
		l.read(page)
	} else {
		l.readLater(page, func() {})
	}
}

func (l *loop) readLater(page *Page, then func()) {
	s, done := page.slot, make(chan struct{})
	var previous chan struct{}
	if n := len(s.readings); n > 0 {
		previous = s.readings[n-1].done
	}
	s.readings = append(s.readings, reading{page: page, after: page.last(), cost: page.cost(), done: done})
	l.fetcher.running.Go(func() {
		if previous != nil {
			<-previous
		}
		l.fetcher.cores <- struct{}{}
		l.read(page)
		<-l.fetcher.cores
		close(done)
		then()
		l.broker.loops[s.role.Load()].wake()
	})
}

// read touches nothing that the loop changes.
func (l *loop) read(page *Page) {
	switch follower := page.slot.follower; {
	case follower != nil && !follower.correct(page):
	case len(page.batches) == 0:
		page.slot.reader.Receive(page)
	default:
		page.parser = <-l.fetcher.parsers
		page.parser.decompressor = decompressorOf(l.client)
		page.slot.reader.Receive(page)
		page.parser.forget()
		l.fetcher.parsers <- page.parser
	}
	page.batches = nil // even an empty slice keeps the response in memory
	if page.doubted {
		l.fetcher.returnToLeader(page.slot)
	}
}

func (l *loop) learn(page *Page) {
	if page.wire == 0 {
		return
	}
	l.wire, l.inflated = l.wire+page.wire, l.inflated+page.inflated
	s := page.slot
	s.learn(page)
	if s.measured {
		l.fetcher.sizing.Store(new(s.sizing))
	}
}

// collect learns from the slot's pages that have been read meanwhile.
func (l *loop) collect(s *slot) {
	for len(s.readings) > 0 {
		r := s.readings[0]
		select {
		case <-r.done:
		default:
			return
		}
		s.readings = slices.Delete(s.readings, 0, 1)
		s.wary = r.page.Position != r.after
		l.learn(r.page)
	}
}

// lookAhead turns the demand of a reader that is still reading into what it will be afterwards.
// It leaves room only if the reader is likely to take both that page and the next, which is otherwise fetched for nothing.
func (s *slot) lookAhead(now time.Time, byName bool) {
	s.ahead = len(s.readings) > 0
	if !s.ahead {
		return
	}
	last := s.readings[len(s.readings)-1]
	s.demand.From, s.demand.Room, s.demand.Slack = last.after, s.demand.Room-last.cost, 0
	doubted := (byName || !s.hasID()) && s.interrupted(now) // its topic's identity would have to be checked first
	if len(s.readings) > 1 || s.wary || !s.measured || doubted || s.demand.Room < last.cost/2 {
		s.demand.Room = 0
	}
}
