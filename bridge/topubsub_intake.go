package bridge

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bridge/health"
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
	*partition
	readAt  time.Time
	rewinds int
	ahead   ahead
	encoder *mapping.Encoder
	// counted and countedEpoch are the partition's highestRead and readEpoch before this page.
	counted      int64
	countedEpoch int32
	// anchor is the first record, if the partition wants one, and last the latest of a topic without an ID. lastBorn is that one's timestamp.
	wantsAnchor  bool
	anchor, last fetch.Anchor
	lastBorn     time.Time
	onlyOne      bool
	building     *chunk
	slab         []byte
	echoes       health.Count
	// unfit are the records of the chunk that cannot be messages.
	unfit []unfitRecord
	// decoded says that a record has passed its schema since the last undecodable one.
	decoded bool
	// obstacle, if set, removes what keeps the next record from being taken.
	obstacle func(context.Context) error
}

type unfitRecord struct {
	index  int
	record kgo.Record
	refusal
	afterDecoded bool
}

// Receive implements fetch.Reader.
func (p *partition) Receive(page *fetch.Page) {
	in, ok := p.beginIntake(page)
	if !ok {
		return
	}
	defer p.endIntake(page, in.rewinds)
	for more := true; more; {
		records, ok := page.Next()
		position, stopped := page.Position, false
		if len(records) > 0 && in.replaces(records[0]) {
			in.stopBefore(records[0])
			return
		}
		in.glance(records)
		for i, r := range records {
			if len(in.ahead.spans) > 0 && in.ahead.covers(r.Offset) {
				continue
			}
			stopped = !in.take(records[i:])
			if stopped {
				position = (fetch.Position{Offset: r.Offset, Epoch: r.LeaderEpoch})
				if in.obstacle == nil {
					position.Offset++
				}
				break
			}
			// A batch is taken whole, room or not: leaving part would mean inflating it again.
			if in.building.bytes >= chunkBytes && len(in.slab) == cap(in.slab) && i+1 < len(records) {
				more = in.admit(fetch.Position{Offset: r.Offset + 1, Epoch: r.LeaderEpoch})
				if !more && in.destination.codec != nil {
					return // except that JSON can be any number of times larger than its batch
				}
			}
		}
		if !ok || stopped || in.building.bytes >= chunkBytes || !more {
			more = in.admit(position) && ok && !stopped
		}
	}
}

func (p *partition) beginIntake(page *fetch.Page) (*intake, bool) {
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	if p.closed {
		return nil, false
	}
	if page.Err == nil {
		p.sawEnds(page.End, page.HighWatermark, time.Now())
		p.clearReadProblem()
	} else if p.stall == nil && !p.receiving && page.From == p.ledger.position {
		p.readFailed(page.Err)
		p.review()
	}
	if page.Err != nil || p.receiving || page.From != p.ledger.position || !p.wantsRecords() || p.room() <= 0 {
		return nil, false
	}
	p.receiving = true
	in := &intake{partition: p, readAt: time.Now(), rewinds: p.rewinds, ahead: p.ledger.ahead, counted: p.highestRead, onlyOne: p.probing}
	in.encoder, in.countedEpoch, in.wantsAnchor = p.encoder.Load(), p.readEpoch, p.lacksAnchor() && page.From.Offset == 0
	in.building = &chunk{readAt: in.readAt}
	return in, true
}

func (p *partition) endIntake(page *fetch.Page, rewinds int) {
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	p.receiving = false
	switch {
	case p.closed || p.rewinds != rewinds:
		return
	case page.Err != nil:
		p.readFailed(page.Err)
	case p.probing && p.stall == nil && p.ledger.records == 0 && p.ledger.position.Offset >= p.end:
		p.recovered() // whatever was in the way is gone from the log
	}
	p.review()
	p.publisher.dispatch()
}

// replaces reports a record at an offset that held another when it was read before a rewind: Kafka has lost the end of its log.
func (in *intake) replaces(r *kgo.Record) bool {
	return r.Offset <= in.counted && r.LeaderEpoch > in.countedEpoch
}

