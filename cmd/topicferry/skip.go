package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/repair/skip"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func newSkipCommand(app *app) *cobra.Command {
	var move skip.Move
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "skip --route NAME --partition N --to OFFSET",
		Short: "Accept a gap, or give up a record that halts a partition",
		Long: `Make the bridge go on at another offset of a Kafka partition. A halted partition's log entry
and status give the exact command.

While the bridge runs, it takes the order only for a partition that waits for the operator.
The order goes through the state topic, which is created if it is missing.`,
		Example: `  topicferry skip --route orders --partition 3 --to 1843
  topicferry skip --route events --topic events.eu --partition 0 --to 0 --yes`,
		Args: cobra.NoArgs,
	}
	routes := app.addRouteFlag(cmd)
	cmd.Flag("route").Usage = "the route's `NAME`"
	app.addYesFlag(cmd)
	cmd.Flags().StringVar(&move.Topic, "topic", "", "the Kafka `TOPIC`, if the route has several")
	cmd.Flags().Int32Var(&move.Partition, "partition", 0, "the partition's `NUMBER`")
	cmd.Flags().Int64Var(&move.To, "to", 0, "the next `OFFSET` to copy")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait for Kafka, and for a running bridge")
	mustRegister(cmd.MarkFlagRequired("partition"))
	mustRegister(cmd.MarkFlagRequired("to"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkTimeout(timeout); err != nil {
			return err
		}
		cfg, err := app.loadConfig()
		if err != nil {
			return err
		}
		link, err := linkToSkip(cfg, routes, move.Topic)
		if err != nil {
			return err
		}
		move.Topic, move.Group = link.KafkaTopic, link.Group
		return runSkip(cmd.Context(), app, cfg, move, timeout)
	}
	return cmd
}

func linkToSkip(cfg *config.Config, selector *routeSelector, topic string) (config.Link, error) {
	routes, err := selector.pick(cfg)
	if err != nil {
		return config.Link{}, err
	}
	if len(selector.names) != 1 {
		return config.Link{}, usageErrorf("name one route with --route")
	}
	route := routes[0]
	if !route.Publishes() {
		return config.Link{}, usageErrorf("route %s reads no Kafka partition; to pass a refused message, give it a dead_letter topic", route.Name)
	}
	links := slices.DeleteFunc(cfg.Links([]string{topic}), func(l config.Link) bool {
		return l.Route != route || l.KafkaTopic == "" || topic != "" && l.KafkaTopic != topic
	})
	switch {
	case len(links) == 1:
		return links[0], nil
	case topic == "":
		return config.Link{}, usageErrorf("route %s reads several topics; name one with --topic", route.Name)
	default:
		return config.Link{}, usageErrorf("route %s does not read topic %q", route.Name, topic)
	}
}

func runSkip(ctx context.Context, app *app, cfg *config.Config, move skip.Move, timeout time.Duration) error {
	systems, err := skip.Open(cfg, app.logger(cfg.Log))
	if err != nil {
		return err
	}
	defer systems.Close()

	planning, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	move, err = skip.Plan(planning, systems, move)
	if err != nil {
		return env.Task{}.Failure(ctx, err)
	}
	changed := move.Needed()
	if changed {
		if err := app.confirm(ctx, describeMove(move)); err != nil {
			return err
		}
		applying, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if err := skip.Apply(applying, systems, move); err != nil {
			return env.Task{}.Failure(ctx, err)
		}
	}
	return printMove(app, move, changed)
}

func describeMove(m skip.Move) string {
	from := fmt.Sprintf("from offset %d ", m.From)
	if m.From < 0 {
		from = ""
	}
	return fmt.Sprintf("Move group %s in %s/%d %sto offset %d.\nThis gives up %s that Kafka still has.",
		m.Group, m.Topic, m.Partition, from, m.To, units.Count(m.GivenUp, "offset"))
}

func printMove(app *app, m skip.Move, changed bool) error {
	if app.wantsJSON() {
		return app.printJSON(struct {
			skip.Move
			Changed bool `json:"changed"`
		}{m, changed})
	}
	if changed {
		app.printf("%s/%d goes on at offset %d; %s given up\n", m.Topic, m.Partition, m.To, units.Count(m.GivenUp, "offset"))
	} else {
		app.printf("%s/%d is already at offset %d; nothing was changed\n", m.Topic, m.Partition, m.From)
	}
	return nil
}
