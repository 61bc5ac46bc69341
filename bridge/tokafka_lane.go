package bridge

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// fullWave stays within a broker's default message.max.bytes.
var fullWave = quota{records: 1 << 20, bytes: 1_000_000}

var errLapsed = errors.New("a push request of the wave has lapsed")

// A lane writes one Kafka partition in waves: one batch at a time, of whatever has queued meanwhile.
// The session's lock guards it.
type lane struct {
	*session
	where    string
	sequence *produce.Sequence
	queue    fifo[*inbound]
	running  bool
	// wave is what is being written.
	wave []*inbound
	// recoveries is the breaker's count when the wave set out.
	recoveries int
	// limit shrinks to find a refused record, and to fit a topic with a small size limit.
	limit quota
	// aside holds, by key, a refused message and those behind it, while the other keys go on.
	aside    map[string][]*inbound
	accepted int
	failures int // in a row; while the lane runs, only its goroutine uses it
	// hopeful counts the messages set aside that may yet be settled without the operator, and tripped says that only the operator can move the lane on.
	hopeful int
	tripped bool
}

func (s *session) lane(number int32) *lane {
	l := s.lanes[number]
	if l == nil {
		l = &lane{session: s, where: fmt.Sprintf("%s/%d", s.KafkaTopic, number), sequence: s.producer.Sequence(number), limit: fullWave}
		s.lanes[number] = l
	}
	return l
}

func (l *lane) wake() {
	if !l.running && l.ctx.Err() == nil {
		l.running = true
		l.working.Go(l.run)
	}
}

func (l *lane) run() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.queue.len() > 0 && l.ctx.Err() == nil {
		rate := l.route.rate
		if l.stopping.Err() != nil {
			rate = nil // a drain that ran out of time would make duplicates
		}
		var size quota
		wait := rate.spend(l.limit, func(allowed quota) quota {
			size = l.gather(allowed)
			return size
		})
		if wave := l.wave; len(wave) > 0 {
			l.recoveries = l.breaker.recoveries
			l.mu.Unlock()
			err := l.write(wave)
			l.mu.Lock()
			wait = l.conclude(err, size)
		}
		if wait > 0 {
			l.mu.Unlock()
			retry.Sleep(l.ctx, wait)
			l.mu.Lock()
		}
	}
	l.running = false
	l.source.unclog()
}

// orderKey is what a message must stay in order with. It reports false if there is nothing.
func (m *inbound) orderKey() (key []byte, ordered bool) {
	if len(m.OrderingKey) > 0 {
		return m.OrderingKey, true
	}
	return m.Record.Key, m.Record.Key != nil
}

func (l *lane) gather(allowed quota) (size quota) {
	l.wave = make([]*inbound, 0, min(l.queue.len(), allowed.records))
	for l.queue.len() > 0 && size.records < allowed.records {
		m := l.queue.at(0)
		if pushed := m.delivery.request; pushed != nil && pushed.lapsed() {
			pushed.discard(l.queue.pop(), l)
			continue
		} else if pushed != nil {
			pushed.recall(m, l)
		}
		if key, ordered := m.orderKey(); ordered && l.aside[string(key)] != nil {
			l.aside[string(key)] = append(l.aside[string(key)], l.queue.pop())
			continue
		}
		bytes := produce.Size(&m.Record)
		if size.records > 0 && (size.bytes+bytes > allowed.bytes || m.refusals > 0) {
			break
		}
		l.wave = append(l.wave, l.queue.pop())
		size.records++
		size.bytes += bytes
		if m.refusals > 0 {
			break // a suspect goes alone
		}
	}
	return size
}

