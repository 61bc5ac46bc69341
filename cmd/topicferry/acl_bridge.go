package main

import (
	"context"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/provision/aclreader"
	"github.com/topicferry/topicferry/internal/provision/rights"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping/acl"
)

// runBridgeRights contacts Kafka only to learn what patterns match.
func runBridgeRights(ctx context.Context, app *app, cfg *config.Config, timeout time.Duration) error {
	connection, err := cfg.Kafka.WithProperties(os.ReadFile) // which may hold the brokers
	if err != nil {
		return usageErrorf("%w", err)
	}
	var topics acl.Topics
	if env.HasPattern(cfg) {
		err := askForACLs(ctx, app, cfg, timeout, func(ctx context.Context, client *kgo.Client) (err error) {
			topics, err = aclreader.Topics(ctx, client)
			return err
		})
		if err != nil {
			return err
		}
	}
	links, matches := cfg.Links(topics.Names), map[string]int{}
	for _, link := range links {
		if link.Refused != nil {
			app.notef("warning: topic %s cannot run, and needs no rights: %s\n", terminal.Safe(link.KafkaTopic), terminal.Safe(link.Refused.Error()))
		} else {
			matches[link.Route.Name]++
		}
	}
	for _, route := range cfg.Routes {
		if route.Kafka.TopicPattern == "" {
			continue
		}
		app.notef("warning: these rights cover the %s that the pattern of route %s matches now, among those that this login may describe; "+
			"the bridge does not see a later one until it has rights on it\n", units.Count(matches[route.Name], "topic"), terminal.Safe(route.Name))
	}

	needed := rights.Of(cfg, links)
	steps := needed.Steps(connection.Brokers)
	if app.wantsJSON() {
		return app.printJSON(struct {
			rights.Rights
			Steps []rights.Step `json:"steps"`
		}{needed, steps})
	}
	printGrantScript(app, steps)
	return nil
}

func printGrantScript(app *app, steps []rights.Step) {
	app.printf(`#!/usr/bin/env bash
# The least rights that "topicferry run" needs. Say who the bridge is first, as in:
#   export %s=User:topicferry
#   export %s=serviceAccount:topicferry@my-project.iam.gserviceaccount.com
# Arguments of this script, such as --command-config admin.properties, go to kafka-acls.sh.
# Before Kafka 2.8, writing also needs IDEMPOTENT_WRITE on the cluster.
set -e
`, rights.PrincipalVariable, rights.MemberVariable)
	for _, step := range steps {
		mark := "Required"
		if step.Optional {
			mark = "Optional"
		}
		app.printf("\n# %s: to %s.\n", mark, step.Purpose)
		for _, command := range step.Commands {
			app.printf("%s\n", command)
		}
	}
}
