package cutover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

const bridgePoll = 200 * time.Millisecond

// A topic is a Kafka topic, with where the group and the bridge stand in it.
type topic struct {
	handover.Link
	identifier *handover.Identifier
	partitions []partition
}

type partition struct {
	kafka.Extent
	// committed is the group's offset, or -1. next is the first that it has not consumed.
	committed, next int64
	// published is the bridge's offset.
	published   int64
	checkpoints note.Checkpoints
}

// publishedAfter returns a time before every copy of a record was published, by the bridge's clock, or zero.
// It goes one checkpoint further back than it must. After a crash the bridge publishes records a second time,
// and a seek into the middle of the first copies would put a key's records out of order.
func (p partition) publishedAfter(offset int64) time.Time {
	checkpoint, found := p.checkpoints.Before(offset)
	if !found {
		return time.Time{}
	}
	return p.checkpoints[max(slices.Index(p.checkpoints, checkpoint)-1, 0)].Time
}

func (t *topic) where(number int) string { return fmt.Sprintf("%s/%d", t.KafkaTopic, number) }

func (t *topic) stored() state.HandoverTopic {
	topic := state.HandoverTopic{Name: t.KafkaTopic, ID: state.TopicID(t.TopicID)}
	for _, p := range t.partitions {
		topic.Offsets = append(topic.Offsets, p.next)
	}
	return topic
}

// idleOffsets returns the group's offsets, unless it has members that could still move them.
func (r *run) idleOffsets(ctx context.Context) (kadm.OffsetResponses, error) {
	members, err := r.client.Members(ctx, r.Group)
	if err != nil {
		return nil, err
	}
	if len(members) > 0 {
		return nil, refuse("stop its consumers; one that did not leave cleanly counts until its session times out",
			"group %s has live members (%d), such as %s", r.Group, len(members), members[0])
	}
	return r.client.Commits(ctx, r.Group)
}

func (r *run) locateIn(ctx context.Context, m *move, link handover.Link, offsets kadm.OffsetResponses) (*topic, error) {
	extents, err := r.client.Extents(ctx, link)
	if err != nil {
		return nil, err
	}
	t, uncommitted := &topic{Link: link, identifier: handover.NewIdentifier(link)}, 0
	for number, extent := range extents {
		p := partition{Extent: extent, committed: note.Find(offsets, t.KafkaTopic, int32(number)).Offset}
		p.next = p.committed
		switch {
		case p.committed > p.HighWatermark:
			return nil, refuse("the topic was re-created or cut back, so reset the group's offsets",
				"group %s stands at offset %d of %s, which ends at %d", r.Group, p.committed, t.where(number), p.HighWatermark)
		case p.committed < 0:
			p.next = p.Start
			if p.Start < p.HighWatermark {
				uncommitted++
			}
		}
		t.partitions = append(t.partitions, p)
	}
	if uncommitted > 0 {
		m.notef("the group has no offset in %d of the %d partitions of %s, so all their records count as unconsumed", uncommitted, len(extents), t.KafkaTopic)
	}
	return t, nil
}

// checkGroup fails if the group has members again, or has moved.
func (r *run) checkGroup(ctx context.Context, moves []*move) error {
	offsets, err := r.idleOffsets(ctx)
	if err != nil {
		return err
	}
	for _, m := range moves {
		for _, t := range m.topics {
			for number, p := range t.partitions {
				if now := note.Find(offsets, t.KafkaTopic, int32(number)).Offset; now != p.committed {
					return refuse("keep its consumers stopped", "group %s has moved from offset %d to %d of %s meanwhile", r.Group, p.committed, now, t.where(number))
				}
			}
		}
	}
	return nil
}

