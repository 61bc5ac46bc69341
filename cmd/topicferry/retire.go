package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/migrate/progress"
	"github.com/topicferry/topicferry/internal/migrate/retire"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

type retireCommand struct {
	app                 *app
	quietPeriod         time.Duration
	dryRun, uninstalled bool
	acceptLoss          bool
}

func newRetireCommand(app *app) *cobra.Command {
	c := &retireCommand{app: app}
	cmd := &cobra.Command{
		Use:   "retire",
		Short: "End routes for good, and remove what was made for their migration",
		Long: `Check that each topic of the chosen routes is retirable and that no dead letter waits, show the
plan, and ask. Then stop the routes in every running bridge, check again, write retired: true into
the config, and remove what topicferry made: the bridge's subscription and group, the cutovers'
snapshots, the dead-letter topic and the state entries. This ends the way back. A topic or
subscription goes only if apply, or its Terraform file, created it.

Your Kafka topics, Pub/Sub topics and consumers' subscriptions stay. If one route is refused, none
is retired. It exits 1 if a topic is not retirable, and 3 if it cannot tell. It can be repeated.

With --uninstalled it deletes the state topic, as the last step of a migration. You thereby state
that no bridge with an older config can start again, since one would copy every topic anew.`,
		Example: `  topicferry retire --route orders --dry-run
  topicferry retire --label team=payments --quiet-period 168h
  topicferry retire --uninstalled`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := c.check(); err != nil {
				return err
			}
			app.takesRetired = true
			return withClient(app, retire.Open, func(client *retire.Client) error { return c.run(cmd.Context(), client) })
		},
	}
	app.addRouteFlag(cmd)
	app.addYesFlag(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&c.quietPeriod, "quiet-period", progress.DefaultQuietPeriod, "how long producers must have been silent to count as gone")
	flags.BoolVar(&c.dryRun, "dry-run", false, "check and show the plan, and change nothing")
	flags.BoolVar(&c.acceptLoss, "accept-loss", false, "go on although the last verify found differences, as it does after a skip")
	flags.BoolVar(&c.uninstalled, "uninstalled", false, "delete the state topic, once every route is retired and no bridge can start again")
	return cmd
}

func (c *retireCommand) check() error {
	switch chosen := !c.app.selection.IsZero(); {
	case c.quietPeriod <= 0:
		return usageErrorf("--quiet-period must be above 0")
	case c.uninstalled && chosen:
		return usageErrorf("--uninstalled is about the whole config, and takes no --route or --label")
	case !c.uninstalled && !chosen:
		return usageErrorf("choose the routes to retire with --route or --label")
	}
	return nil
}

func (c *retireCommand) run(ctx context.Context, client *retire.Client) (err error) {
	app, apply := c.app, client.Apply
	var plan *retire.Plan
	if c.uninstalled {
		apply = client.Uninstall
		plan, err = client.PlanUninstall(ctx)
	} else {
		plan, err = client.Plan(ctx, retire.Options{
			Routes: app.routes, ConfigPaths: app.configPaths, QuietPeriod: c.quietPeriod, AcceptLoss: c.acceptLoss,
			Notify: func(text string) { app.notef("%s\n", text) },
		})
	}
	switch {
	case err != nil:
		return err
	case len(plan.Objections) > 0:
		app.show(plan, c.objectionsText(plan))
		return plan.Refusal()
	case plan.Empty():
		app.show(plan, retireItemsText("Stays", plan.Stays)+"Nothing is left to remove.\n"+c.lastStep(plan))
		return nil
	case c.dryRun:
		app.show(plan, c.planText(plan)+"This was a dry run, and nothing was changed.\n")
		return nil
	}
	if err := app.ask(ctx, c.planText(plan)); err != nil {
		return err
	}
	shown := plan.Stays
	err = apply(ctx, plan)
	if err == nil {
		app.show(plan, c.resultText(plan, shown))
	} else if len(plan.Objections) > 0 {
		app.show(plan, c.objectionsText(plan))
	}
	return err
}

func (c *retireCommand) objectionsText(plan *retire.Plan) string {
	var text prose
	for _, o := range plan.Objections {
		place := ""
		if o.Route != "" {
			place = "Route " + o.Route + ": "
		}
		if o.Topic != "" && o.Topic != o.Route {
			place = "Route " + o.Route + ", topic " + o.Topic + ": "
		}
		text.line("%s%s", place, o.Reason)
	}
	if route := plan.Objections[0].Route; route != "" && !c.uninstalled {
		text.line("For the next step, see: %s", c.app.commandLine("status", "--route", route, "--quiet-period", c.quietPeriod.String()))
	}
	return text.String()
}

