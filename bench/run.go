package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/topicferry/topicferry/bench/internal/benchpubsub"
	"github.com/topicferry/topicferry/bench/internal/child"
	"github.com/topicferry/topicferry/bench/internal/workload"
)

const (
	// A run's end in Pub/Sub is stamped as it happens, so polling for it can be slow. Its end in Kafka is found by polling.
	slowPoll = 25 * time.Millisecond
	fastPoll = 2 * time.Millisecond
)

// run is one bridge process, with a Pub/Sub of its own.
type run struct {
	*fixture
	number     int
	filePrefix string
	// Each run has its own state topic, or the bridge would resume where the previous run ended.
	stateTopic string

	server        *benchpubsub.Server
	published     *workload.Tally
	subscriptions []*benchpubsub.Subscription
	process       *child.Process

	kafkaBefore     int // records in the topics
	serverCPUBefore time.Duration
	// Set by moveAll.
	finished  time.Time
	serverCPU time.Duration
	// Set by keepUp.
	steady steadySample
}

// run starts the bridge, lets drive see the records through, then stops the bridge and counts.
func (f *fixture) run(ctx context.Context, bridge contender, drive func(context.Context, *run) error) (sample, error) {
	f.suite.started++
	r := &run{fixture: f, number: f.suite.started}
	r.filePrefix = filepath.Join(f.suite.dir, fmt.Sprintf("%03d-%s", r.number, bridge.name))
	var err error
	if f.live { // a new group would read what the last run was fed. The names are equally long, since they are billed.
		f.topics, err = f.kafka.CreateTopics(ctx, fmt.Sprintf("r%03d-", r.number), f.routes)
		if err != nil {
			return sample{}, err
		}
	}
	if err := r.startPubSub(ctx); err != nil {
		return sample{}, err
	}
	defer r.server.Close()
	r.stateTopic, err = r.kafka.CreateStateTopic(ctx, r.number)
	if err != nil {
		return sample{}, err
	}
	command, err := bridge.command(r)
	if err != nil {
		return sample{}, err
	}
	r.kafkaBefore, err = r.kafka.Records(ctx, r.topics...)
	if err != nil {
		return sample{}, err
	}
	r.serverCPUBefore = child.OwnCPU()
	launched := time.Now()
	if r.network != nil {
		r.process, err = child.StartWith(ctx, r.filePrefix+".log", r.network.Env(), command[0], command[1:]...)
	} else {
		r.process, err = child.Start(ctx, r.filePrefix+".log", r.server.Addr, command[0], command[1:]...)
	}
	if err != nil {
		return sample{}, err
	}
	defer r.process.Kill()

	var result sample
	if err = drive(ctx, r); err == nil {
		result, err = r.stopAndCount(ctx, launched)
	}
	if err != nil {
		return sample{}, fmt.Errorf("%s: %w\nits log ends:\n%s", bridge.name, err, r.process.LogTail(8))
	}
	progress("  %-10s  %s", bridge.name, result)
	return result, nil
}

func (r *run) group(topic string) string { return fmt.Sprintf("%s-run%d", topic, r.number) }

func (r *run) startPubSub(ctx context.Context) (err error) {
	switch records := r.routes * r.backlog.Records; {
	case !r.readsKafka():
		r.published = workload.NewTally(0, nil)
	case r.live:
		r.published = workload.NewTimedTally(records)
	default:
		r.published = workload.NewTally(records, r.backlog.IsHot)
	}
	byName := map[string]*benchpubsub.Subscription{}
	if r.writesKafka() {
		messages := benchpubsub.NewMessages(r.backlog)
		for _, topic := range r.topics {
			subscription := benchpubsub.NewSubscription(messages)
			if !r.live {
				subscription.Release(r.backlog.Records)
			}
			byName["projects/"+project+"/subscriptions/"+topic] = subscription
			r.subscriptions = append(r.subscriptions, subscription)
		}
	}
	r.server, err = benchpubsub.Start(ctx, r.pubsub, r.published, byName)
	return err
}

// toKafka is how many messages the subscriptions hold.
func (r *run) toKafka() int { return len(r.subscriptions) * r.backlog.Records }

