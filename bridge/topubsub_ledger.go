package bridge

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

// An entry is a record that has been read and encoded.
type entry struct {
	// message is a field of a publish request, whose last keyLen bytes are the ordering key.
	// It is nil for a record that cannot be a message, whose chunk has its batch ready.
	message []byte
	chunk   *chunk
	next    *entry // in its key's queue
	parent  *trace.SpanContext
	offset  int64
	born    int64 // the record's timestamp, in milliseconds
	epoch   int32
	payload int32
	keyLen  int16
	settled bool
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

// A ledger lists a partition's records from the oldest unsettled one on. Offsets have holes, where
// compaction, transactions and echoes were, so only the ledger knows which prefix is settled.
type ledger struct {
	chunks  fifo[*chunk]
	held    int64
	records int
	// position is where reading goes on.
	position fetch.Position
	ahead    ahead
}

// ahead lists, in order, offsets that were settled before a rewind. It is replaced, never changed.
type ahead struct{ spans []span }

func (a ahead) covers(offset int64) bool {
	i, _ := slices.BinarySearchFunc(a.spans, offset, func(s span, offset int64) int { return cmp.Compare(s.last, offset) })
	return i < len(a.spans) && a.spans[i].first <= offset
}

// before leaves out the offsets from end on.
func (a ahead) before(end int64) ahead {
	var kept ahead
	for _, s := range a.spans {
		if s.first < end {
			kept.spans = append(kept.spans, span{s.first, min(s.last, end-1)})
		}
	}
	return kept
}

func (l *ledger) append(c *chunk) {
	l.chunks.push(c)
	l.held += c.bytes
	l.records += len(c.entries)
}

// trim drops the settled chunks at the front.
func (l *ledger) trim() {
	for l.chunks.len() > 0 {
		c := l.chunks.at(0)
		for c.firstOpen < len(c.entries) && c.entries[c.firstOpen].settled {
			c.firstOpen++
		}
		if c.firstOpen < len(c.entries) {
			return
		}
		l.chunks.pop()
		l.held -= c.bytes
		l.records -= len(c.entries)
	}
}

// oldest returns the first unsettled entry, or nil. The ledger must have been trimmed.
func (l *ledger) oldest() *entry {
	if l.chunks.len() == 0 {
		return nil
	}
	c := l.chunks.at(0)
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
func (l *ledger) settledAhead() ahead {
	from := l.settledUpTo().Offset
	var spans []span
	for _, s := range l.ahead.spans {
		if s.last >= from {
			spans = append(spans, span{max(s.first, from), s.last})
		}
	}
	open := false
	for i := range l.chunks.len() {
		for _, e := range l.chunks.at(i).entries {
			switch {
			case !e.settled || e.offset < from:
				open = false
			case open:
				spans[len(spans)-1].last = e.offset
			default:
				spans, open = append(spans, span{e.offset, e.offset}), true
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var merged []span
	for _, s := range spans {
		if n := len(merged); n > 0 && s.first <= merged[n-1].last+1 {
			merged[n-1].last = max(merged[n-1].last, s.last)
		} else {
			merged = append(merged, s)
		}
	}
	return ahead{spans: merged}
}

// rewind forgets every record, and remembers which not to send when they are read again.
func (l *ledger) rewind() {
	*l = ledger{position: l.settledUpTo(), ahead: l.settledAhead()}
}
