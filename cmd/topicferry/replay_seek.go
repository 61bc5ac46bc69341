package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/repair/snapshot"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/mapping/iam"
)

var snapshotTask = env.Task{
	Rights: iam.Editor + " on the project, and for a consumer's subscription READ on the state topic",
}

var seekFlagNames = []string{"snapshot", "purge", "no-snapshot", "count-timeout"}

// seekFlags are the flags of a replay that seeks a subscription.
type seekFlags struct {
	*replayFlags
	snapshot.SeekOptions
}

func addSeekFlags(cmd *cobra.Command, common *replayFlags) *seekFlags {
	f, flags := &seekFlags{replayFlags: common}, cmd.Flags()
	flags.StringVar(&f.Subscription, "subscription", "", "seek the subscription `NAME`, to --since or --snapshot")
	flags.StringVar(&f.Snapshot, "snapshot", "", "seek to the snapshot `NAME`")
	flags.BoolVar(&f.Purge, "purge", false, "allow a seek that drops unacked messages")
	flags.BoolVar(&f.NoSnapshot, "no-snapshot", false, "seek without first taking a snapshot that undoes it")
	flags.DurationVar(&f.CountTimeout, "count-timeout", snapshot.DefaultCountTimeout, "how long to count what a seek repeats and purges; 0 counts nothing")
	return f
}

// seekResult is the JSON output of a seek.
type seekResult struct {
	*snapshot.Seek
	Sought bool `json:"sought"`
	// Undo is the command that seeks to the safety snapshot.
	Undo string `json:"undo,omitempty"`
}

func (f *seekFlags) run(ctx context.Context, app *app) (err error) {
	now := time.Now()
	f.Time, err = parseReplayTime("since", f.since, now)
	switch {
	case err != nil:
		return err
	case (f.since == "") == (f.Snapshot == ""):
		return usageErrorf("say where to seek, with either --since or --snapshot")
	case f.CountTimeout < 0:
		return usageErrorf("--count-timeout must not be negative")
	}
	f.Routes, f.Progress = f.routes.names, app.stderr.Lines
	return withSnapshots(app, f.routes, func(client snapshot.Client) error {
		planned, err := client.PlanSeek(ctx, f.SeekOptions)
		if err != nil {
			return snapshotTask.Failure(ctx, err)
		}
		preview := seekPlanText(planned, now)
		switch {
		case f.dryRun:
			app.show(seekResult{Seek: planned}, terminal.SafeLines(preview)+nothingChanged+"\n")
			return nil
		case planned.Check() != nil:
			app.notef("%s", terminal.SafeLines(preview))
			return fmt.Errorf("nothing was changed: %w", planned.Check())
		}
		if err := app.ask(ctx, preview); err != nil {
			return err
		}
		done, err := client.Seek(ctx, planned)
		return finishSeek(app, planned, done, snapshotTask.Failure(ctx, err))
	})
}

func finishSeek(app *app, planned *snapshot.Seek, done snapshot.Sought, err error) error {
	if !done.Requested {
		return fmt.Errorf("%w\nThe subscription was not changed", err)
	}
	result, undo := seekResult{Seek: planned, Sought: err == nil}, ""
	if done.Safety != nil {
		words := []string{"replay", "--subscription", planned.Subscription, "--snapshot", done.Safety.Name}
		// Going back drops what the seek has brought back.
		if planned.Counts == nil || planned.Counts.Repeat > 0 || planned.Counts.RepeatIsLeast {
			words = append(words, "--purge")
			if planned.Use == snapshot.ByBridge {
				words = append(words, "--route", planned.Route)
			}
		}
		result.Undo = app.commandLine(words...)
		undo = fmt.Sprintf("To undo it, until %s:\n  %s\n", utcText(done.Safety.Expires), result.Undo)
	}
	if err != nil {
		return fmt.Errorf("%w\nIf Pub/Sub did not refuse it, the seek may still have been made. Repeating it is safe.\n%s", err, undo)
	}
	name := pubsub.ShortName(planned.Subscription)
	app.show(result, fmt.Sprintf("Sought %s. Pub/Sub can take a minute to follow.\n%s", name, undo))
	return nil
}
