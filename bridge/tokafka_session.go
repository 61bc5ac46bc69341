package bridge

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/mapping"
)

// A session writes what its source receives from one subscription to Kafka, in the order received.
// It is the one delivery path of streaming pull, synchronous pull and push.
type session struct {
	*subscription
	source   source
	owner    string // prefixes its problems
	decoder  *mapping.Decoder
	codec    *schema.Codec // nil without a schema
	producer *produce.Producer
	// ctx ends when the session is dropped, and stopping when it should take no more messages.
	ctx, stopping context.Context
	drop          context.CancelFunc
	working       sync.WaitGroup

	mu         sync.Mutex
	lanes      map[int32]*lane
	deliveries map[*delivery]struct{}
	held       quota
	breaker    breaker
	arrivals   int
	// spread counts deliveries, and turn the messages that have no key of either kind. Both place those.
	spread, turn int
}

// A source is how messages reach a session, and how Pub/Sub is told that Kafka has them.
type source interface {
	// open starts receiving, until the session is stopping.
	open()
	// leased reports whether the session may still write.
	leased() bool
	// drain waits until what has been received is settled and confirmed, or time is up.
	drain()
	// close hands back what was not settled. The session has been dropped, and was still leased or not.
	close(leased bool)

	// The session's lock is held for the rest.

	ack(messages []*inbound)
	// unclog is called when a lane has nothing more that it can write.
	unclog()
	connections() int
}

// A delivery is the messages of one response or push request. A settled one's place is nil.
type delivery struct {
	stream     *stream      // if it was pulled
	request    *pushRequest // if it was pushed
	messages   []*inbound
	unsettled  int
	receivedAt time.Time
}

// An inbound is a message that has been received and not yet acked.
type inbound struct {
	mapping.Decoded
	ackID    []byte
	delivery *delivery
	parent   *trace.SpanContext
	arrival  int
	index    int
	size     int
	echo     bool
	framed   bool
	history
}

// A history is how a message has fared with Kafka.
type history struct {
	// refusals counts the attempts at it alone, and acceptedBefore its lane's successes before the first.
	refusals, acceptedBefore int
	// blamed says that the breaker has let it be given up, and halted that it then had nowhere to go.
	blamed, halted bool
}

func newSession(sub *subscription) *session {
	b := sub.bridge
	s := &session{
		subscription: sub, owner: sub.owner + "session ", producer: b.writer.Producer(sub.KafkaTopic),
		decoder: mapping.NewDecoder(sub.DecoderConfig(sub.clusterID)), codec: b.schemas.Codec(sub.Link),
		lanes: map[int32]*lane{}, deliveries: map[*delivery]struct{}{}, breaker: breaker{limit: sub.Route.DeadLetter.Breaker},
	}
	s.ctx, s.drop = context.WithCancel(pubsub.Routed(context.Background(), "subscription", sub.Subscription))
	if sub.Route.Pushed() {
		s.source = newPushSource(s)
	} else {
		s.source = newPuller(s)
	}
	return s
}

// run returns when the leases may have lapsed, or once stop has ended and the session has drained.
func (s *session) run(stop context.Context) {
	defer s.route.enlist(s)()
	defer s.route.problems.forget(s.owner)
	stopping, cancel := context.WithCancel(s.ctx)
	defer cancel()
	s.stopping = stopping
	s.source.open()
	s.route.markStarted()

	select {
	case <-s.ctx.Done():
	case <-stop.Done():
		s.mu.Lock()
		cancel() // under the lock, so that nothing is added from here on
		s.mu.Unlock()
		s.source.drain()
	}
	s.mu.Lock()
	leased := s.ctx.Err() == nil
	s.drop()
	s.mu.Unlock()
	s.source.close(leased)
}

func (s *session) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busyLocked()
}

// busyLocked reports whether waiting would settle more.
func (s *session) busyLocked() bool {
	for _, l := range s.lanes {
		if l.hopeful > 0 || l.running && !l.tripped {
			return true
		}
	}
	return false
}

