package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/migrate/rollback"
)

func newRollbackCommand(app *app) *cobra.Command {
	var options rollback.Options
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "rollback --group NAME",
		Short: "Move a consumer group back from its subscriptions to Kafka",
		Long: `Set a group's Kafka offsets from its subscriptions' progress, so that nothing unacked is
skipped, and say how many acked records the group will get again. Push, exports and the
dead-letter policy are switched off. Stop the subscribers first, and leave the bridge running.

If it cannot be sure of that progress, it goes back to the offsets of the cutover and says why.
It can be interrupted and repeated. Repeating a finished rollback changes nothing.`,
		Example: `  topicferry rollback --group billing --dry-run
  topicferry rollback --group billing --yes`,
		Args: cobra.NoArgs,
	}
	routes := app.addRouteFlag(cmd)
	app.addYesFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.Group, "group", "", "the consumer group's `NAME`")
	flags.BoolVar(&dryRun, "dry-run", false, "show the offsets and the overlap, and stop")
	flags.DurationVar(&options.Timeout, "timeout", rollback.DefaultTimeout, "how long to read each snapshot, and to wait for its messages to reach Kafka")
	flags.BoolVar(&options.ToCutover, "to-cutover", false, "go back to the offsets of the cutover, whatever was acked since")
	flags.BoolVar(&options.LeaveDeadLetters, "leave-dead-letters", false, "do not go back for dead letters")
	flags.BoolVar(&options.AcceptLoss, "accept-loss", false, "go on although Kafka lacks records that were not consumed")
	mustRegister(cmd.MarkFlagRequired("group"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkTimeout(options.Timeout); err != nil {
			return err
		}
		client, err := openForRoutes(app, routes, handover.Open)
		if err != nil {
			return err
		}
		defer client.Close()
		options.Routes, options.Progress = routes.names, app.stderr.Lines
		return runRollback(cmd.Context(), app, client, options, dryRun)
	}
	return cmd
}

func runRollback(ctx context.Context, app *app, client handover.Client, options rollback.Options, dryRun bool) error {
	plan, err := rollback.NewPlan(ctx, client, options)
	if err != nil {
		return env.Task{Leaves: nothingChanged}.Failure(ctx, err)
	}
	outcome := rollbackDone
	err = plan.Refused()
	switch {
	case err != nil:
		outcome = rollbackRefused
	case !plan.Needed():
		outcome = rollbackUnchanged
	case dryRun:
		outcome = rollbackPlanned
	default:
		if err := app.confirm(ctx, describeRollback(plan, rollbackPlanned)); err != nil {
			return err
		}
		err = plan.Apply(ctx)
		switch {
		case errors.Is(err, rollback.ErrRefused):
			outcome = rollbackRefused
		case errors.Is(err, rollback.ErrDeliveryStillOn):
			outcome = rollbackOffsetsSet
			err = env.Task{Leaves: "Repeat the rollback to finish. That leaves the offsets alone."}.Failure(ctx, err)
		case errors.Is(err, handover.ErrTakenOver):
			return fmt.Errorf("%w; see topicferry status before you repeat this one", err)
		case err != nil:
			return env.Task{Leaves: "The rollback has not finished. Repeat it before you start the group."}.Failure(ctx, err)
		}
	}
	return errors.Join(err, printRollback(app, plan, outcome))
}
