package rollback

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// bridgePatience is a few of the bridge's commits. Waiting for them only makes the overlap smaller.
const bridgePatience = 5 * time.Second

// A topic is one of a subscription's Kafka topics.
type topic struct {
	handover.Source
	identifier *handover.Identifier
	partitions []*Partition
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
func (v *survey) findCutover(ctx context.Context) error {
	commits, err := v.desk.client.Offsets(ctx, v.target.Group)
	if err != nil {
		return err
	}
	for _, source := range v.target.Sources {
		extents, err := v.desk.client.Extents(ctx, source)
		if err != nil {
			return err
		}
		t := &topic{Source: source, identifier: handover.NewIdentifier(source), checkpoints: make([]note.Checkpoints, len(extents))}
		stored := v.storedOffsets(t)
		for number, extent := range extents {
			p := &Partition{Topic: source.KafkaTopic, Number: int32(number), End: extent.End, start: extent.Start}
			p.Committed = note.Find(commits, p.Topic, p.Number).Offset
			switch {
			case (v.progress.FromCuttingOver || t.unknown) && p.Committed >= 0: // the group has never left Kafka
				p.Cutover = p.Committed
			case t.unknown:
				p.Cutover = p.start
			case number < len(stored):
				p.Cutover = stored[number]
			}
			t.partitions = append(t.partitions, p)
		}
		v.topics, v.Partitions = append(v.topics, t), append(v.Partitions, t.partitions...)
	}
	for _, stored := range v.entry.Topics {
		if !slices.ContainsFunc(v.topics, func(t *topic) bool { return t.KafkaTopic == stored.Name }) {
			v.lacks(v.options, fmt.Sprintf("%s was cut over with the Kafka topic %s, which is deleted or no longer in the config, so its unconsumed records would be left out",
				pubsub.ShortName(v.Name), stored.Name), "Put the topic's route back.")
		}
	}
	return nil
}

func (v *survey) storedOffsets(t *topic) []int64 {
	at := slices.IndexFunc(v.entry.Topics, func(stored state.HandoverTopic) bool { return stored.Name == t.KafkaTopic })
	switch {
	case at < 0:
		v.warn("the cutover did not cover %s, so the group goes on there from its own offsets, or else from the start", t.KafkaTopic)
	case state.Recreated(v.entry.Topics[at].ID, state.TopicID(t.TopicID)):
		v.lacks(v.options, fmt.Sprintf("the Kafka topic %s was deleted and re-created after the cutover, so the old one's unconsumed records are gone", t.KafkaTopic),
			"Let the subscriber finish them first; the group then reads the new topic from its start.")
	default:
		return v.entry.Topics[at].Offsets
	}
	t.unknown = true
	return nil
}

// findPublished sets each offset to the highest that it can be. It comes before the snapshot, so that
// every record below it is either in the snapshot or was acked.
func (v *survey) findPublished(ctx context.Context) error {
	patience := time.Now().Add(min(bridgePatience, v.options.Timeout))
	for _, t := range v.topics {
		for tries := 1; ; tries++ {
			behind, err := v.readBridgeOffsets(ctx, t)
			if err != nil {
				return err
			}
			if !behind || time.Now().After(patience) {
				break
			}
			if members, err := v.desk.client.Members(ctx, t.Group); err != nil {
				return err
			} else if len(members) == 0 {
				break
			}
			retry.Sleep(ctx, polling.Delay(min(tries, 4)))
		}
	}
	return nil
}

func (v *survey) readBridgeOffsets(ctx context.Context, t *topic) (behind bool, err error) {
	if !t.Publishes() {
		for _, p := range t.partitions {
			p.published, p.Offset = p.End, t.ceiling(p, p.End)
		}
		return false, nil
	}
	commits, err := v.desk.client.Offsets(ctx, t.Group)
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

func (t *topic) ceiling(p *Partition, published int64) int64 {
	if t.unknown {
		return p.Cutover
	}
	return max(p.Cutover, min(published, p.End))
}

// findUnpublished notes what was produced to a topic that the bridge only writes to. The subscriber has had none of it.
func (v *survey) findUnpublished(ctx context.Context) error {
	for _, t := range v.topics {
		if t.Publishes() {
			continue
		}
		err := v.scan(ctx, t, func(p *Partition) handover.Range { return handover.Range{From: p.Cutover, To: p.End} },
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
func (v *survey) scan(ctx context.Context, t *topic, within func(*Partition) handover.Range, visit func(*Partition, handover.Record)) error {
	extents, err := v.desk.client.Extents(ctx, t.Source)
	if err != nil {
		return err
	}
	ranges := map[int32]handover.Range{}
	for _, p := range t.partitions {
		span, extent := within(p), extents[p.Number]
		ranges[p.Number] = handover.Range{From: max(span.From, extent.Start), To: min(span.To, extent.End)}
	}
	return v.desk.client.Scan(ctx, t.Source, ranges, func(record handover.Record) error {
		visit(t.partitions[record.Partition], record)
		return nil
	})
}

// offsetsSince returns, by partition, the first offset whose timestamp is not before the time.
func (v *survey) offsetsSince(ctx context.Context, t *topic, since time.Time) ([]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	listed, err := v.desk.client.Admin.ListOffsetsAfterMilli(ctx, max(0, since.UnixMilli()), t.KafkaTopic)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("look up offsets of %s by time: %w", t.KafkaTopic, err)
	}
	offsets := make([]int64, len(t.partitions))
	for i, p := range t.partitions {
		offsets[i] = p.End
		if found, ok := listed.Lookup(p.Topic, p.Number); ok && found.Offset >= 0 {
			offsets[i] = min(found.Offset, p.End)
		}
	}
	return offsets, nil
}

// checkLogs refuses an offset that its partition no longer has. A consumer would jump from it to wherever auto.offset.reset says.
func (d *Desk) checkLogs(ctx context.Context, s *Subscription, options Options) error {
	var removed, cut []string
	for _, source := range s.target.Sources {
		extents, err := d.client.Extents(ctx, source)
		if err != nil {
			return err
		}
		for _, p := range s.Partitions {
			if p.Topic != source.KafkaTopic {
				continue
			}
			extent := extents[p.Number]
			if p.Offset < extent.Start {
				removed = append(removed, fmt.Sprintf("%s/%d from offset %d to %d", p.Topic, p.Number, p.Offset, extent.Start-1))
				p.Offset = extent.Start
			} else if p.Offset > extent.HighWater {
				cut = append(cut, fmt.Sprintf("%s/%d ends at %d, not %d", p.Topic, p.Number, extent.HighWater, p.Offset))
				p.Offset = extent.End
			}
			if s.Basis == FromCutover || s.moving {
				p.End = extent.End
				p.assumeAllConsumed()
			}
		}
	}
	if cause := "Kafka has removed records that the group needs: " + units.Few(removed, 5); len(removed) > 0 && s.Basis == FromCutover {
		s.lacks(options, fmt.Sprintf("%s. It must go back to its cutover, since %s", cause, s.Reason), "Mend that, if it can be mended, and try again.")
	} else if len(removed) > 0 {
		s.lacks(options, cause, "Let the subscriber consume them from Pub/Sub first.")
	}
	if len(cut) > 0 {
		s.lacks(options, "Kafka has lost records at the end of its log: "+units.Few(cut, 5), "Find out what the brokers have lost.")
	}
	return nil
}
