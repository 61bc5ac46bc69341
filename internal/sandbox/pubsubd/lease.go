package pubsubd

import (
	"container/heap"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// lease is one delivery of one message. It counts towards its consumer's flow control, and
// binds its key to that consumer, until it is acked, nacked or lapses. That also holds once
// the key has been rewound past it, although its ack then settles nothing.
type lease struct {
	id        uint64
	entry     *entry
	consumer  *consumer
	bytes     int64
	deadline  time.Time
	heapIndex int
	abandon   func() // ends its push request, if it has one
}

func (sub *subscription) grant(e *entry, c *consumer, now time.Time) *lease {
	granted := &lease{
		id:       sub.ackIDs.nextLease(),
		entry:    e,
		consumer: c,
		bytes:    int64(len(e.message.encoded)),
		deadline: now.Add(c.ackDeadline),
	}
	e.lease = granted
	sub.leases[granted.id] = granted
	heap.Push(&sub.deadlines, granted)
	c.messages++
	c.bytes += granted.bytes
	if key := e.key; key != nil {
		key.owner = c
		key.leases++
		key.delivered++
	}
	return granted
}

// release ends a lease, and reports whether it was its message's current one.
func (sub *subscription) release(l *lease) (current bool) {
	if l.abandon != nil {
		l.abandon()
	}
	delete(sub.leases, l.id)
	heap.Remove(&sub.deadlines, l.heapIndex)
	l.consumer.messages--
	l.consumer.bytes -= l.bytes
	if key := l.entry.key; key != nil {
		key.leases--
	}
	return l.entry.lease == l
}

func (sub *subscription) extend(l *lease, deadline time.Time) {
	l.deadline = deadline
	heap.Fix(&sub.deadlines, l.heapIndex)
}

func (sub *subscription) ack(l *lease) {
	if sub.release(l) {
		sub.backlog.settle(l.entry)
	}
	if key := l.entry.key; key != nil {
		sub.backlog.requeue(key)
	}
}

// fail handles a nack or a lapse.
func (sub *subscription) fail(l *lease, now time.Time) {
	e := l.entry
	e.failures++
	if sub.config.GetEnableExactlyOnceDelivery() {
		sub.lost[l.id] = true
	}
	if sub.release(l) {
		if sub.forwardIfExhausted(e) {
			sub.backlog.settle(e)
		} else {
			sub.retry(l, now)
		}
	}
	if e.key != nil {
		sub.backlog.requeue(e.key)
	}
}

func (sub *subscription) retry(failed *lease, now time.Time) {
	e := failed.entry
	e.lease = nil
	if e.key != nil {
		if sub.config.GetEnableExactlyOnceDelivery() {
			sub.endLeasesAfter(e)
		}
		sub.backlog.rewind(e)
		e.key.delays++
	}
	delay := retryDelay(sub.config.GetRetryPolicy(), e.failures)
	if delay == 0 {
		sub.endDelay(e)
		return
	}
	failed.deadline = now.Add(delay)
	heap.Push(&sub.delayed, failed)
}

func (sub *subscription) endDelay(e *entry) {
	if e.key == nil {
		sub.backlog.unordered.push(e)
		return
	}
	e.key.delays--
	sub.backlog.requeue(e.key)
}

// retryDelay doubles from the policy's minimum to its maximum. No policy means no delay.
func retryDelay(policy *pubsubpb.RetryPolicy, failures int32) time.Duration {
	const maxDoublings = 20 // 600 s cannot overflow
	doubled := policy.GetMinimumBackoff().AsDuration() << min(failures-1, maxDoublings)
	return min(doubled, policy.GetMaximumBackoff().AsDuration())
}
