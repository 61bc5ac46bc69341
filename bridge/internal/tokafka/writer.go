package tokafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
)

// fullBatch stays within a broker's default message.max.bytes.
var fullBatch = route.Size{Records: 1 << 20, Bytes: 1_000_000}

var errLapsed = errors.New("a push request of the batch has lapsed")

// A partitionWriter writes one Kafka partition, one batch at a time, of whatever has queued meanwhile.
// The pipeline's lock guards it.
type partitionWriter struct {
	*worker
	pipeline *pipeline
	where    string
	sequence *produce.Sequence
	queue    route.Queue[*inbound]
	running  bool
	// batch is what is being written.
	batch []*inbound
	// recoveries is what the breaker's Recoveries was when the batch was sent.
	recoveries int
	// limit shrinks to find a refused record, and to fit a topic with a small size limit.
	limit route.Size
	// aside has, for each key, a refused message and those behind it, while the other keys go on.
	aside map[string][]*inbound
	// accepted counts the batches that Kafka has taken.
	accepted int
	failures int // in a row; while the writer runs, only its goroutine uses it
	// retryingAside counts the messages that are set aside and may still be settled without the operator.
	retryingAside int
	// blocked says that only the operator can move the writer on, so a drain does not wait for it.
	blocked bool
}

func (p *pipeline) writer(number int32) *partitionWriter {
	w := p.writers[number]
	if w == nil {
		w = &partitionWriter{worker: p.worker, pipeline: p, where: fmt.Sprintf("%s/%d", p.link.KafkaTopic, number), sequence: p.producer.Sequence(number), limit: fullBatch}
		p.writers[number] = w
	}
	return w
}

func (w *partitionWriter) wake() {
	if !w.running && w.pipeline.ctx.Err() == nil {
		w.running = true
		w.pipeline.working.Go(w.run)
	}
}

func (w *partitionWriter) run() {
	w.pipeline.mu.Lock()
	defer w.pipeline.mu.Unlock()
	for w.queue.Len() > 0 && w.pipeline.ctx.Err() == nil {
		rate := w.route.Rate
		if w.pipeline.stopping.Err() != nil {
			rate = nil // a drain that ran out of time would make duplicates
		}
		var size route.Size
		wait := rate.Spend(w.limit, func(allowed route.Size) route.Size {
			size = w.gather(allowed)
			return size
		})
		if batch := w.batch; len(batch) > 0 {
			w.recoveries = w.pipeline.breaker.Recoveries
			w.pipeline.mu.Unlock()
			err := w.write(batch)
			w.pipeline.mu.Lock()
			wait = w.conclude(err, size)
		}
		if wait > 0 {
			w.pipeline.mu.Unlock()
			retry.Sleep(w.pipeline.ctx, wait)
			w.pipeline.mu.Lock()
		}
	}
	w.running = false
	w.pipeline.source.addStreamIfFull()
}

// orderKey is what a message must stay in order with. It reports false if there is nothing.
func (m *inbound) orderKey() (key []byte, ordered bool) {
	if len(m.OrderingKey) > 0 {
		return m.OrderingKey, true
	}
	return m.Record.Key, m.Record.Key != nil
}

func (w *partitionWriter) gather(allowed route.Size) (size route.Size) {
	w.batch = make([]*inbound, 0, min(w.queue.Len(), allowed.Records))
	for w.queue.Len() > 0 && size.Records < allowed.Records {
		m := w.queue.At(0)
		wanted := w.pipeline.source.screen(m, w)
		if !wanted {
			w.queue.Pop()
			continue
		}
		if key, ordered := m.orderKey(); ordered && w.aside[string(key)] != nil {
			w.aside[string(key)] = append(w.aside[string(key)], w.queue.Pop())
			continue
		}
		bytes := produce.Size(&m.Record)
		if size.Records > 0 && (size.Bytes+bytes > allowed.Bytes || m.refusals > 0) {
			break
		}
		w.batch = append(w.batch, w.queue.Pop())
		size.Records++
		size.Bytes += bytes
		if m.refusals > 0 {
			break // a message that was refused before is tried alone
		}
	}
	return size
}

