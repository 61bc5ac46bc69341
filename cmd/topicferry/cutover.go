package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/migrate/cutover"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func newCutoverCommand(app *app) *cobra.Command {
	options := cutover.Options{Timing: cutover.DefaultTiming()}
	cmd := &cobra.Command{
		Use:   "cutover --group NAME",
		Short: "Move a consumer group's position to its subscriptions",
		Long: `Position a consumer group's subscriptions so that they deliver the records that the group has not
consumed, then switch on their delivery type and dead-letter policy.

With --wait, it does the slow work while the group runs, says when to stop the consumers, and finishes
within seconds of that. Without it, stop them first. Start the subscriber afterwards.

It acks only what the group has consumed, looks for each unconsumed record in the subscription, and
refuses if one is not there. It can be interrupted and repeated. Repeating a finished cutover changes nothing.`,
		Example: `  topicferry cutover --group billing --wait --dry-run
  topicferry cutover --group billing --wait
  topicferry cutover --group flink-sessions --stopped --yes`,
	}
	app.addRouteFlag(cmd)
	app.addYesFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.Group, "group", "", "the consumer group's `NAME`, as under a route's consumers")
	flags.BoolVar(&options.Wait, "wait", false, "follow the running group, and finish once its consumers have stopped")
	flags.BoolVar(&options.Partial, "partial", false, "go on although the group also reads topics outside the config")
	flags.BoolVar(&options.Stopped, "stopped", false, "the group is stopped, although Kafka cannot show it, as with Flink or Spark")
	flags.BoolVar(&options.DryRun, "dry-run", false, "check, look for the records in the topic, and leave the subscriptions as they are")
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
		return withClient(app, handover.Open, func(client handover.Client) error {
			return runCutover(cmd.Context(), app, client, options)
		})
	}
	return cmd
}

func runCutover(ctx context.Context, app *app, client handover.Client, options cutover.Options) error {
	options.Routes, options.Progress = app.routes, app.stderr.Lines
	var declined error
	options.Confirm = func(planned *cutover.Report) error {
		declined = app.ask(ctx, cutoverPlanText(planned))
		return declined
	}
	options.Ready = func(ready *cutover.Report) {
		app.notef("Ready: stop the consumers of group %s, and the cutover finishes by itself.\n", terminal.Safe(ready.Group))
		if ready.Repeats > 0 {
			app.notef("If they had stopped just now, up to %s would repeat.\n", units.Count(ready.Repeats, "record"))
		}
	}
	report, err := cutover.Run(ctx, client, options)
	switch {
	case declined != nil:
		return declined
	case errors.Is(err, handover.ErrTakenOver):
		return env.Task{Leaves: "topicferry status shows where the group stands."}.Failure(ctx, err)
	case err != nil && report.Changed && !slices.ContainsFunc(report.Subscriptions, func(sub cutover.Subscription) bool { return sub.Phase == state.CuttingOver }):
		return env.Task{Leaves: "The cutover is called off, and the group stays on Kafka."}.Failure(ctx, err)
	case err != nil && report.Changed:
		return env.Task{Leaves: "The cutover is not finished: repeat it before you start the subscriber."}.Failure(ctx, err)
	case err != nil:
		return env.Task{Leaves: nothingChanged}.Failure(ctx, err)
	case report.Changed:
		app.show(report, terminal.SafeLines(cutoverResultText(report, app.commandLine("handoff", "--group", report.Group))))
	default:
		app.show(report, terminal.SafeLines(cutoverPlanText(report))+nothingChanged+"\n")
	}
	return nil
}

// A cutoverPage is a heading per subscription, with labelled rows.
type cutoverPage struct{ strings.Builder }

func (p *cutoverPage) row(label, format string, args ...any) {
	fmt.Fprintf(p, "  %-11s %s\n", label, fmt.Sprintf(format, args...))
}

// count leaves out a row that would say zero.
func (p *cutoverPage) count(label string, count int64, noun, rest string) {
	if count > 0 {
		p.row(label, "%s %s", units.Count(count, noun), rest)
	}
}

func (p *cutoverPage) heading(group string, sub cutover.Subscription) {
	fmt.Fprintf(p, "Group %s to %s\n", group, sub.Name)
	for _, topic := range sub.Topics {
		offsets := make([]string, len(topic.Offsets))
		for partition, offset := range topic.Offsets {
			offsets[partition] = fmt.Sprintf("%d:%d", partition, offset)
		}
		p.row("offsets", "%s %s", topic.Name, strings.Join(offsets, " "))
	}
}

func (p *cutoverPage) notes(sub cutover.Subscription) {
	for _, note := range sub.Notes {
		p.row("note", "%s", note)
	}
}

func cutoverPlanText(report *cutover.Report) string {
	var page cutoverPage
	for _, sub := range report.Subscriptions {
		page.heading(report.Group, sub)
		if sub.Method == cutover.None {
			page.row("done", "it is already cut over")
			continue
		}
		if sub.Method != cutover.Finish {
			page.row("unconsumed", "%s", units.Count(sub.Unconsumed, "record"))
		}
		page.count("filtered", sub.Filtered, "record", "that the subscription's filter leaves out")
		page.count("dropped", sub.Dropped, "tombstone", "that the route leaves out, since the topic's schema refuses them")
		page.count("missing", sub.Missing, "record", "not in Pub/Sub, which the subscriber will never get")
		page.row("will", "%s", cutoverSteps(sub))
		page.notes(sub)
	}
	return page.String()
}

func cutoverSteps(sub cutover.Subscription) string {
	var steps []string
	switch sub.Method {
	case cutover.SeekToTime:
		steps = []string{"seek to " + utcText(sub.SeekTime) + " (before all that the group needs)"}
	case cutover.SeekToSnapshot:
		steps = []string{"seek to the snapshot of an earlier cutover"}
	}
	steps = append(steps, "ack what the group has consumed", "take a snapshot of the rest")
	if sub.Method == cutover.Finish {
		steps = []string{"finish an interrupted cutover"}
	}
	if len(sub.SwitchesOn) > 0 {
		steps = append(steps, "switch on "+strings.Join(sub.SwitchesOn, " and "))
	}
	return strings.Join(steps, ", ")
}

func cutoverResultText(report *cutover.Report, handoffCommand string) string {
	var page cutoverPage
	var unmatched int64
	for _, sub := range report.Subscriptions {
		unmatched += sub.Unmatched
		page.heading(report.Group, sub)
		page.count("acked", sub.Acked, "message", "from before the group's position")
		page.count("repeats", sub.Repeats, "message", "at most")
		page.count("unmatched", sub.Unmatched, "message", "not found in Kafka, and left for the subscriber")
		page.count("missing", sub.Missing, "record", "given up")
		if sub.Snapshot != "" {
			page.row("snapshot", "%s", pubsub.ShortName(sub.Snapshot))
		}
		page.notes(sub)
	}
	repeats := "No consumed record repeats."
	if report.Repeats > 0 {
		repeats = fmt.Sprintf("Up to %s may repeat.", units.Count(report.Repeats, "consumed record"))
	}
	if unmatched > 0 {
		repeats = strings.TrimSuffix(repeats, ".") + fmt.Sprintf(", apart from any among the %s.", units.Count(unmatched, "unmatched message"))
	}
	fmt.Fprintf(&page, "Group %s is on Pub/Sub. %s Start the subscriber, and keep the Kafka consumers stopped.\n", report.Group, repeats)
	fmt.Fprintf(&page, "The values to start it with are on its sheet: %s\n", handoffCommand)
	return page.String()
}
