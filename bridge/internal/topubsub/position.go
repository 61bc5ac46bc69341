package topubsub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/continuity"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

// keepPositioning starts assigned partitions at the right offset.
func (m *membership) keepPositioning() {
	starts := streak{name: "start", action: "find where to start"}
	for {
		ctx, cancel := context.WithTimeout(m.ctx, route.StartTimeout)
		failed := m.startPending(ctx)
		cancel()
		starts.record(m, failed)
		wait := route.StartTimeout
		for l, err := range failed {
			wait = min(wait, l.route.Backoff.Delay(starts.failures[l]))
			if errors.Is(err, fetch.ErrNoLeader) { // the group may know of a new partition before our view of the cluster does
				m.services.Topology.Refresh()
			}
		}
		var again <-chan time.Time
		if len(failed) > 0 {
			again = time.After(wait)
		}
		select {
		case <-m.ctx.Done():
			return
		case <-m.assigned:
		case <-again:
		}
	}
}

// offsets is what Kafka knows about where a group's partitions could start.
type offsets struct {
	committed kadm.OffsetResponses
	extents   map[string][]kafka.Extent
	// stateErrs say, by topic, why the state topic could not be read, if it exists.
	stateErrs map[string]error
	// firstCounts is how many partitions each topic had when the link first read it.
	firstCounts map[string]int
}

// A startingPoint is what is remembered of a partition that is about to start.
type startingPoint struct {
	note.Recalled
	// verdict says whether the topic is still the same one, where neither an ID nor the group's offset tells.
	verdict fetch.Verdict
}

// startPending returns an error for each link that has a partition left to start.
func (m *membership) startPending(ctx context.Context) (failed map[*link]error) {
	m.publisher.mu.Lock()
	pending := maps.Clone(m.pending)
	m.publisher.mu.Unlock()
	if len(pending) == 0 {
		return nil
	}
	links := map[*link]bool{}
	for _, a := range pending {
		links[a.link] = true
	}
	known, lookUpErr := m.lookUpOffsets(ctx, slices.Collect(maps.Keys(links)))
	failed = map[*link]error{}
	var started []*partition
	for id, a := range pending {
		if lookUpErr != nil {
			failed[a.link] = lookUpErr
			continue
		}
		p, err := m.start(ctx, id, a, known)
		if err != nil {
			failed[a.link] = err
		} else if p != nil {
			started = append(started, p)
		}
	}
	if len(started) == 0 {
		return failed
	}
	if err := m.beginReading(ctx, started); err != nil {
		for _, p := range started {
			failed[p.link] = err
		}
	}
	return failed
}

func (m *membership) beginReading(ctx context.Context, started []*partition) error {
	anchoring, cancel := context.WithTimeout(ctx, route.StartTimeout/5)
	defer cancel()
	m.anchor(anchoring, started)
	// Until a start at the end is committed, a crash would move it. The next commit tries again, and reports.
	m.commit(ctx)

	readers := map[fetch.Partition]fetch.Reader{}
	for _, p := range started {
		readers[p.id] = p
	}
	err := m.publisher.fetcher.Add(readers)
	m.publisher.mu.Lock()
	maps.DeleteFunc(readers, func(id fetch.Partition, r fetch.Reader) bool { return fetch.Reader(m.partitions[id]) == r })
	m.publisher.mu.Unlock()
	m.publisher.fetcher.Remove(readers) // those revoked meanwhile
	for _, p := range started {
		p.route.MarkStarted()
	}
	m.remember(ctx, m.filter((*partition).unremembered))
	return err
}

// start returns nil for a partition whose assignment has been called off.
func (m *membership) start(ctx context.Context, id fetch.Partition, a assignment, known offsets) (*partition, error) {
	from, err := m.recall(ctx, id, known)
	m.publisher.mu.Lock()
	defer m.publisher.mu.Unlock()
	if m.pending[id] != a || a.link.ousted || m.ctx.Err() != nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	p := m.newPartition(a.link, id)
	if err := p.position(from, known); err != nil {
		p.cancel()
		return nil, err
	}
	delete(m.pending, id)
	m.partitions[id], a.link.partitions = p, append(a.link.partitions, p)
	return p, nil
}

