package cutover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// A topic is a Kafka topic, with where the group and the bridge stand in it.
type topic struct {
	handover.Link
	identifier *handover.Identifier
	partitions []*partition
	discards   handover.Discards
	bridged    bool // a replica reads it
}

type partition struct {
	kafka.Extent
	where string
	// committed is the group's offset, or -1. next is the first that it has not consumed, and first was that when
	// the attempt began. Readers use those two under the ledger's lock.
	committed, next, first int64
	// unread goes with next, and says that it is only the log's start: the group has consumed nothing below it.
	unread bool
	// published is the bridge's offset, or -1 if it has yet to choose one.
	published   int64
	checkpoints note.Checkpoints
	// scanned is how far the ledger has the partition's records, and planned was that when the seek was chosen.
	scanned, planned int64
	// mark and goal are the group's offset and the end, as they were at the moment that is being caught up with.
	mark, goal int64
}

// readGroup returns the group's offsets. Its members are read first, so that the offsets of an empty group are its last.
func (r *run) readGroup(ctx context.Context) (kadm.OffsetResponses, error) {
	members, err := r.client.Members(ctx, r.Group)
	if err != nil {
		return nil, err
	} else if len(members)+len(r.members) > 0 { // The last member may have left only just now.
		r.activeAt = time.Now()
	}
	r.members = members
	if len(r.members) > 0 && len(r.open) > 0 && (!r.Wait || r.Stopped) {
		return nil, refuse("stop them, or follow them with --wait alone; one that did not leave cleanly counts until its session times out",
			"group %s has live members (%d), such as %s", r.Group, len(r.members), r.members[0])
	}
	return r.client.Commits(ctx, r.Group)
}

func (r *run) locate(ctx context.Context, m *move, offsets kadm.OffsetResponses) error {
	for _, link := range m.target.Links {
		extents, err := r.client.Extents(ctx, link)
		if err != nil {
			return err
		}
		t, uncommitted := &topic{Link: link, identifier: handover.NewIdentifier(link)}, int64(0)
		stored := state.HandoverTopic{Name: t.KafkaTopic, ID: state.TopicID(t.TopicID)}
		for number, extent := range extents {
			commit := note.Find(offsets, t.KafkaTopic, int32(number)).Offset
			p := &partition{Extent: extent, committed: commit, next: commit, where: fmt.Sprintf("%s/%d", t.KafkaTopic, number)}
			if commit < 0 {
				p.next, p.unread, uncommitted = p.Start, true, uncommitted+min(p.HighWatermark-p.Start, 1)
			}
			t.partitions, stored.Offsets = append(t.partitions, p), append(stored.Offsets, p.next)
		}
		if uncommitted > 0 {
			m.notef("at the start, the group had no offset in %d of the %d partitions of %s; without one, it starts at the log's start as in Kafka, and skips what Kafka has deleted", uncommitted, len(extents), t.KafkaTopic)
		}
		m.topics, m.Topics = append(m.topics, t), append(m.Topics, stored)
	}
	return nil
}

const poll, reportEvery = 250 * time.Millisecond, 15 * time.Second

