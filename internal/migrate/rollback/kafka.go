package rollback

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// bridgeWait is a few of the bridge's commits. Waiting for them only makes the overlap smaller.
const bridgeWait = 5 * time.Second

var polling = retry.Policy{Initial: 20 * time.Millisecond, Max: 2 * time.Second}

// A topic is one of a subscription's Kafka topics.
type topic struct {
	handover.Link
	identifier *handover.Identifier
	partitions []*Partition
	discards   handover.Discards
	// checkpoints are the bridge's, by partition.
	checkpoints []note.Checkpoints
	// unknown is set if the cutover did not cover this incarnation of the topic, so that no record can count as acked.
	unknown bool
}

func (t *topic) noteUnconsumed(partition int32, offset int64) {
	// A partition that is newer than this run gets no offset from it.
	if partition >= 0 && int(partition) < len(t.partitions) {
		p := t.partitions[partition]
		p.unconsumed = append(p.unconsumed, offset)
	}
}

// findCutover lists the partitions, each with the offset up to which the group has consumed from Kafka.
func (m *measurement) findCutover(ctx context.Context) error {
	commits, err := m.client.Commits(ctx, m.options.Group)
	if err != nil {
		return err
	}
	for _, link := range m.target.Links {
		extents, err := m.client.Extents(ctx, link)
		if err != nil {
			return err
		}
		t := &topic{Link: link, identifier: handover.NewIdentifier(link), checkpoints: make([]note.Checkpoints, len(extents))}
		stored := m.storedOffsets(t)
		for number, extent := range extents {
			p := &Partition{Topic: link.KafkaTopic, Number: int32(number), End: extent.StableEnd}
			p.Committed = note.Find(commits, p.Topic, p.Number).Offset
			switch {
			case t.unknown && p.Committed >= 0: // the group has never left Kafka here
				p.Cutover = p.Committed
			case t.unknown:
				p.Cutover = extent.Start
			case number < len(stored):
				p.Cutover = stored[number]
			}
			t.partitions = append(t.partitions, p)
		}
		m.topics, m.Partitions = append(m.topics, t), append(m.Partitions, t.partitions...)
	}
	for _, stored := range m.entry.Topics {
		if !slices.ContainsFunc(m.topics, func(t *topic) bool { return t.KafkaTopic == stored.Name }) {
			m.refuseLoss(fmt.Sprintf("%s was cut over with the Kafka topic %s, which is deleted or no longer in the config, so its unconsumed records would be left out",
				pubsub.ShortName(m.Name), stored.Name), "Put the topic's route back.")
		}
	}
	return nil
}

func (m *measurement) storedOffsets(t *topic) []int64 {
	at := slices.IndexFunc(m.entry.Topics, func(stored state.HandoverTopic) bool { return stored.Name == t.KafkaTopic })
	switch {
	case at < 0:
		m.warn("the cutover did not cover %s, so the group goes on there from its own offsets, or else from the start", t.KafkaTopic)
	case state.Recreated(m.entry.Topics[at].ID, state.TopicID(t.TopicID)):
		m.refuseLoss(fmt.Sprintf("the Kafka topic %s was deleted and re-created after the cutover, so the old one's unconsumed records are gone", t.KafkaTopic),
			"Let the subscriber finish them first; the group then reads the new topic from its start.")
	default:
		return m.entry.Topics[at].Offsets
	}
	t.unknown = true
	return nil
}

// findPublished sets each offset to the highest that it can be. It comes before the snapshot, so that
// every record below it is either in the snapshot or was acked.
func (m *measurement) findPublished(ctx context.Context) error {
	deadline := time.Now().Add(min(bridgeWait, m.options.Timeout))
	for _, t := range m.topics {
		for tries := 1; ; tries++ {
			behind, err := m.readBridgeOffsets(ctx, t)
			if err != nil {
				return err
			}
			if !behind || time.Now().After(deadline) {
				break
			}
			if read, err := m.client.Groups().MayRead(ctx, t.Group, t.KafkaTopic); err != nil {
				return err
			} else if !read {
				break
			}
			retry.Sleep(ctx, polling.Delay(min(tries, 4)))
		}
	}
	return nil
}

