package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/observe/monitor/report"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

const (
	fleetStartLimit = 15 * time.Second
	// adminCallLimit is half of Google's quota, which the bridge shares with everything else in the project.
	adminCallLimit = 3000
	// spreadLimit is the most that one of two replicas may read, in percent of the partitions.
	spreadLimit = 55
	// idleWindow has a look at Pub/Sub's settings in it, and a refresh of Kafka's.
	idleWindow = time.Minute
	// trickleRate is in records a second, and trickleWindow how long they come.
	trickleRate   = 100
	trickleWindow = 5 * time.Second
	// Each partition's backlog makes 240 MB in all, which is more than both replicas' budgets.
	fleetBacklogRecords   = 10
	fleetBacklogValueSize = 4000
)

var fleetJobs = []limitJob{
	{"connections", "200 topics on 12 brokers, a group for each", with(measureConnections, connectionCase{true, 500})},
	{"connections-shared", "200 topics on 12 brokers, one group", with(measureConnections, connectionCase{false, 100})},
	{"topics-2000", "2,000 topics as init writes them, two replicas", measureFleet},
	{"verify-2000", "verify of those 2,000 topics, beside the replicas", measureFleetVerify},
}

// largeFleet has 6,000 partitions.
var largeFleet = fleetShape{topics: 2000, brokers: 3, partitions: []int32{1, 2, 3, 6}}

type connectionCase struct {
	ownGroups bool
	limit     float64
}

// measureConnections gives every topic a partition on every broker, and every partition a record each second.
func measureConnections(ctx context.Context, s *suite, c connectionCase) (figures []figure, err error) {
	shape := fleetShape{topics: routeCount, brokers: 12, partitions: []int32{12}, ownGroups: c.ownGroups}
	err = s.withFleet(ctx, shape, func(f *fleet) error {
		f.connections.begin()
		began := time.Now()
		replicas, err := f.startReplicas(ctx, 1)
		if err != nil {
			return err
		}
		if err := f.awaitRunning(ctx, replicas); err != nil {
			return err
		}
		started := time.Since(began)
		if _, _, err := replicas[0].get(ctx, report.MigrationPath); err != nil { // as a scrape does, with clients of its own
			return err
		}
		for range int(s.scaledTime(15 * time.Second).Seconds()) {
			if err := f.produce(ctx); err != nil {
				return err
			}
			if err := pause(ctx, time.Second); err != nil {
				return err
			}
		}
		if err := f.awaitPublished(ctx); err != nil {
			return err
		}
		steady, _, _ := f.connections.counts()
		peakMiB, err := f.stopReplicas(replicas)
		_, peak, accepted := f.connections.counts()
		figures = []figure{
			measured("connections to Kafka", float64(peak), "at the peak").atMost(c.limit),
			measured("connections to Kafka", float64(steady), "in steady traffic"),
			measured("connections to Kafka", float64(accepted), "opened in all"),
			measured("all running after", started.Seconds(), "s"),
			measured("peak RSS", peakMiB, "MiB"),
			f.repeats(),
		}
		return err
	})
	return figures, err
}

func (f *fleet) repeats() figure {
	return measured("published twice", float64(int(f.published.Load())-f.produced), "records").atMost(0)
}

func measureFleet(ctx context.Context, s *suite) (figures []figure, err error) {
	err = s.withFleet(ctx, largeFleet, func(f *fleet) error {
		first, err := f.measureLife(ctx, "start", f.measureAtRest)
		if err != nil {
			return err
		}
		if err := f.produce(ctx); err != nil {
			return err
		}
		second, err := f.measureLife(ctx, "restart", f.measureAtWork)
		admin := f.box.PubSub.AdminStats()
		figures = slices.Concat(first, second, []figure{
			measured("admin calls", float64(admin.BusiestMinute), "in the busiest minute").atMost(adminCallLimit),
			measured("admin calls", float64(admin.Refused), "refused").atMost(0),
			f.repeats(),
		})
		return err
	})
	return figures, err
}

