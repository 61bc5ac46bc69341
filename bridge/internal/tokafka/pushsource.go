package tokafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/bridge/internal/tokafka/push"
	"github.com/topicferry/topicferry/internal/retry"
)

// pushMemory is how long something that went wrong is remembered, in the hope that Pub/Sub tries again.
// Its pauses last up to a minute.
const pushMemory = 2 * time.Minute

// A pushSource takes a subscription's push requests, and answers each once Kafka has its message.
// Pub/Sub has only one message of a key out at a time, so one that lapses can be dropped by itself.
type pushSource struct {
	*worker
	subscription *subscription
	pipeline     *pipeline
	problems     *route.Problems // the pipeline's
	// rejections are the problems of requests that were turned away.
	rejections *route.Problems
	unregister func()

	// The pipeline's lock guards the rest.
	requests           int
	reserved, borrowed int64
	// histories are those of refused messages whose requests lapsed, by message ID, so that attempts add up.
	histories map[string]pastAttempts
	lastLapse map[*partitionWriter]time.Time
	// lastRejected is zero once a request has passed since.
	lastRejected, lastWarned time.Time
}

type pastAttempts struct {
	history
	writer *partitionWriter
	until  time.Time
}

func newPushSource(s *pipeline) *pushSource {
	return &pushSource{
		worker: s.worker, subscription: s.subscription, pipeline: s, problems: s.problems, rejections: s.route.NewProblems(),
		histories: map[string]pastAttempts{}, lastLapse: map[*partitionWriter]time.Time{},
	}
}

func (p *pushSource) open() {
	p.unregister = p.pushServer.Register(p.link.Subscription, p)
	p.pipeline.working.Go(func() {
		for retry.Sleep(p.pipeline.ctx, pushMemory/8) {
			p.ForgetOldFailures(time.Now())
		}
	})
}

// ForgetOldFailures clears the problems of messages that Pub/Sub has not pushed again, since another replica may have taken them.
func (p *pushSource) ForgetOldFailures(now time.Time) {
	p.pipeline.mu.Lock()
	defer p.pipeline.mu.Unlock()
	for id, past := range p.histories {
		if now.After(past.until) {
			delete(p.histories, id)
			p.problems.Clear("message " + id)
		}
	}
	// A writer whose messages went to another replica has nothing to write that would show its recovery.
	for w, at := range p.lastLapse {
		if !w.running && now.Sub(at) > pushMemory {
			delete(p.lastLapse, w)
			w.failures, w.blocked = 0, false
			p.problems.Clear(w.where)
		}
	}
	if len(p.lastLapse) == 0 && p.pipeline.unsettled.Records == 0 {
		p.problems.Clear("breaker")
	}
	if now.Sub(p.lastRejected) > pushMemory {
		p.forgetRejected()
	}
}

func (p *pushSource) forgetRejected() {
	if !p.lastRejected.IsZero() {
		p.lastRejected = time.Time{}
		p.rejections.Forget()
	}
}

func (p *pushSource) leased() bool { return p.pipeline.ctx.Err() == nil }

func (p *pushSource) lapsed(batch []*inbound) bool {
	return slices.ContainsFunc(batch, func(m *inbound) bool { return m.delivery.request.lapsed() })
}

func (p *pushSource) screen(m *inbound, w *partitionWriter) bool {
	request := m.delivery.request
	if request.lapsed() {
		request.discard(m, w)
		return false
	}
	request.recall(m, w)
	return true
}

func (p *pushSource) addStreamIfFull() {}

func (p *pushSource) connections() int { return 1 }

func (p *pushSource) drain() {
	deadline, cancel := context.WithTimeout(p.pipeline.ctx, p.services.Config.DrainTimeout)
	defer cancel()
	pollWhile(deadline, p.pipeline.busy)
}

func (p *pushSource) close(bool) {
	p.unregister()
	p.rejections.Close()
	p.pipeline.working.Wait()
	p.pipeline.mu.Lock()
	defer p.pipeline.mu.Unlock()
	for d := range p.pipeline.deliveries {
		d.request.release()
	}
	if repeats := p.pipeline.inBatches(); repeats > 0 {
		p.route.Log.Warn("gave up a subscription before it had drained", zap.String("where", p.link.Subscription), zap.Int("may_repeat", repeats))
	}
}

func (p *pushSource) ack(messages []*inbound) {
	for _, m := range messages {
		r := m.delivery.request
		r.release()
		close(r.settled)
		if r.lapsed() {
			p.route.CountAckFailure()
		}
	}
}

// Unwrapped implements push.Receiver.
func (p *pushSource) Unwrapped() bool { return p.route.Config.PubSub.Unwrapped }

// Rejected implements push.Receiver. Anyone can send a bad token, so that only warns.
func (p *pushSource) Rejected(why error) {
	kind, fault := "token", health.Problem{
		State: health.Running, Where: p.link.Subscription, Cause: "a push request was refused: " + why.Error(),
		Cure: "If it came from Pub/Sub, run topicferry apply, which sets the subscription's endpoint, service account and audience. " +
			"Then check this machine's clock, and that no proxy drops or replaces the Authorization header.",
	}
	switch {
	case errors.Is(why, push.ErrNoKeys):
		kind, fault.State, fault.Cause = "keys", health.Retrying, why.Error()
		fault.Cure = "Let the bridge reach push.keys_url. The route goes on by itself."
	case errors.Is(why, push.ErrPath): // with a shared audience, it may have been another route's
		kind, fault.Cause = "path", why.Error()
		fault.Cure = "End the subscription's endpoint in /" + p.link.Subscription + ", as topicferry apply does, and let every proxy pass that on."
	case errors.Is(why, push.ErrStray):
		kind, fault.Cause = "stray", why.Error()
		fault.Cure = "Give that subscription an endpoint of its own. Its messages stay in its backlog until then."
	case errors.Is(why, push.ErrMalformed):
		kind, fault.State, fault.Cause = "form", health.Held, why.Error()
		fault.Cure = "Make pubsub.unwrapped agree with the subscription, which must write metadata if it is unwrapped; topicferry apply does that."
	}
	p.pipeline.mu.Lock()
	defer p.pipeline.mu.Unlock()
	// At most one warning a second, since each change is logged.
	if p.pipeline.ctx.Err() == nil && (fault.State != health.Running || time.Since(p.lastWarned) > time.Second) {
		p.lastRejected = time.Now()
		if fault.State == health.Running {
			p.lastWarned = p.lastRejected
		}
		p.rejections.Set(kind, fault)
	}
}
