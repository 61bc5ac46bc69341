package main

import (
	"context"

	"github.com/topicferry/topicferry/bench/internal/benchpubsub"
	"github.com/topicferry/topicferry/config"
)

// unslowedLimit allows for the difference between any two runs.
const unslowedLimit = 0.9

// measureHotKey expects at least two records in a round trip, with no limit on a key's bytes.
func measureHotKey(ctx context.Context, s *suite) ([]figure, error) {
	sc := newScenario(config.ToPubSub, s.scaled(64_000))
	sc.backlog.Partitions, sc.backlog.Keys = 1, 1
	result, err := s.runOnce(ctx, sc, moveAll)
	if err != nil {
		return nil, err
	}
	return withCommonFigures(result,
		measured("rate", result.rate(), "records/s").atLeast(2/callDelay.Seconds()),
		measured("batch", float64(result.Records)/float64(result.PublishCalls), "records a call"),
	), nil
}

// measureStreams expects at least what two streams can carry.
func measureStreams(ctx context.Context, s *suite) ([]figure, error) {
	sc := newScenario(config.ToKafka, s.scaled(200_000))
	sc.pubsub.ThrottleStreams = true
	result, err := s.runOnce(ctx, sc, moveAll)
	if err != nil {
		return nil, err
	}
	return withCommonFigures(result,
		measured("rate", result.rate()*valueSize/1e6, "MB/s").atLeast(2*benchpubsub.StreamBytesPerSecond/1e6),
		measured("streams", float64(result.Streams), "at once").atLeast(2),
	), nil
}

// measureThrottledKey compares seven partitions' rate beside a throttled eighth with their rate beside an empty one.
// Only the hot key comes near the limit, since the others share their partitions' rate 875 ways.
func measureThrottledKey(ctx context.Context, s *suite) ([]figure, error) {
	sc := newScenario(config.ToPubSub, s.scaled(300_000))
	sc.backlog.HotPartition, sc.pubsub.ThrottleKeys = true, true
	control := sc
	control.firstPartition = 1
	var alone, beside []sample
	for range s.runs {
		result, err := s.runOnce(ctx, control, moveAll)
		if err != nil {
			return nil, err
		}
		alone = append(alone, result)
		result, err = s.runOnce(ctx, sc, moveAllButHotKey)
		if err != nil {
			return nil, err
		}
		beside = append(beside, result)
	}
	rate, worst := summarize(beside).Rate, withHighestPeak(beside)
	worst.Surplus = summarize(append(alone, beside...)).Surplus
	return withCommonFigures(worst,
		measured("other partitions' rate", rate, "records/s"),
		measured("other partitions' rate", rate/summarize(alone).Rate, "x without that key").atLeast(unslowedLimit),
		peakRSS(worst).atMost(memoryLimitMiB),
	), nil
}

func moveAllButHotKey(ctx context.Context, r *run) error {
	defer r.server.LiftKeyLimit() // with the limit still on, the bridge could not drain when it is stopped
	return moveAll(ctx, r)
}
