package main

import (
	"context"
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

// list finds the letters of a query and calls use, during which those in Pub/Sub stay leased.
func (s *dlqScope) list(ctx context.Context, app *app, query redrive.Query, use func(*redrive.Client, *redrive.Listing) error) error {
	if s.wait <= 0 {
		return usageErrorf("--wait must be above 0")
	}
	cfg, err := s.routes.load(app)
	if err != nil {
		return err
	}
	client, err := redrive.Open(cfg, app.logger(cfg.Log))
	if err != nil {
		return err
	}
	defer client.Close()

	query.Routes, query.DeadLetterSubscriptions, query.Wait = s.routes.names, s.subscriptions, s.wait
	listing, err := client.List(ctx, query)
	if err != nil {
		return env.Task{Leaves: nothingChanged}.Failure(ctx, err)
	}
	defer listing.Close()
	for _, topic := range listing.MissingTopics {
		app.notef("The dead-letter topic %s does not exist.\n", terminal.Safe(topic))
	}
	return use(client, listing)
}

// noteUnseenLetters says why there may be more letters than a listing has.
func noteUnseenLetters(app *app, listing *redrive.Listing) {
	if listing.Truncated {
		app.notef("Stopped at %s, and there are more. Narrow the filters, or raise --limit.\n",
			units.Count(len(listing.Entries), "letter"))
	}
	if listing.FromPubSub() {
		app.notef("Pub/Sub cannot prove a listing complete: it may hold letters back, as it does while another reader has them. " +
			"Try again, or raise --wait.\n")
	}
}
