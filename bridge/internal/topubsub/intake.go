package topubsub

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/mapping"
)

const (
	chunkBytes = 256 << 10
	// A partition reads ahead by its share of the budget, within these bounds.
	// The upper one is also what a drain may have to send through one ordering key.
	minWindow = chunkBytes
	maxWindow = 8 << 20
	// entryBytes covers an entry and its part in a queue and a batch.
	entryBytes = int64(unsafe.Sizeof(entry{})) + 64
)

// messageField starts a message in a publish request. Its length is padded to four bytes, to be filled in afterwards.
var messageField = []byte{2<<3 | 2, 0x80, 0x80, 0x80, 0}

// An intake encodes one page, outside the publisher's lock. It copies every record,
// since one that pointed into the response would keep all of that alive.
type intake struct {
	// Without the lock, only the fields of partition that never change may be read.
	partition   *partition
	destination *destination
	readAt      time.Time
	// These are copies of the partition's, from before this page.
	rewinds int
	settled spans
	highest highest
	encoder *mapping.Encoder
	// anchor is the log's first record, if the partition wants one. last is the latest that was read of a topic without an ID.
	wantsAnchor   bool
	anchor, last  fetch.Anchor
	lastTimestamp time.Time
	// onlyOne is set for a probe.
	onlyOne bool
	// building gathers entries until they are admitted. Their messages lie side by side in slab.
	building *chunk
	slab     []byte
	echoes   health.Count
	// unencodable are the records of the chunk that cannot be messages.
	unencodable []unencodableRecord
	// decoded says that a record has passed its schema since the last undecodable one.
	decoded bool
	scratch schema.Scratch
	// lookUp, if set, fetches what the next record needs before it can be taken.
	lookUp func(context.Context) error
}

type unencodableRecord struct {
	index        int
	record       kgo.Record
	why          route.Refusal
	afterDecoded bool
}

// Receive implements fetch.Reader.
func (p *partition) Receive(page *fetch.Page) { p.receive(page, page.Next) }

// receive takes in as much of a page as there is room for. Next returns its batches, and moves page.Position past each.
func (p *partition) receive(page *fetch.Page, next func() ([]*kgo.Record, bool)) {
	in, ok := p.beginIntake(page)
	if !ok {
		return
	}
	defer p.endIntake(page, in.rewinds)
	for goOn := true; goOn; {
		records, ok := next()
		if !ok {
			in.admit(page.Position)
			return
		}
		goOn = in.takeBatch(records, page.Position)
	}
}

// takeBatch encodes one Kafka batch, which ends at end, and reports whether to go on to the next.
// A position that it admits may be committed as soon as the entries before it are settled.
// So it must never be past a record that has no entry, unless that is an echo or was settled before.
func (in *intake) takeBatch(records []*kgo.Record, end fetch.Position) (goOn bool) {
	if len(records) > 0 && in.replaces(records[0]) {
		in.stopBefore(records[0])
		return false
	}
	in.noteBatch(records)
	room := true
	for i, r := range records {
		if len(in.settled) > 0 && in.settled.covers(r.Offset) {
			continue
		}
		more := in.take(records[i:])
		after := fetch.Position{Offset: r.Offset + 1, Epoch: r.LeaderEpoch}
		switch {
		case in.lookUp != nil: // this record was not taken, so it must be read again
			in.admit(fetch.Position{Offset: r.Offset, Epoch: r.LeaderEpoch})
			return false
		case !more:
			in.admit(after)
			return false
		case in.building.bytes >= chunkBytes && len(in.slab) == cap(in.slab) && i+1 < len(records):
			// The rest of the batch is taken even without room, since leaving it would mean inflating it again.
			// That does not hold with a schema, whose JSON can be any number of times larger than its batch.
			room = in.admit(after)
			if !room && in.destination.codec != nil {
				return false
			}
		}
	}
	if room && in.building.bytes < chunkBytes {
		return true
	}
	return in.admit(end)
}

