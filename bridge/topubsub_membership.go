package bridge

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
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	commitInterval = time.Second
	// After a drain, the last commit, the note in the state topic and the goodbye get this long each.
	commitTimeout   = 5 * time.Second
	farewellTimeout = 2 * time.Second
)

// A membership is this replica's part in one consumer group: it takes partitions up,
// commits what they have settled, and gives them back drained.
type membership struct {
	bridge       *Bridge
	publisher    *publisher
	outlet       *outlet
	name         string
	owner        string // prefixes its problems
	member       *group.Member
	callOptions  []grpc.CallOption
	destinations map[string]*destination // by Kafka topic
	ctx          context.Context
	news         chan struct{}
	leave        context.CancelCauseFunc // ends ctx
	// committing keeps a periodic commit from overtaking a partition's last.
	committing sync.Mutex

	// The publisher's lock guards the rest.
	partitions map[fetch.Partition]*partition
	// pending were assigned and have no starting point yet. The number tells one assignment from the next.
	pending     map[fetch.Partition]int
	assignments int
}

func runMembership(ctx context.Context, b *Bridge, r *route, links []link) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	m := &membership{
		bridge: b, publisher: b.publisher, outlet: b.publisher.outlets[r], name: links[0].Group, owner: "group " + links[0].Group + " ",
		ctx: ctx, leave: leave, news: make(chan struct{}, 1), destinations: map[string]*destination{},
		partitions: map[fetch.Partition]*partition{}, pending: map[fetch.Partition]int{},
	}
	for _, l := range links {
		m.destinations[l.KafkaTopic] = newDestination(l, m.outlet)
	}
	kafka := b.config.Kafka
	m.member = group.New(group.Config{
		Group: m.name, Topics: slices.Collect(maps.Keys(m.destinations)), InstanceID: kafka.InstanceID,
		SessionTimeout: kafka.SessionTimeout, RebalanceTimeout: kafka.SessionTimeout + 2*(b.config.DrainTimeout+commitTimeout),
	})
	m.callOptions = publishOptions(b.config.PubSub, m.member)
	defer r.enlist(m)()
	defer r.problems.forget(m.owner)
	if err := m.member.Join(b.kafka, m); err != nil {
		r.problems.set(m.owner+"join", health.Problem{State: health.Held, Where: m.name, Cause: err.Error(), Cure: "Correct the kafka settings, and restart."})
		<-ctx.Done()
		return
	}
	var helpers sync.WaitGroup
	for topic, d := range m.destinations {
		helpers.Go(func() { d.watch(ctx, m.owner+topic+" ") })
	}
	helpers.Go(m.keepCommitting)
	helpers.Go(m.keepPositioning)
	helpers.Go(m.keepTending)
	helpers.Go(m.keepMeasuring)
	<-ctx.Done()
	m.giveBack(func(fetch.Partition) bool { return true })
	helpers.Wait()
	leaving, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	m.member.Leave(leaving, errors.Is(context.Cause(ctx), errReplaced))
}

// Assigned implements group.Handler.
func (m *membership) Assigned(assigned map[string][]int32) {
	m.outlet.problems.clear(m.owner + "join")
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	m.assignments++
	for topic, numbers := range assigned {
		for _, number := range numbers {
			if d := m.destinations[topic]; d != nil {
				m.pending[fetch.Partition{Topic: topic, TopicID: d.topicID, Number: number}] = m.assignments
			}
		}
	}
	if len(m.pending) == 0 {
		m.outlet.markStarted()
	}
	select {
	case m.news <- struct{}{}:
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
	m.outlet.problems.set(m.owner+"join", kafkaProblem(err, m.name, "stay in the consumer group"))
}

// Renewed implements group.Handler.
func (m *membership) Renewed() {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, p := range m.partitions {
		if !p.leased {
			p.leased, p.parks = true, 0
			p.unpark()
			m.bridge.fetcher.Wake()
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

func (m *membership) giveBack(chosen func(fetch.Partition) bool) {
	partitions := m.pick(chosen)
	if len(partitions) == 0 {
		return
	}
	m.drain(partitions)
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	err := m.commit(ctx)
	// A rebalance that is under way refuses commits for a moment.
	for worthRetrying(err) && retry.Sleep(ctx, 50*time.Millisecond) {
		err = m.commit(ctx)
	}
	m.release(partitions)
	ctx, cancel = context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	m.remember(ctx, partitions)
}

func worthRetrying(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) ||
		err != nil && kafkaProblem(err, "", "").State == health.Retrying && !errors.Is(err, kerr.UnknownMemberID) && !errors.Is(err, errContradicted)
}

func (m *membership) drain(partitions []*partition) {
	var drains []<-chan struct{}
	m.publisher.mu.Lock()
	for _, p := range partitions {
		drains = append(drains, p.beginDrain())
	}
	m.publisher.dispatch()
	m.publisher.mu.Unlock()
	deadline := time.After(m.bridge.config.DrainTimeout)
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
			m.outlet.log.Warn("gave up a partition before it had drained", zap.String("where", p.where), zap.Int64("may_repeat", repeats))
		}
	}
	m.publisher.mu.Unlock()
	m.bridge.fetcher.Remove(readers)
}

func (m *membership) keepCommitting() {
	for failures := 0; retry.Sleep(m.ctx, commitInterval); {
		// A stop must not cut this commit off: it could still land, after the last one.
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		err := m.commit(ctx)
		cancel()
		failures++
		if err == nil {
			failures = 0
			m.outlet.problems.clear(m.owner + "commit")
		} else if failures > 2 && m.ctx.Err() == nil {
			m.outlet.problems.set(m.owner+"commit", kafkaProblem(err, m.name, "commit offsets"))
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
			if !p.unpositioned && (position.Offset != p.committed || p.revisions.committed < p.revisions.latest) {
				settled[p], awaited = snapshot{position.Offset, p.revisions.latest}, awaited || p.awaitsCommit()
				offsets = append(offsets, group.Offset{Partition: id, Position: position, Metadata: p.note.Metadata()})
			}
		}
		return offsets
	})
	if err == nil && awaited {
		// Of two configs that start at once, at least one now sees the other's terms.
		_, err = m.fetchCommits(ctx)
	}
	if err != nil {
		m.outlet.count(func(c *counts) { c.ackFailures++ })
		return err
	}
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for p, then := range settled {
		p.committed, p.revisions.committed = then.offset, then.revision
	}
	if awaited {
		m.bridge.fetcher.Wake()
	}
	return nil
}

func (m *membership) addProgress(total *progress) {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, p := range m.partitions {
		p.addProgress(total)
	}
}
