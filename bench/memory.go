package main

import (
	"context"
	"fmt"
	"time"

	"github.com/topicferry/topicferry/bench/internal/benchpubsub"
	"github.com/topicferry/topicferry/bench/internal/child"
	"github.com/topicferry/topicferry/config"
)

const (
	memoryLimitMiB = 256
	// growthLimit allows for the garbage collector, whose peak differs from run to run.
	growthLimit = 1.2

	routeCount           = 200
	routesMemoryLimitMiB = 512
	idleLimitPercent     = 5

	// slowCall makes Pub/Sub, and not the bridge, set the pace.
	slowCall = 500 * time.Millisecond
	// readLimit is how many times the backlog's size Kafka may have to send.
	readLimit = 1.2
)

func peakRSS(result sample) figure { return measured("peak RSS", result.peakMiB(), "MiB") }

// measureOutage keeps Pub/Sub down for long enough that a bridge with no bound would read the whole backlog.
func measureOutage(ctx context.Context, s *suite, outage benchpubsub.Outage) ([]figure, error) {
	sc := newScenario(config.ToPubSub, s.scaled(1_000_000))
	sc.backlog.Compressible, sc.pubsub.Outage = true, outage
	var compression, resumed figure
	result, err := s.runOnce(ctx, sc, func(ctx context.Context, r *run) error {
		compression = measured("backlog compressed", float64(sc.backlog.Records*valueSize)/float64(r.backlogBytes), "to 1")
		if err := r.awaitFirstRecord(ctx); err != nil {
			return err
		}
		if err := pause(ctx, s.scaledTime(5*time.Second)); err != nil {
			return err
		}
		recovered := time.Now()
		r.server.Recover()
		if err := r.await(ctx, "first records came after the outage", 1, fastPoll, func() (int, error) { return r.server.PublishCalls(), nil }); err != nil {
			return err
		}
		resumed = measured("publishing resumed after", time.Since(recovered).Seconds(), "s")
		return moveAll(ctx, r)
	})
	if err != nil {
		return nil, err
	}
	return withCommonFigures(result, peakRSS(result).atMost(memoryLimitMiB), compression, resumed), nil
}

func measureLarge(ctx context.Context, s *suite, direction config.Direction) ([]figure, error) {
	const megabytes = 5
	sc := newScenario(direction, s.scaled(200))
	sc.backlog.ValueSize = megabytes * 1_000_000
	result, err := s.runOnce(ctx, sc, moveAll)
	if err != nil {
		return nil, err
	}
	return withCommonFigures(result, peakRSS(result).atMost(memoryLimitMiB), measured("rate", result.rate()*megabytes, "MB/s")), nil
}

func measureLong(ctx context.Context, s *suite) ([]figure, error) {
	records := s.scaled(200_000) // a few times the memory budget, so that the short run too reaches its ceiling
	short, err := s.runOnce(ctx, newScenario(config.ToPubSub, records), moveAll)
	if err != nil {
		return nil, err
	}
	long, err := s.runOnce(ctx, newScenario(config.ToPubSub, 10*records), moveAll)
	if err != nil {
		return nil, err
	}
	long.Surplus += short.Surplus
	return withCommonFigures(long,
		peakRSS(long).atMost(memoryLimitMiB),
		measured("peak RSS", long.peakMiB()/short.peakMiB(), "x the short backlog's").atMost(growthLimit),
	), nil
}

// measureRoutes gives the routes more backlog between them than the memory limit could hold.
func measureRoutes(ctx context.Context, s *suite, direction config.Direction) ([]figure, error) {
	recordsPerRoute := 3200
	if direction == config.Both {
		recordsPerRoute /= 2
	}
	sc := newScenario(direction, s.scaled(recordsPerRoute))
	sc.routes, sc.backlog.Keys = routeCount, 2*partitions
	var idle figure
	result, err := s.runOnce(ctx, sc, func(ctx context.Context, r *run) (err error) {
		if err := moveAll(ctx, r); err != nil {
			return err
		}
		if err := pause(ctx, s.scaledTime(2*time.Second)); err != nil { // for the last commits and echoes
			return err
		}
		idle, err = idleCPU(ctx, r.process, s.scaledTime(20*time.Second))
		return err
	})
	if err != nil {
		return nil, err
	}
	return withCommonFigures(result,
		peakRSS(result).atMost(routesMemoryLimitMiB), idle.atMost(idleLimitPercent), measured("rate", result.rate(), "records/s"),
	), nil
}

func idleCPU(ctx context.Context, process *child.Process, window time.Duration) (figure, error) {
	before, err := process.CPU(ctx)
	if err != nil {
		return figure{}, err
	}
	start := time.Now()
	if err := pause(ctx, window); err != nil {
		return figure{}, err
	}
	after, err := process.CPU(ctx)
	percent := 100 * (after - before).Seconds() / time.Since(start).Seconds()
	return measured(fmt.Sprintf("idle CPU over %s", window), percent, "% of a core"), err
}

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
