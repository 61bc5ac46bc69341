package tokafka

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/mapping"
)

// A puller is the source that pulls, on streams or with single calls, and keeps what it holds leased.
// Dropping one of its messages and writing the next could reorder a key. So once a lease may have
// lapsed, the whole pipeline is dropped.
type puller struct {
	*worker
	subscription *subscription
	pipeline     *pipeline
	problems     *route.Problems // the pipeline's
	// lease is the least time for which a message is ours on arrival.
	lease       time.Duration
	leasedUntil atomic.Pointer[time.Time]
	receiving   sync.WaitGroup
	acker       *acker
	exactAcker  *exactAcker

	// The pipeline's lock guards the rest.
	streams        []*stream
	largestMessage int // halved at each round of lease extensions, so that it follows the traffic
}

func newPuller(s *pipeline) *puller {
	p := &puller{worker: s.worker, subscription: s.subscription, pipeline: s, problems: s.problems, lease: s.services.Config.PubSub.AckDeadline}
	if s.route.Config.PubSub.Delivery == config.Pull {
		p.lease = s.subscription.ackDeadline()
	}
	p.acker, p.exactAcker = newAcker(p), &exactAcker{puller: p}
	return p
}

func (p *puller) open() {
	p.renewLease(time.Now())
	p.pipeline.working.Go(p.keepLeases)
	p.pipeline.mu.Lock()
	defer p.pipeline.mu.Unlock()
	p.addStream(flowControl(p.budget.first()).Within(p.flowLeft(nil)), 0)
}

// A pulled message never lapses alone: leased drops them all.
func (p *puller) lapsed([]*inbound) bool { return false }

func (p *puller) screen(*inbound, *partitionWriter) bool { return true }

func (p *puller) connections() int { return len(p.streams) }

func (p *puller) ack(messages []*inbound) {
	if p.subscription.exactlyOnce.Load() {
		p.exactAcker.ack(messages)
	} else {
		p.acker.ack(messages)
	}
}

func (p *puller) unconfirmed() int { return p.acker.unconfirmed() + p.exactAcker.unconfirmed() }

func (p *puller) drain() {
	deadline, cancel := context.WithTimeout(p.pipeline.ctx, p.services.Config.DrainTimeout)
	defer cancel()
	p.acker.flush()
	p.receiving.Wait()
	pollWhile(deadline, p.pipeline.busy)
	acking, cancel := context.WithTimeout(p.pipeline.ctx, route.SettleTimeout)
	defer cancel()
	pollWhile(acking, func() bool { return p.unconfirmed() > 0 })
}

// close nacks what is still ours, which hands it on at once.
func (p *puller) close(leased bool) {
	p.receiving.Wait()
	p.pipeline.working.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.pipeline.ctx), route.LeaveTimeout)
	defer cancel()
	p.exactAcker.try(ctx)
	p.pipeline.mu.Lock()
	ackIDs, repeats := p.unsettledAckIDs(), p.unconfirmed()+p.pipeline.inBatches()
	for _, st := range p.streams {
		st.retire()
	}
	p.pipeline.mu.Unlock()
	if !leased {
		p.route.Log.Warn("dropped messages whose leases may have lapsed; Pub/Sub will deliver them again",
			zap.String("where", p.link.Subscription), zap.Int("dropped", len(ackIDs)), zap.Int("may_repeat", repeats))
	} else if repeats > 0 {
		p.route.Log.Warn("gave up a subscription before it had drained", zap.String("where", p.link.Subscription), zap.Int("may_repeat", repeats))
	}
	// With exactly-once, the ID of a lapsed lease cannot touch the next holder's.
	if leased || p.subscription.exactlyOnce.Load() {
		_, _ = p.modifyDeadlines(ctx, append(ackIDs, p.exactAcker.ackIDs()...), 0) // otherwise their leases run out
	}
}

// receive takes in a StreamingPullResponse or a PullResponse, and returns how many messages it had.
func (p *puller) receive(st *stream, response []byte) (count int, err error) {
	d := &delivery{stream: st, receivedAt: time.Now()}
	largest := 0
	fields := rawproto.Fields(response)
	for fields.Next() {
		switch fields.Number {
		case 1: // received_messages
			// A copy, since one slow message would otherwise keep the whole response alive.
			m, err := p.decodeReceived(bytes.Clone(fields.Bytes))
			if err != nil {
				return 0, err
			}
			d.messages, largest = append(d.messages, m), max(largest, m.size)
		case 4: // subscription_properties
			p.readProperties(st, fields.Bytes)
		}
	}
	if fields.Malformed() {
		return 0, errors.New("the response is not valid protobuf")
	}
	count = len(d.messages)
	if count > 0 {
		p.pipeline.mu.Lock()
		defer p.pipeline.mu.Unlock()
		p.largestMessage, st.largest = max(p.largestMessage, largest), largest
		p.pipeline.admit(d)
		p.growIfNeeded(d)
	}
	return count, nil
}

func (p *puller) decodeReceived(received []byte) (*inbound, error) {
	var ackID, message []byte
	for fields := rawproto.Fields(received); fields.Next(); {
		switch fields.Number {
		case 1:
			ackID = fields.Bytes
		case 2:
			message = fields.Bytes
		}
	}
	m, err := p.pipeline.decode(message)
	m.ackID = ackID
	return m, err
}

func (p *puller) readProperties(st *stream, properties []byte) {
	var exactlyOnce, ordered bool
	for fields := rawproto.Fields(properties); fields.Next(); {
		exactlyOnce = exactlyOnce || fields.Number == 1 && fields.Varint != 0
		ordered = ordered || fields.Number == 2 && fields.Varint != 0
	}
	p.subscription.exactlyOnce.Store(exactlyOnce)
	if !st.sawProperties && !ordered && p.route.Config.Ordering != mapping.OrderNone {
		p.subscription.problems.Set("ordering", route.UnorderedProblem(p.link.Subscription))
	}
	st.sawProperties = true
}

func (p *puller) unsettledAckIDs() (ackIDs [][]byte) {
	for d := range p.pipeline.deliveries {
		for _, m := range d.messages {
			if m != nil {
				ackIDs = append(ackIDs, m.ackID)
			}
		}
	}
	return ackIDs
}
