package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/store/continuity"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func newAcceptCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept --route NAME",
		Short: "Let a route go on after an edit that could lose or reorder records",
		Long: `The bridge holds a route whose subscription, ordering, lanes or placement has
changed since it last ran, or whose group has copied to another topic. Its status,
plan and doctor say what the edit risks, and how to avoid that.

accept takes the route as the config now has it. First stop every bridge that runs
the old config, or give it the new one. That holds only the edited topics, which
go on by themselves once you accept. Other routes need not stop.`,
		Example: `  topicferry accept --route orders`,
	}
	app.addRouteFlag(cmd)
	cmd.Flag("route").Usage = "the route's `NAME`; can be repeated"
	app.addYesFlag(cmd)
	timeout := addTimeoutFlag(cmd, "how long to wait for Kafka")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runAccept(cmd.Context(), app, *timeout) }
	return cmd
}

func runAccept(ctx context.Context, app *app, timeout time.Duration) error {
	cfg, err := app.loadConfig()
	if err != nil {
		return err
	}
	if app.selection.IsZero() {
		return usageErrorf("name the route with --route; topicferry plan shows which are held")
	}
	admin, err := provision.Open(cfg, app.logger(cfg.Log), timeout)
	if err != nil {
		return err
	}
	defer admin.Close()
	edits, err := admin.ReviewEdits(ctx, app.routes)
	if err != nil {
		return env.Task{}.Failure(ctx, err)
	}
	holding, err := edits.Acceptable()
	if err != nil {
		return env.Task{}.Failure(ctx, err)
	}
	result := map[string][]continuity.Change{"accepted": holding}
	if len(holding) == 0 {
		app.show(result, fmt.Sprintf("No edit holds %s; nothing was changed\n", units.Few(app.routes, mostNamed)))
		return nil
	}
	if err := app.confirm(ctx, describeEdits(holding)); err != nil {
		return err
	}
	accepting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := edits.Accept(accepting); errors.Is(err, continuity.ErrRunning) {
		return fmt.Errorf("%w; stop it or give it this config, and accept again", err)
	} else if err != nil {
		return env.Task{}.Failure(ctx, err)
	}
	app.show(result, "Accepted "+units.Count(len(holding), "edit")+"\n")
	return nil
}

func describeEdits(edits []continuity.Change) string {
	var page prose
	page.line("Accept these edits:")
	for _, edit := range edits {
		page.line("  route %s, topic %s: %s", edit.Route, edit.KafkaTopic, edit.Cause)
	}
	return page.String()
}
