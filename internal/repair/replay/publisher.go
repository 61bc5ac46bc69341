package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding/gzip"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	publishMethod = "/google.pubsub.v1.Publisher/Publish"

	defaultBudget = 32 << 20
	// messageOverhead covers a message's place in a queue and in a request.
	messageOverhead = 256
	mostQueues      = 400
	// unorderedQueues share the messages without an ordering key.
	unorderedQueues = 16
	batchMessages   = 1000
	// batchBytes is half of what an ordering key may carry in a second.
	batchBytes = 500_000
)

type message struct {
	encoded   []byte
	partition int32
	offset    int64
	// offsets is how many of the plan's offsets it stands for: its own, and those before it that hold no record.
	offsets   int64
	payload   int
	tombstone bool
}

// A queueKey names a queue, which has at most one request in flight.
type queueKey struct {
	orderingKey string
	spread      int64
}

// A publisher sends messages to one topic: in order within an ordering key, and many keys at once.
// Once it has stopped it starts no request, so no key goes on past a message that was not sent.
// It is not the engine's: a replay has no group or offset to commit, and lists a refused record where the engine halts.
type publisher struct {
	pool        *pubsub.Pool
	link        env.Link
	options     Options
	callOptions []grpc.CallOption
	ctx         context.Context
	stop        context.CancelCauseFunc

	budget        int64
	memory, slots *semaphore.Weighted
	sending       sync.WaitGroup

	mu     sync.Mutex
	queues map[queueKey][]message // a queue is here while it has a sender
	// unsent were queued and not settled.
	unsent []message
	report *Report
	// refusals counts those since the last success.
	refusals int
}

func (c *Client) newPublisher(ctx context.Context, link env.Link, options Options, report *Report) *publisher {
	p := &publisher{
		pool: c.Pool, link: link, options: options, report: report, queues: map[queueKey][]message{},
		callOptions: []grpc.CallOption{rawproto.Passthrough},
		budget:      cmp.Or(int64(c.Config.MemoryBudget/2), defaultBudget), // requests hold a second copy
	}
	if c.Config.PubSub.Compression == gzip.Name {
		p.callOptions = append(p.callOptions, grpc.UseCompressor(gzip.Name))
	}
	p.memory, p.slots = semaphore.NewWeighted(p.budget), semaphore.NewWeighted(mostQueues)
	p.ctx, p.stop = context.WithCancelCause(pubsub.Routed(ctx, "topic", link.PubSubTopic))
	return p
}

func (p *publisher) weight(m message) int64 {
	return min(int64(len(m.encoded)+messageOverhead), p.budget)
}

// add queues a message, and blocks while memory or queues are used up. One goroutine calls it.
func (p *publisher) add(orderingKey string, m message) error {
	if err := p.memory.Acquire(p.ctx, p.weight(m)); err != nil {
		return context.Cause(p.ctx)
	}
	key := queueKey{orderingKey: orderingKey}
	if orderingKey == "" {
		key.spread = m.offset / batchMessages % unorderedQueues
	}
	p.mu.Lock()
	queue, busy := p.queues[key]
	if busy {
		p.queues[key] = append(queue, m)
	}
	p.mu.Unlock()
	if busy {
		return nil
	}
	// A queue whose request failed has stopped the publisher before it closed, so this also keeps its key from
	// starting anew.
	if err := p.slots.Acquire(p.ctx, 1); err != nil {
		return context.Cause(p.ctx)
	}
	p.mu.Lock()
	p.queues[key] = []message{m}
	p.mu.Unlock()
	p.sending.Go(func() {
		defer p.slots.Release(1)
		for batch := p.nextBatch(key); len(batch) > 0; batch = p.nextBatch(key) {
			p.send(batch)
		}
	})
	return nil
}

// nextBatch takes whatever has queued. With nothing, it closes the queue.
func (p *publisher) nextBatch(key queueKey) []message {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := p.queues[key]
	if len(queue) == 0 {
		delete(p.queues, key)
		return nil
	}
	count, size := 1, len(queue[0].encoded)
	for count < min(len(queue), batchMessages) && size+len(queue[count].encoded) <= batchBytes {
		count, size = count+1, size+len(queue[count].encoded)
	}
	batch := slices.Clone(queue[:count])
	clear(queue[:count])
	p.queues[key] = queue[count:]
	return batch
}

