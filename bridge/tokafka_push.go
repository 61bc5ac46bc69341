package bridge

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/tokafka/push"
	"github.com/topicferry/topicferry/internal/retry"
)

// pushMemory is how long something that went wrong is remembered, in the hope that Pub/Sub tries again.
// Its pauses last up to a minute.
const pushMemory = 2 * time.Minute

// A pushSource takes a subscription's push requests, and answers each once Kafka has its message.
// Pub/Sub has only one message of a key out at a time, so one that lapses can be dropped by itself.
type pushSource struct {
	*session
	unregister func()

	// The session's lock guards the rest.
	requests           int
	reserved, borrowed int64
	// histories are those of refused messages whose requests lapsed, by message ID, so that attempts add up.
	histories map[string]pastAttempts
	lastLapse map[*lane]time.Time
	// lastTurned is zero once a request has passed since.
	lastTurned, lastWarned time.Time
}

type pastAttempts struct {
	history
	lane  *lane
	until time.Time
}

func newPushSource(s *session) *pushSource {
	return &pushSource{session: s, histories: map[string]pastAttempts{}, lastLapse: map[*lane]time.Time{}}
}

func (p *pushSource) open() {
	p.unregister = p.bridge.push.Register(p.Subscription, p)
	p.working.Go(func() {
		for retry.Sleep(p.ctx, pushMemory/8) {
			p.forgetOldTrouble(time.Now())
		}
	})
}

func (p *pushSource) forgetOldTrouble(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, past := range p.histories {
		if now.After(past.until) {
			delete(p.histories, id)
			p.route.problems.clear(p.owner + "message " + id)
		}
	}
	// A lane whose messages went to another replica has nothing to write that would show its recovery.
	for l, at := range p.lastLapse {
		if !l.running && now.Sub(at) > pushMemory {
			delete(p.lastLapse, l)
			l.failures, l.tripped = 0, false
			p.route.problems.clear(p.owner + l.where)
		}
	}
	if len(p.lastLapse) == 0 && p.held.records == 0 {
		p.route.problems.clear(p.owner + "breaker")
	}
	if now.Sub(p.lastTurned) > pushMemory {
		p.forgetTurned()
	}
}

func (p *pushSource) forgetTurned() {
	if !p.lastTurned.IsZero() {
		p.lastTurned = time.Time{}
		p.route.problems.forget(p.owner + "turned ")
	}
}

func (p *pushSource) leased() bool { return p.ctx.Err() == nil }

func (p *pushSource) unclog() {}

func (p *pushSource) connections() int { return 1 }

func (p *pushSource) drain() {
	deadline, cancel := context.WithTimeout(p.ctx, p.bridge.config.DrainTimeout)
	defer cancel()
	pollWhile(deadline, p.busy)
}

func (p *pushSource) close(bool) {
	p.unregister()
	p.working.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for d := range p.deliveries {
		d.request.release()
	}
	if repeats := p.inWaves(); repeats > 0 {
		p.route.log.Warn("gave up a subscription before it had drained", zap.String("where", p.Subscription), zap.Int("may_repeat", repeats))
	}
}

func (p *pushSource) ack(messages []*inbound) {
	for _, m := range messages {
		r := m.delivery.request
		r.release()
		close(r.settled)
		if r.lapsed() {
			p.route.count(func(c *counts) { c.ackFailures++ })
		}
	}
}

// Unwrapped implements push.Receiver.
func (p *pushSource) Unwrapped() bool { return p.Route.PubSub.Unwrapped }

// Turned implements push.Receiver. Anyone can send a bad token, so that only warns.
func (p *pushSource) Turned(why error) {
	kind, problem := "token", health.Problem{
		State: health.Running, Where: p.Subscription, Cause: "a push request was refused: " + why.Error(),
		Cure: "If it came from Pub/Sub, run topicferry apply, which sets the subscription's endpoint, service account and audience. " +
			"Then check this machine's clock, and that no proxy drops or replaces the Authorization header.",
	}
	switch {
	case errors.Is(why, push.ErrNoKeys):
		kind, problem.State, problem.Cause = "keys", health.Retrying, why.Error()
		problem.Cure = "Let the bridge reach push.keys_url. The route goes on by itself."
	case errors.Is(why, push.ErrPath): // with a shared audience, it may have been another route's
		kind, problem.Cause = "path", why.Error()
		problem.Cure = "End the subscription's endpoint in /" + p.Subscription + ", as topicferry apply does, and let every proxy pass that on."
	case errors.Is(why, push.ErrStray):
		kind, problem.Cause = "stray", why.Error()
		problem.Cure = "Give that subscription an endpoint of its own. Its messages stay in its backlog until then."
	case errors.Is(why, push.ErrMalformed):
		kind, problem.State, problem.Cause = "form", health.Held, why.Error()
		problem.Cure = "Make pubsub.unwrapped agree with the subscription, which must write metadata if it is unwrapped; topicferry apply does that."
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// At most one warning a second, since each change is logged.
	if p.ctx.Err() == nil && (problem.State != health.Running || time.Since(p.lastWarned) > time.Second) {
		p.lastTurned = time.Now()
		if problem.State == health.Running {
			p.lastWarned = p.lastTurned
		}
		p.route.problems.set(p.owner+"turned "+kind, problem)
	}
}
