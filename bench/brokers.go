package main

import (
	"context"
	"time"

	"github.com/topicferry/topicferry/config"
)

const (
	// slowCall makes Pub/Sub, and not the bridge, set the pace.
	slowCall = 500 * time.Millisecond
	// readLimit is how many times the backlog's size Kafka may have to send.
	readLimit = 1.2
)

// onBrokers gives each broker more backlog than its share of the memory limit.
func onBrokers(brokers int, compressed bool) func(context.Context, *suite) ([]figure, error) {
	return func(ctx context.Context, s *suite) ([]figure, error) {
		sc := newScenario(config.ToPubSub, s.scaled(1_200_000))
		sc.brokers, sc.pubsub.Delay, sc.backlog.Compressible = brokers, slowCall, compressed
		sc.backlog.Partitions = max(240, 4*brokers)
		sc.backlog.Keys = sc.backlog.Partitions
		var read []figure
		result, err := s.runOnce(ctx, sc, func(ctx context.Context, r *run) error {
			before, _ := r.kafka.Sent()
			err := moveAll(ctx, r)
			if sent, known := r.kafka.Sent(); known {
				read = append(read, measured("Kafka sent", float64(sent-before)/float64(r.backlogBytes), "x the backlog").atMost(readLimit))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		return withCommonFigures(result, append(read, peakRSS(result).atMost(memoryLimitMiB), measured("rate", result.rate(), "records/s"))...), nil
	}
}
