package pubsubd

import (
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

const (
	maxResponseMessages = 1000
	// deliveryOverhead covers the ack ID and the framing of one delivered message.
	deliveryOverhead = ackIDLength + 20
	// maxPerKeyTurn is how many messages of one key go out before other keys get their turn.
	maxPerKeyTurn = 100
)

type delivery struct {
	message *message
	lease   uint64
	attempt int32
}

// responseBuilder collects the deliveries of one response.
type responseBuilder struct {
	sub                   *subscription
	consumer              *consumer
	now                   time.Time
	maxMessages, maxBytes int

	deliveries []delivery
	bytes      int
	full       bool
}

// deliver leases to c the messages that it may have, and returns them with their total size.
// A message above maxBytes goes out alone.
func (s *Server) deliver(sub *subscription, c *consumer, maxMessages, maxBytes int) ([]*pubsubpb.ReceivedMessage, int) {
	s.mu.Lock()
	r := responseBuilder{sub: sub, consumer: c, now: s.now(), maxMessages: maxMessages, maxBytes: maxBytes}
	r.fill()
	s.mu.Unlock()

	received := make([]*pubsubpb.ReceivedMessage, len(r.deliveries))
	for i, d := range r.deliveries {
		received[i] = &pubsubpb.ReceivedMessage{
			AckId:           sub.ackIDs.format(d.lease),
			Message:         d.message.forSending(),
			DeliveryAttempt: d.attempt,
		}
	}
	return received, r.bytes
}

// fill takes in turn from the free keys, the consumer's own keys and the unordered messages. The turn carries
// over to the consumer's next response, so that none of the three starves the others.
func (r *responseBuilder) fill() {
	const queues = 3
	for emptyInARow := 0; emptyInARow < queues && r.hasRoom(); r.consumer.turn++ {
		before := len(r.deliveries)
		switch r.consumer.turn % queues {
		case 0:
			r.takeFromKey(&r.sub.backlog.freeKeys)
		case 1:
			r.takeFromKey(&r.consumer.ownKeys)
		default:
			r.takeUnordered()
		}
		emptyInARow++
		if len(r.deliveries) > before {
			emptyInARow = 0
		}
	}
}

func (r *responseBuilder) takeFromKey(ready *queue[*keyQueue]) {
	key := nextKey(ready)
	if key == nil {
		return
	}
	turn := maxPerKeyTurn
	if r.sub.server.options.Rough {
		turn = maxResponseMessages
	}
	for _, e := range key.entries[key.delivered:min(key.delivered+turn, len(key.entries))] {
		if r.sub.backlog.holds(key) || !r.take(e) || r.consumer.onePerKey {
			break
		}
	}
	r.sub.backlog.requeue(key)
}

func (r *responseBuilder) takeUnordered() {
	if e := r.sub.backlog.peekUnordered(); e != nil && r.take(e) {
		r.sub.backlog.unordered.pop()
	}
}

func (r *responseBuilder) hasRoom() bool {
	return !r.full && len(r.deliveries) < r.maxMessages && r.consumer.hasRoom()
}

func (r *responseBuilder) take(e *entry) bool {
	size := len(e.message.encoded) + deliveryOverhead
	if len(r.deliveries) > 0 {
		otherRequest := r.sub.server.options.Rough && e.message.request != r.deliveries[0].message.request
		r.full = r.full || otherRequest || r.bytes+size > r.maxBytes
	}
	if !r.hasRoom() {
		return false
	}
	taken := delivery{message: e.message, lease: r.sub.grant(e, r.consumer, r.now).id}
	if r.sub.config.GetDeadLetterPolicy() != nil {
		taken.attempt = e.failures + 1
	}
	r.deliveries = append(r.deliveries, taken)
	r.bytes += size
	return true
}
