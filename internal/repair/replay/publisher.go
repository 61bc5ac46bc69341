package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/schema"
)

const (
	publishMethod = "/google.pubsub.v1.Publisher/Publish"

	defaultBudget = 32 << 20
	// messageOverhead covers a message's place in a queue and in a request.
	messageOverhead = 256
	mostLanes       = 400
	// unorderedLanes share the messages without an ordering key.
	unorderedLanes = 16
	batchMessages  = 1000
	// batchBytes is half of what an ordering key may carry in a second.
	batchBytes     = 500_000
	publishTimeout = 30 * time.Second
)

type message struct {
	encoded   []byte
	partition int32
	offset    int64
	// offsets is how many of the plan's it stands for: its own, and those without a record before it.
	offsets   int64
	payload   int
	tombstone bool
}

// A lane is a queue with one request in flight.
type lane struct {
	orderingKey string
	spread      int64
}

// A publisher sends messages to one topic: in order within an ordering key, and many keys at once.
// Once it has stopped it starts no request, so no key goes on past a message that was not sent.
type publisher struct {
	pool        *pubsub.Pool
	source      handover.Source
	options     Options
	callOptions []grpc.CallOption
	ctx         context.Context
	stop        context.CancelCauseFunc

	budget        int64
	memory, slots *semaphore.Weighted
	sending       sync.WaitGroup

	mu     sync.Mutex
	queues map[lane][]message // a lane is here while it has a sender
	unsent []message
	report *Report
	// refusals counts those since the last success.
	refusals int
}

func (d *Desk) newPublisher(ctx context.Context, source handover.Source, options Options, report *Report) *publisher {
	p := &publisher{
		pool: d.client.Pool, source: source, options: options, report: report, queues: map[lane][]message{},
		callOptions: []grpc.CallOption{rawproto.Passthrough}, budget: cmp.Or(int64(d.cfg.MemoryBudget/2), defaultBudget), // requests hold a second copy
	}
	if d.cfg.PubSub.Compression == gzip.Name {
		p.callOptions = append(p.callOptions, grpc.UseCompressor(gzip.Name))
	}
	p.memory, p.slots = semaphore.NewWeighted(p.budget), semaphore.NewWeighted(mostLanes)
	p.ctx, p.stop = context.WithCancelCause(pubsub.Routed(ctx, "topic", source.PubSubTopic))
	return p
}

func (p *publisher) weight(m message) int64 {
	return min(int64(len(m.encoded)+messageOverhead), p.budget)
}

// add queues a message, and blocks while memory or lanes are used up. One goroutine calls it.
func (p *publisher) add(orderingKey string, m message) error {
	if err := p.memory.Acquire(p.ctx, p.weight(m)); err != nil {
		return context.Cause(p.ctx)
	}
	l := lane{orderingKey: orderingKey}
	if orderingKey == "" {
		l.spread = m.offset / batchMessages % unorderedLanes
	}
	p.mu.Lock()
	queue, busy := p.queues[l]
	if busy {
		p.queues[l] = append(queue, m)
	}
	p.mu.Unlock()
	if busy {
		return nil
	}
	// A lane that has given up has stopped the publisher first, so this also keeps its key from starting anew.
	if err := p.slots.Acquire(p.ctx, 1); err != nil {
		return context.Cause(p.ctx)
	}
	p.mu.Lock()
	p.queues[l] = []message{m}
	p.mu.Unlock()
	p.sending.Go(func() {
		defer p.slots.Release(1)
		for batch := p.nextBatch(l); len(batch) > 0; batch = p.nextBatch(l) {
			p.send(batch)
		}
	})
	return nil
}

// nextBatch takes whatever has queued. With nothing, it closes the lane.
func (p *publisher) nextBatch(l lane) []message {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := p.queues[l]
	if len(queue) == 0 {
		delete(p.queues, l)
		return nil
	}
	count, size := 1, len(queue[0].encoded)
	for count < min(len(queue), batchMessages) && size+len(queue[count].encoded) <= batchBytes {
		count, size = count+1, size+len(queue[count].encoded)
	}
	batch := slices.Clone(queue[:count])
	clear(queue[:count])
	p.queues[l] = queue[count:]
	return batch
}

// send halves a batch that is refused until it has the culprits, as Pub/Sub does not name them.
func (p *publisher) send(batch []message) {
	err := p.retry(func() error { return p.publish(batch) })
	switch {
	case err == nil:
		p.settle(batch, func(report *Report) {
			p.refusals, report.Sent = 0, report.Sent+int64(len(batch))
			for _, m := range batch {
				report.Bytes += int64(m.payload)
			}
		})
	case status.Code(err) != codes.InvalidArgument:
		p.stop(fmt.Errorf("publish to %s: %w", p.source.PubSubTopic, err))
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unsent = append(p.unsent, batch...)
	case len(batch) > 1:
		p.send(batch[:len(batch)/2])
		p.send(batch[len(batch)/2:])
	default:
		p.refused(batch[0], status.Convert(err))
	}
}

func (p *publisher) publish(batch []message) error {
	request := rawproto.AppendBytes(nil, 1, []byte(p.source.PubSubTopic))
	for _, m := range batch {
		request = rawproto.AppendBytes(request, 2, m.encoded)
	}
	// A stop waits for the answer: a request that landed after a resumed replay's would leave its key stale.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), publishTimeout)
	defer cancel()
	return p.pool.Invoke(ctx, publishMethod, rawproto.NewFrame(request), (*rawproto.Frame)(nil), p.callOptions...)
}

// isOutage takes an error of Pub/Sub's or of the schema registry's.
func isOutage(err error) bool {
	if schema.RegistryProblem(err) != nil {
		return schema.IsOutage(err)
	}
	answer, byPubSub := status.FromError(err)
	misconfigured := env.Explain(err) != nil
	return byPubSub && !misconfigured && (handover.IsOutage(err) || answer.Code() == codes.Unknown || answer.Code() == codes.Canceled)
}

// retry repeats an attempt through an outage, for as long as the patience lasts and the publisher has not stopped.
func (p *publisher) retry(attempt func() error) error {
	policy := retry.Policy{Initial: p.source.Route.Retry.InitialBackoff, Max: p.source.Route.Retry.MaxBackoff}
	giveUp := time.Now().Add(p.options.Patience)
	for failures := 1; p.ctx.Err() == nil; failures++ {
		err := attempt()
		if err == nil || !isOutage(err) || time.Now().After(giveUp) {
			return err
		}
		retry.Sleep(p.ctx, min(policy.Delay(failures), time.Until(giveUp)))
	}
	return p.ctx.Err()
}

// finish waits for every lane, and returns what was queued and not settled, and why.
func (p *publisher) finish() ([]message, error) {
	p.sending.Wait()
	defer p.stop(nil)
	return p.unsent, context.Cause(p.ctx)
}