func (m *membership) lookUpOffsets(ctx context.Context, links []*link) (known offsets, err error) {
	known.committed, err = m.fetchCommits(ctx, links)
	if err != nil {
		return known, err
	}
	listing, cancel := context.WithTimeout(ctx, route.StartTimeout/5)
	defer cancel()
	known.extents = m.measure(listing, links)

	syncErr := m.services.SyncState(ctx)
	known.stateErrs, known.firstCounts = map[string]error{}, map[string]int{}
	for _, ofRoute := range lists.Group(links, func(l *link) *route.Route { return l.route }) {
		firstTopics, err := ofRoute[0].route.TopicsAtStart, syncErr
		if err == nil && ofRoute[0].route.StartsPatternAtLatest() {
			firstTopics, err = m.services.FirstTopics(ctx, ofRoute[0].route)
		}
		for _, l := range ofRoute {
			// A replica that was out of its group for a while may have been taken for stopped.
			// If the link was retired meanwhile, its group has lost its offsets, and would start over.
			retired, _ := m.services.Retired(l.Link.Link) // the supervisor reports the error
			if retired || err == nil && continuity.Superseded(l.Link.Link, m.services.State) {
				m.oust(l)
			}
			known.stateErrs[l.KafkaTopic] = err
			if slices.Contains(firstTopics, l.KafkaTopic) {
				known.firstCounts[l.KafkaTopic] = m.firstCount(l.destination, known.committed)
			}
		}
	}
	return known, nil
}

// measure asks for the extents of whole topics. They fail by partition, so one without a leader does not hold up the rest.
func (m *membership) measure(ctx context.Context, links []*link) map[string][]kafka.Extent {
	counts := map[string]int{}
	for _, l := range links {
		counts[l.KafkaTopic] = int(l.Partitions)
	}
	return kafka.Extents(ctx, m.services.Cluster, counts)
}

// firstCount is how many partitions the topic had when the link first read it.
// Only those start at the latest offset: in a later one, every record is new.
func (m *membership) firstCount(d *destination, commits kadm.OffsetResponses) int {
	count := int(d.Partitions)
	for number := range d.Partitions {
		then, _ := note.Recall(commits, m.services.State, m.name, d.KafkaTopic, number) // recall reports the error
		if then.Note.Version > 0 || then.Kept {
			count = min(count, then.Note.Partitions)
		}
	}
	return count
}

func (m *membership) recall(ctx context.Context, id fetch.Partition, known offsets) (from startingPoint, err error) {
	from.verdict = fetch.Unknown
	from.Recalled, err = note.Recall(known.committed, m.services.State, m.name, id.Topic, id.Number)
	if !from.Kept && from.In(state.TopicID(id.TopicID)) {
		return from, nil
	}
	if err = errors.Join(err, known.stateErrs[id.Topic]); err != nil || !from.doubtful() {
		return from, err
	}
	// The last record says most: a topic that is filled again can well begin as it did before.
	for _, anchor := range []note.Anchor{from.Note.Last, from.Note.Anchor} {
		from.verdict, err = m.publisher.fetcher.Check(ctx, id, fetch.Anchor(anchor))
		if err != nil || from.verdict != fetch.Unknown {
			return from, err
		}
	}
	// A log that holds nothing before the offset has nothing to jump over, whichever topic's it is.
	if log := extentOf(known.extents, id); log.Err == nil && from.Offset <= log.Start && from.Note.Version > 0 {
		from.verdict = fetch.Same
	}
	return from, nil
}

// doubtful reports a lost offset of a topic without an ID. Kafka deletes offsets with their topic, but also after an idle week.
func (b startingPoint) doubtful() bool { return b.Expired && b.Note.TopicID == state.NoTopicID }

