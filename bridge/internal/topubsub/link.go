package topubsub

import (
	"context"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/group"
)

// A link is one Kafka topic's part in a membership. What fails for one link stops no other.
type link struct {
	*destination
	routeQueue *routeQueue
	// problems are those of joining, starting and committing, and lagProblems what keepMeasuring finds.
	problems, lagProblems *route.Problems
	// stop ends what start began.
	stop func()

	// The publisher's lock guards the rest.
	partitions []*partition
	// ousted says that another config has taken the link over, and leaving that it takes up no more partitions.
	ousted, leaving bool
}

func (l *link) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	l.watch(ctx)
	unregister := l.route.Register(l)
	l.stop = func() {
		cancel()
		unregister()
		l.problems.Close()
		l.lagProblems.Close()
	}
}

// AddProgress implements route.Worker.
func (l *link) AddProgress(total *route.Progress) {
	l.publisher.mu.Lock()
	defer l.publisher.mu.Unlock()
	for _, p := range l.partitions {
		p.addProgress(total)
	}
}

// A streak counts each link's failures in a row at one task, and reports them from the third on.
type streak struct {
	// name is that of the problem, and action completes "cannot ...".
	name, action string
	failures     map[*link]int
}

// record takes in one attempt. A link that it did not fail for has recovered.
func (s *streak) record(m *membership, failed map[*link]error) {
	for l := range s.failures {
		if failed[l] == nil {
			l.problems.Clear(s.name)
		}
	}
	failures := make(map[*link]int, len(failed))
	for l, err := range failed {
		failures[l] = s.failures[l] + 1
		if failures[l] > 2 && m.ctx.Err() == nil {
			l.problems.Set(s.name, route.KafkaProblem(err, m.name, s.action))
		}
	}
	s.failures = failures
}

func (m *membership) add(links []route.Link) (added []*link) {
	for _, l := range links {
		added = append(added, &link{
			destination: newDestination(m.publisher, l.Owner, l.Link), routeQueue: m.publisher.queueOf(l.Owner),
			problems: l.Owner.NewProblems(), lagProblems: l.Owner.NewProblems(),
		})
	}
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, l := range added {
		m.links[l.KafkaTopic] = l
	}
	return added
}

// remove ends links whose partitions have been given back.
func (m *membership) remove(links []*link) {
	m.publisher.mu.Lock()
	for _, l := range links {
		delete(m.links, l.KafkaTopic)
	}
	m.publisher.mu.Unlock()
	for _, l := range links {
		l.stop()
	}
}

func (m *membership) allLinks() (links []*link) {
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	for _, l := range m.links {
		links = append(links, l)
	}
	return links
}

func (m *membership) subscribe() {
	topics := group.Subscription{}
	for _, l := range m.allLinks() {
		topics[l.KafkaTopic] = l.Partitions
	}
	m.member.Subscribe(topics)
}

// oust asks the group's owner to end a link that another config has taken over. The next review then says why.
func (m *membership) oust(l *link) {
	m.publisher.mu.Lock()
	l.ousted = true
	m.publisher.mu.Unlock()
	select {
	case m.ousted <- struct{}{}:
	default:
	}
}
