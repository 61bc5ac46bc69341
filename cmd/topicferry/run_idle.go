package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/idle"
	"github.com/topicferry/topicferry/internal/observe/monitor"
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
	log := app.logger(cfg.Log)
	options.Progress = app.stderr.Show(0)
	job, err := idle.Open(cfg, log, options)
	if err != nil {
		return err
	}
	defer job.Close()

	var report *idle.Report
	err = withBridge(ctx, log, cfg, routes, func(b *bridge.Bridge) error {
		server, err := monitor.Serve(cfg, routes, currentVersion().Version, b.Status, log)
		if errors.Is(err, syscall.EADDRINUSE) {
			log.Warn("going on without metrics and probes", zap.String("where", cfg.HTTP.Listen), zap.String("cause", "the address is in use"),
				zap.String("cure", "If the job needs them, give it an address of its own in TOPICFERRY_HTTP_LISTEN."))
		} else if err != nil {
			return err
		} else {
			defer server.Close()
		}
		report, err = job.Run(ctx, b)
		return err
	})
	app.stderr.Hide()
	if err != nil {
		return err
	}
	return finishIdleRun(app, report)
}

func finishIdleRun(app *app, report *idle.Report) error {
	app.show(report, idleRunText(report))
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
	var notes strings.Builder
	var moved health.Count
	var table terminal.Table
	table.Add("ROUTE", "DIRECTION", "RESULT", "DELIVERED", "DEAD LETTERS", "ECHOES")
	for _, r := range report.Routes {
		moved.Records, moved.Bytes = moved.Records+r.Delivered.Records, moved.Bytes+r.Delivered.Bytes
		table.Add(r.Name, string(r.Direction), string(r.Result),
			units.Number(r.Delivered.Records), units.Number(r.DeadLettered.Records), units.Number(r.Echoes.Records))
		for _, note := range idleRouteNotes(r) {
			fmt.Fprintf(&notes, "%s (%s): %s\n", terminal.Safe(r.Name), r.Direction, terminal.SafeLines(note))
		}
	}
	ending := "Caught up"
	if report.Result != idle.Done {
		ending = "Not caught up"
	}
	return fmt.Sprintf("%s\n%s%s: moved %s (%s) in %s.\n", &table, &notes, ending, units.Count(moved.Records, "record"),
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
