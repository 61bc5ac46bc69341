package pubsubd

import (
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

const (
	maxResponseMessages = 1000
	// deliveryOverhead covers the ack ID and the framing of one delivered message.
	deliveryOverhead = ackIDLength + 20
	// keyTurn is how many messages of one key go out before other keys get their turn.
	keyTurn = 100
)

type delivery struct {
	message *message
	lease   uint64
	attempt int32
}

// handout is one response in the making.
type handout struct {
	sub                   *subscription
	consumer              *consumer
	now                   time.Time
	maxMessages, maxBytes int

	deliveries []delivery
	bytes      int
	full       bool
}

// deliver leases to c what it may have now, and returns that with its size.
// A message above maxBytes goes out alone.
func (s *Server) deliver(sub *subscription, c *consumer, maxMessages, maxBytes int) ([]*pubsubpb.ReceivedMessage, int) {
	s.mu.Lock()
	h := handout{sub: sub, consumer: c, now: s.now(), maxMessages: maxMessages, maxBytes: maxBytes}
	h.fill()
	s.mu.Unlock()

	received := make([]*pubsubpb.ReceivedMessage, len(h.deliveries))
	for i, d := range h.deliveries {
		received[i] = &pubsubpb.ReceivedMessage{
			AckId:           sub.ackIDs.format(d.lease),
			Message:         d.message.forSending(),
			DeliveryAttempt: d.attempt,
		}
	}
	return received, h.bytes
}

// fill takes turns among the three sources, across responses too, so that none starves the others.
func (h *handout) fill() {
	const sources = 3
	for fruitless := 0; fruitless < sources && h.hasRoom(); h.consumer.turn++ {
		before := len(h.deliveries)
		switch h.consumer.turn % sources {
		case 0:
			h.takeFromKey(&h.sub.backlog.freeKeys)
		case 1:
			h.takeFromKey(&h.consumer.ownKeys)
		default:
			h.takeUnordered()
		}
		fruitless++
		if len(h.deliveries) > before {
			fruitless = 0
		}
	}
}

func (h *handout) takeFromKey(line *queue[*keyQueue]) {
	key := nextKey(line)
	if key == nil {
		return
	}
	for _, e := range key.entries[key.delivered:min(key.delivered+keyTurn, len(key.entries))] {
		if !h.take(e) || h.consumer.onePerKey {
			break
		}
	}
	h.sub.backlog.review(key)
}

func (h *handout) takeUnordered() {
	if e := h.sub.backlog.peekUnordered(); e != nil && h.take(e) {
		h.sub.backlog.unordered.pop()
	}
}

func (h *handout) hasRoom() bool {
	return !h.full && len(h.deliveries) < h.maxMessages && h.consumer.hasRoom()
}

func (h *handout) take(e *entry) bool {
	size := len(e.message.encoded) + deliveryOverhead
	if len(h.deliveries) > 0 && h.bytes+size > h.maxBytes {
		h.full = true
	}
	if !h.hasRoom() {
		return false
	}
	taken := delivery{message: e.message, lease: h.sub.grant(e, h.consumer, h.now).id}
	if h.sub.config.GetDeadLetterPolicy() != nil {
		taken.attempt = e.failures + 1
	}
	h.deliveries = append(h.deliveries, taken)
	h.bytes += size
	return true
}