func (c *retireCommand) planText(plan *retire.Plan) string {
	if c.uninstalled {
		return retireItemsText("Remove", plan.Remove) +
			"The record of each verify and cutover goes with it; topicferry report keeps them in a page.\n" +
			"A bridge that starts with an older config after this copies every topic again.\n"
	}
	var table terminal.Table
	table.Add("ROUTE", "KAFKA TOPIC", "STATE", "LAST VERIFY")
	for _, topic := range plan.Topics {
		standing := "retirable"
		if topic.Stopped {
			standing = "retired"
		}
		table.Add(topic.Route, topic.Name, standing, lastVerifyText(topic.Verified))
	}
	var gone prose
	for _, topic := range plan.Topics {
		if topic.Gone && !topic.Stopped {
			gone.line("The Kafka topic %s is gone, so nothing can be checked there: not its readers, nor that all of it was copied.", topic.Name)
		}
		if topic.Caution != "" {
			gone.line("Route %s, topic %s: %s.", topic.Route, topic.Name, topic.Caution)
		}
	}
	text := table.String() + "\n" + gone.section() + retireItemsText("Remove", plan.Remove) + retireItemsText("Stays", plan.Stays)
	if plan.Diff != "" {
		text += terminal.SafeLines(plan.Diff) + "\n"
	}
	return text + "This ends the way back: no group of these routes can be rolled back afterwards.\n"
}

func lastVerifyText(last *state.Verification) string {
	if last == nil {
		return "none"
	}
	text := fmt.Sprintf("%s, %s of %s, at %s", last.Result, units.Number(last.Matched), units.Count(last.Records, "record"), utcText(last.Time))
	if last.Discarded > 0 {
		text += ", " + units.Number(last.Discarded) + " discarded"
	}
	if last.Partial != "" {
		text += " (" + last.Partial + ")"
	}
	return text
}

var retireKindWords = map[retire.Kind]string{retire.KafkaTopic: "Kafka topic", retire.PubSubTopic: "Pub/Sub topic", retire.Offsets: "offsets of group"}

func retireItemsText(heading string, items []retire.Item) string {
	if len(items) == 0 {
		return ""
	}
	var text prose
	text.line("%s", heading)
	for _, item := range items {
		kind, reason := string(item.Kind), item.Reason
		if word, ok := retireKindWords[item.Kind]; ok {
			kind = word
		}
		if item.Discarded > 0 {
			reason += "; " + units.Count(item.Discarded, "discarded letter") + " will be gone for good"
		}
		if item.Kind == retire.Entries {
			kind = "state entries"
		}
		if item.Count > 0 {
			reason = units.Number(int64(item.Count)) + ", " + reason
		}
		text.line("  %s %s: %s", kind, item.Name, reason)
		if item.DeleteWith != "" {
			text.line("    If nothing else needs it, run: %s", item.DeleteWith)
		}
	}
	return text.section()
}

// resultText names what stays only if the plan said otherwise.
func (c *retireCommand) resultText(plan *retire.Plan, shown []retire.Item) string {
	if c.uninstalled {
		return "Deleted the state topic " + terminal.Safe(plan.Remove[0].Name) + ". Keep the retired routes in the config, since they describe what stays.\n"
	}
	planned := map[string]bool{}
	for _, item := range shown {
		planned[item.Name] = true
	}
	text := retireItemsText("Stays after all", lists.Filter(plan.Stays, func(item retire.Item) bool { return !planned[item.Name] }))
	text += fmt.Sprintf("Retired %s, and removed what was made for the migration.\n", units.Count(len(plan.Topics), "topic"))
	if len(plan.Files) > 0 {
		text += "Commit " + terminal.Safe(strings.Join(plan.Files, ", ")) + ", and roll that out.\n"
	}
	return text + c.lastStep(plan)
}

func (c *retireCommand) lastStep(plan *retire.Plan) string {
	if len(plan.OtherLinks) > 0 {
		return "Keep the bridge: the state topic has links of no route of this config, " + terminal.Safe(units.Few(plan.OtherLinks, mostNamed)) + ".\n"
	}
	if c.uninstalled || !plan.Last {
		return ""
	}
	return "Every route is retired. Uninstall the bridge, and then run: " + terminal.Safe(c.app.commandLine("retire", "--uninstalled")) + "\n"
}