// write returns nil once Kafka has the wave, a refusal, errLapsed, a *produce.ExpiredError, or an error if the session ended. It waits out all else.
func (l *lane) write(wave []*inbound) error {
	pushed := l.Route.Pushed()
	lapsed := func() bool { return pushed && slices.ContainsFunc(wave, (*inbound).lapsed) }
	wanted := func() bool { return l.source.leased() && !lapsed() }
	for loaded := false; ; {
		var err error
		if !loaded {
			err = l.load(wave)
			loaded = err == nil
		}
		if loaded {
			err = l.sequence.Send(l.ctx, wanted)
		}
		if _, refused := asRefusal(err); err == nil || refused || l.ctx.Err() != nil {
			if l.failures > 0 && l.ctx.Err() == nil {
				l.failures = 0
				l.route.problems.clear(l.owner + l.where)
			}
			return err
		}
		l.route.count(func(c *counts) { c.retries++ })
		l.failures++
		if expired, ok := errors.AsType[*produce.ExpiredError](err); ok {
			l.route.problems.set(l.owner+l.where, health.Problem{State: health.Held, Where: l.KafkaTopic, Cause: expired.Cause(), Cure: expired.Cure()})
			return err
		}
		// A moving leader costs an attempt or two.
		if errors.Is(err, produce.ErrLost) {
			l.reportLoss(err)
		} else if !loaded {
			l.route.problems.set(l.owner+l.where, registryProblem(err, l.KafkaTopic))
		} else if l.failures > 2 {
			l.route.problems.set(l.owner+l.where, kafkaProblem(err, l.KafkaTopic, "write to the topic"))
		}
		if !retry.Sleep(l.ctx, l.route.retry.Delay(l.failures)) {
			return l.ctx.Err()
		} else if lapsed() {
			return errLapsed
		}
	}
}

// reportLoss leaves a warning that outlasts the session. Holding the lane would bring nothing back.
func (l *lane) reportLoss(err error) {
	l.route.log.Error("Kafka may have lost records", zap.String("where", l.where), zap.Error(err))
	l.route.problems.set(l.subscription.owner+"loss "+l.where, health.Problem{
		State: health.Running, Where: l.where, Cause: err.Error(),
		Cure: "Run topicferry verify to find them, and seek the subscription back to send them again. " +
			"To prevent it, keep unclean.leader.election.enable off and min.insync.replicas at 2 or more.",
	})
}

// load makes the wave the next batch. On a route with a schema it first frames the values, which may need the registry.
func (l *lane) load(wave []*inbound) error {
	records := make([]*kgo.Record, len(wave))
	for i, m := range wave {
		if l.codec != nil && !m.framed {
			if err := l.codec.Frame(l.ctx, &m.Record); err != nil {
				return err
			}
			m.framed = true
		}
		records[i] = &m.Record
	}
	l.sequence.Load(records)
	return nil
}

// conclude acts on the result of the wave, and returns how long the lane should rest.
func (l *lane) conclude(err error, size quota) time.Duration {
	why, refused := asRefusal(err)
	wave := l.wave
	_, expired := errors.AsType[*produce.ExpiredError](err)
	if expired || errors.Is(err, errLapsed) {
		l.wave = nil
		l.queue.unshift(wave)
	}
	if expired { // the next wave may gain a later record, which would keep these
		l.tripped = true
		return l.route.retry.Delay(l.failures)
	}
	if err != nil && !refused {
		return 0 // a session that has ended counts the wave as perhaps written
	}
	l.wave, l.tripped = nil, false
	if err == nil {
		l.accepted++
		l.limit.records = min(2*l.limit.records, fullWave.records)
		l.route.problems.clear(l.owner + "breaker")
		l.breaker.succeeded()
		l.settle(wave, func(c *counts, m *inbound, latency time.Duration) { c.deliver(m.payload(), latency) })
		for _, m := range wave {
			l.bridge.emitSpan(m.parent, l.route, l.KafkaTopic, m.delivery.receivedAt, false)
		}
		return 0
	}
	l.route.count(func(c *counts) { c.retries++ })
	if len(wave) == 1 {
		return l.refused(wave[0], why)
	}
	if produce.IsTooLarge(err) {
		l.limit.bytes = size.bytes / 2
	} else {
		l.limit.records = size.records / 2
	}
	l.queue.unshift(wave)
	return 0
}