// send halves a batch that is refused until it has the culprits, as Pub/Sub does not name them.
func (p *publisher) send(batch []message) {
	err := p.retry(func() error { return p.publish(batch) })
	refusal, refused := pubsub.AsRefusal(err)
	switch {
	case err == nil:
		p.settle(batch, func(report *Report) {
			p.refusals, report.Sent = 0, report.Sent+int64(len(batch))
			for _, m := range batch {
				report.Bytes += int64(m.payload)
			}
		})
	case !refused:
		p.stop(fmt.Errorf("publish to %s: %w", p.link.PubSubTopic, err))
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unsent = append(p.unsent, batch...)
	case len(batch) > 1:
		p.send(batch[:len(batch)/2])
		p.send(batch[len(batch)/2:])
	default:
		p.refused(batch[0], refusal)
	}
}

func (p *publisher) publish(batch []message) error {
	request := rawproto.AppendBytes(nil, 1, []byte(p.link.PubSubTopic))
	for _, m := range batch {
		request = rawproto.AppendBytes(request, 2, m.encoded)
	}
	lags := func(err error) bool {
		return retry.TopicLags(p.ctx, pubsubpb.NewPublisherClient(retry.Conn(p.pool)), p.link.PubSubTopic, err)
	}
	return retry.Propagation.Do(p.ctx, lags, func() error {
		// A stop waits for the answer: a request that landed after a resumed replay's would leave its key stale.
		ctx, cancel := pubsub.Uninterrupted(p.ctx)
		defer cancel()
		return p.pool.Invoke(ctx, publishMethod, rawproto.NewFrame(request), (*rawproto.Frame)(nil), p.callOptions...)
	})
}

// retry repeats an attempt through an outage, for as long as --patience allows and the publisher has not stopped.
func (p *publisher) retry(attempt func() error) error {
	if p.ctx.Err() != nil {
		return p.ctx.Err()
	}
	backoff := p.link.Route.Retry
	policy := retry.Policy{Initial: backoff.InitialBackoff, Max: backoff.MaxBackoff, Limit: p.options.Patience}
	return policy.Do(p.ctx, env.IsOutage, attempt)
}

// mostFailures bounds the report.
const mostFailures = 10_000

// refused settles a message that Pub/Sub has refused by itself, and stops the replay after too many in a row.
func (p *publisher) refused(m message, refusal pubsub.Refusal) {
	if settings := p.link.Route.Schema; m.tombstone && refusal.BySchema && settings.Enabled() {
		if settings.Tombstones == config.TombstonesDrop {
			p.settle([]message{m}, func(report *Report) { report.Tombstones++ })
		} else {
			p.fail(m, "it is a tombstone, which the topic's schema refuses")
		}
		return
	}
	p.fail(m, "Pub/Sub refused it: "+refusal.Reason)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals++
	if p.refusals >= p.link.Route.DeadLetter.Breaker {
		p.stop(problem.New(problem.Refused, "%s refused %d records in a row, so the fault may be the topic's, such as a changed schema; topicferry doctor checks it",
			p.link.PubSubTopic, p.refusals))
	}
}

func (p *publisher) fail(m message, reason string) {
	p.settle([]message{m}, func(report *Report) {
		report.Failed = append(report.Failed, Failure{p.link.Route.Name, p.link.KafkaTopic, m.partition, m.offset, reason})
		if len(report.Failed) >= mostFailures {
			p.stop(problem.New(problem.Refused, "%d records could not be sent; mend the cause before going on", len(report.Failed)))
		}
	})
}

// settle is the one place where a message is done with.
func (p *publisher) settle(batch []message, count func(*Report)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	count(p.report)
	for _, m := range batch {
		p.options.settled.Add(m.offsets)
		if m.encoded != nil {
			p.memory.Release(p.weight(m))
		}
	}
}
