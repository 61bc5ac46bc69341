package tokafka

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

// maxExtendAttempts is how often a round repeats extensions that an exactly-once subscription refused for the moment.
const maxExtendAttempts = 5

var errNotExtended = errors.New("some leases were not extended")

// modifyDeadlines extends leases or, with a deadline of 0, ends them. It returns the IDs that an exactly-once subscription refused.
func (p *puller) modifyDeadlines(ctx context.Context, ackIDs [][]byte, deadline time.Duration) (ackFailures, error) {
	var (
		calls   errgroup.Group
		mu      sync.Mutex
		refused = ackFailures{}
	)
	calls.SetLimit(ackCalls)
	for len(ackIDs) > 0 {
		request := rawproto.AppendVarint(rawproto.AppendBytes(nil, 1, []byte(p.link.Subscription)), 3, uint64(deadline.Seconds()))
		for count := 0; len(ackIDs) > 0 && len(request) <= maxAckRequest && (count < maxExactAcks || !p.subscription.exactlyOnce.Load()); count++ {
			request, ackIDs = rawproto.AppendBytes(request, 4, ackIDs[0]), ackIDs[1:]
		}
		calls.Go(func() error {
			err := p.call(ctx, modifyDeadlineMethod, request)
			named := ackFailuresOf(err)
			if named == nil {
				return err
			}
			p.subscription.exactlyOnce.Store(true)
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

// leased drops the pipeline if it may not write.
func (p *puller) leased() bool {
	if !time.Now().Before(*p.leasedUntil.Load()) {
		p.pipeline.drop()
	}
	return p.pipeline.ctx.Err() == nil
}

// keepLeases extends every lease in each round. A round counts only from the time of the round before,
// because after a pause of the process the socket can still hold messages that are that old.
func (p *puller) keepLeases() {
	previous, wait := time.Now(), p.leaseInterval()
	for retry.Sleep(p.pipeline.ctx, wait) && p.leased() {
		now := time.Now()
		if p.extendLeases(now) != nil {
			p.route.CountAckFailure()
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
	p.pipeline.mu.Lock()
	p.shrink(now)
	p.addStreamIfFull()
	// An exactly-once ack may have to wait for its key's earlier ones, and needs its lease until then.
	ackIDs := append(p.unsettledAckIDs(), p.exactAcker.ackIDs()...)
	p.pipeline.mu.Unlock()
	for attempt := 1; ; attempt++ {
		refused, err := p.modifyDeadlines(p.pipeline.ctx, ackIDs, p.services.Config.PubSub.AckDeadline)
		if err != nil || len(refused) == 0 {
			return err
		}
		// An ID that was acked meanwhile is refused too, so only those still in hand count.
		p.pipeline.mu.Lock()
		ackIDs = slices.DeleteFunc(p.unsettledAckIDs(), func(id []byte) bool { return refused[string(id)] == "" })
		p.pipeline.mu.Unlock()
		switch {
		case len(ackIDs) == 0:
			return nil
		case slices.ContainsFunc(ackIDs, refused.lost):
			p.pipeline.drop() // another replica may have that message by now
			return errNotExtended
		case attempt == maxExtendAttempts || !retry.Sleep(p.pipeline.ctx, exactRetry.Delay(attempt)):
			return errNotExtended
		}
	}
}
