package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/topicferry/topicferry/bench/internal/benchpubsub"
	"github.com/topicferry/topicferry/config"
)

// The groups of jobs.
const (
	groupTable   = "table"
	groupLimits  = "limits"
	groupSteady  = "steady"
	groupNetwork = "network"
	groupRoutes  = "routes"
	groupFleet   = "fleet"
	// groupCutover waits as long as production does, so it runs only when it is named.
	groupCutover = "cutover"
)

var defaultGroups = []string{groupTable, groupLimits, groupSteady, groupNetwork, groupRoutes, groupFleet}

// The workload that every job starts from.
const (
	partitions = 8
	valueSize  = 1 << 10
	commonKeys = 1000
	distinct   = 0
)

// tableJob is a backlog that both bridges move. Its targets are ratios of topicferry to the baseline,
// with a Pub/Sub that decodes every message on the same two cores.
type tableJob struct {
	name, title           string
	direction             config.Direction
	ordering              string
	keys, records         int
	rateTarget, cpuTarget float64
}

var tableJobs = []tableJob{
	{"none", "ordering: none", config.ToPubSub, "none", commonKeys, 700_000, 1.6, 3},
	{"key", "key, 1,000 keys", config.ToPubSub, "key", commonKeys, 300_000, 2, 3.5},
	{"key-distinct", "key, every key distinct", config.ToPubSub, "key", distinct, 64_000, 2.5, 3},
	{"lanes", "lanes, every key distinct", config.ToPubSub, "lanes", distinct, 450_000, 1.6, 3},
	{"to-kafka", "to-kafka, 1,000 keys", config.ToKafka, "key", commonKeys, 400_000, 1.4, 1.8},
}

// limitJob makes its own measurement, and holds its figures against limits.
type limitJob struct {
	name, title string
	measure     func(context.Context, *suite) ([]figure, error)
}

var limitJobs = []limitJob{
	{"down-refusing", "Pub/Sub refuses, then recovers; 1 GB compressed 20 to 1", with(measureOutage, benchpubsub.Refusing)},
	{"down-hanging", "Pub/Sub hangs, then recovers; 1 GB compressed 20 to 1", with(measureOutage, benchpubsub.Hanging)},
	{"large-to-pubsub", "records of 5 MB to Pub/Sub", with(measureLarge, config.ToPubSub)},
	{"large-to-kafka", "records of 5 MB to Kafka", with(measureLarge, config.ToKafka)},
	{"long", "a backlog ten times as long", measureLong},
	{"routes-to-pubsub", "200 routes of 8 partitions, to Pub/Sub", with(measureRoutes, config.ToPubSub)},
	{"routes-both", "200 routes of 8 partitions, both ways", with(measureRoutes, config.Both)},
	{"brokers-30", "30 brokers, and a slow Pub/Sub", onBrokers(30, false)},
	{"brokers-100", "100 brokers, and a slow Pub/Sub", onBrokers(100, false)},
	{"brokers-300", "300 brokers, and a slow Pub/Sub", onBrokers(300, false)},
	{"brokers-compressed", "100 brokers, a slow Pub/Sub, and batches compressed 20 to 1", onBrokers(100, true)},
	{"latency-to-pubsub", "1,000 records/s to Pub/Sub, with linger: 0s", with(measureLatency, config.ToPubSub)},
	{"latency-to-kafka", "1,000 records/s to Kafka, with linger: 0s", with(measureLatency, config.ToKafka)},
	{"hot-key", "one key, to Pub/Sub", measureHotKey},
	{"streams", "to Kafka, at most 10 MB/s a stream", measureStreams},
	{"throttled-key", "one partition's key held to 1 MB/s", measureThrottledKey},
}

var cutoverJobs = []limitJob{
	{"cutover-100k-consumed", "cutover of a group that has consumed a backlog of 100,000", with(measureCutover, cutoverCase{100_000, true})},
	{"cutover-100k-behind", "cutover of a group that is 100,000 records behind", with(measureCutover, cutoverCase{100_000, false})},
	{"cutover-1m-consumed", "cutover of a group that has consumed a backlog of 1,000,000", with(measureCutover, cutoverCase{1_000_000, true})},
	{"cutover-1m-behind", "cutover of a group that is 1,000,000 records behind", with(measureCutover, cutoverCase{1_000_000, false})},
}

var limitGroups = []struct {
	name string
	jobs []limitJob
}{
	{groupLimits, limitJobs}, {groupSteady, steadyJobs}, {groupNetwork, networkJobs}, {groupRoutes, routeJobs},
	{groupFleet, fleetJobs}, {groupCutover, cutoverJobs},
}

// with fixes the parameter by which the jobs of one measurement differ.
func with[T any](
	measure func(context.Context, *suite, T) ([]figure, error), parameter T,
) func(context.Context, *suite) ([]figure, error) {
	return func(ctx context.Context, s *suite) ([]figure, error) { return measure(ctx, s, parameter) }
}

type selection struct {
	table  []tableJob
	limits []limitJob
}

func selectJobs(names []string) (selection, error) {
	var selected selection
	known := append([]string{groupCutover}, defaultGroups...)
	for _, job := range tableJobs {
		known = append(known, job.name)
		if slices.Contains(names, job.name) || slices.Contains(names, groupTable) {
			selected.table = append(selected.table, job)
		}
	}
	for _, group := range limitGroups {
		for _, job := range group.jobs {
			known = append(known, job.name)
			if slices.Contains(names, job.name) || slices.Contains(names, group.name) {
				selected.limits = append(selected.limits, job)
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return selection{}, fmt.Errorf("no job %q; --list shows them", name)
		}
	}
	return selected, nil
}

func listJobs(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "JOB\tGROUP\tWHAT")
	for _, job := range tableJobs {
		fmt.Fprintf(table, "%s\t%s\t%s\n", job.name, groupTable, job.title)
	}
	for _, group := range limitGroups {
		for _, job := range group.jobs {
			fmt.Fprintf(table, "%s\t%s\t%s\n", job.name, group.name, job.title)
		}
	}
	table.Flush()
}
