package idle

import (
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// Progress is how far a run has come.
type Progress struct {
	// Offsets of TotalOffsets are committed, towards Pub/Sub. Pub/Sub does not tell its backlog.
	Offsets, TotalOffsets int64
	// Moved counts the records delivered in both directions.
	Moved int64
	// BehindTransaction says that a route has only offsets left that an open transaction hid at the start.
	BehindTransaction bool
	// Silence is how long the subscriptions must be quiet, once that is known.
	// SilenceLeft is the rest of it, once nothing else is left to do.
	Silence, SilenceLeft time.Duration
}

func (j *Job) progress() Progress {
	var p Progress
	copying := false
	for _, r := range j.routes {
		p.Moved += r.status.Delivered.Records
		if r.status.Direction == config.ToPubSub {
			p.Offsets, p.TotalOffsets = p.Offsets+r.backlog.total-r.backlog.left, p.TotalOffsets+r.backlog.total
		}
		switch {
		case r.outcome != working:
		case r.status.Direction == config.ToPubSub:
			copying, p.BehindTransaction = true, p.BehindTransaction || r.waitsForTransaction()
		default:
			p.Silence, p.SilenceLeft = max(p.Silence, r.silence), max(p.SilenceLeft, r.silence-time.Since(r.quietSince))
		}
	}
	if copying {
		p.SilenceLeft = 0
	}
	return p
}

// showProgress reports how far the run has come, and logs each reason to wait once, as a job seldom has a terminal.
func showProgress(progress terminal.Progress, log *zap.Logger) func(Progress) {
	var toldSilence time.Duration
	var toldTransaction bool
	return func(p Progress) {
		if p.Silence > toldSilence {
			toldSilence = p.Silence
			log.Info("waiting until no message has come for " + units.Span(p.Silence) + ", as Pub/Sub does not tell its backlog; --idle sets that time")
		}
		if p.BehindTransaction && !toldTransaction {
			toldTransaction = true
			log.Info("waiting for an open Kafka transaction to end, as it hides records; --patience bounds the wait")
		}
		caption := units.Count(p.Moved, "record") + " moved"
		if left := p.SilenceLeft.Round(time.Second); left > 0 && left < p.Silence {
			caption, p.TotalOffsets = caption+"; done after "+left.String()+" more of silence", 0
		}
		progress.Report(caption, p.Offsets, p.TotalOffsets)
	}
}