// until looks again and again, until done says so. keep is for how long the ledgers remember an acked message.
func (r *run) until(ctx context.Context, doing string, keep time.Duration, done func() (bool, error)) error {
	mayPass := func(err error) bool { return !problem.Is(err, problem.Refused) && !retry.FinalKafka(err) }
	for retry.Sleep(ctx, time.Until(r.nextLook)) && ctx.Err() == nil {
		began := time.Now()
		err := r.outage.Do(ctx, mayPass, func() error { return r.look(ctx) })
		counting, acked, unconsumed, unseen := time.Now(), int64(0), int64(0), int64(0)
		for _, m := range r.followed {
			if m.follower != nil && m.follower.ctx.Err() != nil {
				err = cmp.Or(err, m.follower.stop(), ctx.Err())
			} else if m.witness != nil && err == nil {
				_, err = m.witness.Silence()
			}
			if m.ledger != nil {
				m.ledger.count(began.Add(-keep))
			}
			acked, unconsumed, unseen = acked+m.Acked, unconsumed+m.Unconsumed, unseen+m.tally.unseen
		}
		// A count stops the readers, so they get as long again, and three times that while there is much to read.
		r.nextLook = handover.Later(began.Add(min(poll, r.Quiet)), time.Now().Add(time.Since(counting)*time.Duration(1+2*min(unseen/10_000, 1))))
		if r.ready && len(r.members) > 0 {
			doing = "waiting for the consumers to stop"
		}
		if err == nil && time.Since(r.reportedAt[doing]) > reportEvery {
			r.reportedAt[doing] = time.Now()
			r.Progress.Step("%s (%s acked, %s unconsumed, %s to find)", doing, units.Count(acked, "message"), units.Count(unconsumed, "record"), units.Number(unseen))
		}
		if err != nil {
			return err
		} else if finished, err := done(); finished || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// look reads where the group, the bridge and the logs stand, and brings the ledgers up to date.
func (r *run) look(ctx context.Context) error {
	offsets, err := r.readGroup(ctx)
	if err != nil {
		return err
	}
	groups := r.client.Groups()
	if err := each(r.followed, func(ctx context.Context, m *move) error { return r.lookAtLogs(ctx, m, groups) })(ctx); err != nil {
		return err
	}
	for _, m := range r.open {
		err = cmp.Or(err, r.advance(m, offsets))
	}
	if err != nil || r.name == "" {
		return err
	}
	return r.client.CheckRun(ctx, entriesOf(r.open))
}

// advance takes in the group's offsets. The records below them have been scanned, since the logs were looked at later.
func (r *run) advance(m *move, offsets kadm.OffsetResponses) (err error) {
	for i, t := range m.topics {
		if slices.ContainsFunc(slices.Collect(maps.Keys(offsets[t.KafkaTopic])), func(number int32) bool { return int(number) >= len(t.partitions) }) {
			return refuse("repeat the cutover", "%s has gained partitions meanwhile", t.KafkaTopic)
		}
		for number, p := range t.partitions {
			next := note.Find(offsets, t.KafkaTopic, int32(number)).Offset
			switch {
			case next > p.HighWatermark:
				return refuse("the topic was re-created or cut back, so reset the group's offsets",
					"group %s stands at offset %d of %s, which ends at %d", r.Group, next, p.where, p.HighWatermark)
			case next == p.committed:
				continue
			case !r.Wait || r.Stopped || m.Method == Finish || next < 0:
				return refuse("keep its consumers stopped", "group %s has moved from offset %d to %d of %s meanwhile", r.Group, p.committed, next, p.where)
			case next < p.next && m.ledger != nil:
				err = fmt.Errorf("%w: group %s has gone back from offset %d to %d of %s", errAgain, r.Group, p.next, next, p.where)
			}
			r.activeAt, p.committed, m.Topics[i].Offsets[number] = time.Now(), next, next
			err = cmp.Or(m.ledger.advance(p, next), err)
		}
	}
	return err
}

func (r *run) lookAtLogs(ctx context.Context, m *move, groups *env.Groups) error {
	for _, t := range m.topics {
		if err := r.readBridge(ctx, t, groups); err != nil {
			return err
		}
		extents, err := r.client.Extents(ctx, t.Link)
		if err != nil {
			return err
		}
		ranges := map[int32]logrange.Range{}
		for number, p := range t.partitions {
			p.Extent = extents[number]
			if m.ledger != nil && p.scanned < p.StableEnd {
				ranges[int32(number)] = logrange.Range{From: max(p.scanned, p.Start), To: p.StableEnd}
			}
		}
		err = r.scan(ctx, m, t, ranges)
		for number, left := range ranges {
			t.partitions[number].scanned = left.From
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scan enters records in the ledger, and goes back for the unconsumed ones.
func (r *run) scan(ctx context.Context, m *move, t *topic, ranges map[int32]logrange.Range) error {
	reader := logrange.Reader{Client: r.client.Kafka, Topic: t.KafkaTopic, ID: t.TopicID, SkipDeleted: true}
	return reader.Read(ctx, ranges, func(r *kgo.Record) error {
		p, record, kind := t.partitions[r.Partition], t.identifier.Identify(r), awaited
		switch {
		case r.Offset < p.first:
			kind = unneeded
		case record.Origin == handover.FromPubSub:
			kind = present
			m.reachBack(r.Timestamp)
		case t.discards.Has(record):
			kind = discarded
		case record.ID == "" || !t.Route.Publishes():
			kind = absent
		default:
			// After a crash a record has copies from before its checkpoint, and a seek into the middle of those would put
			// a key out of order. None is older than the record. The checkpoint helps if the producer's clock is ahead.
			m.reachBack(r.Timestamp)
			if checkpoint, found := p.checkpoints.Before(r.Offset); found && r.Offset < p.published {
				m.reachBack(checkpoint.Time)
			}
		}
		if kind == awaited && record.Droppable && m.refusesTombstones {
			kind = dropped
		} else if kind <= present && m.live.GetFilter() != "" && !m.filter(t.identifier.Attributes(r)) {
			kind = filtered
		}
		return m.ledger.list(place{p, r.Offset}, record, kind, len(r.Key)+len(r.Value))
	})
}

func (r *run) readBridge(ctx context.Context, t *topic, groups *env.Groups) error {
	if !t.Route.Publishes() {
		return nil
	}
	bridged, membersErr := groups.MayRead(ctx, t.Group, t.KafkaTopic)
	offsets, err := r.client.LinkCommits(ctx, t.Link.Link)
	if err := cmp.Or(membersErr, err); err != nil {
		return err
	}
	t.bridged = bridged
	for number, p := range t.partitions {
		commit := note.Find(offsets, t.KafkaTopic, int32(number))
		p.published, p.checkpoints = commit.Offset, commit.Note.Checkpoints
		switch {
		case commit.Offset >= 0 && !commit.In(state.TopicID(t.TopicID)), commit.Note.CutBackTo != nil:
			return refuse("topicferry status gives the skip command", "the bridge has halted %s, which was re-created or cut back", p.where)
		case commit.Offset < 0 && t.Route.Kafka.Start != config.Latest:
			p.published = p.Start
		}
	}
	return nil
}

// awaitBridge marks where the group and the logs stand now, and waits until the bridge has come that far.
func (r *run) awaitBridge(ctx context.Context) error {
	since, last, marked := time.Now(), int64(0), false
	return r.until(ctx, "waiting for the bridge", r.Patience, func() (bool, error) {
		var waiting error
		var position int64
		for _, m := range r.followed {
			for _, t := range m.topics {
				for _, p := range t.partitions {
					if !marked {
						p.mark, p.goal = p.next, p.HighWatermark
					}
					if err := r.behind(t, p, m.ledger == nil); err != nil {
						waiting, position = err, position+p.published
					}
				}
			}
		}
		marked = true
		if r.Wait && position != last {
			since, last = time.Now(), position
		}
		if time.Since(since) > r.BridgeTimeout {
			return true, waiting
		}
		return waiting == nil, nil
	})
}

// behind says what there is still to wait for. A bridge must pass the group, or it would publish consumed records later.
// Until all is ready, a running one must reach the goal too, as a seek may have dropped what it has published and
// not yet committed. A stopped one publishes all that again.
func (r *run) behind(t *topic, p *partition, planning bool) error {
	goal, doing, cure := p.mark, "is stopped", "start it with topicferry run; if it runs, topicferry status says what holds this topic"
	if t.bridged {
		doing, cure = "stands", "topicferry status says what holds it up; if it is only slow, raise --timeout"
		if !r.ready {
			goal = max(p.mark, min(p.goal, p.StableEnd))
		}
	}
	switch {
	// What the bridge has written behind an open transaction has left its subscription, and cannot yet be read in Kafka.
	case len(t.Inbound) > 0 && p.StableEnd < p.goal && planning:
		return refuse("let it end, or raise --timeout", "an open transaction at offset %d of %s hides the records after it", p.StableEnd, p.where)
	case !t.Route.Publishes():
	case p.published < 0:
		return refuse(cure, "the bridge has not begun %s, and start: latest leaves out what comes before it does", p.where)
	case p.published < goal:
		return refuse(cure, "the bridge %s at offset %d of %s, and must reach %d", doing, p.published, p.where, goal)
	}
	return nil
}
