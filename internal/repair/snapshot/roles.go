package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/suggest"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// Use is what a subscription is for.
type Use string

// The uses. A subscription that no route names has none.
const (
	ByBridge       Use = "bridge"
	ByConsumer     Use = "consumer"
	ForDeadLetters Use = "dead-letters"
)

// A Role is a subscription's place in the configuration.
type Role struct {
	Subscription string `json:"subscription"`
	Use          Use    `json:"use,omitempty"`
	Route        string `json:"route,omitempty"`
	// Group and Phase are a consumer's. The phase is empty if the state topic is missing or not ours to read.
	Group string      `json:"group,omitempty"`
	Phase state.Phase `json:"phase,omitempty"`

	// routes are all that name the subscription. Only idleRole sets them.
	routes []string
	// cutoverSnapshot is the one that the latest cutover took.
	cutoverSnapshot string
}

func (r Role) inHandover() bool {
	return r.Phase == state.CuttingOver || r.Phase == state.RollingBack
}

// links asks Kafka only if a route has a pattern.
func (c Client) links(ctx context.Context) ([]config.Link, error) {
	if !env.HasPattern(c.Config) {
		return c.Config.Links(nil), nil
	}
	live, _, err := c.Links(ctx)
	var links []config.Link
	for _, link := range live {
		links = append(links, link.Link)
	}
	return links, err
}

// rolesIn lists the subscriptions of the links, without their phases.
func (c Client) rolesIn(links []config.Link) (roles []Role) {
	for _, link := range links {
		route := link.Route.Name
		if link.Subscription != "" {
			roles = append(roles, Role{Subscription: link.Subscription, Use: ByBridge, Route: route})
		}
		for _, consumer := range link.Route.Consumers {
			name := c.Config.PubSub.SubscriptionName(consumer.Subscription, link.KafkaTopic)
			roles = append(roles, Role{Subscription: name, Use: ByConsumer, Route: route, Group: consumer.Group})
		}
		if link.DeadLetterSubscription != "" {
			roles = append(roles, Role{Subscription: link.DeadLetterSubscription, Use: ForDeadLetters, Route: route})
		}
	}
	return roles
}

// idleRole returns a subscription's role with its phase. It refuses one whose position another command is deciding.
func (c Client) idleRole(ctx context.Context, subscription string) (Role, error) {
	links, err := c.links(ctx)
	roles := slices.DeleteFunc(c.rolesIn(links), func(r Role) bool { return r.Subscription != subscription })
	role := Role{Subscription: subscription}
	if len(roles) > 0 {
		err = c.readPhases(ctx, roles[:1])
		role = roles[0]
	}
	if err != nil {
		return role, fmt.Errorf("find out what %s is used for: %w", pubsub.ShortName(subscription), err)
	}
	if role.inHandover() {
		return role, problem.New(problem.Refused, "group %s is %s, and a seek of %s would make that lose or repeat records; finish it first, by repeating its command",
			role.Group, role.Phase, pubsub.ShortName(subscription))
	}
	for _, named := range roles {
		role.routes = append(role.routes, named.Route)
	}
	return role, nil
}

func (c Client) readPhases(ctx context.Context, roles []Role) error {
	var names []string
	for _, role := range roles {
		if role.Use == ByConsumer {
			names = append(names, role.Subscription)
		}
	}
	if len(names) == 0 {
		return nil
	}
	entries, err := state.ReadHandovers(ctx, c.State, names...)
	if errors.Is(err, state.ErrUnusable) {
		return nil
	}
	for i, role := range roles {
		roles[i].Phase, roles[i].cutoverSnapshot = entries[role.Subscription].Phase, entries[role.Subscription].Snapshot
	}
	return err
}

func (c Client) suggestSubscription(name string) string {
	var known []string
	for _, role := range c.rolesIn(c.Config.Links(nil)) {
		known = append(known, pubsub.ShortName(role.Subscription))
	}
	if slices.Contains(known, pubsub.ShortName(name)) {
		return "topicferry apply makes it"
	}
	if closest, ok := suggest.Closest(pubsub.ShortName(name), known); ok {
		return "did you mean " + closest + "?"
	} else if len(known) > 0 {
		return "the routes name " + units.Few(known, 10)
	}
	return ""
}
