package cutover

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
)

// A judge tells whether the group has consumed a message's record. In doubt, it has not.
type judge struct {
	sources []*source
	// consumed lists the records below the group's offsets whose IDs do not say where they lie.
	consumed map[digest]struct{}
	// unlisted is how many of those did not fit, and so will repeat.
	unlisted int64
}

type verdict struct {
	consumed bool
	id       digest
	// native says that place is set.
	native bool
	place  place
}

// newJudge reads the consumed records whose messages may have been published from a time on.
func (r *run) newJudge(ctx context.Context, m *move, from time.Time) (*judge, error) {
	j := &judge{sources: m.sources, consumed: map[digest]struct{}{}}
	for _, s := range m.sources {
		ranges, err := r.consumedSince(ctx, s, from.Add(-r.Margin))
		if err != nil {
			return nil, err
		}
		if err := r.client.Scan(ctx, s.Source, ranges, j.add); err != nil {
			return nil, err
		}
	}
	return j, nil
}

func (j *judge) add(record handover.Record) error {
	switch {
	case record.Origin == handover.BornHere, record.ID == "": // no ID would match every message without one
	case len(j.consumed) < maxListed:
		j.consumed[digestOf(record.ID)] = struct{}{}
	default:
		j.unlisted++
	}
	return nil
}

func (r *run) consumedSince(ctx context.Context, s *source, from time.Time) (map[int32]handover.Range, error) {
	// Retention may have moved on since the bridge was waited for.
	extents, err := r.client.Extents(ctx, s.Source)
	if err != nil {
		return nil, err
	}
	written, err := r.client.Admin.ListOffsetsAfterMilli(ctx, from.UnixMilli(), s.KafkaTopic)
	if err == nil {
		err = written.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("find a time in the Kafka topic %s: %w", s.KafkaTopic, err)
	}
	ranges := map[int32]handover.Range{}
	for number, p := range s.partitions {
		first := p.next - lookBack
		if at, found := written.Lookup(s.KafkaTopic, int32(number)); found && at.Offset >= 0 {
			first = min(first, at.Offset)
		}
		if s.KeepsEventTimes() {
			first = 0
		}
		// A backfilled record is older than its message.
		for i, checkpoint := range p.checkpoints {
			if checkpoint.Time.After(from) {
				first = min(first, p.checkpoints[max(i-1, 0)].Offset)
			}
		}
		ranges[int32(number)] = handover.Range{From: max(first, extents[number].Start), To: min(p.next, p.End)}
	}
	return ranges, nil
}

// judge is not safe for concurrent use.
func (j *judge) judge(message *pubsubpb.PubsubMessage) verdict {
	// The sources share their Pub/Sub topic, which is all that a message's ID depends on.
	id := j.sources[0].identifier.Message(message)
	v := verdict{id: digestOf(id)}
	v.consumed = has(j.consumed, v.id)
	for i, s := range j.sources {
		if number, offset, native := s.identifier.Position(id); native {
			v.native, v.place = true, place{int32(i), number, offset}
			v.consumed = v.consumed || int(number) < len(s.partitions) && offset < s.partitions[number].next
			break
		}
	}
	return v
}
