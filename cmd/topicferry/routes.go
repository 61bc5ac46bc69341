package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/ui/suggest"
)

// addRouteFlag gives cmd and its subcommands a repeatable --route, completed from the config.
func (a *app) addRouteFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().StringArrayVar(&a.routes, "route", nil, "take only the route `NAME`; can be repeated")
	mustRegister(cmd.RegisterFlagCompletionFunc("route", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		cfg, err := config.Load(a.configPath)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return slices.DeleteFunc(routeNames(cfg), func(name string) bool { return slices.Contains(a.routes, name) }),
			cobra.ShellCompDirectiveNoFileComp
	}))
}

// takesRoute reports whether a route is chosen, as all are when none was named.
func (a *app) takesRoute(name string) bool {
	return len(a.routes) == 0 || slices.Contains(a.routes, name)
}

// checkRoutes fails if --route names a route that is not known.
func (a *app) checkRoutes(known []string) error {
	for _, name := range a.routes {
		if !slices.Contains(known, name) {
			return unknownRoute(name, known)
		}
	}
	return nil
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
	return namesOf(cfg.Routes, func(route config.Route) string { return route.Name })
}
