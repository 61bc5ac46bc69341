package bridge

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
)

// tendInterval is how often a partition that waits for the operator looks for an order.
const tendInterval = time.Second

// keepTending looks after the partitions that have started, whatever keeps the others from starting.
func (m *membership) keepTending() {
	for retry.Sleep(m.ctx, tendInterval) {
		ctx, cancel := context.WithTimeout(m.ctx, positionTimeout)
		m.followOrders(ctx)
		m.remember(ctx, m.filter((*partition).unremembered))
		m.ground(ctx, m.filter((*partition).ungrounded))
		cancel()
	}
}

// followOrders looks in the state topic for orders to skip.
func (m *membership) followOrders(ctx context.Context) {
	stuck := m.filter(func(p *partition) bool { return p.probing || p.stall != nil && p.stall.skippable })
	if len(stuck) == 0 || m.bridge.syncState(ctx) != nil {
		return
	}
	for _, p := range stuck {
		order, found, _ := state.Skips.Get(m.bridge.state, p.stateName())
		m.publisher.mu.Lock()
		p.skip = nil
		if found && order.TopicID == state.TopicID(p.id.TopicID) && order.Time.After(p.obeyed) {
			p.skip = &order
			p.applySkip()
		}
		m.publisher.mu.Unlock()
	}
}

// unremembered reports a committed note that the state topic does not have yet.
func (p *partition) unremembered() bool { return p.revisions.remembered < p.revisions.committed }

// remember writes partitions' positions to the state topic, and retires the orders that they have obeyed.
func (m *membership) remember(ctx context.Context, partitions []*partition) {
	sources, obeyed, revisions := map[string]state.Source{}, map[string]state.Skip{}, map[*partition]int{}
	m.publisher.mu.Lock()
	for _, p := range partitions {
		if p.unpositioned {
			continue
		}
		revisions[p] = p.revisions.latest
		standing := p.standing()
		standing.Note.Checkpoints = nil // they are bulky, and only ever a saving
		sources[p.stateName()] = standing.Source()
		if order, found, _ := state.Skips.Get(m.bridge.state, p.stateName()); found && order.TopicID != "" && order.Time.Equal(p.obeyed) {
			obeyed[p.stateName()] = state.Skip{}
		}
	}
	m.publisher.mu.Unlock()
	err := errors.Join(state.Sources.Put(ctx, m.bridge.state, sources), state.Skips.Put(ctx, m.bridge.state, obeyed))
	if err != nil && !errors.Is(err, state.ErrUnusable) {
		m.outlet.log.Warn("cannot write the state topic", zap.String("where", m.bridge.config.Kafka.StateTopic), zap.Error(err))
		return
	}
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for p, revision := range revisions {
		p.revisions.remembered = max(p.revisions.remembered, revision)
	}
}
