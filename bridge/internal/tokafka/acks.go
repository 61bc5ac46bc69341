package tokafka

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/mapping/iam"
)

const (
	acknowledgeMethod = "/google.pubsub.v1.Subscriber/Acknowledge"
	// maxAckRequest is within Pub/Sub's 524,288 bytes.
	maxAckRequest = 500_000
	ackCalls      = 8
)

var ackRetry = retry.Policy{Initial: 50 * time.Millisecond, Max: time.Second}

// An acker sends the acks of each linger in as few calls as it can. The calls are unary,
// since an ack on the stream is never confirmed and a drain has to know.
type acker struct {
	puller    *puller
	lingering gatherer[*inbound]

	mu      sync.Mutex
	waiting []*ackRequest
	calls   int
	pending int
}

type ackRequest struct {
	encoded []byte
	count   int
	since   time.Time
}

func newAcker(p *puller) *acker {
	a := &acker{puller: p}
	a.lingering = gatherer[*inbound]{pipeline: p.pipeline, pass: a.enqueue}
	return a
}

// ack needs the pipeline's lock.
func (a *acker) ack(messages []*inbound) {
	a.mu.Lock()
	a.pending += len(messages)
	a.mu.Unlock()
	a.lingering.add(slices.ContainsFunc(messages, func(m *inbound) bool { return m.delivery.urgent }), messages...)
}

// flush sends the acks that linger.
func (a *acker) flush() {
	a.puller.pipeline.mu.Lock()
	defer a.puller.pipeline.mu.Unlock()
	a.lingering.flush()
}

func (a *acker) enqueue(messages []*inbound) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, m := range messages {
		if n := len(a.waiting); n == 0 || len(a.waiting[n-1].encoded)+len(m.ackID) > maxAckRequest {
			encoded := make([]byte, 0, min(512+(len(messages)-i)*(len(m.ackID)+4), maxAckRequest))
			a.waiting = append(a.waiting, &ackRequest{encoded: rawproto.AppendBytes(encoded, 1, []byte(a.puller.link.Subscription)), since: time.Now()})
		}
		last := a.waiting[len(a.waiting)-1]
		last.encoded = rawproto.AppendBytes(last.encoded, 2, m.ackID)
		last.count++
	}
	for range min(len(a.waiting), ackCalls-a.calls) {
		a.calls++
		a.puller.pipeline.working.Go(a.send)
	}
}

func (a *acker) send() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.waiting) > 0 && a.puller.pipeline.ctx.Err() == nil {
		request := a.waiting[0]
		a.waiting[0], a.waiting = nil, a.waiting[1:]
		a.mu.Unlock()
		over := a.deliver(request)
		a.mu.Lock()
		if over {
			a.pending -= request.count
		}
	}
	a.calls--
}

// deliver retries until the acks are confirmed or too late to matter. It reports false if the pipeline ended first.
func (a *acker) deliver(request *ackRequest) bool {
	p := a.puller
	for failures := 1; ; failures++ {
		err := p.call(p.pipeline.ctx, acknowledgeMethod, request.encoded)
		if err == nil {
			p.problems.Clear("ack")
			return true
		} else if p.pipeline.ctx.Err() != nil {
			return false
		}
		if ackFailuresOf(err) != nil { // nothing had said so, but the subscription is exactly-once
			p.subscription.exactlyOnce.Store(true)
			p.exactAcker.adopt(request.encoded)
			return true
		}
		p.route.CountAckFailure()
		hopeless := status.Code(err) == codes.InvalidArgument || time.Since(request.since) > p.services.Config.PubSub.AckDeadline
		if failures > 2 || hopeless {
			p.problems.Set("ack", p.ackProblem(err))
		}
		if hopeless {
			return true
		}
		retry.Sleep(p.pipeline.ctx, ackRetry.Delay(failures))
	}
}

func (p *puller) ackProblem(err error) health.Problem {
	return route.PubSubProblem(err, p.link.Subscription, "ack messages that Kafka already has, so they may be written again", iam.Subscriber)
}

func (a *acker) unconfirmed() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pending
}

func (p *puller) call(ctx context.Context, method string, request []byte) error {
	ctx, cancel := context.WithTimeout(ctx, max(p.leaseInterval(), 3*time.Second))
	defer cancel()
	return p.services.PubSub.Invoke(ctx, method, rawproto.NewFrame(request), (*rawproto.Frame)(nil), rawproto.Passthrough)
}
