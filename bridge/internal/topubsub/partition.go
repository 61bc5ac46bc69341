package topubsub

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/mapping"
)

const (
	noLimit = math.MaxInt64
	// nothing is a limit that lets no record through.
	nothing = math.MinInt64
)

// A partition is one assignment of one Kafka partition. Each assignment gets a new one, so that a late reply
// cannot touch what a later assignment commits. state.go has its states, and this file moves it between them.
type partition struct {
	publisher   *Publisher
	route       *route.Route
	routeQueue  *routeQueue
	destination *destination
	link        *link
	membership  *membership
	id          fetch.Partition
	where       string
	problems    *route.Problems
	ctx         context.Context
	cancel      context.CancelFunc
	// encoder is the destination's, unless the partition has generations. Senders read it without the lock.
	encoder atomic.Pointer[mapping.Encoder]

	// The publisher's lock guards the rest.
	state partitionState
	// stall describes the obstacle while the state is stalling, parked or awaitingSkip.
	stall   stall
	ledger  ledger
	queues  queues
	highest highest
	lag     lag
	// rewinds counts the times that the ledger was emptied. Work that began under an earlier count is out of date.
	rewinds int

	// receiving says that a page is being encoded, outside the lock.
	receiving bool
	// awaitingSchema pauses reading while the next record's schema is looked up.
	awaitingSchema bool
	// leased is false from a lapse of the group membership until its renewal.
	leased bool
	// readFailing says that a failed fetch has been reported.
	readFailing bool

	// inFlight counts the requests whose outcome is not known, and unconfirmed the records in them.
	inFlight, unconfirmed int
	deadline              *deadline
	// failures counts failed requests in a row, and parks the times in a row that the partition has parked.
	failures, parks int
	probeTimer      *time.Timer
	hotKeyTimer     *time.Timer // ends the warning

	// skip is the operator's order, if there is one. lastSkip is the time of the last that was carried out.
	skip     *state.Skip
	lastSkip time.Time

	// drainTo is the offset from which a drain sends nothing. drained is nil until a drain begins.
	drainTo int64
	drained chan struct{}

	// committed is the group's offset, or -1 if we do not know it.
	committed int64
	// note goes into each commit. Only its checkpoints and its last record change without a call of revise.
	note      note.Note
	revisions revisions
	// peeked says that anchor has looked at the log since the position last jumped.
	peeked bool
}

// highest is how far an assignment has ever come, whatever it has rewound since. Each is -1 at first.
type highest struct {
	// Of these offsets, accepted is the last that Pub/Sub is known to have taken.
	read, sent, accepted int64
	// epoch is the latest leader epoch that was read.
	epoch int32
}

var nothingRead = highest{read: -1, sent: -1, accepted: -1, epoch: -1}

type stall struct {
	// ceiling is the offset from which nothing is sent.
	ceiling int64
	// skippable says that the obstacle is in the log, so topicferry skip can pass it.
	skippable bool
}

// limit is the offset from which nothing may be sent now.
func (p *partition) limit() int64 {
	switch p.state {
	case reading, probing:
		return p.drainTo
	case stalling:
		return min(p.stall.ceiling, p.drainTo)
	default:
		return nothing
	}
}

// account keeps the totals of the route and the process in step with a change of the ledger.
func (p *partition) account(change func()) {
	bytes, records := p.ledger.bytes, p.ledger.records
	change()
	p.routeQueue.bytes += p.ledger.bytes - bytes
	p.routeQueue.records += p.ledger.records - records
	p.publisher.bytes += p.ledger.bytes - bytes
	p.publisher.holders += min(p.ledger.records, 1) - min(records, 1)
	if p.ledger.bytes < bytes {
		p.publisher.wake()
	}
}

// stallAt sends nothing from ceiling on. Of several obstacles, the one at the lowest offset counts.
func (p *partition) stallAt(ceiling int64, why health.Problem, skippable bool) {
	if p.state.reads() || p.state.accepts(obstructed) && ceiling < p.stall.ceiling {
		p.on(obstructed)
		p.stall = stall{ceiling: ceiling, skippable: skippable}
		p.problems.Set("stall", why)
	}
}

// advance does whatever a change has made possible: it releases small batches, parks, or ends a drain.
func (p *partition) advance() {
	if p.state == closed {
		return
	}
	p.releaseLingering()
	if p.inFlight > 0 {
		return
	}
	if p.state == stalling && (p.ledger.records == 0 || p.ledger.settledUpTo().Offset >= p.stall.ceiling) {
		p.park()
	}
	if p.drained != nil && p.nothingToDrain() {
		p.endDrain()
	}
}

