package main

import (
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/repair/replay"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/mapping/iam"
)

var resendTask = env.Task{
	Rights: "READ on the Kafka topic, DESCRIBE on the route's group, and " + iam.Publisher + " on the Pub/Sub topic",
}

var resendFlagNames = []string{"until", "topic", "partition", "offset", "range", "rate", "patience"}

// resendFlags are the flags of a replay from Kafka.
type resendFlags struct {
	*replayFlags
	replay.Options
	until, offsets string
	topics, ranges []string
	partitions     []int32
}

func addResendFlags(cmd *cobra.Command, common *replayFlags) *resendFlags {
	f, flags := &resendFlags{replayFlags: common}, cmd.Flags()
	flags.StringVar(&f.until, "until", "", "stop before `TIME`")
	flags.StringSliceVar(&f.topics, "topic", nil, "only these Kafka `TOPICS`")
	flags.Int32SliceVar(&f.partitions, "partition", nil, "only these `PARTITIONS`")
	flags.Lookup("partition").DefValue = ""
	flags.StringVar(&f.offsets, "offset", "", "only these `OFFSETS` of each partition: 7, 7-20 or 7-")
	flags.StringSliceVar(&f.ranges, "range", nil, "only these `RANGES`, each as orders/3@7-20")
	flags.Float64Var(&f.Rate, "rate", 0, "send at most `N` records a second; 0 keeps to the route's rate_limit")
	flags.DurationVar(&f.Patience, "patience", replay.DefaultPatience, "how long to wait out an outage of Pub/Sub or the schema registry")
	return f
}

var partitionRange = regexp.MustCompile(`^([^/@]+)/(\d{1,9})@(.+)$`)

func (f *resendFlags) choice(now time.Time) (c replay.Choice, err error) {
	c = replay.Choice{Routes: f.routes.names, Topics: f.topics, Partitions: f.partitions, Last: replay.Endless}
	c.Since, err = parseReplayTime("since", f.since, now)
	if err != nil {
		return c, err
	}
	c.Until, err = parseReplayTime("until", f.until, now)
	if err != nil {
		return c, err
	}
	if f.offsets != "" {
		offsets, ok := parseOffsetRange(f.offsets)
		if !ok {
			return c, usageErrorf("--offset %q is not an offset or a range, such as 7, 7-20 or 7-", f.offsets)
		}
		c.First, c.Last = offsets.First, offsets.Last
	}
	for _, text := range f.ranges {
		bad := usageErrorf("--range %q is not a topic, a partition and offsets, such as orders/3@7-20", text)
		parts := partitionRange.FindStringSubmatch(strings.TrimSpace(text))
		if parts == nil {
			return c, bad
		}
		offsets, ok := parseOffsetRange(parts[3])
		if !ok {
			return c, bad
		}
		partition, _ := strconv.ParseInt(parts[2], 10, 32) // nine digits fit
		c.Ranges = append(c.Ranges, replay.Range{Topic: parts[1], Partition: int32(partition), First: offsets.First, Last: offsets.Last})
	}
	switch {
	case f.since == "" && f.offsets == "" && len(f.ranges) == 0:
		return c, usageErrorf("say where to start, with --since, --offset or --range; --offset 0- takes everything. To seek a subscription, name it with --subscription")
	case !c.Until.IsZero() && !c.Since.Before(c.Until):
		return c, usageErrorf("--since must be earlier than --until")
	case f.Rate < 0 || math.IsNaN(f.Rate):
		return c, usageErrorf("--rate must be 0 or more")
	case f.Patience <= 0:
		return c, usageErrorf("--patience must be above 0")
	}
	return c, nil
}

// resendResult is the JSON output of a replay from Kafka. A dry run has only the plan.
type resendResult struct {
	*replay.Plan
	*replay.Report
	// Resume has the commands that send what is left.
	Resume []string `json:"resume,omitempty"`
}

func (f *resendFlags) run(ctx context.Context, app *app) error {
	choice, err := f.choice(time.Now())
	if err != nil {
		return err
	}
	cfg, err := f.routes.load(app)
	if err != nil {
		return err
	}
	if len(cfg.Routes) == 0 {
		return usageErrorf("the configuration has no routes; to seek a subscription, name it with --subscription")
	}
	client, err := replay.Open(cfg, app.logger(cfg.Log))
	if err != nil {
		return err
	}
	defer client.Close()
	plan, err := client.Plan(ctx, choice)
	switch {
	case err != nil:
		return resendTask.Failure(ctx, err)
	case f.dryRun, plan.Offsets() == 0 && !app.wantsJSON():
		app.show(resendResult{Plan: plan}, terminal.SafeLines(resendPlanText(plan))+"Nothing was sent.\n")
		return nil
	case plan.Offsets() > 0:
		if err := app.ask(ctx, resendPlanText(plan)); err != nil {
			return err
		}
	}

	f.Progress = app.stderr.Show(30 * time.Second)
	report, err := client.Send(ctx, plan, f.Options)
	app.stderr.Hide()
	result := resendResult{Plan: plan, Report: report, Resume: f.resumeCommands(app, report)}
	app.show(result, resendResultText(result))
	if err == nil && len(report.Failed) > 0 {
		return silentExit(problem.Refused)
	}
	return resendTask.Failure(ctx, err)
}

func (f *resendFlags) resumeCommands(app *app, report *replay.Report) (commands []string) {
	for _, route := range slices.Sorted(maps.Keys(report.Left)) {
		words := []string{"replay", "--route", route}
		for ranges := range slices.Chunk(report.Left[route], 1000) { // Linux bounds one argument
			words = append(words, "--range", strings.Join(rangeTexts(ranges), ","))
		}
		if f.Rate > 0 {
			words = append(words, "--rate", strconv.FormatFloat(f.Rate, 'f', -1, 64))
		}
		commands = append(commands, app.commandLine(words...))
	}
	return commands
}