func (l *lane) refused(m *inbound, why refusal) (rest time.Duration) {
	m.refusals++
	if m.refusals == 1 {
		m.acceptedBefore = l.accepted
	}
	delay := l.route.retry.Delay(m.refusals)
	pause := func() bool {
		retry.Sleep(l.ctx, delay)
		return false
	}
	target, name := l.deadLetterTarget(), "message "+string(m.MessageID)
	switch {
	case !why.final && m.refusals < l.Route.DeadLetter.MaxAttempts:
		l.setAside(m, pause)
	case !m.blamed && l.accepted == m.acceptedBefore && l.recoveries != l.breaker.recoveries:
		l.queue.unshift([]*inbound{m}) // another lane found the topic mended while this attempt was out
	case !m.blamed && !l.breaker.blame(l.accepted > m.acceptedBefore):
		l.route.problems.set(l.owner+"breaker", l.breaker.problem(l.KafkaTopic, why, "."))
		l.queue.unshift([]*inbound{m})
		l.tripped = true
		return delay
	case target == deadletter.Target{}:
		m.blamed, m.halted = true, true
		cure := "Mend the topic (max.message.bytes, for a large message)"
		if why.reason == deadletter.Undecodable {
			cure = "Register the message's schema under the route's subject"
		}
		l.route.problems.set(l.owner+name, health.Problem{
			State: health.Halted, Where: l.where, Cause: fmt.Sprintf("%s cannot be written, and holds up its key: %s", name, why.detail),
			Cure: cure + ", or give the route a dead_letter topic.",
		})
		l.setAside(m, pause)
	default:
		m.blamed = true
		l.setAside(m, func() bool {
			err := l.deadLetter(m, why)
			if err != nil && l.ctx.Err() == nil {
				l.route.problems.set(l.owner+name, deadLetterProblem(err, target, l.where, name, why))
				retry.Sleep(l.ctx, delay)
			}
			return err == nil
		})
	}
	return 0
}

// setAside holds back a message and its key while meanwhile runs, without the lock.
// Then they go first again, less the message if meanwhile reports that it has dealt with it.
func (l *lane) setAside(m *inbound, meanwhile func() (dealtWith bool)) {
	key, ordered := m.orderKey()
	if ordered {
		if l.aside == nil {
			l.aside = map[string][]*inbound{}
		}
		l.aside[string(key)] = []*inbound{m}
	}
	hope := 1
	if m.halted {
		hope = 0
	}
	l.hopeful += hope
	l.working.Go(func() {
		dealtWith := meanwhile()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hopeful -= hope
		m.halted = m.blamed && !dealtWith
		back := []*inbound{m}
		if ordered {
			back = l.aside[string(key)]
			delete(l.aside, string(key))
		}
		if dealtWith {
			back = back[1:]
		}
		l.queue.unshift(back)
		l.wake()
	})
}

func (l *lane) deadLetter(m *inbound, why refusal) error {
	r := &m.Record
	err := l.bridge.writeDeadLetter(l.ctx, l.link, deadletter.Letter{
		Direction:   config.ToKafka,
		Source:      deadletter.Source{Subscription: l.Subscription, MessageID: string(m.MessageID), OrderingKey: string(m.OrderingKey), SourcePartition: r.Partition},
		Destination: l.KafkaTopic, Reason: why.reason, Detail: why.detail, Attempts: m.refusals, Time: time.Now(),
		Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp,
	})
	if err != nil {
		return err
	}
	l.route.log.Warn("dead-lettered", zap.String("where", l.Subscription), zap.ByteString("message_id", m.MessageID),
		zap.String("reason", string(why.reason)), zap.Int("attempts", m.refusals))
	l.bridge.emitSpan(m.parent, l.route, l.KafkaTopic, m.delivery.receivedAt, true)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settle([]*inbound{m}, func(c *counts, m *inbound, _ time.Duration) { c.deadLettered.Add(m.payload()) })
	return nil
}
