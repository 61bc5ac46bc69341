package fetch

import (
	"sync/atomic"
	"time"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/topology"
)

// endMemory is how long a partition that was caught up is taken to be so still.
const endMemory = time.Second

var noPosition = Position{Offset: -1, Epoch: -1}

// A readerState is a reader, and what is known of its partition whoever leads it.
type readerState struct {
	Partition
	reader  Reader
	set     *clientSet
	history history
	// The fetcher's lock guards the rest. slot is nil while there is no leader.
	slot *slot
	// scoutAt is when the leader may be asked for a follower. returns counts those that were left under it.
	scoutAt time.Time
	returns int
}

// A slot is one partition on one broker, under one leader epoch.
type slot struct {
	Partition
	reader Reader
	leader topology.Leader
	state  *readerState
	// source is the broker that it is fetched from. follower is nil if that is the leader.
	source   int32
	follower *follower
	// sound says that the last answer was no error.
	sound atomic.Bool

	// role says which of the broker's two loops owns the rest. Only the owner changes it.
	role atomic.Int32

	demand Demand
	// asked says that a request for it is on the wire.
	asked bool
	// readings are its pages in the background, in order. ahead says that the demand begins where they end.
	readings []reading
	ahead    bool
	// wary says that its reader left part of the last of them, or that looking ahead met an error.
	wary bool
	// end is how far the partition could be read when the broker was last heard on it.
	end                int64
	heard, behindSince time.Time
	// served is when it last had its turn.
	served time.Time
	// sizing is copied from another partition until this one has been measured.
	sizing   sizing
	measured bool
	// empties counts the answers in a row that had no records although there are some.
	empties, failures int
	notBefore         time.Time

	// validated is the furthest position of its epoch that this leader's log is known to lead up to.
	validated Position
	// distrusted is a position whose epoch the broker does not know.
	distrusted Position
	// identityKnown says that nothing has failed since the topic was last known to be the same one.
	identityKnown bool
	// first is the log's first record at that time.
	first kafka.Stamp

	// entry belongs to the live loop, whoever owns the slot.
	entry entry
}

func newSlot(state *readerState, leader topology.Leader, source int32) *slot {
	return &slot{
		Partition: state.Partition, reader: state.reader, state: state, leader: leader, source: source,
		end: -1, validated: noPosition, distrusted: noPosition,
	}
}

func (s *slot) hasID() bool { return s.TopicID != [16]byte{} }

func (s *slot) behind() bool { return s.demand.From.Offset < s.end }

func (s *slot) tailing(now time.Time) bool { return !s.behind() && now.Sub(s.heard) < endMemory }

func (s *slot) limit() int { return s.sizing.limit(s.demand) }

// expected is how many bytes are likely to come.
func (s *slot) expected() int {
	if !s.behind() || !s.measured {
		return s.limit()
	}
	return int(min(float64(s.limit()), max(2*s.sizing.perOffset*float64(s.end-s.demand.From.Offset), float64(s.sizing.batch))))
}

// learn notes what a page that has been read says about later ones.
func (s *slot) learn(page *Page) {
	if page.wire == 0 || page.Position.Offset <= page.From.Offset {
		return
	}
	s.sizing, s.measured = s.sizing.after(page), true
	if !s.leadsUpTo(page.Position) {
		s.validated = page.Position
	}
}

func (s *slot) leadsUpTo(p Position) bool {
	return p.Epoch == s.validated.Epoch && p.Offset <= s.validated.Offset
}

const (
	minPartitionBytes = 16 << 10
	maxPartitionBytes = 2 << 20
	maxBatches        = 8
)

// A sizing is what a partition's last records were like, by which the next request is sized.
type sizing struct {
	// inflation is the memory that a byte on the wire comes to, and perOffset the wire bytes of an offset.
	inflation, perOffset float64
	// batch is the size of the largest on the wire, or 0 if none has been seen.
	batch int
	// batches is how many are worth asking for. A broker fills the limit up with a part of the next,
	// which has to be fetched again, so it grows where they differ in size.
	batches int
}

// unmeasured assumes that the first records are well compressed, since asking for too little wastes nothing.
var unmeasured = sizing{inflation: 16, batches: 1}

// limit is how many bytes to ask for. Below the size of a batch, a partition gets data only when it is first in the response.
func (s sizing) limit(demand Demand) int {
	fits := func(room int64) int { return int(min(float64(room)/s.inflation, maxResponseBytes)) }
	limit := max(min(fits(demand.Room), maxPartitionBytes), min(s.batches*s.batch, fits(demand.Room+demand.Slack)), minPartitionBytes, s.batch)
	if s.batch == 0 {
		return limit
	}
	return limit - limit%s.batch + s.batch/16 // the next ones may be a little larger
}

func (s sizing) after(page *Page) sizing {
	s.inflation, s.batch = float64(page.inflated)/float64(page.wire), page.largestBatch
	s.perOffset = float64(page.wire) / float64(page.Position.Offset-page.From.Offset)
	if page.cutOff > page.wire/8 {
		s.batches = min(2*s.batches, maxBatches)
	}
	return s
}