func (p *partition) beginIntake(page *fetch.Page) (*intake, bool) {
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	if p.state == closed {
		return nil, false
	}
	if page.Err == nil {
		p.sawEnds(page.End, page.HighWatermark, time.Now())
		p.clearReadProblem()
	} else if p.state.reads() && !p.receiving && page.From == p.ledger.position {
		p.readFailed(page.Err)
		p.advance()
	}
	if page.Err != nil || p.receiving || page.From != p.ledger.position || !p.wantsRecords() || p.room() <= 0 {
		return nil, false
	}
	p.receiving = true
	in := &intake{
		partition: p, destination: p.destination, readAt: time.Now(), onlyOne: p.state == probing,
		rewinds: p.rewinds, settled: p.ledger.settled, highest: p.highest, encoder: p.encoder.Load(),
		wantsAnchor: p.lacksAnchor() && page.From.Offset == 0,
	}
	in.building = &chunk{readAt: in.readAt}
	return in, true
}

func (p *partition) endIntake(page *fetch.Page, rewinds int) {
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	p.receiving = false
	switch {
	case p.state == closed || p.rewinds != rewinds:
		return
	case page.Err != nil:
		p.readFailed(page.Err)
	case p.state == probing && p.ledger.records == 0 && p.ledger.position.Offset >= p.lag.end:
		p.readOn(progressed) // whatever was in the way is gone from the log
	}
	p.advance()
	p.publisher.dispatch()
}

// replaces reports that r's offset held another record when it was read before a rewind.
// A later leader epoch at an offset that was already read means that Kafka has lost the end of its log.
func (in *intake) replaces(r *kgo.Record) bool {
	return r.Offset <= in.highest.read && r.LeaderEpoch > in.highest.epoch
}

// stopBefore ends the page at a record that replaces another. It needs a new ferry_id, which must be committed first.
func (in *intake) stopBefore(r *kgo.Record) {
	in.admit(fetch.Position{Offset: r.Offset, Epoch: r.LeaderEpoch})
	p := in.partition
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	if p.state != closed {
		p.forgetFrom(r.Offset)
	}
}

// noteBatch keeps what the partition wants to know of a batch, whichever of its records are taken.
func (in *intake) noteBatch(batch []*kgo.Record) {
	if len(batch) == 0 {
		return
	}
	if in.wantsAnchor {
		in.anchor, in.wantsAnchor = fetch.AnchorOf(batch[0]), false
	}
	last := batch[len(batch)-1]
	in.lastTimestamp = last.Timestamp
	if in.partition.id.TopicID == [16]byte{} {
		in.last = fetch.AnchorOf(last)
	}
}

// take encodes the first of records, and reports whether to go on.
func (in *intake) take(records []*kgo.Record) bool {
	r := records[0]
	if in.destination.codec != nil {
		return in.takeFramed(records)
	}
	if cap(in.slab)-len(in.slab) < in.estimate(r) {
		in.newSlab(records)
	}
	free := in.slab[len(in.slab):]
	message, key, err := in.encoder.Append(append(free, messageField...), r)
	if errors.Is(err, mapping.ErrEcho) {
		return in.skipEcho(r)
	} else if why, refused := route.AsRefusal(err); refused {
		return in.refuse(r, why)
	}
	if len(message) <= cap(free) && cap(message) == cap(free) {
		in.slab = in.slab[:len(in.slab)+len(message)]
	} else {
		in.building.bytes += int64(cap(message))
	}
	if len(records) > 1 && cap(in.slab)-len(in.slab) < in.estimate(records[1]) {
		in.slab = nil
	}
	if len(r.Headers) > 0 && in.partition.route.Config.PubSub.OmitHeaders {
		in.keepOriginal(r)
	}
	return in.accept(r, message, key)
}

func (in *intake) skipEcho(r *kgo.Record) (goOn bool) {
	if r.Offset > in.highest.read {
		in.echoes.Add(len(r.Key) + len(r.Value))
	}
	return true
}

