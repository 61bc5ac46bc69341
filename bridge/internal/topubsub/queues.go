package topubsub

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bridge/internal/route"
)

const (
	// A request costs as much as a dozen records. So while a backlog is being read, a key waits
	// up to catchUpLinger until it has this much. linger.go has what waits once the partition is caught up.
	worthwhileRecords = 64
	worthwhileBytes   = 64 << 10
	catchUpLinger     = 100 * time.Millisecond
)

// fullRequest is the most messages that Pub/Sub takes at once, and what it takes of one ordering key in a second.
var fullRequest = route.Size{Records: 1000, Bytes: 1_000_000}

// queues holds a partition's unsent records by ordering key.
type queues struct {
	byKey     map[string]*keyQueue
	ready     route.Queue[*keyQueue]
	lingering []*keyQueue
	timerSet  bool
	unordered unordered
	// resumed are batches that have more to send, or to try again. They go before any new batch.
	resumed route.Queue[*batch]
	// backingOff are batches that wait to be tried again. Their timers know only a number, so a rewind frees the records at once.
	backingOff map[uint64]*batch
	// scheduled says that the partition waits for a turn in its routeQueue.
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
	keyIdle      keyState = iota
	keyLingering          // waits for more records to join a small batch
	keyReady              // waits for a turn
	keyOut                // has a batch that is not settled
)

// A batch is records of one key that are on their way. It sends them in order, limit at a time.
type batch struct {
	queue   *keyQueue // nil for an unencodable record
	entries []*entry
	limit   int
	// failures counts the outages in a row, and refusals the times that the first record was refused by itself.
	failures, refusals int
	// firstRefusal numbers the request with which the search for a culprit began.
	firstRefusal uint64
	// unencodable is the record itself, if it could not be made a message.
	unencodable *kgo.Record
	// deadLetterReason, if set, sends the first record to the dead-letter topic.
	deadLetterReason *route.Refusal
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
	case q.key == "":
		p.offerUnordered(q)
	case q.worthwhile():
		p.makeReady(q)
	case q.state == keyIdle:
		q.state = keyLingering
		p.queues.lingering = append(p.queues.lingering, q)
	}
}

func (q *keyQueue) worthwhile() bool {
	return q.records >= worthwhileRecords || q.bytes >= worthwhileBytes
}

func (p *partition) makeReady(q *keyQueue) {
	q.state = keyReady
	p.queues.ready.Push(q)
	p.routeQueue.schedule(p)
}

// releaseLingering lets small batches go, unless more records are about to join them.
func (p *partition) releaseLingering() {
	p.hurryUnordered()
	if len(p.queues.lingering) == 0 {
		return
	}
	if p.ledger.position.Offset >= p.lag.end || !p.wantsRecords() || p.roomWorthFetching() <= 0 {
		p.stopLingering()
	} else if !p.queues.timerSet {
		p.queues.timerSet = true
		p.publisher.after(catchUpLinger, func() {
			p.queues.timerSet = false
			p.stopLingering()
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
	p.queues.resumed.Push(b)
	p.routeQueue.schedule(p)
}

// nextBatch returns a batch and how many of its records to send now, or nil.
// Work above the limit is dropped: the limit rises only after a rewind.
func (p *partition) nextBatch(allowed route.Size) (*batch, int) {
	limit := p.limit()
	for p.queues.resumed.Len() > 0 {
		b := p.queues.resumed.Pop()
		count, bytes := 0, 0
		for _, e := range b.entries[:min(b.limit, len(b.entries), allowed.Records)] {
			bytes += len(e.message)
			if e.offset >= limit || count > 0 && bytes > allowed.Bytes {
				break
			}
			count++
		}
		if count > 0 {
			return b, count
		}
	}
	for p.queues.ready.Len() > 0 {
		if q := p.queues.ready.Pop(); q.head.offset < limit {
			b := q.cut(allowed, limit)
			switch {
			case q.key != "":
				q.state = keyOut
			case q.head != nil: // records without a key keep no order, so the next batch need not wait
				p.queues.ready.Push(q)
			default:
				q.state = keyIdle
			}
			return b, len(b.entries)
		}
	}
	return nil, 0
}

func (q *keyQueue) cut(allowed route.Size, limit int64) *batch {
	b := &batch{queue: q, entries: make([]*entry, 0, min(q.records, allowed.Records))}
	bytes := 0
	for e := q.head; e != nil && e.offset < limit && len(b.entries) < allowed.Records; e = q.head {
		if len(b.entries) > 0 && bytes+len(e.message) > allowed.Bytes {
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