func (m *membership) newPartition(l *link, id fetch.Partition) *partition {
	d := l.destination
	p := &partition{
		publisher: m.publisher, route: l.route, routeQueue: l.routeQueue, destination: d, link: l, membership: m, id: id,
		where: fmt.Sprintf("%s/%d", id.Topic, id.Number), problems: l.route.NewProblems(),
		highest: nothingRead, committed: -1, drainTo: noLimit, leased: m.lease.Leased(time.Now()),
	}
	p.encoder.Store(d.encoder)
	p.ctx, p.cancel = context.WithCancel(pubsub.Routed(context.Background(), "topic", d.PubSubTopic))
	return p
}

// position decides where the partition starts.
func (p *partition) position(from startingPoint, known offsets) error {
	topicID := state.TopicID(p.id.TopicID)
	log := extentOf(known.extents, p.id)
	start, end := log.Start, log.StableEnd
	resumes := from.In(topicID) && (!from.doubtful() || from.verdict == fetch.Same)
	if log.Err != nil && !resumes {
		return log.Err
	}
	noted := note.Note{TopicID: topicID}
	if resumes {
		noted = from.Note.Under(topicID).Since(start)
	}
	noted.Partitions, noted.Terms = known.firstCounts[p.id.Topic], continuity.Terms(p.destination.Link.Link)
	// Two configs that start at once must see each other's terms before either sends a record.
	p.revise(noted, !resumes || from.Kept || noted.Terms != from.Note.Terms)

	p.ledger.position = fetch.Position{Offset: start, Epoch: -1}
	switch {
	case resumes:
		p.resumeAt(from.Recalled)
	case from.Offset >= 0:
		p.haltUnpositioned(from, start)
	case p.route.Config.Kafka.Start == config.Latest && int(p.id.Number) < noted.Partitions:
		p.ledger.position.Offset = end
		p.route.Log.Info("starting at the latest offset", zap.String("where", p.where), zap.Int64("offset", end), zap.Int64("left_out", end-start))
	}
	p.on(positioned) // a partition that awaits a skip ignores this
	p.lag = lag{logStart: start, peekedAt: -1}
	p.lag.stoodAt = p.nextUnread()
	p.sawEnds(end, end, time.Now())
	return nil
}

func (p *partition) resumeAt(from note.Recalled) {
	p.ledger.position = fetch.Position{Offset: from.Offset, Epoch: from.Epoch}
	if from.Expired {
		p.route.Log.Warn("the group's offset has expired or was deleted; going on from the state topic's", zap.String("where", p.where), zap.Int64("offset", from.Offset))
	} else if !from.Kept {
		p.committed = from.Offset
	}
	p.passHarmlessCut()
	if p.note.CutBackTo != nil {
		p.awaitSkip(p.cutProblem())
	}
}

// extentOf allows for a partition that the group has assigned before our view of the cluster shows it.
func extentOf(extents map[string][]kafka.Extent, id fetch.Partition) kafka.Extent {
	if int(id.Number) >= len(extents[id.Topic]) {
		return kafka.Extent{Err: fetch.ErrNoLeader}
	}
	return extents[id.Topic][id.Number]
}

// haltUnpositioned waits for the operator, since the remembered offset belongs, or may belong, to a topic that is gone.
func (p *partition) haltUnpositioned(from startingPoint, start int64) {
	p.ledger.position.Offset = -1
	why := p.recreatedProblem(from.Offset, start)
	if from.doubtful() && from.verdict == fetch.Unknown {
		why.Cause = "the group's offset is gone, and the broker gives topics no IDs, so either the offset expired or " + why.Cause
		if from.Offset > start {
			why.Cure += "\nOr, if it is still the same topic: " + p.skipCommand(from.Offset)
		}
	}
	p.awaitSkip(why)
}

// unpositioned reports that the partition has no offset to commit until the operator gives it one.
func (p *partition) unpositioned() bool { return p.ledger.position.Offset < 0 }

func (p *partition) stateName() string {
	return state.PartitionName(p.membership.name, p.id.Topic, p.id.Number)
}
