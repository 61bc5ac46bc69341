package verify

import (
	"cmp"
	"context"
	"math"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/mapping"
)

// An arrival is a copy's turn at the destination. Only arrivals on one line have an order.
type arrival struct {
	// position is an offset, or the number of a delivery.
	position int64
	// line is a Kafka partition, or stands for an ordering key.
	line  uint32
	known bool
}

func arrivalOf(s *sighting) arrival {
	if s.delivery != 0 {
		return arrival{position: s.delivery, line: s.ordering, known: true}
	}
	return arrival{position: s.offset, line: uint32(s.partition), known: true}
}

func (a arrival) after(other arrival) bool {
	return a.known && other.known && a.line == other.line && a.position > other.position
}

// A fate is a source record with the arrivals of its copies, or, by its role, an event of a key.
type fate struct {
	key uint64
	// sequence is the record's turn in its lane, which is a source partition or an ordering key.
	sequence    int64
	millis      int64
	first, last arrival
	place
	lane, ordering uint32
	leg            uint16
	role           role
	copied, wanted bool
	// ordered is whether the record has a place in its key's order.
	ordered bool
	// Under ordering: partition, a second fate under wholePartition judges the order, and the key's own only staleness.
	orderJudgedElsewhere bool
	// split says that the record itself was published under two ordering keys.
	split bool
}

// wholePartition stands where a key's hash would.
const wholePartition = math.MaxUint64

// compareFates brings a key's fates together: its events, and then each lane from its last record back.
func compareFates(a, b *fate) int {
	if a.key != b.key {
		return cmp.Compare(a.key, b.key)
	}
	return cmp.Or(cmp.Compare(a.leg, b.leg), cmp.Compare(b.role, a.role), cmp.Compare(a.lane, b.lane), cmp.Compare(b.sequence, a.sequence))
}

func (j *judgement) fateOf(b *bundle, source *sighting, leg *leg) fate {
	f := fate{
		leg: source.leg, key: source.key, millis: source.millis, place: source.place, ordering: source.ordering,
		first: b.first, last: b.last, copied: b.copies > 0, wanted: source.flags&inScope != 0,
	}
	if f.copied {
		f.place = joined(source, &b.copy)
	}
	if b.sources > 1 {
		f.last = f.first // the source's own repeat may rightly come late
	}
	// A delivery from before the seek took effect has jumped the queue, and has yet to come again.
	if leg.direction == config.ToKafka {
		f.lane, f.sequence = source.ordering, source.delivery
		f.ordered = source.ordering != 0 && source.delivery >= j.firstReplayed
	} else {
		f.lane, f.sequence = uint32(source.log)<<20|uint32(source.partition), source.offset
		f.split = b.onTwoLines && b.sources <= 1 && j.By == ByID
		f.ordered = !f.copied && f.key != 0 || b.first.line != 0 && b.first.position >= j.firstReplayed
	}
	f.ordered = f.ordered && leg.ordered && source.flags&isResent == 0
	return f
}

// A keyWalk goes back through one lane of one key.
type keyWalk struct {
	// newest is the last record that has arrived, and earliest the first arrival of any later record.
	newest   fate
	earliest arrival
	isStale  bool
	// A record without a copy is judged both ways, until an earlier record shows whether the destination reaches back past it.
	ifCovered, ifNot tally
	undecided        bool
}

// keyHistory is what is known of one key across its lanes.
type keyHistory struct {
	// held and deleted are what a compacted destination shows, in record timestamps.
	held, deleted int64
	// foreign has the first two ordering keys that applications used. Any line differs from one of two.
	foreign  [2]uint32
	foreigns int
	// line is the ordering key of the first copy that was seen, from whichever partition, or 0.
	line    uint32
	isSplit bool
}

