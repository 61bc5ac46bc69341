package fetch

import (
	"sync/atomic"
	"time"

	"github.com/topicferry/topicferry/internal/topology"
)

const (
	minPartitionBytes = 16 << 10
	maxPartitionBytes = 2 << 20
	// wholeBatches is how many batches are worth asking for. A broker fills the limit up
	// with a part of the next one, which has to be fetched again.
	wholeBatches = 4
	// endMemory is how long a partition that was caught up is taken to be so still.
	endMemory = time.Second
)

var nowhere = Position{Offset: -1, Epoch: -1}

// A feed is a reader, and what is known of its partition whoever leads it.
type feed struct {
	reader  Reader
	history history
	// slot is nil while there is no leader. The fetcher's lock guards it.
	slot *slot
}

// A slot is one partition under one leader epoch.
type slot struct {
	Partition
	reader  Reader
	history *history
	leader  topology.Leader

	// lane says which of the broker's two loops owns the rest. Only the owner changes it.
	lane atomic.Int32

	demand Demand
	// end is how far the partition could be read when the broker was last heard on it.
	end                int64
	heard, behindSince time.Time
	// served is when it last had its turn.
	served time.Time
	// inflation is the memory that a byte on the wire last came to, and perOffset the wire bytes of an offset.
	inflation, perOffset float64
	batch                int
	// empties counts the answers in a row that had no records although there are some.
	empties, failures int
	notBefore         time.Time

	// sound is the furthest position of its epoch that this leader's log is known to lead up to.
	sound Position
	// distrusted is a position whose epoch the broker does not know.
	distrusted Position
	// unbroken says that nothing has failed since the topic was last known to be the same one.
	unbroken bool
	// first is how the log began then.
	first stamp

	// entry belongs to the live loop, whoever owns the slot.
	entry entry
}

func newSlot(p Partition, f *feed, leader topology.Leader) *slot {
	return &slot{Partition: p, reader: f.reader, history: &f.history, leader: leader, end: -1, inflation: 1, sound: nowhere, distrusted: nowhere}
}

func (s *slot) hasID() bool { return s.TopicID != [16]byte{} }

func (s *slot) behind() bool { return s.demand.From.Offset < s.end }

func (s *slot) tailing(now time.Time) bool { return !s.behind() && now.Sub(s.heard) < endMemory }

// limit is how many bytes to ask for. Below the size of a batch, a partition gets data only when it is first in the response.
func (s *slot) limit() int {
	fits := func(room int64) int { return int(min(float64(room)/s.inflation, maxResponseBytes)) }
	limit := max(min(fits(s.demand.Room), maxPartitionBytes), min(wholeBatches*s.batch, fits(s.demand.Room+s.demand.Slack)), minPartitionBytes, s.batch)
	if s.batch > 0 {
		limit -= limit % s.batch
	}
	return limit
}

// expected is how many bytes are likely to come.
func (s *slot) expected() int {
	if !s.behind() || s.perOffset == 0 {
		return s.limit()
	}
	return int(min(float64(s.limit()), max(2*s.perOffset*float64(s.end-s.demand.From.Offset), float64(s.batch))))
}

// learn notes what a page that has been read says about later ones.
func (s *slot) learn(page *Page) {
	if page.largestBatch > 0 {
		s.batch = page.largestBatch
	}
	if offsets := page.Position.Offset - page.From.Offset; page.wire > 0 && offsets > 0 {
		s.inflation, s.perOffset = float64(page.inflated)/float64(page.wire), float64(page.wire)/float64(offsets)
		if !s.leadsUpTo(page.Position) {
			s.sound = page.Position
		}
	}
}

func (s *slot) leadsUpTo(p Position) bool {
	return p.Epoch == s.sound.Epoch && p.Offset <= s.sound.Offset
}
