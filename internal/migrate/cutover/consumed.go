package cutover

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

const (
	// A subscriber gets the IDs in one environment variable, which holds 128 kB.
	maxNamed, maxConsumedBytes = 2000, 120_000
	// nameTimeout is short because the group is paused meanwhile.
	nameTimeout = 2 * time.Second
)

// cover enters one repeat in a tally. The caller holds mu.
func (l *ledger) cover(p place, bornHere bool, t *tally) {
	switch {
	case p.partition.unread:
	case bornHere:
		t.covered++
	case l.named[p] != "":
		// Where the bridge is pushed unwrapped, it gives a library's message another ID than the libraries do.
		if !slices.ContainsFunc(l.move.topics, (*topic).Unwrapped) {
			t.covered++
		}
	case len(t.unnamed) < min(maxNamed, l.limit):
		t.unnamed[p] = true
	}
}

// nameRepeats learns the IDs of the repeats that no offset covers. The ledger has only their digests, to save memory,
// so it reads them from Kafka again. What it cannot read stays uncovered, which is no reason to fail a cutover.
func (r *run) nameRepeats(ctx context.Context, m *move) error {
	ctx, cancel := context.WithTimeout(ctx, nameTimeout)
	defer cancel()
	m.ledger.count(time.Time{})
	named, room := map[place]string{}, maxConsumedBytes-len(mapping.Consumed{Below: m.below()}.String())
	for _, t := range m.topics {
		reader := logrange.Reader{Client: r.client.Kafka, Topic: t.KafkaTopic, ID: t.TopicID, SkipDeleted: true}
		err := reader.Read(ctx, t.rangesOf(m.tally.unnamed), func(record *kgo.Record) error {
			if at := (place{t.partitions[record.Partition], record.Offset}); m.tally.unnamed[at] {
				if id := t.identifier.Identify(record).ID; m.mayList(id) && len(id) < room {
					named[at], room = id, room-len(id)-1
				}
			}
			return nil
		})
		if err != nil {
			m.notef("the subscriber's library cannot drop some repeats, as their IDs were not read from %s: %v", t.KafkaTopic, err)
		}
	}
	m.ledger.mu.Lock()
	defer m.ledger.mu.Unlock()
	m.ledger.named = named
	return nil
}

// unname takes back the IDs that have an unconsumed copy, since the subscriber must not drop those.
func (l *ledger) unname() {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.named, func(_ place, id string) bool {
		_, again := l.locate(message{id: sha256.Sum224([]byte(id))})
		return again
	})
}

// rangesOf spans those of the places that are in the topic.
func (t *topic) rangesOf(places map[place]bool) map[int32]logrange.Range {
	ranges := map[int32]logrange.Range{}
	for at := range places {
		if number := int32(slices.Index(t.partitions, at.partition)); number >= 0 {
			span := cmp.Or(ranges[number], logrange.Range{From: at.offset})
			ranges[number] = logrange.Range{From: min(span.From, at.offset), To: max(span.To, at.offset+1)}
		}
	}
	return ranges
}

// mayList leaves out an ID that is not one word of the libraries' text. It also leaves out that of a record born in
// one of the move's topics, for which the offset there decides, as it does for an ack.
func (m *move) mayList(id string) bool {
	return id != "" && !strings.ContainsFunc(id, func(c rune) bool { return c <= ' ' || c > '~' || c == '=' }) &&
		!slices.ContainsFunc(m.topics, func(t *topic) bool {
			_, _, bornHere := t.identifier.Position(id)
			return bornHere
		})
}

// below covers the IDs that the follower acks by their offsets, since it comes from the same encoding.
// It leaves out those that Kafka deleted unread, which a replay must be able to deliver.
func (m *move) below() map[string]int64 {
	below := map[string]int64{}
	for _, t := range m.topics {
		encoder := mapping.NewEncoder(t.Encoding())
		for number, p := range t.partitions {
			if !p.unread {
				encoder.AddBelow(below, int32(number), p.next)
			}
		}
	}
	return below
}

// consumed is as of the ledger's last count.
func (m *move) consumed() *state.Consumed {
	ids := slices.Compact(slices.Sorted(maps.Values(m.ledger.named)))
	return &state.Consumed{Below: m.below(), IDs: ids, Uncovered: m.Repeats - m.tally.covered}
}