// awaitBridge notes where each partition ends now, and waits for the bridge.
func (r *run) awaitBridge(ctx context.Context, m *move) error {
	deadline := time.Now().Add(r.BridgeTimeout)
	for _, t := range m.topics {
		extents, err := r.stableExtents(ctx, t, deadline)
		if err != nil {
			return err
		}
		for number, extent := range extents {
			p := &t.partitions[number]
			p.Extent = extent
			if p.next < p.Start {
				// Nothing in Kafka says what to look for, so nothing is sought past.
				m.horizon = r.beginning()
				m.notef("Kafka has deleted offsets %d to %d of %s unconsumed; the subscriber gets those that Pub/Sub still has", p.next, p.Start-1, t.where(number))
			}
		}
		if t.Route.Publishes() {
			if err := r.awaitPublished(ctx, m, t, deadline); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitPublished waits until the bridge has come far enough in one topic.
func (r *run) awaitPublished(ctx context.Context, m *move, t *topic, deadline time.Time) error {
	var before []partition
	for polls := 0; ; polls++ {
		behind, err := r.bridgeBehind(ctx, t)
		if err != nil || behind == nil {
			return err
		}
		if polls == 0 {
			before = slices.Clone(t.partitions)
		}
		if time.Now().After(deadline) {
			if !r.onlySlow(m, t, before) {
				return behind
			}
			m.horizon, m.bridgeLags = r.beginning(), true
			m.notef("the bridge is behind in %s, so all that Pub/Sub holds is read", t.KafkaTopic)
			return nil
		}
		if polls%50 == 0 {
			r.Progress.Step("waiting: %s", behind.Cause)
		}
		if !retry.Sleep(ctx, bridgePoll) {
			return ctx.Err()
		}
	}
}

// stableExtents waits for the transactions that are open now. What the bridge has written behind one has left
// its subscription and cannot yet be read in Kafka, so neither would show that the group needs it.
func (r *run) stableExtents(ctx context.Context, t *topic, deadline time.Time) ([]kafka.Extent, error) {
	first, err := r.client.Extents(ctx, t.Link)
	extents := first
	for number := 0; err == nil && len(t.Inbound) > 0 && number < len(first); {
		switch end := extents[number].StableEnd; {
		case end >= first[number].HighWatermark:
			number++
		case time.Now().After(deadline):
			return nil, refuse("let it end, or raise --timeout", "an open transaction at offset %d of %s hides the records after it", end, t.where(number))
		case !retry.Sleep(ctx, bridgePoll):
			return nil, ctx.Err()
		default:
			extents, err = r.client.Extents(ctx, t.Link)
		}
	}
	return extents, err
}

// onlySlow reports whether a running bridge that has not reached the end is only slow. Nothing says which of its
// uncommitted records it has published, so the topic must still have them all, and nothing is sought past.
func (r *run) onlySlow(m *move, t *topic, before []partition) bool {
	for number, p := range t.partitions {
		stuck := p.published <= before[number].published
		retained := m.topicRetention > 0 && p.publishedAfter(p.published).After(r.began.Add(r.Margin-m.topicRetention))
		if p.published < p.next || p.published < p.StableEnd && (stuck || !retained) {
			return false
		}
	}
	return true
}

// bridgeBehind says what there is still to wait for. A bridge must pass the group, or it would publish consumed
// records later. A running one is also awaited at the end, as it may have published what it has not yet committed;
// a stopped one publishes all that again. It notes where the bridge stands in every partition.
func (r *run) bridgeBehind(ctx context.Context, t *topic) (*problem.Problem, error) {
	members, err := r.client.Members(ctx, t.Group)
	if err != nil {
		return nil, err
	}
	offsets, err := r.client.Commits(ctx, t.Group)
	if err != nil {
		return nil, err
	}
	const seeStatus = "topicferry status says what holds it up; if it is only slow, raise --timeout"
	var behind *problem.Problem
	for number := range t.partitions {
		p, commit := &t.partitions[number], note.Find(offsets, t.KafkaTopic, int32(number))
		goal, doing, cure := p.next, "is stopped", "start it with topicferry run"
		if len(members) > 0 {
			goal, doing, cure = max(p.next, p.StableEnd), "stands", seeStatus
		}
		p.published, p.checkpoints = commit.Offset, commit.Note.Checkpoints
		switch {
		case commit.Offset >= 0 && !commit.In(state.TopicID(t.TopicID)), commit.Note.CutBackTo != nil:
			return nil, refuse("topicferry status gives the skip command", "the bridge has halted %s, which was re-created or cut back", t.where(number))
		case commit.Offset < 0 && t.Route.Kafka.Start == config.Latest:
			behind = cmp.Or(behind, refuse(cure,
				"the bridge has not begun %s, and start: latest leaves out what comes before it does", t.where(number)))
		case commit.Offset < 0:
			p.published = p.Start
		}
		if p.published < goal {
			behind = cmp.Or(behind, refuse(cure,
				"the bridge %s at offset %d of %s, and must reach %d", doing, p.published, t.where(number), goal))
		}
	}
	return behind, nil
}
