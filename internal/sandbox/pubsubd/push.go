package pubsubd

import (
	"context"
	"crypto/tls"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// pushAcks are the answers that settle a message.
var pushAcks = []int{http.StatusProcessing, http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent}

// pusher is the consumer of a push subscription. The server's lock guards its state.
type pusher struct {
	sub      *subscription
	consumer *consumer
	// An http.Client would follow redirects. A transport without a Proxy dials only what it is given.
	transport *http.Transport

	backoff  time.Duration
	resumes  time.Time
	pauses   int // counts pauses, so that requests which fail together cause only one
	requests int
}

// PushStats counts a subscription's push requests.
type PushStats struct {
	// Answers counts by HTTP status, also where the reply was then lost. 0 stands for no answer.
	Answers map[int]int
	// Acked is how many messages were settled by an answer.
	Acked int
}

// PushStats returns a subscription's counts, or zeros if there is no such subscription.
func (s *Server) PushStats(subscription string) PushStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.subscriptions[subscription]
	if sub == nil {
		return PushStats{}
	}
	return PushStats{Answers: maps.Clone(sub.pushed.Answers), Acked: sub.pushed.Acked}
}

// startOrStopPush starts or stops pushing, as the settings say. The caller holds mu.
func (sub *subscription) startOrStopPush() {
	switch wanted := sub.config.GetPushConfig().GetPushEndpoint() != ""; {
	case !wanted:
		sub.stopPushing()
	case sub.pusher == nil:
		ctx, end := context.WithCancelCause(context.Background())
		p := &pusher{
			sub:      sub,
			consumer: &consumer{method: MethodPush, onePerKey: true, wake: make(chan struct{}, 1), end: end},
			transport: &http.Transport{
				MaxIdleConnsPerHost: math.MaxInt,
				TLSClientConfig:     &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // only loopback is dialled
			},
		}
		sub.pusher = p
		sub.server.background.Go(func() { p.run(ctx) })
	}
}

func (sub *subscription) stopPushing() {
	if sub.pusher != nil {
		sub.pusher.consumer.end(nil)
		sub.pusher = nil
	}
}

func (p *pusher) run(ctx context.Context) {
	var open sync.WaitGroup
	defer p.transport.CloseIdleConnections()
	defer open.Wait()
	defer p.consumer.end(nil)
	for {
		for _, request := range p.take(ctx) {
			open.Go(func() { p.push(request) })
		}
		select {
		case <-p.consumer.wake: // every sweep wakes it too, for a pause that is over or a new backend
		case <-ctx.Done():
			return
		case <-p.sub.server.closing:
			return
		}
	}
}

// take leases what may be pushed now. Each request is abandoned when its lease ends.
func (p *pusher) take(ctx context.Context) []*pushRequest {
	s, sub := p.sub.server, p.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	config := sub.config.GetPushConfig()
	endpoint, err := url.Parse(config.GetPushEndpoint())
	if err != nil || ctx.Err() != nil || s.now().Before(p.resumes) {
		return nil
	}
	backends := s.push.backendsOf(endpoint)
	if len(backends) == 0 || (config.GetOidcToken() != nil && s.push.issuer == nil) {
		return nil
	}
	p.consumer.ackDeadline, p.consumer.maxMessages = seconds(sub.config.GetAckDeadlineSeconds()), int64(s.push.pace.MaxOutstanding)
	builder := responseBuilder{sub: sub, consumer: p.consumer, now: s.now(), maxMessages: math.MaxInt, maxBytes: math.MaxInt}
	builder.fill()

	requests := make([]*pushRequest, len(builder.deliveries))
	for i, d := range builder.deliveries {
		p.requests++
		request := &pushRequest{
			delivery: d, subscription: sub.config.GetName(), config: config, endpoint: endpoint,
			issuer: s.push.issuer, pace: s.push.pace, backend: backends[p.requests%len(backends)], pauses: p.pauses,
		}
		request.ctx, sub.leases[d.lease].abandon = context.WithCancel(ctx) //nolint:fatcontext // one each, not nested
		requests[i] = request
	}
	return requests
}

func (p *pusher) push(request *pushRequest) {
	s, sub := p.sub.server, p.sub
	var answer int
	err := s.roundTrip(request.ctx, Call{Method: MethodPush, Resource: request.subscription}, s.faults.current().hook, func() (err error) {
		answer, err = request.send(p.transport)
		return err
	})

	defer s.notifyObservers() // a failure may have made a dead letter
	s.mu.Lock()
	defer s.mu.Unlock()
	defer sub.wakeConsumers()
	sub.pushed.Answers[answer]++
	l := sub.leases[request.lease]
	if l != nil && err == nil && slices.Contains(pushAcks, answer) {
		sub.ack(l)
		sub.pushed.Acked++
		sub.lastActive, p.backoff = s.now(), 0
		return
	}
	if l != nil {
		sub.fail(l, s.now())
	}
	if pace := request.pace; request.pauses == p.pauses {
		p.pauses++
		p.backoff = min(max(2*p.backoff, pace.MinBackoff), pace.MaxBackoff)
		p.resumes = s.now().Add(p.backoff)
	}
}