// stopBefore ends the page at such a record, which must wait for its new identity.
func (in *intake) stopBefore(r *kgo.Record) {
	in.admit(fetch.Position{Offset: r.Offset, Epoch: r.LeaderEpoch})
	in.publisher.mu.Lock()
	defer in.publisher.mu.Unlock()
	if !in.closed {
		in.forgetFrom(r.Offset)
	}
}

// glance notes what the partition wants to know of a batch, whichever of its records are taken.
func (in *intake) glance(batch []*kgo.Record) {
	if len(batch) == 0 {
		return
	}
	if in.wantsAnchor {
		in.anchor, in.wantsAnchor = fetch.AnchorOf(batch[0]), false
	}
	last := batch[len(batch)-1]
	in.lastBorn = last.Timestamp
	if in.id.TopicID == [16]byte{} {
		in.last = fetch.AnchorOf(last)
	}
}

// take encodes the first of records, and reports whether to go on.
func (in *intake) take(records []*kgo.Record) bool {
	r := records[0]
	if in.destination.codec != nil {
		return in.takeFramed(r)
	}
	if cap(in.slab)-len(in.slab) < in.estimate(r) {
		in.newSlab(records)
	}
	free := in.slab[len(in.slab):]
	message, key, err := in.encoder.Append(append(free, messageField...), r)
	if errors.Is(err, mapping.ErrEcho) {
		return in.skipEcho(r)
	} else if why, refused := asRefusal(err); refused {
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
	if len(r.Headers) > 0 && in.outlet.config.PubSub.OmitHeaders {
		in.keepOriginal(r, schema.Writer{})
	}
	return in.accept(r, message, key)
}

func (in *intake) skipEcho(r *kgo.Record) (goOn bool) {
	if r.Offset > in.counted {
		in.echoes.Add(len(r.Key) + len(r.Value))
	}
	return true
}

func (in *intake) refuse(r *kgo.Record, why refusal) (goOn bool) {
	in.unfit = append(in.unfit, unfitRecord{index: len(in.building.entries), record: cloneRecord(r), refusal: why, afterDecoded: in.decoded})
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
		message: message, keyLen: int16(len(key)), chunk: c, offset: r.Offset, epoch: r.LeaderEpoch, born: r.Timestamp.UnixMilli(),
		payload: int32(len(r.Key) + len(r.Value)), parent: in.publisher.bridge.sampledParent(r.Headers),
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
	p, c, unfit, echoes := in.partition, in.building, in.unfit, in.echoes
	in.building, in.slab, in.unfit, in.echoes = &chunk{readAt: in.readAt}, nil, nil, health.Count{}
	p.publisher.mu.Lock()
	defer p.publisher.mu.Unlock()
	if p.closed || p.rewinds != in.rewinds {
		return false
	}
	if echoes.Records > 0 {
		p.outlet.count(func(c *counts) {
			c.echoes.Records += echoes.Records
			c.echoes.Bytes += echoes.Bytes
		})
	}
	p.ledger.position, p.highestRead, p.readEpoch = position, max(p.highestRead, position.Offset-1), max(p.readEpoch, position.Epoch)
	if !in.lastBorn.IsZero() {
		p.readUpTo(in.lastBorn, in.readAt)
	}
	if in.last != (fetch.Anchor{}) {
		p.note.Last = note.Anchor(in.last)
	}
	if in.anchor != (fetch.Anchor{}) && p.lacksAnchor() {
		p.setAnchor(in.anchor)
	}
	if in.obstacle != nil {
		p.awaitSchema(in.obstacle)
	}
	if len(c.entries) > 0 {
		p.account(func() { p.ledger.append(c) })
		for i := range c.entries {
			if e := &c.entries[i]; e.message != nil {
				p.enqueue(e)
			}
		}
		for i := range unfit {
			u := &unfit[i]
			p.sawDecoded(u.afterDecoded)
			p.giveUp(&batch{entries: []*entry{&c.entries[u.index]}, limit: 1, refusals: 1, unfit: &u.record}, u.refusal)
		}
		p.sawDecoded(in.decoded)
		in.decoded = false
		p.review()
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
