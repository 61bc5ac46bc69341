package pubsubd

import (
	"container/list"
	"math/rand/v2"
	"time"
)

// Unordered messages are delivered out of order on purpose: the next is drawn from the oldest shuffleWindow.
const shuffleWindow = 64

// entry is one message in one subscription's backlog.
type entry struct {
	message *message      // nil once it has left the backlog
	element *list.Element // its place in backlog.entries
	// lease is the delivery whose ack counts. Earlier deliveries may still be out.
	lease    *lease
	failures int32 // nacks and lapsed leases

	key      *keyQueue // nil if unordered
	position int       // within key
	acked    bool      // an acked entry stays until its key's earlier ones are acked too
}

// keyQueue is the backlog of one ordering key.
type keyQueue struct {
	name      string
	entries   queue[*entry]
	removed   int // how many entries have left, which is the position of entries[0]
	delivered int // how many of entries are out, or acked and waiting
	settled   int // how many of entries are acked, and wait only for the rest of their publish request

	owner  *consumer // set while leases > 0
	leases int
	delays int // retry delays that hold the key back
	// waitingIn is the queue in which the key waits for its turn. A key is never removed from the middle
	// of a queue, so nextKey skips it in any other queue that still lists it.
	waitingIn *queue[*keyQueue]
}

// backlog decides which message may go to which consumer. Delivery never walks the
// waiting messages: each step touches only what it delivers, settles or drops.
type backlog struct {
	sub       *subscription
	entries   list.List // of *entry, in publish order
	unordered queue[*entry]
	keys      map[string]*keyQueue
	freeKeys  queue[*keyQueue] // keys that have something to deliver, and no owner
}

func newBacklog(sub *subscription) backlog { return backlog{sub: sub, keys: map[string]*keyQueue{}} }

// keepsRequestsWhole reports whether an ordered publish request is redelivered as one. Exactly-once delivery forbids that.
func (b *backlog) keepsRequestsWhole() bool {
	return b.sub.server.options.Rough && !b.sub.config.GetEnableExactlyOnceDelivery()
}

// holds reports whether a key's next message must wait for the leases of an earlier publish request.
func (b *backlog) holds(key *keyQueue) bool {
	return b.sub.server.rough.holdsKeys && key.leases > 0 && key.beginsRequest(key.delivered)
}

func (key *keyQueue) beginsRequest(at int) bool {
	return at == 0 || at == len(key.entries) || key.entries[at].message.request != key.entries[at-1].message.request
}

func (b *backlog) add(m *message, ordered bool) {
	e := &entry{message: m}
	e.element = b.entries.PushBack(e)
	if !ordered || m.orderingKey == "" {
		b.unordered.push(e)
		return
	}
	key := b.keys[m.orderingKey]
	if key == nil {
		key = &keyQueue{name: m.orderingKey}
		b.keys[key.name] = key
	}
	e.key, e.position = key, key.removed+len(key.entries)
	key.entries.push(e)
	b.requeue(key)
}

// requeue follows any change to a key. If the key has a message to deliver, it goes into its owner's queue,
// or into freeKeys if it has no owner. A key with nothing left is forgotten.
func (b *backlog) requeue(key *keyQueue) {
	if key.leases == 0 {
		key.owner = nil
	}
	ready := &b.freeKeys
	if key.owner != nil {
		ready = &key.owner.ownKeys
	}
	switch {
	case len(key.entries) == 0 && key.leases == 0 && key.delays == 0:
		key.waitingIn = nil
		delete(b.keys, key.name)
	case key.delivered == len(key.entries) || key.delays > 0 || b.holds(key) || (key.owner != nil && key.owner.onePerKey):
		key.waitingIn = nil
	case key.waitingIn != ready:
		key.waitingIn = ready
		ready.push(key)
	}
}

// nextKey takes the first key out of a queue, or returns nil. The caller must requeue the key afterwards.
func nextKey(ready *queue[*keyQueue]) *keyQueue {
	for len(*ready) > 0 {
		if key := ready.pop(); key.waitingIn == ready {
			key.waitingIn = nil
			return key
		}
	}
	return nil
}

// peekUnordered brings a random early message to the front and returns it, or nil.
func (b *backlog) peekUnordered() *entry {
	for len(b.unordered) > 0 {
		drawn := rand.IntN(min(len(b.unordered), shuffleWindow))
		b.unordered[0], b.unordered[drawn] = b.unordered[drawn], b.unordered[0]
		if b.unordered[0].message != nil {
			return b.unordered[0]
		}
		b.unordered.pop()
	}
	return nil
}

// settle takes an acked message out, as soon as all earlier ones of its key are.
func (b *backlog) settle(e *entry) {
	key := e.key
	if key == nil {
		b.unlink(e)
		return
	}
	e.acked, e.lease = true, nil
	for key.settled < len(key.entries) && key.entries[key.settled].acked {
		key.settled++
		if b.keepsRequestsWhole() && !key.beginsRequest(key.settled) {
			continue
		}
		for ; key.settled > 0; key.settled-- {
			b.unlink(key.entries.pop())
			key.removed++
			key.delivered = max(key.delivered-1, 0) // retention also settles what was never delivered
		}
	}
}

// rewind makes e and all later messages of its key due again, acked or not.
func (b *backlog) rewind(e *entry) {
	key := e.key
	from := e.position - key.removed
	for b.keepsRequestsWhole() && !key.beginsRequest(from) {
		from--
	}
	key.settled = min(key.settled, from)
	for _, later := range key.entries[from:key.delivered] {
		later.acked, later.lease = false, nil
	}
	key.delivered = from
}

// messages lists the backlog in publish order. An ack that waits for its key's earlier ones does not count yet.
func (b *backlog) messages() []*message {
	listed := make([]*message, 0, b.entries.Len())
	for element := b.entries.Front(); element != nil; element = element.Next() {
		listed = append(listed, element.Value.(*entry).message)
	}
	return listed
}

func (b *backlog) dropPublishedBefore(limit time.Time) {
	for b.entries.Len() > 0 {
		oldest := b.entries.Front().Value.(*entry)
		if !oldest.message.published.Before(limit) {
			return
		}
		if oldest.acked { // it waits for the rest of its publish request, which is as old
			oldest = oldest.key.entries[oldest.key.settled]
		}
		b.settle(oldest)
		if oldest.key != nil {
			b.requeue(oldest.key)
		}
	}
}

func (b *backlog) unlink(e *entry) {
	b.entries.Remove(e.element)
	e.message, e.lease = nil, nil
}