// write returns nil once Kafka has the batch. Otherwise it returns a refusal, errLapsed, produce.ErrExpired,
// or the error that ended the pipeline. It waits out every other failure.
func (w *partitionWriter) write(batch []*inbound) error {
	source := w.pipeline.source
	wanted := func() bool { return source.leased() && !source.lapsed(batch) }
	for loaded := false; ; {
		var err error
		if !loaded {
			err = w.load(batch)
			loaded = err == nil
		}
		if loaded {
			err = w.sequence.Send(w.pipeline.ctx, wanted)
		}
		if _, refused := route.AsRefusal(err); err == nil || refused || w.pipeline.ctx.Err() != nil {
			if w.failures > 0 && w.pipeline.ctx.Err() == nil {
				w.failures = 0
				w.pipeline.problems.Clear(w.where)
			}
			return err
		}
		w.route.CountRetry()
		w.failures++
		if errors.Is(err, produce.ErrExpired) {
			expired := problem.As(err)
			w.pipeline.problems.Set(w.where, health.Problem{State: health.Held, Where: w.link.KafkaTopic, Cause: expired.Cause, Cure: expired.Cure})
			return err
		}
		// A moving leader costs an attempt or two.
		if errors.Is(err, produce.ErrLost) {
			w.reportLoss(err)
		} else if !loaded {
			w.pipeline.problems.Set(w.where, route.RegistryProblem(err, w.link.KafkaTopic))
		} else if w.failures > 2 {
			w.pipeline.problems.Set(w.where, route.KafkaProblem(err, w.link.KafkaTopic, "write to the topic"))
		}
		if !retry.Sleep(w.pipeline.ctx, w.route.Backoff.Delay(w.failures)) {
			return w.pipeline.ctx.Err()
		} else if source.lapsed(batch) {
			return errLapsed
		}
	}
}

// reportLoss leaves a warning that outlasts the pipeline. Stopping the writer would bring nothing back.
func (w *partitionWriter) reportLoss(err error) {
	w.route.Log.Error("Kafka may have lost records", zap.String("where", w.where), zap.Error(err))
	w.pipeline.subscription.problems.Set("loss "+w.where, health.Problem{
		State: health.Running, Where: w.where, Cause: err.Error(),
		Cure: "Run topicferry verify to find them, and seek the subscription back to send them again. " +
			"To prevent it, keep unclean.leader.election.enable off and min.insync.replicas at 2 or more.",
	})
}

// load hands the batch to the producer. On a route with a schema it first frames the values, which may need the registry.
func (w *partitionWriter) load(batch []*inbound) error {
	records := make([]*kgo.Record, len(batch))
	for i, m := range batch {
		if w.pipeline.codec != nil && !m.framed {
			if err := w.pipeline.codec.Frame(w.pipeline.ctx, &m.Record, m.Stamp); err != nil {
				return err
			}
			m.framed = true
		}
		records[i] = &m.Record
	}
	w.sequence.Load(records)
	return nil
}

// conclude acts on the result of the batch, and returns how long the writer should rest.
func (w *partitionWriter) conclude(err error, size route.Size) time.Duration {
	why, refused := route.AsRefusal(err)
	batch := w.batch
	if errors.Is(err, produce.ErrExpired) || errors.Is(err, errLapsed) {
		w.batch = nil
		w.queue.PushFront(batch)
	}
	if errors.Is(err, produce.ErrExpired) { // a later record may join the next batch, and its timestamp would keep these from expiring
		w.blocked = true
		return w.route.Backoff.Delay(w.failures)
	}
	if err != nil && !refused {
		return 0 // the pipeline has ended, and counts the batch as one that may repeat
	}
	w.batch, w.blocked = nil, false
	if err == nil {
		w.accepted++
		w.limit.Records = min(2*w.limit.Records, fullBatch.Records)
		w.pipeline.problems.Clear("breaker")
		w.pipeline.breaker.Succeeded()
		w.pipeline.settle(batch, func(c *route.Counts, m *inbound, latency time.Duration) { c.Deliver(m.payload(), latency) })
		for _, m := range batch {
			w.services.EmitSpan(m.parent, w.route, w.link.KafkaTopic, m.delivery.receivedAt, false)
		}
		return 0
	}
	w.route.CountRetry()
	if len(batch) == 1 {
		return w.refused(batch[0], why)
	}
	if produce.IsTooLarge(err) {
		w.limit.Bytes = size.Bytes / 2
	} else {
		w.limit.Records = size.Records / 2
	}
	w.queue.PushFront(batch)
	return 0
}
