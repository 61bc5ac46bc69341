package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/ui/suggest"
)

// routeSelector is the value of a command's --route flag.
type routeSelector struct {
	names []string
}

// addRouteFlag gives cmd and its subcommands a repeatable --route, completed from the config.
func (a *app) addRouteFlag(cmd *cobra.Command) *routeSelector {
	selector := new(routeSelector)
	cmd.PersistentFlags().StringArrayVar(&selector.names, "route", nil, "take only the route `NAME`; can be repeated")
	mustRegister(cmd.RegisterFlagCompletionFunc("route", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		cfg, err := a.loadConfig()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return slices.DeleteFunc(routeNames(cfg), func(name string) bool { return slices.Contains(selector.names, name) }),
			cobra.ShellCompDirectiveNoFileComp
	}))
	return selector
}

// pick returns the chosen routes in the config's order, or all if none was named. They point into cfg.Routes.
// Filter cfg.Links by them rather than cutting cfg.Routes: patterns must still avoid the other routes' dead letters.
func (s *routeSelector) pick(cfg *config.Config) ([]*config.Route, error) {
	known := routeNames(cfg)
	for _, name := range s.names {
		if !slices.Contains(known, name) {
			return nil, unknownRoute(name, known)
		}
	}
	var routes []*config.Route
	for i := range cfg.Routes {
		if s.includes(cfg.Routes[i].Name) {
			routes = append(routes, &cfg.Routes[i])
		}
	}
	return routes, nil
}

// load loads the config, and checks that it has the routes that were named.
func (s *routeSelector) load(app *app) (*config.Config, error) {
	cfg, err := app.loadConfig()
	if err == nil {
		_, err = s.pick(cfg)
	}
	return cfg, err
}

// includes reports whether a route is chosen, as all are when none was named.
func (s *routeSelector) includes(name string) bool {
	return len(s.names) == 0 || slices.Contains(s.names, name)
}

func unknownRoute(name string, known []string) error {
	const mostListed = 10
	if closest, ok := suggest.Closest(name, known); ok {
		return usageErrorf("there is no route %q; did you mean %s?", name, closest)
	}
	if len(known) == 0 {
		return usageErrorf("there is no route %q, nor any other", name)
	}
	if len(known) > mostListed {
		known = append(known[:mostListed:mostListed], "...")
	}
	return usageErrorf("there is no route %q; the routes are %s", name, strings.Join(known, ", "))
}

func routeNames(cfg *config.Config) []string {
	names := make([]string, len(cfg.Routes))
	for i := range cfg.Routes {
		names[i] = cfg.Routes[i].Name
	}
	return names
}
