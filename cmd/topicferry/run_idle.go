package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/migrate/idle"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// idleFlags are the flags that make run a job.
type idleFlags struct {
	untilIdle bool
	idle.Options
}

func addIdleFlags(cmd *cobra.Command) *idleFlags {
	f, flags := new(idleFlags), cmd.Flags()
	flags.BoolVar(&f.untilIdle, "until-idle", false, "stop once every route has caught up, and print a summary")
	flags.DurationVar(&f.Idle, "idle", 0,
		"with --until-idle, take a subscription for empty after this much silence (default: 10s more than its lease and retry delay, usually 40s)")
	flags.DurationVar(&f.Patience, "patience", idle.DefaultPatience, "with --until-idle, give up a route that gets no further for this long")
	flags.DurationVar(&f.Timeout, "timeout", 0, "with --until-idle, stop after this long whatever is left (default: never)")
	hintAtFlags(cmd, `idle|quiet|once`, "a job is written --until-idle, or with its time of silence --until-idle --idle 5s")
	return f
}

func (f *idleFlags) check(cmd *cobra.Command) error {
	for _, name := range []string{"idle", "patience", "timeout"} {
		switch value, _ := cmd.Flags().GetDuration(name); {
		case !cmd.Flags().Changed(name):
		case !f.untilIdle:
			return usageErrorf("--%s needs --until-idle", name)
		case value <= 0:
			return usageErrorf("--%s must be above 0", name)
		}
	}
	return nil
}

func runUntilIdle(ctx context.Context, app *app, cfg *config.Config, routes []string, options idle.Options) error {
	line := app.newProgressLine(cfg.Log)
	log := app.logger(cfg.Log)
	// Under a static ID, a job would fence the replica that has it, and keep its partitions after it has gone.
	cfg.Kafka.InstanceID = ""
	if options.Idle > 0 && options.Idle <= cfg.PubSub.AckDeadline {
		log.Warn("--idle is no longer than pubsub.ack_deadline, so messages that a crashed run still holds can be missed")
	}
	options.Progress = showIdleProgress(line, log)

	var report *idle.Report
	err := withBridge(ctx, log, cfg, routes, func(b *bridge.Bridge) error {
		connection, err := handover.Connect(context.WithoutCancel(ctx), cfg, log)
		if err != nil {
			return usageErrorf("%w", err)
		}
		defer connection.Close()
		_, stopServing, err := serveMonitor(cfg, routes, b, log)
		if errors.Is(err, syscall.EADDRINUSE) {
			log.Warn("going on without metrics and probes", zap.String("where", cfg.HTTP.Listen), zap.String("cause", "the address is in use"),
				zap.String("cure", "If the job needs them, give it an address of its own in TOPICFERRY_HTTP_LISTEN."))
		} else if err != nil {
			return err
		} else {
			defer stopServing()
		}
		report, err = idle.Run(ctx, cfg, connection.Client, b, options)
		return err
	})
	line.hide()
	if err != nil {
		return err
	}
	return finishIdleRun(app, report)
}

// showIdleProgress draws the bar, and logs each reason to wait once, as a job seldom has a terminal.
func showIdleProgress(line *progressLine, log *zap.Logger) func(idle.Progress) {
	var toldSilence time.Duration
	var toldTransaction bool
	return func(p idle.Progress) {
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
		line.show(caption, p.Offsets, p.TotalOffsets)
	}
}

func finishIdleRun(app *app, report *idle.Report) error {
	if !app.wantsJSON() {
		app.printf("%s", idleRunText(report))
	} else if err := app.printJSON(report); err != nil {
		return err
	}
	switch report.Result {
	case idle.Done:
		return nil
	case idle.Unknown:
		return silentExit(problem.Unreachable)
	default:
		return silentExit(problem.Refused)
	}
}

func idleRunText(report *idle.Report) string {
	var text, notes strings.Builder
	var moved health.Count
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ROUTE\tDIRECTION\tRESULT\tDELIVERED\tDEAD LETTERS\tECHOES")
	for _, r := range report.Routes {
		moved.Records, moved.Bytes = moved.Records+r.Delivered.Records, moved.Bytes+r.Delivered.Bytes
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", terminal.Safe(r.Name), r.Direction, r.Result,
			units.Number(r.Delivered.Records), units.Number(r.DeadLettered.Records), units.Number(r.Echoes.Records))
		for _, note := range idleRouteNotes(r) {
			fmt.Fprintf(&notes, "%s (%s): %s\n", terminal.Safe(r.Name), r.Direction, terminal.SafeLines(note))
		}
	}
	_ = table.Flush()
	ending := "Caught up"
	if report.Result != idle.Done {
		ending = "Not caught up"
	}
	return fmt.Sprintf("%s\n%s%s: moved %s (%s) in %s.\n", &text, &notes, ending, units.Count(moved.Records, "record"),
		units.Bytes(float64(moved.Bytes)), units.Span(time.Duration(report.Seconds*float64(time.Second))))
}

func idleRouteNotes(r idle.RouteReport) (notes []string) {
	if r.Reason != "" {
		notes = append(notes, r.Reason)
	}
	if r.OffsetsLeft > 0 {
		notes = append(notes, units.Count(r.OffsetsLeft, "offset")+" left")
	}
	for _, p := range r.Problems {
		notes = append(notes, fmt.Sprintf("%s: %s\n  %s", terminal.Safe(p.Where), terminal.Safe(p.Cause), terminal.Safe(p.Cure)))
	}
	if r.Dropped.Records > 0 {
		notes = append(notes, units.Count(r.Dropped.Records, "tombstone")+" dropped, as schema.tombstones says")
	}
	if r.DeadLettered.Records > 0 {
		notes = append(notes, fmt.Sprintf("%s; see topicferry dlq list --route %s", units.Count(r.DeadLettered.Records, "dead letter"), terminal.ShellWord(r.Name)))
	}
	return notes
}
