package topubsub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// stateInterval is how often a partition that waits for the operator looks for an order.
const stateInterval = time.Second

// keepInStep keeps the started partitions and the state topic in step. It is a loop of its own,
// so that one partition that cannot start does not keep the others from a skip.
func (m *membership) keepInStep() {
	for retry.Sleep(m.ctx, stateInterval) {
		ctx, cancel := context.WithTimeout(m.ctx, route.StartTimeout)
		m.followSkips(ctx)
		m.remember(ctx, m.filter((*partition).unremembered))
		m.anchor(ctx, m.filter((*partition).unanchored))
		cancel()
	}
}

// followSkips looks in the state topic for orders to skip.
func (m *membership) followSkips(ctx context.Context) {
	stuck := m.filter(func(p *partition) bool { return p.state == probing || !p.state.reads() && p.stall.skippable })
	if len(stuck) == 0 || m.services.SyncState(ctx) != nil {
		return
	}
	for _, p := range stuck {
		order, found, _ := state.Skips.Get(m.services.State, p.stateName())
		m.publisher.mu.Lock()
		p.skip = nil
		if found && order.TopicID == state.TopicID(p.id.TopicID) && order.Time.After(p.lastSkip) {
			p.skip = &order
			p.applySkip()
		}
		m.publisher.mu.Unlock()
	}
}

// applySkip carries out the operator's order, if there is one and the partition has halted where it says.
func (p *partition) applySkip() {
	order := p.skip
	if order == nil || !p.state.accepts(skipped) || !p.stall.skippable {
		return
	}
	// Kafka deletes a group's offset with the topic, so the command may have seen none.
	if order.From != p.ledger.position.Offset && (order.From >= 0 || !p.note.Recreated) {
		return
	}
	p.route.Log.Warn("skipping as ordered", zap.String("where", p.where), zap.Int64("from", order.From), zap.Int64("to", order.To))
	if order.To < order.From || p.note.CutBackTo != nil {
		p.ledger.settled, p.highest = nil, nothingRead
	}
	p.revise(p.note.Skipped(order.From, order.To), true)
	p.ledger.position = fetch.Position{Offset: order.To, Epoch: -1}
	p.skip, p.lastSkip, p.peeked, p.committed = nil, order.Time, false, -1
	p.rewind()
	p.readOn(skipped)
}

func (p *partition) skipCommand(to int64) string {
	command := "topicferry skip --route " + terminal.ShellWord(p.route.Config.Name)
	if p.route.Config.Kafka.Topic == "" {
		command += " --topic " + p.id.Topic
	}
	return fmt.Sprintf("%s --partition %d --to %d", command, p.id.Number, to)
}

// unremembered reports a committed note that the state topic does not have yet.
func (p *partition) unremembered() bool { return p.revisions.remembered < p.revisions.committed }

// remember writes partitions' positions to the state topic, and retires the orders that they have obeyed.
func (m *membership) remember(ctx context.Context, partitions []*partition) {
	sources, obeyed, revisions := map[string]state.Position{}, map[string]state.Skip{}, map[*partition]int{}
	m.publisher.mu.Lock()
	for _, p := range partitions {
		if p.unpositioned() {
			continue
		}
		revisions[p] = p.revisions.latest
		standing := p.standing()
		standing.Note.Checkpoints = nil // they are bulky, and only ever a saving
		sources[p.stateName()] = standing.Position()
		if order, found, _ := state.Skips.Get(m.services.State, p.stateName()); found && order.TopicID != "" && order.Time.Equal(p.lastSkip) {
			obeyed[p.stateName()] = state.Skip{}
		}
	}
	m.publisher.mu.Unlock()
	err := errors.Join(state.Positions.Put(ctx, m.services.State, sources), state.Skips.Put(ctx, m.services.State, obeyed))
	if err != nil && !errors.Is(err, state.ErrUnusable) {
		m.services.Log.Warn("cannot write the state topic", zap.String("where", m.services.Config.Kafka.StateTopic), zap.Error(err))
		return
	}
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for p, revision := range revisions {
		p.revisions.remembered = max(p.revisions.remembered, revision)
	}
}