// measureLife starts two replicas, lets between measure them, and stops them. Each figure is the worse one's.
func (f *fleet) measureLife(ctx context.Context, name string, between func(context.Context, []*replica) ([]figure, error)) ([]figure, error) {
	began := time.Now()
	replicas, err := f.startReplicas(ctx, 2)
	if err != nil {
		return nil, err
	}
	var started time.Duration
	err = f.profileDuring(ctx, replicas[0], "topics-2000-"+name, func() error {
		defer func() { started = time.Since(began) }()
		return f.awaitRunning(ctx, replicas)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	progress("  %s: all running after %.1f s", name, started.Seconds())
	most := slices.Max(lists.Map(replicas, func(r *replica) int { return r.partitions }))
	slowest := slices.Max(lists.Map(replicas, func(r *replica) time.Duration { return r.slowestStatus }))
	figures := []figure{
		measured(name+": all running after", started.Seconds(), "s").atMost(fleetStartLimit.Seconds()),
		measured(name+": the busier replica reads", 100*float64(most)/float64(f.partitionCount()), "% of the partitions").atMost(spreadLimit),
		measured(name+": slowest /api/status", slowest.Seconds(), "s"),
	}
	more, err := between(ctx, replicas)
	if err != nil {
		return nil, err
	}
	figures = append(figures, more...)
	began = time.Now()
	peakMiB, err := f.stopReplicas(replicas)
	if err != nil {
		return nil, err
	}
	stopped, mostLines, mostWarnings := time.Since(began), 0, 0
	for _, r := range replicas {
		lines, warnings, err := r.logged()
		if err != nil {
			return nil, err
		}
		mostLines, mostWarnings = max(mostLines, lines), max(mostWarnings, warnings)
	}
	return append(figures,
		measured(name+": peak RSS", peakMiB, "MiB").atMost(memoryLimitMiB),
		measured(name+": stopped in", stopped.Seconds(), "s"),
		measured(name+": log", float64(mostLines), "lines"),
		measured(name+": log", float64(mostWarnings), "warnings").atMost(0),
	), nil
}

// measureAtRest leaves the replicas alone, and then scrapes one, so that its peak RSS includes the look at the migration.
func (f *fleet) measureAtRest(ctx context.Context, replicas []*replica) ([]figure, error) {
	if err := pause(ctx, 3*time.Second); err != nil { // for the last commits
		return nil, err
	}
	idle, err := f.busierCPU(ctx, replicas, "topics-2000-idle", f.suite.scaledTime(idleWindow))
	if err != nil {
		return nil, err
	}
	figures := []figure{idle.atMost(idleLimitPercent)}
	err = f.profileDuring(ctx, replicas[0], "topics-2000-scrape", func() error {
		metrics, scraped, err := replicas[0].get(ctx, "/metrics")
		if err != nil {
			return err
		}
		_, looked, err := replicas[0].get(ctx, report.MigrationPath)
		figures = append(figures,
			measured("/metrics", float64(len(metrics))/1e6, "MB"), measured("/metrics", scraped.Seconds(), "s"), measured("/api/migration", looked.Seconds(), "s"))
		return err
	})
	return figures, err
}

func (f *fleet) busierCPU(ctx context.Context, replicas []*replica, profile string, window time.Duration) (busier figure, err error) {
	err = f.profileDuring(ctx, replicas[0], profile, func() error {
		each, err := eachReplica(replicas, func(r *replica) (figure, error) { return idleCPU(ctx, r.Process, window) })
		busier = slices.MaxFunc(each, func(a, b figure) int { return cmp.Compare(a.Value, b.Value) })
		return err
	})
	return busier, err
}

// measureAtWork gives the topics a trickle of records, and then a backlog that fills the memory budgets.
func (f *fleet) measureAtWork(ctx context.Context, replicas []*replica) ([]figure, error) {
	trickled := make(chan error, 1)
	go func() { trickled <- f.trickle(ctx) }()
	cpu, err := f.busierCPU(ctx, replicas, "topics-2000-trickle", trickleWindow)
	if err := errors.Join(err, <-trickled); err != nil {
		return nil, err
	}
	cpu.Name = fmt.Sprintf("CPU at %d records/s", trickleRate)

	held := make(chan struct{})
	f.box.PubSub.SetHook(func(pubsubd.Call) pubsubd.Fault { return pubsubd.Fault{Until: held} })
	err = errors.Join(f.produceEach(ctx, fleetBacklogRecords, fleetBacklogValueSize), pause(ctx, 2*time.Second))
	f.box.PubSub.SetHook(nil)
	close(held)
	if err != nil {
		return nil, err
	}
	return []figure{cpu}, f.profileDuring(ctx, replicas[0], "topics-2000-backlog", func() error { return f.awaitPublished(ctx) })
}

// trickle writes one record at a time, each to another topic.
func (f *fleet) trickle(ctx context.Context) error {
	ticker := time.NewTicker(time.Second / trickleRate)
	defer ticker.Stop()
	for i := range int(trickleWindow.Seconds()) * trickleRate {
		<-ticker.C
		topic := i * 7 % f.topics
		record := f.newRecord(topic, int32(i)%f.partitionsOf(topic), fleetValueSize)
		if err := f.producer.ProduceSync(ctx, record).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}