func (p *partition) park() {
	if e := p.ledger.oldest(); e != nil && p.lag.oldestRead.IsZero() {
		p.lag.oldestTimestamp, p.lag.oldestRead = time.UnixMilli(e.timestamp), e.chunk.readAt
	}
	p.rewind()
	p.parks++
	p.passHarmlessCut() // the rewind may have gone back to before a cut
	if p.note.CutBackTo != nil {
		p.awaitSkip(p.cutProblem())
	} else {
		p.on(quiesced)
	}
	p.applySkip()
	if p.state != parked {
		return
	}
	wait, rewinds := p.route.Backoff.Delay(p.parks), p.rewinds
	if p.drained != nil {
		wait = min(wait, time.Second)
	}
	p.probeTimer = p.publisher.after(wait, func() {
		if p.rewinds == rewinds {
			p.probe()
		}
	})
}

func (p *partition) awaitSkip(why health.Problem) {
	p.on(logLost)
	p.stall = stall{ceiling: nothing, skippable: true}
	p.problems.Set("stall", why)
}

// rewind drops every record from memory. Reading goes on from the oldest unsettled one.
func (p *partition) rewind() {
	p.account(p.ledger.rewind)
	p.queues = queues{scheduled: p.queues.scheduled}
	p.rewinds++
	if p.probeTimer != nil {
		p.probeTimer.Stop()
	}
}

// probe lets a parked partition try its oldest record again.
func (p *partition) probe() {
	p.on(retryDue)
	p.publisher.wake()
}

// readOn takes a probing partition back to reading after progress, or a stuck one after a skip.
func (p *partition) readOn(by event) {
	p.failures = 0
	if p.state.accepts(by) {
		p.on(by)
		p.parks, p.lag.oldestTimestamp, p.lag.oldestRead = 0, time.Time{}, time.Time{}
		p.problems.Clear("stall")
		p.publisher.wake()
	}
}

// checkDestination stalls the partition if its topic may discard records. It reports whether the topic is open.
func (p *partition) checkDestination() bool {
	if !p.destination.open {
		p.stallAt(nothing, p.destination.whyClosed, false)
		p.advance()
	}
	return p.destination.open
}

// checkLease stalls the partition if another replica may own it by now. It reports whether it is still ours.
func (p *partition) checkLease(now time.Time) bool {
	if p.membership.lease.Leased(now) {
		return true
	}
	p.leased = false
	p.stallAt(nothing, health.Problem{
		State: health.Retrying, Where: p.membership.name,
		Cause: "the group has not confirmed this replica's membership in time, so another may own its partitions",
		Cure:  "Check that Kafka is reachable and that the process is not starved of CPU. The route goes on by itself.",
	}, false)
	p.advance()
	return false
}

// beginDrain finishes just enough that the settled prefix covers everything ever sent.
// The rest has not left Kafka, so the next owner makes no duplicate.
func (p *partition) beginDrain() <-chan struct{} {
	if p.drained == nil {
		p.drained, p.drainTo = make(chan struct{}), p.highest.sent+1
		if !p.nothingToDrain() {
			p.probe()
		}
		p.advance()
	}
	return p.drained
}

// nothingToDrain is also true of a partition that cannot go on, if only the operator
// can change that, or if it has settled nothing that its next owner would send again.
func (p *partition) nothingToDrain() bool {
	stuck := p.state == parked || p.state == awaitingSkip
	return p.ledger.settledUpTo().Offset >= p.drainTo || stuck && (p.stall.skippable || len(p.ledger.settled) == 0)
}

func (p *partition) endDrain() {
	select {
	case <-p.drained:
	default:
		close(p.drained)
	}
}

// close stops the partition for good, and returns at most how many records its next owner may send again.
func (p *partition) close() (repeats int64) {
	if p.state == closed {
		return 0
	}
	p.beginDrain()
	p.on(released)
	p.endDrain()
	p.cancel()
	p.rewind()
	p.problems.Close()
	for _, s := range p.ledger.settled {
		repeats += s.last - s.first + 1
	}
	if p.committed >= 0 {
		repeats += max(0, p.ledger.position.Offset-p.committed)
	}
	return repeats + int64(p.unconfirmed)
}