func (j *judgement) walkKeys(ctx context.Context) error {
	var walk keyWalk
	var history keyHistory
	var previous fate
	started := false
	err := j.fates.each(func(f *fate) bool {
		newKey := !started || f.key != previous.key || f.leg != previous.leg
		if newKey || f.lane != previous.lane {
			walk.decide(&j.accounts[previous.leg], false)
			walk.newest, walk.earliest, walk.isStale = fate{}, arrival{}, false
		}
		if newKey {
			history = keyHistory{held: math.MinInt64, deleted: math.MinInt64}
		}
		previous, started = *f, true
		switch {
		case f.role == asHolder:
			history.held = max(history.held, f.millis)
		case f.role == asDeletion:
			if j.mayBeCleaned(f) {
				history.deleted = max(history.deleted, f.millis)
			}
		case f.role == asForeign:
			if history.foreigns == 0 || history.foreigns == 1 && history.foreign[0] != f.ordering {
				history.foreign[history.foreigns] = f.ordering
				history.foreigns++
			}
		case !f.copied:
			j.stepOver(f, &walk, history)
		case f.ordered && f.first.known:
			j.checkLine(f, &walk, &history)
			j.step(f, &walk)
		}
		return ctx.Err() == nil
	})
	walk.decide(&j.accounts[previous.leg], false)
	return err
}

// checkLine finds a key whose records arrived on two lines, between which there is no order.
func (j *judgement) checkLine(f *fate, walk *keyWalk, history *keyHistory) {
	if !f.wanted || f.key == wholePartition || history.isSplit {
		return
	}
	a, leg := &j.accounts[f.leg], j.legs[f.leg]
	strays := f.key != 0 && (f.split || walk.newest.copied && f.first.line != walk.newest.first.line)
	if leg.direction == config.ToKafka {
		// The source partitioner rightly keeps a key in each partition that it came from.
		a.scattered += count(strays && leg.link.Route.Kafka.Partitioner != mapping.SourcePartition)
		return
	}
	// A key changes partitions when its topic gains some, and with them its lanes.
	history.line = cmp.Or(history.line, f.first.line)
	strays = strays || f.key != 0 && f.first.line != history.line
	for _, moved := range history.foreign[:history.foreigns] {
		strays = strays || moved != f.first.line
	}
	a.add(splitKeys, count(strays), f.place)
	history.isSplit = strays
}

func (j *judgement) step(f *fate, walk *keyWalk) {
	a := &j.accounts[f.leg]
	walk.decide(a, true)
	if !walk.newest.copied {
		walk.newest, walk.earliest = *f, f.first
		return
	}
	// Where the destination's retention ends, what looks like a first arrival may be a repeat.
	if f.wanted && !f.orderJudgedElsewhere && f.first.after(walk.earliest) && !j.atRetentionsEdge(f) {
		a.add(outOfOrder, 1, f.place)
	}
	if (f.wanted || walk.newest.wanted) && f.key != 0 && f.key != wholePartition && !walk.isStale && f.last.after(walk.newest.last) {
		walk.isStale = true
		a.add(stale, 1, f.place)
	}
	if !f.first.after(walk.earliest) {
		walk.earliest = f.first
	}
}

func (j *judgement) stepOver(f *fate, walk *keyWalk, history keyHistory) {
	a, overtaken := &j.accounts[f.leg], f.ordered && walk.newest.copied
	otherwise := j.whyAbsent(f, history, overtaken, false)
	if otherwise == missing {
		a.lastMissing = max(a.lastMissing, f.published)
	}
	if !f.ordered {
		a.add(otherwise, 1, f.place)
		return
	}
	walk.undecided = true
	walk.ifNot.add(otherwise, 1, f.place)
	walk.ifCovered.add(j.whyAbsent(f, history, overtaken, true), 1, f.place)
}

func (w *keyWalk) decide(a *account, covered bool) {
	if !w.undecided {
		return
	}
	verdict := &w.ifNot
	if covered {
		verdict = &w.ifCovered
	}
	for f := range findings {
		a.absorb(verdict, f, f)
	}
	w.ifCovered, w.ifNot, w.undecided = tally{}, tally{}, false
}
