package topubsub

import (
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/bridge/internal/route"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/store/note"
)

// readFailed halts the partition at a hole in its log, and reports any other failure until a fetch succeeds.
func (p *partition) readFailed(err error) {
	at := p.ledger.position.Offset
	halt := func(resume int64, cause string) {
		p.stallAt(at, health.Problem{State: health.Halted, Where: p.where, Cause: cause, Cure: "To accept that and go on: " + p.skipCommand(resume)}, true)
	}
	if gap, ok := errors.AsType[*fetch.GapError](err); ok {
		p.sawEnds(gap.End, gap.End, time.Now())
		halt(gap.Start, fmt.Sprintf("offsets %d to %d were deleted, by retention or by hand, before the bridge had read them", at, gap.Start-1))
	} else if cut, ok := errors.AsType[*fetch.TruncatedError](err); ok {
		p.note.Estimated = cut.Estimated
		p.noteCut(cut.End, false)
	} else if replaced, ok := errors.AsType[*fetch.ReplacedError](err); ok {
		p.noteCut(replaced.Start, true)
	} else if bad, ok := errors.AsType[*fetch.UnreadableError](err); ok {
		halt(bad.Next, fmt.Sprintf("the batch of offsets %d to %d is damaged, or inflates to over twice memory_budget: %v", at, bad.Next-1, bad.Cause))
	} else {
		p.readFailing = true
		p.problems.Set("read", route.KafkaProblem(err, p.id.Topic, "read the topic"))
	}
}

// noteCut deals with a log whose records from end on are no longer those that it had.
// The cut goes into the commit's note, because nothing else would show it once the log has grown again.
func (p *partition) noteCut(end int64, recreated bool) {
	noted := p.note
	noted.CutBackTo, noted.Recreated = &end, recreated
	p.revise(noted, false)
	p.passHarmlessCut()
	if p.note.CutBackTo != nil {
		p.stallAt(p.ledger.position.Offset, p.cutProblem(), true)
	}
}

// passHarmlessCut forgets a cut at an offset that we have yet to read, since nothing will be missed.
func (p *partition) passHarmlessCut() {
	end := p.note.CutBackTo
	if end == nil || *end < p.ledger.position.Offset || p.note.Recreated {
		return
	}
	p.note.CutBackTo, p.note.Estimated = nil, false
	p.ledger.position.Epoch, p.peeked = -1, false // the epoch may be that of a lost record
	p.forgetFrom(*end)
}

// forgetFrom treats the records from end on as new, whatever was read or sent at those offsets before.
func (p *partition) forgetFrom(end int64) {
	if p.highest.sent >= end {
		p.route.Log.Error("Kafka lost records that were already sent", zap.String("where", p.where), zap.Int64("from", end), zap.Int64("to", p.highest.sent))
	}
	p.ledger.settled = p.ledger.settled.before(end)
	p.highest.sent, p.highest.read = min(p.highest.sent, end-1), min(p.highest.read, end-1)
	p.note.Last = note.Anchor{}
	p.revise(p.note.WithGeneration(end), true)
}

func (p *partition) cutProblem() health.Problem {
	at, end := p.ledger.position.Offset, *p.note.CutBackTo
	why := health.Problem{
		State: health.Halted, Where: p.where,
		Cause: fmt.Sprintf("Kafka lost offsets %d to %d, which the bridge has passed; new records there would be missed", end, at-1),
		Cure:  "To copy the new ones: " + p.skipCommand(end),
	}
	if p.note.Recreated {
		why = p.recreatedProblem(at, end)
	} else if p.note.Estimated {
		why.Cause += ". After several unclean elections the logs can differ earlier still, which verify would show"
	}
	return why
}

func (p *partition) recreatedProblem(settled, start int64) health.Problem {
	return health.Problem{
		State: health.Halted, Where: p.where,
		Cause: fmt.Sprintf("the topic was deleted and re-created; any records of the old one from offset %d on may never have been read", settled),
		Cure:  "To accept that and read the new topic from its start: " + p.skipCommand(start),
	}
}

func (p *partition) clearReadProblem() {
	if p.readFailing {
		p.readFailing = false
		p.problems.Clear("read")
	}
}
