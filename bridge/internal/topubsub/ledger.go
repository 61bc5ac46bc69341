package topubsub

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

// An entry is a record that has been read and encoded.
type entry struct {
	// message is a field of a publish request, whose last keyLen bytes are the ordering key.
	// It is nil for a record that cannot be made a message.
	message   []byte
	chunk     *chunk
	next      *entry // in its key's queue
	parent    *trace.SpanContext
	offset    int64
	timestamp int64 // the record's timestamp, in milliseconds
	epoch     int32
	payload   int32
	keyLen    int16
	settled   bool
}

// A chunk is a run of entries whose memory is freed together.
type chunk struct {
	entries []entry
	// originals belong to some of the entries, in their order.
	originals []original
	// firstOpen is the index of the first entry that may be unsettled.
	firstOpen int
	bytes     int64
	readAt    time.Time
}

// A span is the offsets from first to last, both included.
type span struct{ first, last int64 }

// spans are in order, and do not touch. A list of them is replaced and never changed, so it can be read without the lock.
type spans []span

// A ledger lists a partition's records from the oldest unsettled one on. Offsets have holes, where
// compaction, transactions and echoes were, so only the ledger knows which prefix is settled.
type ledger struct {
	chunks  route.Queue[*chunk]
	bytes   int64
	records int
	// position is where reading goes on.
	position fetch.Position
	// settled lists the offsets that were settled before a rewind. They are passed over when they are read again.
	settled spans
}

func (list spans) covers(offset int64) bool {
	i, _ := slices.BinarySearchFunc(list, offset, func(s span, offset int64) int { return cmp.Compare(s.last, offset) })
	return i < len(list) && list[i].first <= offset
}

// before leaves out the offsets from end on.
func (list spans) before(end int64) (kept spans) {
	for _, s := range list {
		if s.first < end {
			kept = append(kept, span{s.first, min(s.last, end-1)})
		}
	}
	return kept
}

func (l *ledger) append(c *chunk) {
	l.chunks.Push(c)
	l.bytes += c.bytes
	l.records += len(c.entries)
}

// trim drops the settled chunks at the front.
func (l *ledger) trim() {
	for l.chunks.Len() > 0 {
		c := l.chunks.At(0)
		for c.firstOpen < len(c.entries) && c.entries[c.firstOpen].settled {
			c.firstOpen++
		}
		if c.firstOpen < len(c.entries) {
			return
		}
		l.chunks.Pop()
		l.bytes -= c.bytes
		l.records -= len(c.entries)
	}
}

// oldest returns the first unsettled entry, or nil. The ledger must have been trimmed.
func (l *ledger) oldest() *entry {
	if l.chunks.Len() == 0 {
		return nil
	}
	c := l.chunks.At(0)
	return &c.entries[c.firstOpen]
}

// settledUpTo is the position to commit: everything before it is settled.
func (l *ledger) settledUpTo() fetch.Position {
	if e := l.oldest(); e != nil {
		return fetch.Position{Offset: e.offset, Epoch: e.epoch}
	}
	return l.position
}

// settledAhead lists what is settled beyond settledUpTo. A restart would send it again.
func (l *ledger) settledAhead() spans {
	from := l.settledUpTo().Offset
	var found spans
	for _, s := range l.settled {
		if s.last >= from {
			found = append(found, span{max(s.first, from), s.last})
		}
	}
	open := false
	for i := range l.chunks.Len() {
		for _, e := range l.chunks.At(i).entries {
			switch {
			case !e.settled || e.offset < from:
				open = false
			case open:
				found[len(found)-1].last = e.offset
			default:
				found, open = append(found, span{e.offset, e.offset}), true
			}
		}
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var merged spans
	for _, s := range found {
		if n := len(merged); n > 0 && s.first <= merged[n-1].last+1 {
			merged[n-1].last = max(merged[n-1].last, s.last)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// rewind forgets every record, and remembers which not to send when they are read again.
func (l *ledger) rewind() {
	*l = ledger{position: l.settledUpTo(), settled: l.settledAhead()}
}
