package cutover

import (
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/migrate/handover"
)

// A classifier tells whether the group has consumed a message's record. In doubt, it has not.
type classifier struct {
	topics []*topic
	// consumed lists the records below the group's offsets whose IDs do not say where they lie.
	consumed map[digest]struct{}
	// unlisted is how many of those did not fit, and so will repeat.
	unlisted int64
}

// A classification is what a classifier knows of one message.
type classification struct {
	consumed bool
	id       digest
	// bornHere says that place is set.
	bornHere bool
	place    place
}

// newClassifier reads the consumed records whose messages may have been published from a time on.
func (r *run) newClassifier(ctx context.Context, m *move, from time.Time) (*classifier, error) {
	c := &classifier{topics: m.topics, consumed: map[digest]struct{}{}}
	for _, t := range m.topics {
		ranges, err := r.consumedSince(ctx, t, from.Add(-r.Margin))
		if err != nil {
			return nil, err
		}
		if err := r.client.Scan(ctx, t.Link, ranges, c.add); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *classifier) add(record handover.Record) error {
	switch {
	case record.Origin == handover.BornHere, record.ID == "": // An empty ID would match every message without one.
	case len(c.consumed) < maxListed:
		c.consumed[digestOf(record.ID)] = struct{}{}
	default:
		c.unlisted++
	}
	return nil
}

func (r *run) consumedSince(ctx context.Context, t *topic, from time.Time) (map[int32]logrange.Range, error) {
	// Retention may have moved on since the bridge was waited for.
	extents, err := r.client.Extents(ctx, t.Link, from)
	if err != nil {
		return nil, err
	}
	ranges := map[int32]logrange.Range{}
	for number, p := range t.partitions {
		first := min(p.next-lookBack, extents[number].Firsts[0].Offset)
		if t.KeepsEventTimes() {
			first = 0
		}
		// A backfilled record's timestamp is older than its message, so the bridge's checkpoints count too.
		for i, checkpoint := range p.checkpoints {
			if checkpoint.Time.After(from) {
				first = min(first, p.checkpoints[max(i-1, 0)].Offset)
			}
		}
		ranges[int32(number)] = logrange.Range{From: max(first, extents[number].Start), To: min(p.next, p.StableEnd)}
	}
	return ranges, nil
}

// classify is not safe for concurrent use.
func (c *classifier) classify(message *pubsubpb.PubsubMessage) classification {
	// The topics share their Pub/Sub topic, which is all that a message's ID depends on.
	id := c.topics[0].identifier.Message(message)
	v := classification{id: digestOf(id)}
	v.consumed = has(c.consumed, v.id)
	for i, t := range c.topics {
		if number, offset, bornHere := t.identifier.Position(id); bornHere {
			v.bornHere, v.place = true, place{int32(i), number, offset}
			v.consumed = v.consumed || int(number) < len(t.partitions) && offset < t.partitions[number].next
			break
		}
	}
	return v
}
