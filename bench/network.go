package main

import (
	"context"
	"time"

	"github.com/topicferry/topicferry/config"
)

const (
	// oneWay is the delay to Kafka and to Pub/Sub, and as much again back.
	oneWay = 30 * time.Millisecond
	// networkTarget is the ratio to the baseline's rate, and to its records per CPU-second.
	networkTarget = 2
)

// networkCase is a backlog that crosses TLS and oneWay of delay on both sides.
type networkCase struct {
	direction config.Direction
	ordering  string
	records   int
	// oneBroker has a single broker serve batches of JSON, compressed with zstd.
	oneBroker bool
}

// The backlogs are long enough that the first second, in which connections and streams are opened, decides little.
var networkJobs = []limitJob{
	networkCase{config.ToPubSub, "key", 400_000, false}.job("far-key", "key, 1,000 keys"),
	networkCase{config.ToPubSub, "none", 600_000, false}.job("far-none", "ordering: none"),
	networkCase{config.ToPubSub, "none", 600_000, true}.job("far-one-broker", "ordering: none, from one broker, JSON in zstd"),
	networkCase{config.ToKafka, "key", 600_000, false}.job("far-to-kafka", "to-kafka, 1,000 keys"),
}

func (c networkCase) job(name, title string) limitJob {
	return limitJob{name, "TLS and 30 ms each way: " + title, func(ctx context.Context, s *suite) ([]figure, error) {
		return c.measure(ctx, s, name)
	}}
}

func (c networkCase) measure(ctx context.Context, s *suite, name string) ([]figure, error) {
	sc := newScenario(c.direction, s.scaled(c.records))
	sc.ordering, sc.distance, sc.pubsub.Decode = c.ordering, oneWay, true
	if c.oneBroker {
		sc.brokers, sc.backlog.Text = 1, true
	}
	ourRuns, theirRuns, err := s.inTurns(ctx, name, sc, moveAll)
	if err != nil {
		return nil, err
	}
	ours, worst := summarize(ourRuns), withHighestPeak(ourRuns)
	figures := []figure{
		measured("rate", ours.Rate, "records/s"),
		measured("per CPU-second", ours.PerCPUSecond, "records"),
		// These leave out the start-up, which is spent waiting. Where they add up to the machine, it bounds the rate.
		measured("bridge's CPU while moving", worst.CPUSeconds/worst.Seconds, "cores"),
		measured("servers' CPU while moving", worst.ServerCPUSeconds/worst.Seconds, "cores"),
	}
	if len(theirRuns) > 0 {
		theirs := summarize(theirRuns)
		figures = append(figures,
			measured("rate", ours.Rate/theirs.Rate, "x baseline").atLeast(networkTarget),
			measured("per CPU-second", ours.PerCPUSecond/theirs.PerCPUSecond, "x baseline").atLeast(networkTarget),
			measured("baseline's peak RSS", theirs.PeakMiB, "MiB"),
		)
	}
	return append(figures,
		peakRSS(worst).atMost(memoryLimitMiB), measured("delivered beyond the backlog", float64(ours.Surplus), "records").atMost(0),
	), nil
}
