package topubsub

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/group"
)

// A Group runs the links that share one consumer group, which may be of many routes. Links come and go
// while the others run on. It is in the group for as long as it has any. Its methods are for one goroutine.
type Group struct {
	ctx       context.Context
	publisher *Publisher
	name      string
	ousted    chan struct{}
	// membership is nil while there is no link.
	membership *membership
}

// NewGroup returns a group without links. Once ctx ends, it drains, commits and leaves.
func (p *Publisher) NewGroup(ctx context.Context, name string) *Group {
	return &Group{ctx: ctx, publisher: p, name: name, ousted: make(chan struct{}, 1)}
}

// Add starts links. The group must have none for their Kafka topics.
func (g *Group) Add(links []route.Link) {
	if len(links) == 0 {
		return
	}
	first := g.membership == nil
	if first {
		s := g.publisher.services
		cfg := s.Config
		member := group.New(group.Config{
			Group: g.name, InstanceID: cfg.Kafka.InstanceID, Cluster: s.Cluster, Dialer: s.Kafka, SessionTimeout: cfg.Kafka.SessionTimeout,
			RebalanceTimeout: cfg.Kafka.SessionTimeout + 2*(cfg.DrainTimeout+route.SettleTimeout),
		})
		g.membership = g.publisher.newMembership(g.ctx, g.name, member)
		g.membership.member, g.membership.ousted = member, g.ousted
	}
	m := g.membership
	for _, l := range m.add(links) {
		l.start(m.ctx)
	}
	m.subscribe()
	if first {
		m.member.Join(m)
		m.running.Go(m.run)
	}
}

// Keep drains and commits the links that fail a test, and those that another config has taken over.
// It returns the Kafka topics of those that go on. The test runs under the publisher's lock.
func (g *Group) Keep(wanted func(route.Link) bool) (kept map[string]bool) {
	m := g.membership
	if m == nil {
		return nil
	}
	kept = map[string]bool{}
	var leaving []*link
	m.publisher.mu.Lock()
	for topic, l := range m.links {
		if !l.ousted && wanted(route.Link{Link: l.Link, Owner: l.route}) {
			kept[topic] = true
		} else {
			l.leaving, leaving = true, append(leaving, l)
		}
	}
	m.publisher.mu.Unlock()
	if len(kept) == 0 {
		m.leave(route.ErrReplaced)
		g.Wait()
	} else if len(leaving) > 0 {
		m.giveBack(func(id fetch.Partition) bool { return !kept[id.Topic] })
		m.remove(leaving)
		m.subscribe()
	}
	return kept
}

// Ousted says that Keep has a link to end, because another config has taken it over.
func (g *Group) Ousted() <-chan struct{} { return g.ousted }

// Wait returns once the group has been left. Its context must have ended.
func (g *Group) Wait() {
	if m := g.membership; m != nil {
		m.running.Wait()
		m.remove(slices.Collect(maps.Values(m.links)))
		g.membership = nil
	}
}

// run keeps the membership's partitions going until its context ends. It then drains, commits and leaves the group.
func (m *membership) run() {
	var helpers sync.WaitGroup
	helpers.Go(m.keepCommitting)
	helpers.Go(m.keepPositioning)
	helpers.Go(m.keepInStep)
	helpers.Go(m.keepMeasuring)
	<-m.ctx.Done()
	m.giveBack(func(fetch.Partition) bool { return true })
	helpers.Wait()
	leaving, cancel := context.WithTimeout(context.Background(), route.LeaveTimeout)
	defer cancel()
	m.member.Leave(leaving, errors.Is(context.Cause(m.ctx), route.ErrReplaced))
}
