package cutover

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/migrate/handover"
)

const (
	// maxListed bounds each list that has an entry per message, to some 50 MB.
	maxListed = 1_000_000
	// lookBack is how many consumed offsets of a partition are read whatever the clocks say.
	lookBack    = 10_000
	maxExamples = 3
)

// A digest stands for an ID. It is long enough that no message is ever acked for another.
type digest [16]byte

func digestOf(id string) digest {
	sum := sha256.Sum256([]byte(id))
	return digest(sum[:])
}

// A place is an offset in one partition of a move's topics.
type place struct {
	topic     int32
	partition int32
	offset    int64
}

// needs are the unconsumed records that must be in Pub/Sub by now.
type needs struct {
	// bornHere are those that were produced to their Kafka topic, whose IDs say where they lie.
	// Each takes one bit, in words of 64 offsets. The others are listed by ID.
	bornHere map[place]uint64
	others   map[digest]place
	// absent ones cannot be in Pub/Sub.
	absent         int64
	absentExamples []place
	// count is of all three kinds.
	count int64
	// hint is a guess at the earliest publish time.
	hint time.Time
}

func (p place) word() (place, uint64) {
	return place{p.topic, p.partition, p.offset &^ 63}, 1 << (p.offset & 63)
}

func (n *needs) clone() *needs {
	clone := *n
	clone.bornHere, clone.others = maps.Clone(n.bornHere), maps.Clone(n.others)
	return &clone
}

// remove takes out the record that a message carries, and reports whether it was listed.
func (n *needs) remove(v classification) bool {
	if _, listed := n.others[v.id]; listed {
		delete(n.others, v.id)
		n.count--
		return true
	}
	if word, bit := v.place.word(); v.bornHere && n.bornHere[word]&bit != 0 {
		n.bornHere[word] &^= bit
		n.count--
		return true
	}
	return false
}

// first returns the lowest few places.
func (n *needs) first() []place {
	places := slices.AppendSeq(slices.Clone(n.absentExamples), maps.Values(n.others))
	for word, set := range n.bornHere {
		if set != 0 {
			places = append(places, place{word.topic, word.partition, word.offset + int64(bits.TrailingZeros64(set))})
		}
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	return places[:min(len(places), maxExamples)]
}

// listNeeds reads what the group has not consumed.
func (r *run) listNeeds(ctx context.Context, m *move) error {
	m.needs = &needs{bornHere: map[place]uint64{}, others: map[digest]place{}, hint: m.horizon}
	for i, t := range m.topics {
		ranges := map[int32]logrange.Range{}
		for number, p := range t.partitions {
			ranges[int32(number)] = logrange.Range{From: max(p.next, p.Start), To: p.StableEnd}
		}
		if err := r.client.Scan(ctx, t.Link, ranges, func(record handover.Record) error { return r.need(m, i, record) }); err != nil {
			return err
		}
	}
	if m.Awaited > 0 {
		m.notef("the bridge has yet to commit %d of the records, and the subscriber gets them once it has", m.Awaited)
	}
	return nil
}

func (r *run) need(m *move, topicIndex int, record handover.Record) error {
	n, t := m.needs, m.topics[topicIndex]
	p, at := t.partitions[record.Partition], place{int32(topicIndex), record.Partition, record.Offset}
	m.Unconsumed++
	guess := record.Timestamp
	switch {
	case record.Origin == handover.FromPubSub:
	case record.ID == "" || !t.Route.Publishes():
		n.absent, n.count = n.absent+1, n.count+1
		if len(n.absentExamples) < maxExamples {
			n.absentExamples = append(n.absentExamples, at)
		}
		return nil
	case record.Droppable && m.refusesTombstones:
		m.Dropped++
		if record.Offset < p.published { // the topic may have had no schema then
			n.hint = handover.Earlier(n.hint, handover.Later(p.publishedAfter(record.Offset), r.beginning()))
		}
		return nil
	case record.Offset >= p.published:
		m.Awaited++
		return nil
	default:
		guess = p.publishedAfter(record.Offset)
	}
	n.hint = handover.Earlier(n.hint, handover.Later(guess, r.beginning()))
	if record.Origin == handover.BornHere {
		word, bit := at.word()
		n.bornHere[word] |= bit
		n.count++
	} else if id := digestOf(record.ID); !has(n.others, id) {
		n.others[id] = at
		n.count++
	}
	if len(n.others)+len(n.bornHere) > maxListed {
		return refuse("let it catch up in Kafka first", "group %s is too far behind in %s to look for each record", r.Group, t.KafkaTopic)
	}
	return nil
}

func has[Value any](set map[digest]Value, id digest) bool {
	_, found := set[id]
	return found
}
