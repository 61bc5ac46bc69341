package main

import (
	"context"

	"github.com/spf13/cobra"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/migrate/cutover"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

func newCutoverCommand(app *app) *cobra.Command {
	options := cutover.Options{Timing: cutover.DefaultTiming()}
	cmd := &cobra.Command{
		Use:   "cutover --group NAME",
		Short: "Move a consumer group's position to its subscriptions",
		Long: `Position a consumer group's subscriptions so that they deliver the records that the group has not
consumed, then switch on their delivery type and dead-letter policy.

Stop the group's consumers first, and start the subscriber afterwards. Before it changes anything,
cutover looks for each unconsumed record in Pub/Sub, and refuses if one is not there.
It can be interrupted and repeated. Repeating a finished cutover changes nothing.`,
		Example: `  topicferry cutover --group billing --dry-run
  topicferry cutover --group billing --yes`,
		Args: cobra.NoArgs,
	}
	routes := app.addRouteFlag(cmd)
	app.addYesFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.Group, "group", "", "the consumer group's `NAME`, as under a route's consumers")
	flags.BoolVar(&options.DryRun, "dry-run", false, "check and rehearse, and leave the subscriptions as they are")
	flags.Int64Var(&options.AcceptMissing, "accept-missing", 0, "go on although up to `N` unconsumed records are not in Pub/Sub")
	flags.DurationVar(&options.BridgeTimeout, "timeout", options.BridgeTimeout, "how long to wait for the bridge to catch up")
	flags.DurationVar(&options.Settle, "settle", options.Settle, "how long a seek may take to have its effect")
	flags.DurationVar(&options.Patience, "patience", options.Patience, "how long a silence means that an expected message will not come")
	flags.DurationVar(&options.Margin, "margin", options.Margin, "how far before the first needed message to seek")
	mustRegister(cmd.MarkFlagRequired("group"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if min(options.BridgeTimeout, options.Settle, options.Patience, options.Margin) <= 0 || options.AcceptMissing < 0 {
			return usageErrorf("--timeout, --settle, --patience and --margin must be positive, and --accept-missing not negative")
		}
		client, err := openForRoutes(app, routes, handover.Open)
		if err != nil {
			return err
		}
		defer client.Close()
		options.Routes = routes.names
		return runCutover(cmd.Context(), app, client, options)
	}
	return cmd
}

// openForRoutes loads the config, checks the chosen routes against it, and opens a feature's client.
func openForRoutes[C any](app *app, routes *routeSelector, open func(*config.Config, *zap.Logger) (C, error)) (C, error) {
	cfg, err := routes.load(app)
	if err != nil {
		var none C
		return none, err
	}
	return open(cfg, app.logger(cfg.Log))
}

func runCutover(ctx context.Context, app *app, client handover.Client, options cutover.Options) error {
	options.Progress = app.stderr.Lines
	var declined error
	options.Confirm = func(planned *cutover.Report) error {
		declined = app.ask(ctx, cutoverPlanText(planned))
		return declined
	}
	report, err := cutover.Run(ctx, client, options)
	switch {
	case declined != nil:
		return declined
	case err != nil && report != nil && report.Changed:
		return env.Task{Leaves: "The cutover is not finished: repeat it before you start the subscriber."}.Failure(ctx, err)
	case err != nil:
		return env.Task{Leaves: nothingChanged}.Failure(ctx, err)
	case report.Changed:
		app.show(report, terminal.SafeLines(cutoverResultText(report)))
	default:
		app.show(report, terminal.SafeLines(cutoverPlanText(report))+nothingChanged+"\n")
	}
	return nil
}
