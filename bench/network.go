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

var networkJobs = []limitJob{
	{"far-key", "TLS and 30 ms each way: key, 1,000 keys", with(measureNetwork, networkCase{config.ToPubSub, "key", 300_000, false})},
	{"far-none", "TLS and 30 ms each way: ordering: none", with(measureNetwork, networkCase{config.ToPubSub, "none", 400_000, false})},
	{"far-one-broker", "as far-none, from one broker, JSON in zstd", with(measureNetwork, networkCase{config.ToPubSub, "none", 400_000, true})},
	{"far-to-kafka", "TLS and 30 ms each way: to-kafka, 1,000 keys", with(measureNetwork, networkCase{config.ToKafka, "key", 300_000, false})},
}

func measureNetwork(ctx context.Context, s *suite, c networkCase) ([]figure, error) {
	sc := newScenario(c.direction, s.scaled(c.records))
	sc.ordering, sc.distance, sc.pubsub.Decode = c.ordering, oneWay, true
	if c.oneBroker {
		sc.brokers, sc.backlog.Text = 1, true
	}
	ourRuns, theirRuns, err := s.inTurns(ctx, c.name(), sc, moveAll)
	if err != nil {
		return nil, err
	}
	ours, worst := summarize(ourRuns), withHighestPeak(ourRuns)
	figures := []figure{
		measured("rate", ours.Rate, "records/s"),
		measured("per CPU-second", ours.PerCPUSecond, "records"),
		measured("bridge's CPU", ours.Rate/ours.PerCPUSecond, "cores"), // without the start-up, which is spent waiting
	}
	if len(theirRuns) > 0 {
		theirs := summarize(theirRuns)
		figures = append(figures,
			measured("rate", ours.Rate/theirs.Rate, "x baseline").atLeast(networkTarget),
			measured("per CPU-second", ours.PerCPUSecond/theirs.PerCPUSecond, "x baseline").atLeast(networkTarget),
			measured("baseline's peak RSS", theirs.PeakMiB, "MiB"),
		)
	}
	worst.Surplus = ours.Surplus
	return withCommonFigures(worst, append(figures, peakRSS(worst).atMost(memoryLimitMiB))...), nil
}

// name is the job's, which its profiles bear.
func (c networkCase) name() string {
	switch {
	case c.oneBroker:
		return "far-one-broker"
	case c.direction == config.ToKafka:
		return "far-to-kafka"
	default:
		return "far-" + c.ordering
	}
}
