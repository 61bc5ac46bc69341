package verify

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/mapping"
)

// An arrival is a copy's position at the destination. Only arrivals in the same stream have an order.
type arrival struct {
	// position is an offset, or the number of a delivery.
	position int64
	// stream is a Kafka partition, or the hash of an ordering key.
	stream uint32
	known  bool
}

func arrivalOf(s *observation) arrival {
	if s.delivery != 0 {
		return arrival{position: s.delivery, stream: s.ordering, known: true}
	}
	return arrival{position: s.offset, stream: uint32(s.partition), known: true}
}

func (a arrival) after(other arrival) bool {
	return a.known && other.known && a.stream == other.stream && a.position > other.position
}

// A keyEntry is an item of the pass by key. Usually it is a source record with the arrivals of its copies. With
// another role, it says that the key was retained, deleted, or published by an application.
type keyEntry struct {
	key uint64
	// sequence is the record's position in its sourceStream, which is a partition or an ordering key.
	sequence    int64
	millis      int64
	first, last arrival
	place
	sourceStream, ordering uint32
	leg                    uint16
	role                   role
	copied, wanted         bool
	// ordered is whether the record has a place in its key's order.
	ordered bool
	// With ordering: partition a record has two entries. The one under wholePartition is checked for order, and the
	// one under its key only for staleness.
	orderJudgedElsewhere bool
	// split says that the record itself was published under two ordering keys.
	split bool
}

// wholePartition stands where a key's hash would.
const wholePartition = math.MaxUint64

// compareKeyEntries brings a key's entries together: first those with a role, and then the records of each source
// stream, from the last one backwards.
func compareKeyEntries(a, b *keyEntry) int {
	if a.key != b.key {
		return cmp.Compare(a.key, b.key)
	}
	return cmp.Or(cmp.Compare(a.leg, b.leg), cmp.Compare(b.role, a.role),
		cmp.Compare(a.sourceStream, b.sourceStream), cmp.Compare(b.sequence, a.sequence))
}

func (an *analysis) keyEntryOf(b *recordGroup, source *observation, leg *leg) keyEntry {
	f := keyEntry{
		leg: source.leg, key: source.key, millis: source.millis, place: source.place, ordering: source.ordering,
		first: b.first, last: b.last, copied: b.copies > 0, wanted: source.flags&inScope != 0,
	}
	if f.copied {
		f.place = joined(source, &b.copy)
	}
	if b.sources > 1 {
		f.last = f.first // the source's own repeat may rightly come late
	}
	// A delivery from before the seek took effect has jumped the queue. Only the end of the read shows that it has come again.
	if leg.direction == config.ToKafka {
		f.sourceStream, f.sequence = source.ordering, source.delivery
		f.ordered = source.ordering != 0 && an.drained
	} else {
		f.sourceStream, f.sequence = uint32(source.log)<<20|uint32(source.partition), source.offset
		f.split = b.onTwoStreams && b.sources <= 1 && an.By == ByID
		f.ordered = !f.copied && f.key != 0 || b.first.stream != 0 && an.drained
	}
	f.ordered = f.ordered && leg.ordered && source.flags&isResent == 0
	return f
}

// A keyWalk goes backwards through the records of one key in one source stream.
type keyWalk struct {
	// newest is the last record that has arrived, and earliest the first arrival of any later record.
	newest   keyEntry
	earliest arrival
	isStale  bool
	// A record without a copy is judged both ways, until an earlier record shows whether the destination reaches back past it.
	ifCovered, ifNot tally
	undecided        bool
}

// keyHistory is what is known of one key across its source streams.
type keyHistory struct {
	// retained is the newest record timestamp that a compacted destination has for the key. deleted is that of the
	// newest tombstone which Kafka may have removed.
	retained, deleted int64
	// foreign has the first two ordering keys that applications used. Two are enough, since any stream differs from
	// one of them.
	foreign []uint32
	// stream is the ordering key of the first copy that was seen, from whichever partition, or 0.
	stream  uint32
	isSplit bool
}

func (an *analysis) walkKeys(ctx context.Context) error {
	var walk keyWalk
	var history keyHistory
	var previous keyEntry
	started := false
	err := an.keyEntries.each(func(f *keyEntry) bool {
		newKey := !started || f.key != previous.key || f.leg != previous.leg
		if newKey || f.sourceStream != previous.sourceStream {
			walk.decide(&an.results[previous.leg], false)
			walk.newest, walk.earliest, walk.isStale = keyEntry{}, arrival{}, false
		}
		if newKey {
			history = keyHistory{retained: math.MinInt64, deleted: math.MinInt64}
		}
		previous, started = *f, true
		switch {
		case f.role == asRetained:
			history.retained = max(history.retained, f.millis)
		case f.role == asDeletion:
			if an.mayBeCleaned(f) {
				history.deleted = max(history.deleted, f.millis)
			}
		case f.role == asForeign:
			if len(history.foreign) < 2 && !slices.Contains(history.foreign, f.ordering) {
				history.foreign = append(history.foreign, f.ordering)
			}
		case !f.copied:
			an.stepOver(f, &walk, history)
		case f.ordered && f.first.known:
			an.checkStream(f, &walk, &history)
			an.step(f, &walk)
		}
		return ctx.Err() == nil
	})
	walk.decide(&an.results[previous.leg], false)
	return err
}

// checkStream finds a key whose records arrived in two streams, between which there is no order.
func (an *analysis) checkStream(f *keyEntry, walk *keyWalk, history *keyHistory) {
	if !f.wanted || f.key == wholePartition || history.isSplit {
		return
	}
	a, leg := &an.results[f.leg], an.legs[f.leg]
	isSplit := f.key != 0 && (f.split || walk.newest.copied && f.first.stream != walk.newest.first.stream)
	if leg.direction == config.ToKafka {
		// The source partitioner rightly keeps a key in each partition that it came from.
		a.scattered += count(isSplit && leg.link.Route.Kafka.Partitioner != mapping.SourcePartition)
		return
	}
	// A key changes partitions when its topic gains some, and with them its lanes.
	history.stream = cmp.Or(history.stream, f.first.stream)
	isSplit = isSplit || f.key != 0 && f.first.stream != history.stream
	for _, moved := range history.foreign {
		isSplit = isSplit || moved != f.first.stream
	}
	a.add(splitKeys, count(isSplit), f.place)
	history.isSplit = isSplit
}

func (an *analysis) step(f *keyEntry, walk *keyWalk) {
	a := &an.results[f.leg]
	walk.decide(a, true)
	if !walk.newest.copied {
		walk.newest, walk.earliest = *f, f.first
		return
	}
	// Where the destination's retention ends, what looks like a first arrival may be a repeat.
	if f.wanted && !f.orderJudgedElsewhere && f.first.after(walk.earliest) && !an.atRetentionsEdge(f) {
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

func (an *analysis) stepOver(f *keyEntry, walk *keyWalk, history keyHistory) {
	a, overtaken := &an.results[f.leg], f.ordered && walk.newest.copied
	otherwise := an.whyAbsent(f, history, overtaken, false)
	if otherwise == missing {
		a.lastMissing = max(a.lastMissing, f.published)
	}
	if !f.ordered {
		a.add(otherwise, 1, f.place)
		return
	}
	walk.undecided = true
	walk.ifNot.add(otherwise, 1, f.place)
	walk.ifCovered.add(an.whyAbsent(f, history, overtaken, true), 1, f.place)
}

func (w *keyWalk) decide(a *legResult, covered bool) {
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