// readBridgeOffsets notes how far the bridge has published, and reports whether that is short of a partition's end.
func (m *measurement) readBridgeOffsets(ctx context.Context, t *topic) (behind bool, err error) {
	if !t.Route.Publishes() {
		for _, p := range t.partitions {
			p.published, p.Offset = p.End, t.ceiling(p, p.End)
		}
		return false, nil
	}
	commits, err := m.client.LinkCommits(ctx, t.Link.Link)
	for _, p := range t.partitions {
		if commit := note.Find(commits, p.Topic, p.Number); commit.In(state.TopicID(t.TopicID)) {
			p.published, t.checkpoints[p.Number] = commit.Offset, commit.Note.Checkpoints
			if cut := commit.Note.CutBackTo; cut != nil { // the offsets from there on have been given to other records
				p.published = min(p.published, *cut)
			}
		}
		p.Offset = t.ceiling(p, p.published)
		behind = behind || p.published < p.End
	}
	return behind, err
}

// ceiling is the highest offset that the group may be given, if Pub/Sub has had every record below published.
func (t *topic) ceiling(p *Partition, published int64) int64 {
	if t.unknown {
		return p.Cutover
	}
	return max(p.Cutover, min(published, p.End))
}

// findUnpublished notes what was produced to a topic that the bridge only writes to. The subscriber has had none of it.
func (m *measurement) findUnpublished(ctx context.Context) error {
	for _, t := range m.topics {
		if t.Route.Publishes() {
			continue
		}
		err := m.scan(ctx, t, func(p *Partition) (from, to int64) { return p.Cutover, p.End },
			func(p *Partition, record handover.Record) {
				if record.Origin != handover.FromPubSub {
					p.unconsumed = append(p.unconsumed, record.Offset)
				}
			})
		if err != nil {
			return err
		}
	}
	return nil
}

// scan visits the records that Kafka still has within each partition's range.
func (m *measurement) scan(ctx context.Context, t *topic, within func(*Partition) (from, to int64), visit func(*Partition, handover.Record)) error {
	extents, err := m.client.Extents(ctx, t.Link)
	if err != nil {
		return err
	}
	ranges := map[int32]logrange.Range{}
	for _, p := range t.partitions {
		from, to := within(p)
		ranges[p.Number] = logrange.Range{From: max(from, extents[p.Number].Start), To: min(to, extents[p.Number].StableEnd)}
	}
	return m.client.Scan(ctx, t.Link, ranges, func(record handover.Record) error {
		visit(t.partitions[record.Partition], record)
		return nil
	})
}

// offsetsSince returns, by partition, the first offset whose timestamp is not before the time.
func (m *measurement) offsetsSince(ctx context.Context, t *topic, since time.Time) ([]int64, error) {
	extents, err := m.client.Extents(ctx, t.Link, since)
	offsets := make([]int64, len(extents))
	for i, extent := range extents {
		offsets[i] = min(extent.Firsts[0].Offset, t.partitions[i].End)
	}
	return offsets, err
}

// checkLogs refuses an offset that its partition no longer has. A consumer would jump from it to wherever auto.offset.reset says.
func (s *Subscription) checkLogs(ctx context.Context) error {
	var removed, cut []string
	for _, link := range s.target.Links {
		extents, err := s.client.Extents(ctx, link)
		if err != nil {
			return err
		}
		for _, p := range s.Partitions {
			if p.Topic != link.KafkaTopic {
				continue
			}
			extent := extents[p.Number]
			if p.Offset < extent.Start {
				removed = append(removed, fmt.Sprintf("%s/%d from offset %d to %d", p.Topic, p.Number, p.Offset, extent.Start-1))
				p.Offset = extent.Start
			} else if p.Offset > extent.HighWatermark {
				cut = append(cut, fmt.Sprintf("%s/%d ends at %d, not %d", p.Topic, p.Number, extent.HighWatermark, p.Offset))
				p.Offset = extent.StableEnd
			}
			if s.Basis == FromCutover || s.moving {
				p.End = extent.StableEnd
				p.assumeAllConsumed()
			}
		}
	}
	if cause := "Kafka has removed records that the group needs: " + units.Few(removed, 5); len(removed) > 0 && s.Basis == FromCutover {
		s.refuseLoss(cause, "Leave out --to-cutover, if the subscriber has consumed them.")
	} else if len(removed) > 0 {
		s.refuseLoss(cause, "Let the subscriber consume them from Pub/Sub first.")
	}
	if len(cut) > 0 {
		s.refuseLoss("Kafka has lost records at the end of its log: "+units.Few(cut, 5), "Find out what the brokers have lost.")
	}
	return nil
}
