package topubsub

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/group"
)

// A membership is this replica's part in one consumer group: it takes partitions up,
// commits what they have settled, and gives them back drained.
type membership struct {
	services    *route.Services
	publisher   *Publisher
	name        string
	member      *group.Member
	lease       lease // the member's
	callOptions []grpc.CallOption
	ctx         context.Context
	leave       context.CancelCauseFunc // ends ctx
	running     sync.WaitGroup
	// assigned wakes keepPositioning, and ousted the owner of the Group.
	assigned, ousted chan struct{}
	// committing keeps a periodic commit from overtaking a partition's last.
	committing sync.Mutex

	// The publisher's lock guards the rest.
	links      map[string]*link // by Kafka topic
	partitions map[fetch.Partition]*partition
	// pending were assigned and have no starting point yet.
	pending map[fetch.Partition]assignment
	rounds  int
}

// An assignment is the link that a partition was assigned to. The round tells it from a later one.
type assignment struct {
	link  *link
	round int
}

// A lease says whether the group's assignment can still be trusted.
type lease interface{ Leased(now time.Time) bool }

func (p *Publisher) newMembership(ctx context.Context, name string, lease lease) *membership {
	m := &membership{
		services: p.services, publisher: p, name: name,
		lease: lease, callOptions: publishOptions(p.services.Config.PubSub, lease), assigned: make(chan struct{}, 1),
		links: map[string]*link{}, partitions: map[fetch.Partition]*partition{}, pending: map[fetch.Partition]assignment{},
	}
	m.ctx, m.leave = context.WithCancelCause(ctx)
	return m
}

// Assigned implements group.Handler.
func (m *membership) Assigned(owned group.Assignment) {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	m.rounds++
	var routes []*route.Route
	for topic, numbers := range owned {
		l := m.links[topic]
		if l == nil || l.leaving {
			continue
		}
		routes = append(routes, l.route)
		for _, number := range numbers {
			id := fetch.Partition{Topic: topic, TopicID: l.TopicID, Number: number}
			if m.partitions[id] == nil && m.pending[id].link == nil {
				m.pending[id] = assignment{l, m.rounds}
			}
		}
	}
	starting := map[*route.Route]bool{}
	for _, a := range m.pending {
		starting[a.link.route] = true
	}
	for _, r := range routes {
		if !starting[r] {
			r.MarkStarted()
		}
	}
	select {
	case m.assigned <- struct{}{}:
	default:
	}
}

// Revoked implements group.Handler.
func (m *membership) Revoked(revoked group.Assignment) {
	m.giveBack(func(id fetch.Partition) bool { return slices.Contains(revoked[id.Topic], id.Number) })
}

// Lost implements group.Handler.
func (m *membership) Lost() {
	m.release(m.pick(func(fetch.Partition) bool { return true }))
}

// Joined implements group.Handler.
func (m *membership) Joined(err error) {
	if errors.Is(err, group.ErrIncomplete) {
		m.services.Topology.Refresh()
	}
	for _, l := range m.allLinks() {
		if err == nil {
			l.problems.Clear("join")
		} else {
			l.problems.Set("join", route.KafkaProblem(err, m.name, "stay in the consumer group"))
		}
	}
}

// Renewed implements group.Handler.
func (m *membership) Renewed() {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, p := range m.partitions {
		if !p.leased {
			p.leased, p.parks = true, 0
			p.probe()
		}
	}
}

// pick returns the chosen partitions, and calls off those that have not started.
func (m *membership) pick(chosen func(fetch.Partition) bool) (picked []*partition) {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	maps.DeleteFunc(m.pending, func(id fetch.Partition, _ assignment) bool { return chosen(id) })
	for id, p := range m.partitions {
		if chosen(id) {
			picked = append(picked, p)
		}
	}
	return picked
}

// filter returns the started partitions that pass a test, which runs under the publisher's lock.
func (m *membership) filter(test func(*partition) bool) (passed []*partition) {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, p := range m.partitions {
		if test(p) {
			passed = append(passed, p)
		}
	}
	return passed
}

// giveBack drains the chosen partitions, commits them for the last time, and closes them.
func (m *membership) giveBack(chosen func(fetch.Partition) bool) {
	partitions := m.pick(chosen)
	if len(partitions) == 0 {
		return
	}
	m.drain(partitions)
	m.commitFinally(partitions)
	m.release(partitions)
	ctx, cancel := context.WithTimeout(context.Background(), route.LeaveTimeout)
	defer cancel()
	m.remember(ctx, partitions)
}

func (m *membership) drain(partitions []*partition) {
	var drains []<-chan struct{}
	m.publisher.mu.Lock()
	for _, p := range partitions {
		drains = append(drains, p.beginDrain())
	}
	m.publisher.dispatch()
	m.publisher.mu.Unlock()
	deadline := time.After(m.services.Config.DrainTimeout)
	for _, drained := range drains {
		select {
		case <-drained:
		case <-deadline:
			return
		}
	}
}

func (m *membership) release(partitions []*partition) {
	readers := map[fetch.Partition]fetch.Reader{}
	m.publisher.mu.Lock()
	for _, p := range partitions {
		readers[p.id] = p
		if m.partitions[p.id] == p {
			delete(m.partitions, p.id)
			p.link.partitions = slices.DeleteFunc(p.link.partitions, func(other *partition) bool { return other == p })
		}
		if repeats := p.close(); repeats > 0 {
			p.route.Log.Warn("gave up a partition before it had drained", zap.String("where", p.where), zap.Int64("may_repeat", repeats))
		}
	}
	m.publisher.mu.Unlock()
	m.publisher.fetcher.Remove(readers)
}
