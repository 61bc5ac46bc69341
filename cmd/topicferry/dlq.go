package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// dlqScope is where the dlq commands look.
type dlqScope struct {
	routes        *routeSelector
	subscriptions []string
	wait          time.Duration
}

func newDLQCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "List, show and redrive dead letters",
		Long: `Work with the records that a destination refused, and with the messages that
Pub/Sub's own dead-letter policy forwarded.`,
		Example: `  topicferry dlq list --route orders
  topicferry dlq show 5d41402abc4b2a76
  topicferry dlq redrive --reason schema --since 2h`,
	}
	scope := &dlqScope{routes: app.addRouteFlag(cmd)}
	flags := cmd.PersistentFlags()
	flags.StringArrayVar(&scope.subscriptions, "subscription", nil,
		"read the dead-letter subscription `NAME` instead of the routes' own; can be repeated")
	flags.DurationVar(&scope.wait, "wait", 5*time.Second, "stop reading a subscription that has had nothing new for this long")
	cmd.AddCommand(newDLQListCommand(app, scope), newDLQShowCommand(app, scope), newDLQRedriveCommand(app, scope))
	return cmd
}

// gather finds the letters of a query and calls use, during which those in Pub/Sub stay leased.
func (s *dlqScope) gather(ctx context.Context, app *app, query redrive.Query, use func(*redrive.Desk, *redrive.Pile) error) error {
	if s.wait <= 0 {
		return usageErrorf("--wait must be above 0")
	}
	cfg, err := app.loadConfig()
	if err != nil {
		return err
	}
	if _, err := s.routes.pick(cfg); err != nil {
		return err
	}
	desk, err := redrive.Open(ctx, cfg, app.logger(cfg.Log))
	if err != nil {
		return usageErrorf("%w", err)
	}
	defer desk.Close()

	query.Routes, query.DeadLetterSubscriptions, query.Wait = s.routes.names, s.subscriptions, s.wait
	pile, err := desk.Gather(ctx, query)
	switch {
	case errors.Is(err, redrive.ErrNowhere):
		return usageErrorf("there is no dead-letter topic to read; set dead_letter.kafka_topic or " +
			"dead_letter.pubsub_topic on the route, or name a dead-letter subscription with --subscription")
	case err != nil:
		return env.Task{Leaves: nothingChanged}.Failure(ctx, err)
	}
	defer pile.Close()
	for _, topic := range pile.MissingTopics {
		app.notef("The dead-letter topic %s does not exist.\n", terminal.Safe(topic))
	}
	return use(desk, pile)
}

// unreadError makes a command exit 3 if part of what it was to read is unknown.
func unreadError(pile *redrive.Pile) error {
	return unreachable(env.WithCure(errors.Join(pile.Unread...)))
}

// noteUnseenLetters says why there may be more letters than a pile has.
func noteUnseenLetters(app *app, pile *redrive.Pile) {
	if pile.Truncated {
		app.notef("Stopped at %s, and there are more. Narrow the filters, or raise --limit.\n", units.Count(len(pile.Entries), "letter"))
	}
	if pile.FromPubSub() {
		app.notef("Pub/Sub cannot prove a listing complete: it may hold letters back, as it does while another reader has them. " +
			"Try again, or raise --wait.\n")
	}
}
