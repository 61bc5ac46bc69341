package tokafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/mapping"
)

// A pipeline writes what its source receives from one subscription to Kafka, in the order received.
// It is the one path of streaming pull, synchronous pull and push. If a lease may have lapsed,
// the whole pipeline is dropped, with every message in it, and a new one starts.
type pipeline struct {
	*worker
	subscription *subscription
	source       source
	problems     *route.Problems
	decoder      *mapping.Decoder
	codec        *schema.Codec // nil without a schema
	producer     *produce.Producer
	// ctx ends when the pipeline is dropped, and stopping when it should take no more messages.
	ctx, stopping context.Context
	drop          context.CancelFunc
	working       sync.WaitGroup

	mu         sync.Mutex
	writers    map[int32]*partitionWriter
	deliveries map[*delivery]struct{}
	// incoming has the deliveries that no writer has been given yet.
	incoming  gatherer[*delivery]
	unsettled route.Size
	breaker   route.Breaker
	arrivals  int
	// spread counts the deliveries, and turn the messages that have no key. Together they choose such a message's partition.
	spread, turn int
}

// A source is how messages reach a pipeline, and how Pub/Sub is told that Kafka has them.
type source interface {
	// open starts receiving, until the pipeline is stopping.
	open()
	// leased reports whether the pipeline may still write.
	leased() bool
	// lapsed reports whether Pub/Sub has stopped waiting for a message of the batch, and may have sent it elsewhere.
	lapsed(batch []*inbound) bool
	// drain waits until what has been received is settled and confirmed, or time is up.
	drain()
	// close hands back what was not settled. The pipeline has been dropped. leased says whether its messages were still ours.
	close(leased bool)

	// The pipeline's lock is held for the rest.

	ack(messages []*inbound)
	// addStreamIfFull is called when a writer has nothing more that it can write.
	addStreamIfFull()
	// screen is called before w puts m into a batch. It reports false if it has dropped m instead.
	screen(m *inbound, w *partitionWriter) bool
	connections() int
}

// A delivery is the messages of one response or push request. A settled one's place is nil.
type delivery struct {
	stream     *stream      // if it was pulled
	request    *pushRequest // if it was pushed
	messages   []*inbound
	unsettled  int
	receivedAt time.Time
	// urgent says that neither its messages nor their acks linger.
	urgent bool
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
	// refusals counts the times that Kafka refused it alone. acceptedBefore is how many batches its writer had written by the first.
	refusals, acceptedBefore int
	// givenUp says that the breaker has let it go to the dead-letter topic, and halted that there is none, or that this failed.
	givenUp, halted bool
}

func newPipeline(sub *subscription) *pipeline {
	p := &pipeline{
		worker: sub.worker, subscription: sub, problems: sub.route.NewProblems(),
		producer: sub.services.Writer.Producer(sub.link.KafkaTopic),
		decoder:  mapping.NewDecoder(sub.link.DecoderConfig(sub.link.ClusterID)), codec: sub.services.Schemas.Codec(sub.link.Link),
		writers: map[int32]*partitionWriter{}, deliveries: map[*delivery]struct{}{},
		breaker: route.Breaker{Limit: sub.route.Config.DeadLetter.Breaker},
	}
	p.incoming = gatherer[*delivery]{pipeline: p, pass: p.place}
	p.ctx, p.drop = context.WithCancel(pubsub.Routed(context.Background(), "subscription", sub.link.Subscription))
	if sub.route.Config.Pushed() {
		p.source = newPushSource(p)
	} else {
		p.source = newPuller(p)
	}
	return p
}

// run returns when the leases may have lapsed, or once stop has ended and the pipeline has drained.
func (p *pipeline) run(stop context.Context) {
	defer p.route.Register(p)()
	defer p.problems.Close()
	stopping, cancel := context.WithCancel(p.ctx)
	defer cancel()
	p.stopping = stopping
	p.source.open()
	p.route.MarkStarted()

	select {
	case <-p.ctx.Done():
	case <-stop.Done():
		p.mu.Lock()
		cancel() // under the lock, so that nothing is added from here on
		p.incoming.flush()
		p.mu.Unlock()
		p.source.drain()
	}
	p.mu.Lock()
	leased := p.ctx.Err() == nil
	p.drop()
	p.mu.Unlock()
	p.source.close(leased)
}

func (p *pipeline) busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.busyLocked()
}

