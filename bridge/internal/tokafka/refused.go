package tokafka

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// refused deals with a single message that Kafka has refused: it is tried again, dead-lettered, or halts its key.
func (w *partitionWriter) refused(m *inbound, why route.Refusal) (rest time.Duration) {
	m.refusals++
	if m.refusals == 1 {
		m.acceptedBefore = w.accepted
	}
	delay := w.route.Backoff.Delay(m.refusals)
	pause := func() bool {
		retry.Sleep(w.pipeline.ctx, delay)
		return false
	}
	target, name := route.DeadLetterTarget(w.link), "message "+string(m.MessageID)
	if !why.Final && m.refusals < w.route.Config.DeadLetter.MaxAttempts {
		w.setAside(m, pause)
		return 0
	}
	breaker, laterAccepted := &w.pipeline.breaker, w.accepted > m.acceptedBefore
	if !m.givenUp && w.accepted == m.acceptedBefore && w.recoveries != breaker.Recoveries {
		w.queue.PushFront([]*inbound{m}) // another writer found the topic mended while this attempt was out
		return 0
	}
	m.givenUp = m.givenUp || breaker.Refused(laterAccepted)
	switch {
	case !m.givenUp:
		w.pipeline.problems.Set("breaker", breaker.Problem(w.link.KafkaTopic, why, "."))
		w.queue.PushFront([]*inbound{m})
		w.blocked = true
		return delay
	case target == deadletter.Target{}:
		m.halted = true
		w.pipeline.problems.Set(name, health.Problem{
			State: health.Halted, Where: w.where, Cause: fmt.Sprintf("%s cannot be written, and holds up its key: %s", name, why.Detail),
			Cure: problem.Sentences(why.Cure, "To set such messages aside, give the route a dead_letter topic."),
		})
		w.setAside(m, pause)
	default:
		w.setAside(m, func() bool {
			err := w.deadLetter(m, why)
			if err != nil && w.pipeline.ctx.Err() == nil {
				w.pipeline.problems.Set(name, route.DeadLetterProblem(err, target, w.where, name, why))
				retry.Sleep(w.pipeline.ctx, delay)
			}
			return err == nil
		})
	}
	return 0
}

// setAside keeps back a message and its key while meanwhile runs, without the lock. Then they go to the front
// of the queue again, without the message if meanwhile reports that it has dealt with it.
func (w *partitionWriter) setAside(m *inbound, meanwhile func() (dealtWith bool)) {
	key, ordered := m.orderKey()
	if ordered {
		if w.aside == nil {
			w.aside = map[string][]*inbound{}
		}
		w.aside[string(key)] = []*inbound{m}
	}
	retrying := 1
	if m.halted {
		retrying = 0
	}
	w.retryingAside += retrying
	w.pipeline.working.Go(func() {
		dealtWith := meanwhile()
		w.pipeline.mu.Lock()
		defer w.pipeline.mu.Unlock()
		w.retryingAside -= retrying
		m.halted = m.givenUp && !dealtWith
		back := []*inbound{m}
		if ordered {
			back = w.aside[string(key)]
			delete(w.aside, string(key))
		}
		if dealtWith {
			back = back[1:]
		}
		w.queue.PushFront(back)
		w.wake()
	})
}

func (w *partitionWriter) deadLetter(m *inbound, why route.Refusal) error {
	r := &m.Record
	err := w.services.WriteDeadLetter(w.pipeline.ctx, w.link, deadletter.Letter{
		Direction: config.ToKafka,
		Source: deadletter.Source{
			Subscription: w.link.Subscription, MessageID: string(m.MessageID),
			OrderingKey: string(m.OrderingKey), SourcePartition: r.Partition, ChosenPartition: m.ChosenPartition,
		},
		Destination: w.link.KafkaTopic, Reason: why.Reason, Detail: why.Detail, Attempts: m.refusals, Time: time.Now(),
		Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp,
	})
	if err != nil {
		return err
	}
	w.route.Log.Warn("dead-lettered", zap.String("where", w.link.Subscription), zap.ByteString("message_id", m.MessageID),
		zap.String("reason", string(why.Reason)), zap.Int("attempts", m.refusals))
	w.services.EmitSpan(m.parent, w.route, w.link.KafkaTopic, m.delivery.receivedAt, true)
	w.pipeline.mu.Lock()
	defer w.pipeline.mu.Unlock()
	w.pipeline.settle([]*inbound{m}, func(c *route.Counts, m *inbound, _ time.Duration) { c.DeadLettered.Add(m.payload()) })
	return nil
}
