// Command bench measures the topicferry binary beside a baseline bridge, and against its limits.
// docs/reference/figures.md describes the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

// Exit codes.
const (
	exitFailed = 1 // a run failed, or missed its target under --strict
	exitUsage  = 2
)

type options struct {
	jobs           []string
	list           bool
	runs           int
	records        int
	scale          float64
	oursOnly       bool
	binary         string
	extraConfig    []string
	brokers        []string
	patience       time.Duration
	json           bool
	chart          string
	profileDir     string
	profileSeconds int
	keep           bool
	strict         bool
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := pflag.NewFlagSet("go run ./bench", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringSliceVar(&o.jobs, "jobs", defaultGroups, "jobs or groups to run, separated by commas")
	flags.BoolVar(&o.list, "list", false, "list the jobs and exit")
	flags.IntVar(&o.runs, "runs", 3, "runs of each side in the table's jobs and in throttled-key")
	flags.IntVar(&o.records, "records", 0, "records in each of the table's backlogs, instead of the job's own number")
	flags.Float64Var(&o.scale, "scale", 1, "multiply every job's own backlog and waiting time")
	flags.BoolVar(&o.oursOnly, "ours-only", false, "leave out the baseline")
	flags.StringVar(&o.binary, "binary", "", "measure this topicferry binary instead of building one")
	flags.StringArrayVar(&o.extraConfig, "config", nil, "`YAML` merged into topicferry's config, such as 'memory_budget: 128MiB'; repeatable")
	flags.StringSliceVar(&o.brokers, "brokers", nil, "use this Kafka, in plaintext, instead of kfake; topics named bench-* are made and deleted")
	flags.DurationVar(&o.patience, "patience", 45*time.Second, "fail a run that makes no progress for this long")
	flags.BoolVar(&o.json, "json", false, "print the results, with every run, as JSON")
	flags.StringVar(&o.chart, "chart", "", "draw the table's results in this SVG `file`")
	flags.StringVar(&o.profileDir, "profile", "", "add a run to each of the table's jobs, and write its CPU and heap profiles to this `folder`")
	flags.IntVar(&o.profileSeconds, "profile-seconds", 3, "length of a CPU profile")
	flags.BoolVar(&o.keep, "keep", false, "keep the folder with the binaries, configs and logs")
	flags.BoolVar(&o.strict, "strict", false, "exit with 1 if a target or limit is missed")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; choose jobs with --jobs", flags.Arg(0))
	case o.runs < 1 || o.records < 0 || o.scale <= 0 || o.profileSeconds < 1 || o.patience <= 0:
		return o, errors.New("--runs, --records, --scale, --patience and --profile-seconds must be positive")
	case o.chart != "" && o.oursOnly:
		return o, errors.New("--chart needs the baseline, so leave out --ours-only")
	}
	return o, nil
}

func main() {
	o, err := parseOptions(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	exitOn(err, exitUsage)
	if o.list {
		listJobs(os.Stdout)
		return
	}
	selected, err := selectJobs(o.jobs)
	exitOn(err, exitUsage)
	exitOn(benchmark(o, selected), exitFailed)
}

func exitOn(err error, code int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(code)
	}
}

func benchmark(o options, selected selection) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	debug.SetGCPercent(400) // the servers run in this process, and must leave the CPU to the bridge

	s, err := newSuite(ctx, o)
	if err != nil {
		return err
	}
	defer s.close()
	results := s.runJobs(ctx, selected)

	if !o.json {
		results.writeText(os.Stdout)
	} else if err := results.writeJSON(os.Stdout); err != nil {
		return err
	}
	if len(results.Failures) > 0 {
		return fmt.Errorf("failed jobs: %d", len(results.Failures))
	}
	if o.chart != "" {
		if err := writeChart(o.chart, results); err != nil {
			return err
		}
	}
	if missed := results.missed(); o.strict && missed > 0 {
		return fmt.Errorf("missed targets and limits: %d", missed)
	}
	return nil
}