// busyLocked reports whether waiting would settle more.
func (p *pipeline) busyLocked() bool {
	for _, w := range p.writers {
		if w.retryingAside > 0 || w.running && !w.blocked {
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

// inBatches counts the messages that Kafka may have, although it has not said so.
func (p *pipeline) inBatches() (count int) {
	for _, w := range p.writers {
		count += len(w.batch)
	}
	return count
}

// flowLimit is what the route's flow and rate limits let a pipeline hold.
func (p *pipeline) flowLimit() route.Size {
	return route.FlowLimit(p.route.Config.Flow).Within(p.route.Rate.Backlog())
}

// decode takes an encoded PubsubMessage, and the result points into it.
func (p *pipeline) decode(message []byte) (m *inbound, err error) {
	m = &inbound{}
	m.Decoded, err = p.decoder.Decode(message)
	m.size, m.echo = len(message), errors.Is(err, mapping.ErrEcho)
	if m.echo {
		return m, nil
	}
	m.parent = p.services.SampledParent(m.Record.Headers)
	return m, err
}

// admit takes a delivery in. From here on its leases are kept. The lock must be held.
func (p *pipeline) admit(d *delivery) {
	p.deliveries[d], d.unsettled = struct{}{}, len(d.messages)
	for i, m := range d.messages {
		p.arrivals++
		m.delivery, m.index, m.arrival = d, i, p.arrivals
		p.account(m, 1)
	}
	d.urgent = d.mustNotLinger()
	p.incoming.add(d.urgent, d)
}

// place queues the deliveries' messages for their writers.
func (p *pipeline) place(deliveries []*delivery) {
	// The count is read afresh, so that a key follows its producers when partitions are added.
	partitions := max(len(p.services.Topology.View().Topics[p.link.KafkaTopic].Leaders), int(p.link.Partitions))
	placement := p.route.Config.Kafka.Placement()
	var echoes []*inbound
	for _, d := range deliveries {
		p.spread++
		for _, m := range d.messages {
			if m.echo {
				echoes = append(echoes, m)
				continue
			}
			number, keyed := placement.Partition(&m.Decoded, partitions)
			if !keyed {
				p.turn++
				number = placement.Spread(p.spread, p.turn, partitions)
			}
			w := p.writer(number)
			w.queue.Push(m)
			w.wake()
		}
	}
	p.settle(echoes, p.countEcho)
}

func (p *pipeline) countEcho(c *route.Counts, m *inbound, _ time.Duration) {
	const promptly = 5 * time.Second
	c.Echoes.Add(m.payload())
	if m.PublishTime.After(p.route.Began) && m.delivery.receivedAt.Sub(m.PublishTime) < promptly {
		c.PromptEchoes++
	}
}

// account counts a message in (1) or out (-1).
func (p *pipeline) account(m *inbound, sign int) {
	p.unsettled.Records += sign
	p.unsettled.Bytes += sign * m.size
	if st := m.delivery.stream; st != nil {
		st.unsettled.Records += sign
		st.unsettled.Bytes += sign * m.size
	}
}

func (m *inbound) payload() int { return len(m.Record.Key) + len(m.Record.Value) }

// settle acks messages. It is the one place where that is decided.
func (p *pipeline) settle(messages []*inbound, count func(c *route.Counts, m *inbound, latency time.Duration)) {
	if len(messages) == 0 {
		return
	}
	now := time.Now()
	p.route.Count(func(c *route.Counts) {
		for _, m := range messages {
			count(c, m, now.Sub(m.delivery.receivedAt))
		}
	})
	for _, m := range messages {
		p.remove(m)
		if m.refusals > 0 {
			p.problems.Clear("message " + string(m.MessageID))
		}
	}
	p.source.ack(messages)
}

func (p *pipeline) remove(m *inbound) {
	p.account(m, -1)
	d := m.delivery
	d.messages[m.index] = nil
	d.unsettled--
	if d.unsettled == 0 {
		delete(p.deliveries, d)
	}
}

func (p *pipeline) AddProgress(total *route.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	total.Streams += p.source.connections()
	total.Bytes += int64(p.unsettled.Bytes + p.unsettled.Records*inboundOverhead)
	total.Lag += int64(p.unsettled.Records)
	for d := range p.deliveries {
		oldest := d.messages[slices.IndexFunc(d.messages, func(m *inbound) bool { return m != nil })]
		total.SawUnsettled(oldest.PublishTime, d.receivedAt)
	}
}
