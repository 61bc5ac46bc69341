package main

import (
	"context"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
)

const (
	steadyInterval  = time.Second / 2000
	steadyValueSize = 200
	steadyLength    = 4 * time.Second
)

// A steadyCase is traffic that both bridges keep up with. Its limits compare topicferry with the baseline, and zero is none.
type steadyCase struct {
	name, title      string
	direction        config.Direction
	ordering         string
	partitions, keys int
	// settings are topicferry's, where they are not the defaults.
	settings []string
	// billedLimit and cpuLimit are ratios. laterLimit is the milliseconds by which p99 may be later.
	billedLimit, cpuLimit, laterLimit float64
}

var steadyJobs = lists.Map([]steadyCase{
	{
		name: "steady-none", title: "2,000 records/s, ordering: none",
		direction: config.ToPubSub, ordering: "none", partitions: partitions, keys: commonKeys, billedLimit: 1.3, cpuLimit: 0.8, laterLimit: 5,
	},
	{
		// A lane gets a record every 64 ms, so neither bridge has much to batch.
		name: "steady-lanes", title: "2,000 records/s in 128 lanes",
		direction: config.ToPubSub, ordering: "lanes", partitions: partitions, keys: distinct, billedLimit: 1.3, cpuLimit: 0.8, laterLimit: 5,
	},
	{
		name: "steady-lanes-busy", title: "2,000 records/s in the 16 lanes of one partition, where batches form",
		direction: config.ToPubSub, ordering: "lanes", partitions: 1, keys: distinct, billedLimit: 1.3, cpuLimit: 0.8, laterLimit: 5,
	},
	{
		name: "steady-key", title: "2,000 records/s, 1,000 keys",
		direction: config.ToPubSub, ordering: "key", partitions: partitions, keys: commonKeys, cpuLimit: 0.5,
	},
	{
		name: "steady-to-kafka", title: "2,000 records/s to Kafka, 1,000 keys",
		direction: config.ToKafka, ordering: "key", partitions: partitions, keys: commonKeys, cpuLimit: 0.8,
	},
	{
		name: "steady-no-linger", title: "2,000 records/s, ordering: none, with linger: 0s",
		direction: config.ToPubSub, ordering: "none", partitions: partitions, keys: commonKeys, settings: []string{noLinger},
		laterLimit: -5, // the baseline waits 10 ms for a batch
	},
}, func(c steadyCase) limitJob { return limitJob{c.name, c.title, with(measureSteady, c)} })

// steadySample is what one run measured after its warm-up. Requests and bytes are those of publishing, for each record.
type steadySample struct {
	requests, billedBytes float64
	cores                 float64
	// p50 and p99 are the milliseconds from a record's offer until its destination has it.
	p50, p99 float64
}

func measureSteady(ctx context.Context, s *suite, c steadyCase) ([]figure, error) {
	sc := newScenario(c.direction, warmUpRecords+int(s.scaledTime(steadyLength)/steadyInterval))
	sc.live, sc.ordering, sc.settings, sc.pubsub.Decode = true, c.ordering, c.settings, true
	sc.backlog.Partitions, sc.backlog.Keys, sc.backlog.ValueSize = c.partitions, c.keys, steadyValueSize
	ours, theirs, err := s.inTurns(ctx, c.name, sc, keepUp)
	if err != nil {
		return nil, err
	}
	return c.figures(ours, theirs), nil
}

func (c steadyCase) figures(ours, theirs []sample) (figures []figure) {
	// both reports one figure of each bridge, and returns them.
	both := func(name, unit string, of func(steadySample) float64) (our, their float64) {
		medianOf := func(runs []sample) float64 {
			return median(lists.Map(runs, func(run sample) float64 { return of(run.steady) }))
		}
		our = medianOf(ours)
		figures = append(figures, measured(name, our, unit))
		if len(theirs) > 0 {
			their = medianOf(theirs)
			figures = append(figures, measured(name+", baseline", their, unit))
		}
		return our, their
	}
	judge := func(f figure, limit float64) {
		if limit != 0 {
			f = f.atMost(limit)
		}
		if len(theirs) > 0 {
			figures = append(figures, f)
		}
	}
	if c.direction == config.ToPubSub {
		both("requests", "a record", func(s steadySample) float64 { return s.requests })
		our, their := both("billed", "bytes a record", func(s steadySample) float64 { return s.billedBytes })
		judge(measured("billed, compared", our/their, "x baseline"), c.billedLimit)
	}
	our, their := both("CPU", "% of a core", func(s steadySample) float64 { return 100 * s.cores })
	judge(measured("CPU, compared", our/their, "x baseline"), c.cpuLimit)
	both("p50", "ms", func(s steadySample) float64 { return s.p50 })
	our, their = both("p99", "ms", func(s steadySample) float64 { return s.p99 })
	judge(measured("p99, compared", our-their, "ms later"), c.laterLimit)

	whole := ours[0]
	whole.Surplus = summarize(ours).Surplus
	return withCommonFigures(whole, figures...)
}

// meters are a run's running totals at one moment.
type meters struct {
	at                     time.Time
	cpu                    time.Duration
	records, calls, billed int
}

func readMeters(ctx context.Context, r *run) (meters, error) {
	cpu, err := r.process.CPU(ctx)
	return meters{time.Now(), cpu, r.published.Count().Distinct, r.server.PublishCalls(), int(r.server.BilledBytes())}, err
}

// keepUp feeds a bridge, and measures it from the end of the warm-up until the last record has arrived.
func keepUp(ctx context.Context, r *run) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var first meters
	traffic, bridged := feed{interval: steadyInterval, warmedUp: func() (err error) {
		first, err = readMeters(ctx, r)
		return err
	}}, r.published
	if r.writesKafka() {
		bridged = watch(ctx, fail, r, r.topics[0])
	} else {
		traffic.topic = r.topics[0]
	}
	offered, err := traffic.run(ctx, fail, r, bridged)
	if err != nil {
		return err
	}
	last, err := readMeters(ctx, r)
	if err != nil {
		return err
	}
	var latencies []float64
	for serial := warmUpRecords; serial < len(offered); serial++ {
		latencies = append(latencies, millis(bridged.Arrival(serial).Sub(offered[serial])))
	}
	records := float64(max(last.records-first.records, 1))
	r.steady = steadySample{
		requests: float64(last.calls-first.calls) / records, billedBytes: float64(last.billed-first.billed) / records,
		// The wait for the last record is nearly idle, so it must not dilute the CPU time.
		cores: (last.cpu - first.cpu).Seconds() / offered[len(offered)-1].Sub(first.at).Seconds(),
		p50:   percentile(latencies, 50), p99: percentile(latencies, 99),
	}
	return moveAll(ctx, r)
}
