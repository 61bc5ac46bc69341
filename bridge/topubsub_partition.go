package bridge

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/mapping"
)

const (
	noLimit = math.MaxInt64
	// nothing is a limit that lets no record through.
	nothing = math.MinInt64
)

// A partition is one assignment of one Kafka partition. A new assignment gets a new one,
// so a late reply can touch nothing that is committed. The publisher's lock guards it.
//
// When it cannot go on, it stalls: it finishes the records below some offset, and then parks,
// giving all its memory back. After a backoff it probes, with just its oldest record.
type partition struct {
	publisher   *publisher
	outlet      *outlet
	destination *destination
	membership  *membership
	id          fetch.Partition
	where       string
	owner       string // prefixes its problems
	ctx         context.Context
	cancel      context.CancelFunc

	// encoder is the destination's, unless the partition has generations. Senders read it without the lock.
	encoder atomic.Pointer[mapping.Encoder]

	ledger ledger
	queues queues
	// rewinds tells pages and timers of an earlier ledger from those of this one.
	rewinds int
	// end is the offset that the broker last said we could read up to.
	end                      int64
	lag                      lag
	highestRead, highestSent int64
	// readEpoch is the latest leader epoch that was read. A later one at or below highestRead has replaced a record.
	readEpoch              int32
	receiving, readProblem bool
	leased, closed         bool
	// awaitingSchema pauses reading, without a stall, while the next record's schema is looked up.
	awaitingSchema bool

	inFlight int
	deadline *deadline
	// unconfirmed counts the records of requests whose outcome is not known.
	unconfirmed int
	failures    int // requests in a row
	// highestAccepted is the last offset that Pub/Sub is known to have taken.
	highestAccepted int64

	stall   *stall
	parked  bool
	probing bool
	parks   int // in a row
	alarm   *time.Timer
	// oldestBorn and oldestRead remember the oldest unsettled record across a rewind.
	oldestBorn, oldestRead time.Time
	// unpositioned is set while a re-created topic waits for the operator to say where to go on.
	unpositioned bool
	skip         *state.Skip
	obeyed       time.Time   // of the last order carried out
	hotKey       *time.Timer // ends the warning

	drainTo int64
	drained chan struct{} // nil until a drain begins

	// logStart is where the log began when we took it up.
	logStart  int64
	overtaken bool // retention is close behind

	committed int64
	// note goes into each commit. Only its checkpoints and its last record change without revise.
	note      note.Note
	revisions revisions
	grounded  bool
}

type stall struct {
	// ceiling is the offset from which nothing is sent.
	ceiling   int64
	skippable bool
}

// limit is the offset from which nothing may be sent now.
func (p *partition) limit() int64 {
	if p.closed {
		return nothing
	} else if p.stall != nil {
		return min(p.stall.ceiling, p.drainTo)
	}
	return p.drainTo
}

// account keeps the totals of the route and the process in step with a change of the ledger.
func (p *partition) account(change func()) {
	held, records := p.ledger.held, p.ledger.records
	change()
	p.outlet.held += p.ledger.held - held
	p.outlet.records += p.ledger.records - records
	p.publisher.held += p.ledger.held - held
	p.publisher.holders += min(p.ledger.records, 1) - min(records, 1)
	if p.ledger.held < held {
		p.publisher.bridge.fetcher.Wake()
	}
}

func (p *partition) stallAt(ceiling int64, problem health.Problem, skippable bool) {
	if p.stall == nil || ceiling < p.stall.ceiling {
		p.stall = &stall{ceiling: ceiling, skippable: skippable}
		p.outlet.problems.set(p.owner+"stall", problem)
	}
}

// review moves the partition on after any change.
func (p *partition) review() {
	if p.closed {
		return
	}
	p.releaseLingering()
	if p.inFlight > 0 {
		return
	}
	if p.stall != nil && !p.parked && (p.ledger.records == 0 || p.ledger.settledUpTo().Offset >= p.stall.ceiling) {
		p.park()
	}
	if p.drained != nil && p.nothingToDrain() {
		select {
		case <-p.drained:
		default:
			close(p.drained)
		}
	}
}

func (p *partition) park() {
	if e := p.ledger.oldest(); e != nil && p.oldestRead.IsZero() {
		p.oldestBorn, p.oldestRead = time.UnixMilli(e.born), e.chunk.readAt
	}
	p.rewind()
	p.parked = true
	p.parks++
	if p.note.CutBackTo != nil && !p.passCut() { // the rewind may have gone back far enough
		p.stall = nil
		p.haltCutBack()
	}
	if p.applySkip() {
		return
	}
	wait, rewinds := p.outlet.retry.Delay(p.parks), p.rewinds
	if p.drained != nil {
		wait = min(wait, time.Second)
	}
	p.alarm = time.AfterFunc(wait, func() {
		p.publisher.mu.Lock()
		defer p.publisher.mu.Unlock()
		if p.rewinds == rewinds {
			p.unpark()
		}
	})
}