func pollWhile(ctx context.Context, unfinished func() bool) {
	for ctx.Err() == nil && unfinished() {
		retry.Sleep(ctx, 5*time.Millisecond)
	}
}

// inWaves counts the messages that Kafka may have, although it has not said so.
func (s *session) inWaves() (count int) {
	for _, l := range s.lanes {
		count += len(l.wave)
	}
	return count
}

// flowLimit is what the route's flow and rate limits let a session hold.
func (s *session) flowLimit() quota { return flowLimit(s.Route.Flow).within(s.route.rate.backlog()) }

// decode keeps message, which is an encoded PubsubMessage.
func (s *session) decode(message []byte) (m *inbound, err error) {
	m = &inbound{}
	m.Decoded, err = s.decoder.Decode(message)
	m.size, m.echo = len(message), errors.Is(err, mapping.ErrEcho)
	if m.echo {
		return m, nil
	}
	m.parent = s.bridge.sampledParent(m.Record.Headers)
	return m, err
}

// admit queues a delivery's messages. The lock must be held.
func (s *session) admit(d *delivery) {
	// The count is read afresh, so that a key follows its producers when partitions are added.
	partitions := max(len(s.bridge.topology.View().Topics[s.KafkaTopic].Leaders), s.partitions)
	placement := s.Route.Kafka.Placement()
	var echoes []*inbound
	s.spread++
	s.deliveries[d], d.unsettled = struct{}{}, len(d.messages)
	for i, m := range d.messages {
		s.arrivals++
		m.delivery, m.index, m.arrival = d, i, s.arrivals
		s.hold(m, 1)
		if m.echo {
			echoes = append(echoes, m)
			continue
		}
		number, keyed := placement.Partition(&m.Decoded, partitions)
		if !keyed {
			s.turn++
			number = placement.Spread(s.spread, s.turn, partitions)
		}
		l := s.lane(number)
		l.queue.push(m)
		l.wake()
	}
	s.settle(echoes, s.countEcho)
}

func (s *session) countEcho(c *counts, m *inbound, _ time.Duration) {
	const promptly = 5 * time.Second
	c.echoes.Add(m.payload())
	if m.PublishTime.After(s.route.began) && m.delivery.receivedAt.Sub(m.PublishTime) < promptly {
		c.promptEchoes++
	}
}

// hold counts a message in (1) or out (-1).
func (s *session) hold(m *inbound, sign int) {
	s.held.records += sign
	s.held.bytes += sign * m.size
	if st := m.delivery.stream; st != nil {
		st.held.records += sign
		st.held.bytes += sign * m.size
	}
}

func (m *inbound) payload() int { return len(m.Record.Key) + len(m.Record.Value) }

// lapsed reports a pushed message that Pub/Sub no longer waits for, and may have sent elsewhere.
func (m *inbound) lapsed() bool { return m.delivery.request != nil && m.delivery.request.lapsed() }

// settle acks messages. It is the one place where that is decided.
func (s *session) settle(messages []*inbound, count func(c *counts, m *inbound, latency time.Duration)) {
	if len(messages) == 0 {
		return
	}
	now := time.Now()
	s.route.count(func(c *counts) {
		for _, m := range messages {
			count(c, m, now.Sub(m.delivery.receivedAt))
		}
	})
	for _, m := range messages {
		s.letGo(m)
		if m.refusals > 0 {
			s.route.problems.clear(s.owner + "message " + string(m.MessageID))
		}
	}
	s.source.ack(messages)
}

func (s *session) letGo(m *inbound) {
	s.hold(m, -1)
	d := m.delivery
	d.messages[m.index] = nil
	d.unsettled--
	if d.unsettled == 0 {
		delete(s.deliveries, d)
	}
}

func (s *session) addProgress(total *progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	total.streams += s.source.connections()
	total.held += int64(s.held.bytes + s.held.records*inboundOverhead)
	total.lag += int64(s.held.records)
	for d := range s.deliveries {
		oldest := d.messages[slices.IndexFunc(d.messages, func(m *inbound) bool { return m != nil })]
		total.sawUnsettled(oldest.PublishTime, d.receivedAt)
	}
}