func (r *run) pulled() (total benchpubsub.Progress) {
	for _, subscription := range r.subscriptions {
		one := subscription.Progress()
		total.Sent += one.Sent
		total.Acked += one.Acked
		total.PeakStreams += one.PeakStreams
	}
	return total
}

func (r *run) produced(ctx context.Context) (int, error) {
	records, err := r.kafka.Records(ctx, r.topics...)
	return records - r.kafkaBefore, err
}

// await polls until a count reaches its goal. It fails if the bridge exits, or nothing moves for too long.
func (r *run) await(ctx context.Context, what string, goal int, poll time.Duration, count func() (int, error)) error {
	lastMoved, lastMove := -1, time.Now()
	for {
		reached, err := count()
		if err != nil || reached >= goal {
			return err
		}
		if moved := reached + r.pulled().Acked; moved != lastMoved {
			lastMoved, lastMove = moved, time.Now()
		}
		if err = r.process.Running(); err == nil && time.Since(lastMove) > r.suite.patience {
			err = fmt.Errorf("nothing has moved for %s", r.suite.patience)
		}
		if err == nil {
			err = pause(ctx, poll)
		}
		if err != nil {
			return fmt.Errorf("only %d of %d %s: %w", reached, goal, what, err)
		}
	}
}

func (r *run) awaitFirstRecord(ctx context.Context) error {
	return r.await(ctx, "first records came", 1, fastPoll, func() (int, error) {
		if r.server.FirstRecord() != nil {
			return 1, nil
		}
		return 0, nil
	})
}

// moveAll waits until the destinations hold every record, and notes when that was.
func moveAll(ctx context.Context, r *run) error {
	err := r.await(ctx, "records were published", r.published.Count().Expected, slowPoll, func() (int, error) {
		return r.published.Count().Distinct, nil
	})
	if err != nil {
		return err
	}
	r.finished = r.published.Count().Last.Add(r.pubsub.Delay)
	if r.writesKafka() {
		err := r.await(ctx, "records reached Kafka", r.toKafka(), fastPoll, func() (int, error) {
			if pulled := r.pulled(); pulled.Sent < r.toKafka() {
				return pulled.Acked, nil // asking Kafka any earlier would only load it
			}
			return r.produced(ctx)
		})
		if err != nil {
			return err
		}
		r.finished = time.Now()
	}
	r.serverCPU = child.OwnCPU() - r.serverCPUBefore
	return r.await(ctx, "messages were acked", r.toKafka(), slowPoll, func() (int, error) { return r.pulled().Acked, nil })
}

// stopAndCount counts once the bridge is gone, so that late duplicates are seen too.
func (r *run) stopAndCount(ctx context.Context, launched time.Time) (sample, error) {
	usage, err := r.process.Stop(r.suite.patience)
	if err != nil {
		return sample{}, err
	}
	produced, err := r.produced(ctx)
	if err != nil {
		return sample{}, err
	}
	published := r.published.Count()
	surplus, err := countSurplus(published, r.toKafka(), produced)
	if err != nil {
		return sample{}, err
	}
	first := *r.server.FirstRecord() // not nil, since the whole backlog has crossed
	return sample{
		Records: published.Expected + r.toKafka(), Surplus: surplus,
		StartupSeconds: first.Sub(launched).Seconds(), Seconds: r.finished.Sub(first).Seconds(),
		CPUSeconds: usage.CPU.Seconds(), ServerCPUSeconds: r.serverCPU.Seconds(), PeakRSS: usage.PeakRSS,
		PublishCalls: r.server.PublishCalls(), BilledBytes: r.server.BilledBytes(), Streams: r.pulled().PeakStreams,
		steady: r.steady,
	}, nil
}

// countSurplus is how many records were delivered beyond the backlog. Too few, or unknown ones, are an error.
func countSurplus(published workload.Count, toKafka, produced int) (int, error) {
	switch {
	case published.Distinct < published.Expected:
		return 0, fmt.Errorf("only %d of %d records were published", published.Distinct, published.Expected)
	case published.Foreign > 0:
		return 0, fmt.Errorf("%d published messages are not from the backlog", published.Foreign)
	case produced < toKafka:
		return 0, fmt.Errorf("only %d of %d records reached Kafka", produced, toKafka)
	}
	return published.Repeated + produced - toKafka, nil
}