func (p *partition) rewind() {
	p.account(p.ledger.rewind)
	p.queues = queues{scheduled: p.queues.scheduled}
	p.rewinds++
	if p.alarm != nil {
		p.alarm.Stop()
	}
}

func (p *partition) unpark() {
	if p.parked && !p.unpositioned && p.note.CutBackTo == nil {
		p.stall, p.parked, p.probing = nil, false, true
		p.publisher.bridge.fetcher.Wake()
	}
}

// recovered notes that a record has been settled.
func (p *partition) recovered() {
	p.failures = 0
	if p.probing && p.stall == nil {
		p.probing, p.parks = false, 0
		p.oldestBorn, p.oldestRead = time.Time{}, time.Time{}
		p.outlet.problems.clear(p.owner + "stall")
	}
}

// maySend stalls the partition if its lease or its destination is in doubt.
func (p *partition) maySend(now time.Time) bool {
	if !p.destination.open {
		p.stallAt(nothing, p.destination.whyClosed, false)
		p.review()
	}
	return p.destination.open && p.stillOurs(now)
}

func (p *partition) stillOurs(now time.Time) bool {
	if p.membership.member.Leased(now) {
		return true
	}
	p.leased = false
	p.stallAt(nothing, health.Problem{
		State: health.Retrying, Where: p.membership.name,
		Cause: "the group has not confirmed this replica's membership in time, so another may own its partitions",
		Cure:  "Check that Kafka is reachable and that the process is not starved of CPU. The route goes on by itself.",
	}, false)
	p.review()
	return false
}

// applySkip carries out the operator's order if the partition is parked where the order says.
func (p *partition) applySkip() bool {
	order := p.skip
	if order == nil || !p.parked || !p.stall.skippable {
		return false
	}
	// Kafka deletes a group's offset with the topic, so the command may have seen none.
	if order.From != p.ledger.position.Offset && (order.From >= 0 || !p.note.Recreated) {
		return false
	}
	p.outlet.log.Warn("skipping as ordered", zap.String("where", p.where), zap.Int64("from", order.From), zap.Int64("to", order.To))
	if order.To < order.From || p.note.CutBackTo != nil {
		p.ledger.ahead, p.highestRead, p.highestSent, p.highestAccepted, p.readEpoch = ahead{}, -1, -1, -1, -1
	}
	p.revise(p.note.Skipped(order.From, order.To), true)
	p.ledger.position = fetch.Position{Offset: order.To, Epoch: -1}
	p.skip, p.unpositioned, p.grounded = nil, false, false
	p.obeyed, p.committed = order.Time, -1
	p.rewind()
	p.unpark()
	p.recovered()
	return true
}

func (p *partition) skipCommand(to int64) string {
	command := "topicferry skip --route " + terminal.ShellWord(p.outlet.config.Name)
	if p.outlet.config.Kafka.Topic == "" {
		command += " --topic " + p.id.Topic
	}
	return fmt.Sprintf("%s --partition %d --to %d", command, p.id.Number, to)
}

// beginDrain finishes just enough that the settled prefix covers everything ever sent.
// The rest has not left Kafka, so the next owner makes no duplicate.
func (p *partition) beginDrain() <-chan struct{} {
	if p.drained == nil {
		p.drained, p.drainTo = make(chan struct{}), p.highestSent+1
		if !p.nothingToDrain() {
			p.unpark()
		}
		p.review()
	}
	return p.drained
}

func (p *partition) nothingToDrain() bool {
	return p.closed || p.ledger.settledUpTo().Offset >= p.drainTo || p.parked && (p.stall.skippable || len(p.ledger.ahead.spans) == 0)
}

// close stops the partition for good, and returns at most how many records its next owner may send again.
func (p *partition) close() (repeats int64) {
	if p.closed {
		return 0
	}
	p.beginDrain()
	p.closed = true
	select {
	case <-p.drained:
	default:
		close(p.drained)
	}
	p.cancel()
	p.rewind()
	p.outlet.problems.forget(p.owner)
	for _, s := range p.ledger.ahead.spans {
		repeats += s.last - s.first + 1
	}
	if p.committed >= 0 {
		repeats += max(0, p.ledger.position.Offset-p.committed)
	}
	return repeats + int64(p.unconfirmed)
}
