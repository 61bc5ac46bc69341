package bridge

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/retry"
)

const modifyDeadlineMethod = "/google.pubsub.v1.Subscriber/ModifyAckDeadline"

var errNotExtended = errors.New("some leases were not extended")

// modifyDeadlines extends leases or, with a deadline of 0, ends them. It returns the IDs that an exactly-once subscription refused.
func (p *puller) modifyDeadlines(ctx context.Context, ackIDs [][]byte, deadline time.Duration) (verdicts, error) {
	var (
		calls   errgroup.Group
		mu      sync.Mutex
		refused = verdicts{}
	)
	calls.SetLimit(ackCalls)
	for len(ackIDs) > 0 {
		request := rawproto.AppendVarint(rawproto.AppendBytes(nil, 1, []byte(p.Subscription)), 3, uint64(deadline.Seconds()))
		for count := 0; len(ackIDs) > 0 && len(request) <= maxAckRequest && (count < maxExactAcks || !p.exactlyOnce.Load()); count++ {
			request, ackIDs = rawproto.AppendBytes(request, 4, ackIDs[0]), ackIDs[1:]
		}
		calls.Go(func() error {
			err := p.call(ctx, modifyDeadlineMethod, request)
			named := verdictsOf(err)
			if named == nil {
				return err
			}
			p.exactlyOnce.Store(true)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(refused, named)
			return nil
		})
	}
	err := calls.Wait()
	return refused, err
}

func (p *puller) leaseInterval() time.Duration { return p.lease / 6 }

// renewLease records that every message in hand, or on its way, was leased at since or later.
// One interval is left for requests that are already on their way.
func (p *puller) renewLease(since time.Time) {
	p.leasedUntil.Store(new(since.Add(p.lease - p.leaseInterval())))
}

// leased drops the session if it may not write.
func (p *puller) leased() bool {
	if !time.Now().Before(*p.leasedUntil.Load()) {
		p.drop()
	}
	return p.ctx.Err() == nil
}

// keepLeases extends every lease in each round. A round vouches only for the time since the one
// before, since after a pause of the process the socket can hold messages that are that old.
func (p *puller) keepLeases() {
	previous, wait := time.Now(), p.leaseInterval()
	for retry.Sleep(p.ctx, wait) && p.leased() {
		now := time.Now()
		if p.extendLeases(now) != nil {
			p.route.count(func(c *counts) { c.ackFailures++ })
			wait = p.leaseInterval() / 4
		} else if p.leased() {
			p.renewLease(previous)
			// After a late round, the next must come before the lease that it vouched for ends.
			wait = min(p.leaseInterval(), time.Until(*p.leasedUntil.Load())/2)
			previous = now
		}
	}
}

func (p *puller) extendLeases(now time.Time) error {
	p.mu.Lock()
	p.shrink(now)
	p.unclog()
	// An exactly-once ack may have to wait for its key's earlier ones, and needs its lease until then.
	ackIDs := append(p.heldAckIDs(), p.exactAcker.ackIDs()...)
	p.mu.Unlock()
	for attempt := 1; ; attempt++ {
		refused, err := p.modifyDeadlines(p.ctx, ackIDs, p.bridge.config.PubSub.AckDeadline)
		if err != nil || len(refused) == 0 {
			return err
		}
		// An ID that was acked meanwhile is refused too, so only those still in hand count.
		p.mu.Lock()
		ackIDs = slices.DeleteFunc(p.heldAckIDs(), func(id []byte) bool { return refused[string(id)] == "" })
		p.mu.Unlock()
		switch {
		case len(ackIDs) == 0:
			return nil
		case slices.ContainsFunc(ackIDs, refused.lost):
			p.drop() // another replica may have that message by now
			return errNotExtended
		case attempt == patience || !retry.Sleep(p.ctx, exactRetry.Delay(attempt)):
			return errNotExtended
		}
	}
}
