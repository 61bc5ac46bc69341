package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/provision/terraform"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

var planTask = env.Task{Question: true}

const outputTerraform outputFormat = "terraform"

// planOutput is --output with one more value, which only plan takes.
type planOutput struct{ *outputFormat }

func (planOutput) Type() string { return "text|json|terraform" }

func (o planOutput) Set(value string) error {
	if strings.EqualFold(value, string(outputTerraform)) {
		*o.outputFormat = outputTerraform
	} else if o.outputFormat.Set(value) != nil {
		return errors.New("use text, json or terraform")
	}
	return nil
}

func newPlanCommand(app *app) *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show the topics, schemas, subscriptions and grants that apply would make",
		Long: `Compare the config with Kafka, the schema registry and Pub/Sub, and show what
apply would do and what it cannot mend. It changes nothing, and exits 3 if
something could not be read.

--output terraform writes every Pub/Sub resource and grant of the config as HCL,
whether it exists or not.`,
		Example: `  topicferry plan
  topicferry plan --check --output json
  topicferry plan --output terraform > pubsub.tf`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 if anything differs from the config")
	cmd.Flags().VarP(planOutput{&app.output}, "output", "o", "format of the result")
	mustRegister(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{string(outputText), string(outputJSON), string(outputTerraform)}, cobra.ShellCompDirectiveNoFileComp)))
	timeout := addPlanTimeoutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if check && app.output == outputTerraform {
			return usageErrorf("--output terraform compares nothing, so it cannot go with --check")
		}
		cfg, err := app.loadConfigAndWarn()
		if err != nil {
			return err
		}
		if app.output == outputTerraform {
			return runPlanTerraform(cmd.Context(), app, cfg, *timeout)
		}
		return withPlan(cmd.Context(), app, cfg, *timeout, planTask, func(_ *provision.Admin, planned *provision.Plan) error {
			return showPlan(app, planned, check)
		})
	}
	return cmd
}

func addPlanTimeoutFlag(cmd *cobra.Command) *time.Duration {
	return cmd.Flags().Duration("timeout", 30*time.Second, "how long to wait for an answer from Kafka, the schema registry or Pub/Sub")
}

// withPlan makes a plan, and keeps the connections open while use runs.
func withPlan(ctx context.Context, app *app, cfg *config.Config, timeout time.Duration, task env.Task, use func(*provision.Admin, *provision.Plan) error) error {
	pool, err := pubsub.Connect(cfg.PubSub)
	if err != nil {
		return usageErrorf("%w", env.WithCure(err))
	}
	defer pool.Close()
	admin, err := newPlanAdmin(app, cfg, pool, timeout)
	if err != nil {
		return err
	}
	defer admin.Close()
	planned, err := admin.Plan(ctx)
	if err != nil {
		return task.Failure(ctx, err)
	}
	return use(admin, planned)
}

func newPlanAdmin(app *app, cfg *config.Config, pool *pubsub.Pool, timeout time.Duration) (*provision.Admin, error) {
	if err := checkTimeout(timeout); err != nil {
		return nil, err
	}
	log := app.logger(cfg.Log)
	kafka, err := kafka.NewDialer(cfg.Kafka, log)
	if err != nil {
		return nil, usageErrorf("%w", err)
	}
	return provision.NewAdmin(cfg, kafka, pool, provision.Options{Timeout: timeout, Log: log})
}

// planResult is the JSON output of plan.
type planResult struct {
	Drift bool `json:"drift"`
	// Complete is false if something could not be compared.
	Complete bool `json:"complete"`
	*provision.Plan
}

func showPlan(app *app, planned *provision.Plan, check bool) error {
	result := planResult{Drift: planned.Drifted(), Complete: planned.Count(provision.Unknown) == 0, Plan: planned}
	if !app.wantsJSON() {
		app.printf("%s", planText(planned))
	} else if err := app.printJSON(result); err != nil {
		return err
	}
	switch {
	case check && result.Drift:
		return silentExit(problem.Refused)
	case !result.Complete:
		return silentExit(problem.Unreachable)
	default:
		return nil
	}
}

// runPlanTerraform never calls Pub/Sub, and asks Kafka only if the result depends on it.
// It writes no file with parts missing, since Terraform would take those for deletions.
func runPlanTerraform(ctx context.Context, app *app, cfg *config.Config, timeout time.Duration) error {
	var cluster provision.Cluster
	if provision.NeedsCluster(cfg) {
		admin, err := newPlanAdmin(app, cfg, nil, timeout)
		if err != nil {
			return err
		}
		defer admin.Close()
		cluster, err = admin.Survey(ctx)
		if err != nil {
			return planTask.Failure(ctx, err)
		}
	}
	if err := provision.AddSubjects(ctx, cfg, &cluster, provision.Options{Timeout: timeout, Log: app.logger(cfg.Log)}); err != nil {
		return planTask.Failure(ctx, err)
	}
	desired := provision.Desire(cfg, cluster)
	app.notef("%s", terminal.SafeLines(problemsText(desired.Problems)))
	has := func(severity provision.Severity) bool {
		return slices.ContainsFunc(desired.Problems, func(p provision.Problem) bool { return p.Severity == severity })
	}
	switch {
	case has(provision.Conflict):
		return usageErrorf("nothing was written, as the config contradicts itself")
	case has(provision.Unknown):
		return unreachable(errors.New("nothing was written, as the file would be incomplete"))
	}
	file, err := terraform.Write(desired, cfg.PubSub.Project)
	if err != nil {
		return usageErrorf("%w", err)
	}
	app.printf("%s", file)
	return nil
}
