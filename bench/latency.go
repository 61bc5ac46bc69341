package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
)

const (
	feedInterval       = time.Millisecond
	latencyLimitMillis = 10
	// openingRecords are enough to reach every partition, which shows that both paths are up.
	openingRecords = 100
	// warmUpRecords include those, and are not timed.
	warmUpRecords = 500
	noLinger      = "defaults: {linger: 0s}"
)

// measureLatency times each record on two paths, and takes the difference as what the bridge adds.
// The direct path is a plain producer, Kafka and a plain consumer. Towards Pub/Sub, the bridge reads the same record,
// and is timed until its request reaches the server. Towards Kafka, it is offered a twin at the same moment,
// and is timed until a plain consumer has read that. Nothing lingers, so this is the least that the bridge can add.
func measureLatency(ctx context.Context, s *suite, direction config.Direction) ([]figure, error) {
	sc := newScenario(direction, warmUpRecords+int(s.scaledTime(5*time.Second)/feedInterval))
	sc.live, sc.settings = true, []string{noLinger}
	var times latencies
	result, err := s.runOnce(ctx, sc, func(ctx context.Context, r *run) (err error) {
		times, err = timeRecords(ctx, r)
		return err
	})
	if err != nil {
		return nil, err
	}
	return withCommonFigures(result,
		measured("added latency, p50", percentile(times.added, 50), "ms"),
		measured("added latency, p99", percentile(times.added, 99), "ms").atMost(latencyLimitMillis),
		measured("direct path, subtracted, p50", percentile(times.direct, 50), "ms"),
		measured("direct path, subtracted, p99", percentile(times.direct, 99), "ms"),
	), nil
}

// latencies has each record's milliseconds on the direct path, and what the bridge took beyond them.
type latencies struct{ direct, added []float64 }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func timeRecords(ctx context.Context, r *run) (times latencies, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	directTopic, bridged := r.topics[0], r.published
	if r.writesKafka() {
		twins, err := r.kafka.CreateTopics(ctx, "twin", 1)
		if err != nil {
			return times, err
		}
		directTopic, bridged = twins[0], watch(ctx, fail, r, r.topics[0])
	}
	direct := watch(ctx, fail, r, directTopic)
	offered, err := feed{topic: directTopic, interval: feedInterval}.run(ctx, fail, r, direct, bridged)
	if err != nil {
		return times, err
	}
	if err := moveAll(ctx, r); err != nil {
		return times, err
	}
	for serial := warmUpRecords; serial < r.backlog.Records; serial++ {
		times.direct = append(times.direct, millis(direct.Arrival(serial).Sub(offered[serial])))
		times.added = append(times.added, millis(bridged.Arrival(serial).Sub(direct.Arrival(serial))))
	}
	return times, nil
}

// A feed offers a live run's records on its subscriptions, and in a Kafka topic if it has one.
type feed struct {
	topic    string
	interval time.Duration
	// warmedUp, if set, is called before the first record that counts.
	warmedUp func() error
}

// run sends the opening records and waits for them, then sends the rest on a fixed schedule that waits for nobody.
// It returns once every path has them all.
func (f feed) run(ctx context.Context, fail context.CancelCauseFunc, r *run, paths ...*workload.Tally) (offered []time.Time, err error) {
	producer, err := r.kafka.NewClient(
		kgo.DefaultProduceTopic(f.topic), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
	)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	send := func(serial int) {
		record := newRecord(r.backlog, serial)
		offered = append(offered, time.Now())
		for _, subscription := range r.subscriptions {
			subscription.Release(serial + 1)
		}
		if f.topic == "" {
			return
		}
		producer.Produce(ctx, record, func(_ *kgo.Record, err error) {
			if err != nil && !errors.Is(err, kgo.ErrClientClosed) {
				fail(err)
			}
		})
	}
	awaitArrivals := func(goal int) error {
		return r.await(ctx, "records arrived", goal, slowPoll, func() (int, error) {
			return slices.Min(lists.Map(paths, func(path *workload.Tally) int { return path.Count().Distinct })), context.Cause(ctx)
		})
	}
	for serial := range openingRecords {
		send(serial)
	}
	if err := awaitArrivals(openingRecords); err != nil {
		return nil, err
	}
	start := time.Now()
	for serial := openingRecords; serial < r.backlog.Records && ctx.Err() == nil; serial++ {
		time.Sleep(time.Until(start.Add(time.Duration(serial-openingRecords) * f.interval)))
		if serial == warmUpRecords && f.warmedUp != nil {
			if err := f.warmedUp(); err != nil {
				return nil, err
			}
		}
		send(serial)
	}
	if f.topic == r.topics[0] {
		r.kafkaBefore += r.backlog.Records // what was fed is not the bridge's doing
	}
	return offered, awaitArrivals(r.backlog.Records)
}

func newRecord(backlog workload.Backlog, serial int) *kgo.Record {
	record := &kgo.Record{
		Partition: int32(serial % backlog.Partitions), Key: make([]byte, workload.KeySize), Value: make([]byte, backlog.ValueSize),
		Headers: []kgo.RecordHeader{{Key: workload.HeaderName, Value: []byte(workload.HeaderValue)}},
	}
	backlog.PutKey(record.Key, serial)
	backlog.FillValue(record.Value)
	workload.PutSerial(record.Value, serial)
	return record
}

// watch notes when each record of a topic reaches a plain consumer, until ctx ends.
func watch(ctx context.Context, fail context.CancelCauseFunc, r *run, topic string) *workload.Tally {
	arrivals := workload.NewTimedTally(r.backlog.Records)
	go func() {
		consumer, err := r.kafka.NewClient(kgo.ConsumeTopics(topic), kgo.FetchMaxWait(time.Second))
		if err != nil {
			fail(err)
			return
		}
		defer consumer.Close()
		for ctx.Err() == nil {
			fetches := consumer.PollFetches(ctx)
			now := time.Now()
			fetches.EachRecord(func(record *kgo.Record) { arrivals.Add(now, workload.Serial(record.Value)) })
			if err := fetches.Err(); err != nil {
				fail(err)
			}
		}
	}()
	return arrivals
}
