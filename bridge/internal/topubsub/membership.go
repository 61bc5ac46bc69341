package topubsub

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/retry"
)

// A membership is this replica's part in one consumer group: it takes partitions up,
// commits what they have settled, and gives them back drained.
type membership struct {
	services     *route.Services
	publisher    *Publisher
	route        *route.Route
	routeQueue   *routeQueue
	name         string
	problems     *route.Problems
	member       *group.Member
	lease        lease // the member's
	callOptions  []grpc.CallOption
	destinations map[string]*destination // by Kafka topic
	ctx          context.Context
	leave        context.CancelCauseFunc // ends ctx
	// assigned wakes keepPositioning.
	assigned chan struct{}
	// committing keeps a periodic commit from overtaking a partition's last.
	committing sync.Mutex

	// The publisher's lock guards the rest.
	partitions map[fetch.Partition]*partition
	// pending were assigned and have no starting point yet. The number tells one assignment from the next.
	pending     map[fetch.Partition]int
	assignments int
}

// A lease says whether the group's assignment can still be trusted.
type lease interface{ Leased(now time.Time) bool }

func (p *Publisher) newMembership(ctx context.Context, r *route.Route, links []env.Link, lease lease) *membership {
	m := &membership{
		services: p.services, publisher: p, route: r, routeQueue: p.queueOf(r), name: links[0].Group, problems: r.NewProblems(),
		lease: lease, callOptions: publishOptions(p.services.Config.PubSub, lease), assigned: make(chan struct{}, 1),
		destinations: map[string]*destination{}, partitions: map[fetch.Partition]*partition{}, pending: map[fetch.Partition]int{},
	}
	m.ctx, m.leave = context.WithCancelCause(ctx)
	for _, l := range links {
		m.destinations[l.KafkaTopic] = newDestination(p, r, l)
	}
	return m
}

// Run copies the links, which share one consumer group, until ctx ends or another config takes them over.
// It then drains, commits and leaves the group.
func (p *Publisher) Run(ctx context.Context, r *route.Route, links []env.Link) {
	cfg, topics := p.services.Config, make([]string, len(links))
	for i, l := range links {
		topics[i] = l.KafkaTopic
	}
	member := group.New(group.Config{
		Group: links[0].Group, Topics: topics, InstanceID: cfg.Kafka.InstanceID, SessionTimeout: cfg.Kafka.SessionTimeout,
		RebalanceTimeout: cfg.Kafka.SessionTimeout + 2*(cfg.DrainTimeout+route.SettleTimeout),
	})
	m := p.newMembership(ctx, r, links, member)
	m.member, ctx = member, m.ctx
	defer m.leave(nil)
	defer r.Register(m)()
	defer m.problems.Close()
	if err := member.Join(p.services.Kafka, m); err != nil {
		m.problems.Set("join", health.Problem{State: health.Held, Where: m.name, Cause: err.Error(), Cure: "Correct the kafka settings, and restart."})
		<-ctx.Done()
		return
	}
	var helpers sync.WaitGroup
	for _, d := range m.destinations {
		helpers.Go(func() { d.watch(ctx) })
	}
	helpers.Go(m.keepCommitting)
	helpers.Go(m.keepPositioning)
	helpers.Go(m.keepInStep)
	helpers.Go(m.keepMeasuring)
	<-ctx.Done()
	m.giveBack(func(fetch.Partition) bool { return true })
	helpers.Wait()
	leaving, cancel := context.WithTimeout(context.Background(), route.LeaveTimeout)
	defer cancel()
	m.member.Leave(leaving, errors.Is(context.Cause(ctx), route.ErrReplaced))
}

// Assigned implements group.Handler.
func (m *membership) Assigned(assigned map[string][]int32) {
	m.problems.Clear("join")
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	m.assignments++
	for topic, numbers := range assigned {
		for _, number := range numbers {
			if d := m.destinations[topic]; d != nil {
				m.pending[fetch.Partition{Topic: topic, TopicID: d.TopicID, Number: number}] = m.assignments
			}
		}
	}
	if len(m.pending) == 0 {
		m.route.MarkStarted()
	}
	select {
	case m.assigned <- struct{}{}:
	default:
	}
}

