package pubsubd

import (
	"container/heap"
	"context"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub/filter"
)

type subscription struct {
	server     *Server
	config     *pubsubpb.Subscription
	topic      *topic // nil once the topic is deleted
	filter     filter.Filter
	backlog    backlog
	consumers  map[*consumer]struct{}
	lastActive time.Time
	policy     policy
	// history is the backlog with its acked messages, in publish order, under retain_acked_messages.
	history queue[*message]
	seeks   queue[*seek]

	ackIDs    ackIDs
	leases    map[uint64]*lease
	deadlines leaseHeap // the same leases
	delayed   leaseHeap // failed leases whose retry delay is running
	// lost holds the leases that were nacked or lapsed under exactly-once delivery.
	lost map[uint64]bool

	pusher *pusher // nil unless it is a push subscription
	pushed PushStats
}

// consumer is one stream, or one Pull call. Its leases outlive it.
type consumer struct {
	method      string
	ackDeadline time.Duration
	// Flow control; no limit unless positive.
	maxMessages, maxBytes int64
	messages, bytes       int64
	onePerKey             bool

	ownKeys queue[*keyQueue] // keys that have something to deliver, and only to this consumer
	turn    int
	wake    chan struct{}
	end     context.CancelCauseFunc
	silent  atomic.Bool // its responses get lost
}

func newSubscription(server *Server, t *topic, config *pubsubpb.Subscription, passes filter.Filter) *subscription {
	sub := &subscription{
		server:     server,
		config:     config,
		topic:      t,
		filter:     passes,
		consumers:  map[*consumer]struct{}{},
		lastActive: server.now(),
		ackIDs:     newAckIDs(config.GetName()),
		leases:     map[uint64]*lease{},
		lost:       map[uint64]bool{},
		pushed:     PushStats{Answers: map[int]int{}},
	}
	sub.backlog = newBacklog(sub)
	return sub
}

// attach adds c to a subscription until detach. Without a deadline of its own, c gets the subscription's.
func (s *Server) attach(name string, c *consumer) (*subscription, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// An outage or denial that began after the call passed the gate did not find this consumer to end it.
	if err := s.faults.refusal(name, c.method); err != nil {
		return nil, err
	}
	sub, err := s.subscription(name)
	if err != nil {
		return nil, err
	}
	if !isPulled(sub.config) {
		return nil, errNotPulled
	}
	if c.ackDeadline == 0 {
		c.ackDeadline = seconds(sub.config.GetAckDeadlineSeconds())
	}
	c.wake = make(chan struct{}, 1)
	sub.consumers[c] = struct{}{}
	return sub, nil
}

func (s *Server) detach(sub *subscription, c *consumer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(sub.consumers, c)
	sub.lastActive = s.now()
}

// wants reports whether a message passes the filter. It decodes the message only if there is one.
func (sub *subscription) wants(m *message) bool {
	return sub.config.GetFilter() == "" || sub.filter(m.decode().GetAttributes())
}

func (sub *subscription) wakeConsumers() {
	for c := range sub.consumers {
		signal(c.wake)
	}
	if sub.pusher != nil {
		signal(sub.pusher.consumer.wake)
	}
}

func (sub *subscription) idleTooLong(now time.Time) bool {
	ttl := sub.config.GetExpirationPolicy().GetTtl()
	return ttl != nil && len(sub.consumers) == 0 && now.Sub(sub.lastActive) > ttl.AsDuration()
}

func (sub *subscription) add(messages []*message) {
	for _, m := range messages {
		if sub.wants(m) {
			sub.backlog.add(m, sub.config.GetEnableMessageOrdering())
			if sub.config.GetRetainAckedMessages() {
				sub.history.push(m)
			}
		}
	}
	for _, pending := range sub.seeks {
		pending.messages = append(pending.messages, messages...)
	}
	sub.wakeConsumers()
}

func (sub *subscription) dropExpired(now time.Time) {
	retention := sub.config.GetMessageRetentionDuration().AsDuration()
	if sub.topic != nil {
		retention = max(retention, sub.topic.retention())
	}
	limit := now.Add(-retention)
	sub.backlog.dropPublishedBefore(limit)
	for len(sub.history) > 0 && sub.history[0].published.Before(limit) {
		sub.history.pop()
	}
}

func (sub *subscription) sweep(now time.Time) {
	sub.finishSeeks(now)
	sub.dropExpired(now)

	changed := false
	for len(sub.deadlines) > 0 && !sub.deadlines[0].deadline.After(now) {
		sub.fail(sub.deadlines[0], now)
		changed = true
	}
	for len(sub.delayed) > 0 && !sub.delayed[0].deadline.After(now) {
		sub.endDelay(sub.delayed[0].entry)
		heap.Pop(&sub.delayed)
		changed = true
	}
	if changed || sub.pusher != nil {
		sub.wakeConsumers()
	}
}

func (c *consumer) hasRoom() bool {
	return (c.maxMessages <= 0 || c.messages < c.maxMessages) && (c.maxBytes <= 0 || c.bytes < c.maxBytes)
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }
