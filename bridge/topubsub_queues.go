package bridge

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// While a backlog is being read, a key waits up to catchUpLinger for this much, since a request
	// costs as much as a dozen records. When the partition is caught up, nothing waits.
	worthwhileRecords = 64
	worthwhileBytes   = 64 << 10
	catchUpLinger     = 100 * time.Millisecond
)

// fullRequest is Pub/Sub's most messages, and one ordering key's bytes for a second.
var fullRequest = quota{records: 1000, bytes: 1_000_000}

// queues holds a partition's unsent records by ordering key.
type queues struct {
	byKey     map[string]*keyQueue
	ready     fifo[*keyQueue]
	lingering []*keyQueue
	timerSet  bool
	// resumed are batches that have more to send, or to try again.
	resumed fifo[*batch]
	// waiting are batches in a backoff. Their timers hold only a ticket, so a rewind frees the records at once.
	waiting map[uint64]*batch
	// scheduled says that the partition is in its outlet's line.
	scheduled bool
}

// A keyQueue holds one ordering key's records. Only one batch is out at a time,
// and the next is whatever has queued meanwhile. The empty key has no order to keep.
type keyQueue struct {
	key            string
	head, tail     *entry
	records, bytes int
	state          keyState
	// sentBytes have gone since busySince, and the queue has not been empty in between.
	sentBytes int
	busySince time.Time
}

type keyState uint8

const (
	keyIdle keyState = iota
	keyLingering
	keyReady
	keyOut
)

// A batch is records of one key that are on their way. It sends them in order, limit at a time.
type batch struct {
	queue   *keyQueue // nil for an unfit record
	entries []*entry
	limit   int
	// failures counts outages in a row, and refusals the attempts of the first record alone.
	failures, refusals int
	// firstRefusal numbers the request with which the search for a culprit began.
	firstRefusal uint64
	// unfit is the record itself, if it could not be made a message.
	unfit *kgo.Record
	// condemned sends the first record to the dead-letter topic.
	condemned *refusal
}

func (p *partition) enqueue(e *entry) {
	key := e.message[len(e.message)-int(e.keyLen):]
	q := p.queues.byKey[string(key)]
	if q == nil {
		if p.queues.byKey == nil {
			p.queues.byKey = map[string]*keyQueue{}
		}
		q = &keyQueue{key: string(key), busySince: e.chunk.readAt}
		p.queues.byKey[q.key] = q
	}
	if q.head == nil {
		q.head = e
	} else {
		q.tail.next = e
	}
	q.tail = e
	q.records++
	q.bytes += len(e.message)
	p.offer(q)
}

// offer puts a queue that has records in line, unless it has a batch out.
func (p *partition) offer(q *keyQueue) {
	switch {
	case q.state >= keyReady:
	case q.key == "" || q.records >= worthwhileRecords || q.bytes >= worthwhileBytes:
		p.makeReady(q)
	case q.state == keyIdle:
		q.state = keyLingering
		p.queues.lingering = append(p.queues.lingering, q)
	}
}

func (p *partition) makeReady(q *keyQueue) {
	q.state = keyReady
	p.queues.ready.push(q)
	p.outlet.schedule(p)
}

// releaseLingering lets small batches go, unless more records are about to join them.
func (p *partition) releaseLingering() {
	if len(p.queues.lingering) == 0 {
		return
	}
	if p.ledger.position.Offset >= p.end || !p.wantsRecords() || p.roomWorthFetching() <= 0 {
		p.stopLingering()
	} else if !p.queues.timerSet {
		p.queues.timerSet = true
		time.AfterFunc(catchUpLinger, func() {
			p.publisher.mu.Lock()
			defer p.publisher.mu.Unlock()
			p.queues.timerSet = false
			p.stopLingering()
			p.publisher.dispatch()
		})
	}
}

func (p *partition) stopLingering() {
	for _, q := range p.queues.lingering {
		if q.state == keyLingering {
			p.makeReady(q)
		}
	}
	clear(p.queues.lingering)
	p.queues.lingering = p.queues.lingering[:0]
}

func (p *partition) resume(b *batch) {
	p.queues.resumed.push(b)
	p.outlet.schedule(p)
}

// nextBatch returns a batch and how many of its records to send now, or nil.
// Work above the limit is dropped: the limit rises only after a rewind.
func (p *partition) nextBatch(allowed quota) (*batch, int) {
	limit := p.limit()
	for p.queues.resumed.len() > 0 {
		b := p.queues.resumed.pop()
		count, bytes := 0, 0
		for _, e := range b.entries[:min(b.limit, len(b.entries), allowed.records)] {
			bytes += len(e.message)
			if e.offset >= limit || count > 0 && bytes > allowed.bytes {
				break
			}
			count++
		}
		if count > 0 {
			return b, count
		}
	}
	for p.queues.ready.len() > 0 {
		if q := p.queues.ready.pop(); q.head.offset < limit {
			b := q.cut(allowed, limit)
			if q.key == "" && q.head != nil {
				p.queues.ready.push(q)
			} else if q.state = keyOut; q.key == "" {
				q.state = keyIdle
			}
			return b, len(b.entries)
		}
	}
	return nil, 0
}

func (q *keyQueue) cut(allowed quota, limit int64) *batch {
	b := &batch{queue: q, entries: make([]*entry, 0, min(q.records, allowed.records))}
	bytes := 0
	for e := q.head; e != nil && e.offset < limit && len(b.entries) < allowed.records; e = q.head {
		if len(b.entries) > 0 && bytes+len(e.message) > allowed.bytes {
			break
		}
		bytes += len(e.message)
		b.entries = append(b.entries, e)
		q.head, e.next = e.next, nil
	}
	if q.head == nil {
		q.tail = nil
	}
	q.records -= len(b.entries)
	q.bytes -= bytes
	b.limit = len(b.entries)
	return b
}

// finish lets a key's next batch follow one that is wholly settled.
func (p *partition) finish(b *batch) {
	switch q := b.queue; {
	case q == nil || q.key == "":
	case q.head == nil:
		delete(p.queues.byKey, q.key)
	default:
		q.state = keyIdle
		p.offer(q)
	}
}