func (in *intake) refuse(r *kgo.Record, why route.Refusal) (goOn bool) {
	in.unencodable = append(in.unencodable, unencodableRecord{index: len(in.building.entries), record: cloneRecord(r), why: why, afterDecoded: in.decoded})
	in.decoded = false
	in.building.bytes += int64(in.estimate(r))
	in.enter(r, nil, nil)
	// With no dead-letter topic the partition halts here, so nothing later may be sent.
	return !in.onlyOne && in.destination.deadLetters != deadletter.Target{}
}

func (in *intake) accept(r *kgo.Record, message, key []byte) (goOn bool) {
	length := len(message) - len(messageField)
	for i := range 4 {
		message[1+i] |= byte(length >> (7 * i) & 0x7f)
	}
	in.enter(r, message, key)
	return !in.onlyOne
}

func (in *intake) enter(r *kgo.Record, message, key []byte) {
	c := in.building
	c.bytes += entryBytes
	c.entries = append(c.entries, entry{
		message: message, keyLen: int16(len(key)), chunk: c, offset: r.Offset, epoch: r.LeaderEpoch, timestamp: r.Timestamp.UnixMilli(),
		payload: int32(len(r.Key) + len(r.Value)), parent: in.partition.publisher.services.SampledParent(r.Headers),
	})
}

// estimate is enough for the message of any record whose key and headers are plain.
func (in *intake) estimate(r *kgo.Record) int {
	size := 224 + 2*(len(r.Key)+len(r.Topic)) + len(r.Value)
	for _, h := range r.Headers {
		size += 10 + len(h.Key) + len(h.Value)
	}
	return size
}

func (in *intake) newSlab(records []*kgo.Record) {
	size, count := 0, 0
	for count < len(records) && size < chunkBytes && (count == 0 || !in.onlyOne) {
		size += in.estimate(records[count])
		count++
	}
	in.slab = slices.Grow([]byte(nil), size)
	in.building.bytes += int64(cap(in.slab))
	in.building.entries = slices.Grow(in.building.entries, count+count/8)
}

// admit enters what has been encoded, up to position, in the ledger. It reports whether there is room for more.
func (in *intake) admit(position fetch.Position) bool {
	p, c, unencodable, echoes := in.partition, in.building, in.unencodable, in.echoes
	in.building, in.slab, in.unencodable, in.echoes = &chunk{readAt: in.readAt}, nil, nil, health.Count{}
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	if p.state == closed || p.rewinds != in.rewinds {
		return false
	}
	if echoes.Records > 0 {
		p.route.Count(func(c *route.Counts) {
			c.Echoes.Records += echoes.Records
			c.Echoes.Bytes += echoes.Bytes
		})
	}
	p.ledger.position = position
	p.highest.read, p.highest.epoch = max(p.highest.read, position.Offset-1), max(p.highest.epoch, position.Epoch)
	if !in.lastTimestamp.IsZero() {
		p.readUpTo(in.lastTimestamp, in.readAt)
	}
	if in.last != (fetch.Anchor{}) {
		p.note.Last = note.Anchor(in.last)
	}
	if in.anchor != (fetch.Anchor{}) && p.lacksAnchor() {
		p.setAnchor(in.anchor)
	}
	if in.lookUp != nil {
		p.awaitSchema(in.lookUp)
	}
	if len(c.entries) > 0 {
		p.account(func() { p.ledger.append(c) })
		for i := range c.entries {
			if e := &c.entries[i]; e.message != nil {
				p.enqueue(e)
			}
		}
		for i := range unencodable {
			u := &unencodable[i]
			p.sawDecoded(u.afterDecoded)
			p.giveUp(&batch{entries: []*entry{&c.entries[u.index]}, limit: 1, refusals: 1, unencodable: &u.record}, u.why)
		}
		p.sawDecoded(in.decoded)
		in.decoded = false
		p.advance()
		p.publisher.dispatch()
	}
	return p.wantsRecords() && p.room() > 0
}

func cloneRecord(r *kgo.Record) kgo.Record {
	clone := kgo.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Timestamp: r.Timestamp, Attrs: r.Attrs}
	for _, h := range r.Headers {
		clone.Headers = append(clone.Headers, kgo.RecordHeader{Key: string([]byte(h.Key)), Value: bytes.Clone(h.Value)})
	}
	return clone
}
