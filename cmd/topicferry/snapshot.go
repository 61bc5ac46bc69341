package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/repair/snapshot"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping/iam"
)

var snapshotTask = env.Task{
	Rights: iam.Editor + " on the project, and for a consumer's subscription READ on the state topic",
}

func newSnapshotCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Create, list and delete snapshots of subscriptions",
		Long: `A snapshot keeps what a subscription has not acked, and all that its topic gets afterwards,
for up to 7 days. "topicferry replay --snapshot" takes a subscription back to it.`,
		Example: `  topicferry snapshot create before-deploy --subscription orders-billing
  topicferry snapshot list
  topicferry snapshot delete before-deploy`,
	}
	cmd.AddCommand(newSnapshotCreateCommand(app), newSnapshotListCommand(app), newSnapshotDeleteCommand(app))
	return cmd
}

func newSnapshotCreateCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create [NAME] --subscription NAME",
		Short: "Take a snapshot of a subscription",
		Long: `Take a snapshot of a subscription, which is not disturbed. Without a name, the snapshot
gets the subscription's and the time.`,
		Example: `  topicferry snapshot create before-deploy --subscription orders-billing --yes`,
		Args:    cobra.MaximumNArgs(1),
	}
	app.addYesFlag(cmd)
	subscription := cmd.Flags().String("subscription", "", "the subscription's `NAME`, short or full")
	mustRegister(cmd.MarkFlagRequired("subscription"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, name := cmd.Context(), cmp.Or(args...)
		if len(args) > 0 && name == "" {
			return usageErrorf("the snapshot's name is empty")
		}
		return withClient(app, snapshot.Open, func(client snapshot.Client) error {
			planned, err := client.PlanCreate(ctx, name, *subscription)
			if err != nil {
				return snapshotTask.Failure(ctx, err)
			}
			if err := app.ask(ctx, fmt.Sprintf("Take the snapshot %s of %s.\n"+
				"  It keeps what is unacked now, and all that %s gets from now on.\n  %s\n"+
				"  It expires 7 days after its oldest message was published.\n",
				pubsub.ShortName(planned.Name), planned.Subscription, pubsub.ShortName(planned.Topic), snapshotCostText(0))); err != nil {
				return err
			}
			made, err := client.Create(ctx, planned)
			if err != nil {
				return snapshotTask.Failure(ctx, err)
			}
			back := app.seekCommandLine(snapshot.SeekOptions{Subscription: planned.Subscription, Snapshot: made.Name})
			app.show(made, fmt.Sprintf("Took %s. To go back to it, until %s:\n  %s\n",
				pubsub.ShortName(made.Name), utcText(made.Expires), back))
			return nil
		})
	}
	return cmd
}

// snapshotCostText takes 0 for a backlog of unknown size.
func snapshotCostText(backlogBytes int64) string {
	return "Pub/Sub bills its storage, and " + cmp.Or(pubsub.SnapshotCost(backlogBytes), pubsub.SnapshotRate) + "."
}

func newSnapshotListCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List snapshots, with their expiry",
		Long: `List the snapshots in the config's projects, the first to expire first, and mark those that
topicferry took by itself. With --route, list only those of the route's topics.`,
		Example: `  topicferry snapshot list --route orders`,
	}
	app.addRouteFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withClient(app, snapshot.Open, func(client snapshot.Client) error {
			snapshots, err := client.List(cmd.Context(), app.routes)
			if err != nil {
				return env.Task{Rights: iam.Viewer + " on the project"}.Failure(cmd.Context(), err)
			}
			text := snapshotTable(snapshots) + units.Count(len(snapshots), "snapshot") + "\n"
			app.show(map[string][]snapshot.Snapshot{"snapshots": snapshots}, text)
			return nil
		})
	}
	return cmd
}

func snapshotTable(snapshots []snapshot.Snapshot) string {
	if len(snapshots) == 0 {
		return ""
	}
	// Short names are enough, and can be typed back, only within one project.
	name := pubsub.ShortName
	for _, s := range snapshots {
		if pubsub.ProjectOf(s.Name) != pubsub.ProjectOf(snapshots[0].Name) {
			name = func(full string) string { return full }
		}
	}
	var table terminal.Table
	table.Add("SNAPSHOT", "TOPIC", "EXPIRES", "KEPT FOR")
	for _, s := range snapshots {
		expires := fmt.Sprintf("%s (in %s)", utcText(s.Expires), units.Span(max(time.Until(s.Expires), 0)))
		table.Add(name(s.Name), pubsub.ShortName(s.Topic), expires, snapshotPurposeText(s))
	}
	return table.String()
}

func snapshotPurposeText(s snapshot.Snapshot) string {
	if s.KeptFor != nil {
		return fmt.Sprintf("undoing the cutover of group %s (%s)", s.KeptFor.Group, s.KeptFor.Phase)
	}
	return cmp.Or(map[snapshot.Purpose]string{
		snapshot.BeforeCutover: "undoing a cutover", snapshot.BeforeSeek: "undoing a seek", snapshot.Scratch: "a command that is running, or was killed",
	}[s.Purpose], "-")
}

func newSnapshotDeleteCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME...",
		Short: "Delete snapshots",
		Long: `Delete snapshots, with the messages that nothing else keeps. It first says what each was
kept for, and refuses the snapshot of a cutover or rollback that has not finished.`,
		Example: `  topicferry snapshot delete before-deploy`,
		Args:    cobra.MinimumNArgs(1),
	}
	app.addYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		ctx := cmd.Context()
		return withClient(app, snapshot.Open, func(client snapshot.Client) error {
			snapshots, err := client.PlanDelete(ctx, names)
			if err != nil {
				return snapshotTask.Failure(ctx, err)
			}
			if err := app.ask(ctx, snapshotLossText(snapshots)); err != nil {
				return err
			}
			deleted := []string{}
			for _, s := range snapshots {
				err = client.Delete(ctx, s.Name)
				if err != nil {
					break
				}
				deleted = append(deleted, s.Name)
				if !app.wantsJSON() {
					app.printf("Deleted %s.\n", terminal.Safe(pubsub.ShortName(s.Name)))
				}
			}
			app.show(map[string][]string{"deleted": deleted}, "")
			return snapshotTask.Failure(ctx, err)
		})
	}
	return cmd
}

func snapshotLossText(snapshots []snapshot.Snapshot) string {
	var text strings.Builder
	for _, s := range snapshots {
		fmt.Fprintf(&text, "Delete %s, which would expire at %s.\n  Messages of %s from about %s on are lost, unless a subscription or the topic's retention has them.\n",
			s.Name, utcText(s.Expires), pubsub.ShortName(s.Topic), utcText(s.Oldest))
		switch s.Purpose {
		case snapshot.BeforeCutover:
			fmt.Fprintf(&text, "  It is kept for %s. The subscription can then no longer be put back to what the group\n"+
				"  had not consumed shortly before the cutover. A rollback does not need it.\n", snapshotPurposeText(s))
		case snapshot.BeforeSeek:
			text.WriteString("  The seek that it was taken for can then not be undone.\n")
		case snapshot.Scratch:
			text.WriteString("  If the command that took it is still running, that command may fail.\n")
		}
	}
	return text.String()
}
