package idle

import (
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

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