// Revoked implements group.Handler.
func (m *membership) Revoked(revoked map[string][]int32) {
	m.giveBack(func(id fetch.Partition) bool { return slices.Contains(revoked[id.Topic], id.Number) })
}

// Lost implements group.Handler.
func (m *membership) Lost() {
	m.release(m.pick(func(fetch.Partition) bool { return true }))
}

// Failed implements group.Handler.
func (m *membership) Failed(err error) {
	m.problems.Set("join", route.KafkaProblem(err, m.name, "stay in the consumer group"))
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
	maps.DeleteFunc(m.pending, func(id fetch.Partition, _ int) bool { return chosen(id) })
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
	ctx, cancel := context.WithTimeout(context.Background(), route.SettleTimeout)
	defer cancel()
	err := m.commit(ctx)
	// A rebalance that is under way refuses commits for a moment.
	for worthRetrying(err) && retry.Sleep(ctx, 50*time.Millisecond) {
		err = m.commit(ctx)
	}
	m.release(partitions)
	ctx, cancel = context.WithTimeout(context.Background(), route.LeaveTimeout)
	defer cancel()
	m.remember(ctx, partitions)
}

func worthRetrying(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) ||
		err != nil && route.KafkaProblem(err, "", "").State == health.Retrying && !errors.Is(err, kerr.UnknownMemberID) && !errors.Is(err, errContradicted)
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
		}
		if repeats := p.close(); repeats > 0 {
			m.route.Log.Warn("gave up a partition before it had drained", zap.String("where", p.where), zap.Int64("may_repeat", repeats))
		}
	}
	m.publisher.mu.Unlock()
	m.publisher.fetcher.Remove(readers)
}

func (m *membership) keepCommitting() {
	for failures := 0; retry.Sleep(m.ctx, group.CommitInterval); {
		// A stop must not cut this commit off: it could still land, after the last one.
		ctx, cancel := context.WithTimeout(context.Background(), route.SettleTimeout)
		err := m.commit(ctx)
		cancel()
		failures++
		if err == nil {
			failures = 0
			m.problems.Clear("commit")
		} else if failures > 2 && m.ctx.Err() == nil {
			m.problems.Set("commit", route.KafkaProblem(err, m.name, "commit offsets"))
		}
	}
}

func (m *membership) commit(ctx context.Context) error {
	m.committing.Lock()
	defer m.committing.Unlock()
	type snapshot struct {
		offset   int64
		revision int
	}
	settled, awaited := map[*partition]snapshot{}, false
	err := m.member.Commit(ctx, func() (offsets []group.Offset) {
		m.publisher.mu.Lock()
		defer m.publisher.mu.Unlock()
		for id, p := range m.partitions {
			position := p.ledger.settledUpTo()
			if !p.unpositioned() && (position.Offset != p.committed || p.revisions.committed < p.revisions.latest) {
				settled[p], awaited = snapshot{position.Offset, p.revisions.latest}, awaited || p.awaitsCommit()
				offsets = append(offsets, group.Offset{Partition: id, Position: position, Metadata: p.note.Metadata()})
			}
		}
		return offsets
	})
	if err == nil && awaited {
		// Each replica commits its note and then reads the group's. So of two configs that start at once, at least one sees the other.
		_, err = m.fetchCommits(ctx)
	}
	if err != nil {
		m.route.CountAckFailure()
		return err
	}
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for p, then := range settled {
		p.committed, p.revisions.committed = then.offset, then.revision
	}
	if awaited {
		m.publisher.wake()
	}
	return nil
}

func (m *membership) AddProgress(total *route.Progress) {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, p := range m.partitions {
		p.addProgress(total)
	}
}
