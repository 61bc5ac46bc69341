package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/sandbox"
)

const (
	cutoverTopic = "orders"
	cutoverGroup = "billing"
	// cutoverValueSize is small, since both servers keep every record in this process.
	cutoverValueSize = 100
	// The live traffic is liveRecords in each liveTick, for at most mostLive records.
	liveRecords, liveTick, mostLive = 20, 100 * time.Millisecond, 1_000_000
)

// An application writes to Kafka without a pause, and reads as one group: first in Kafka, then in Pub/Sub.
type application struct {
	box              *sandbox.Sandbox
	producer, member *kgo.Client
	backlog          int
	sent             atomic.Int64
	// got counts what the group has read on either side.
	got *workload.Tally
	// These stop a background loop, and return its failure.
	stopProducer, stopConsumer func() error
}

// startApplication writes the backlog. Unless the group is to consume that, it stays so many records behind.
func startApplication(ctx context.Context, box *sandbox.Sandbox, backlog int, consumes bool) (*application, error) {
	a := &application{box: box, backlog: backlog, got: workload.NewTally(backlog+mostLive, nil)}
	brokers := kgo.SeedBrokers(box.KafkaBrokers()...)
	var err error
	a.producer, err = kgo.NewClient(brokers, kgo.DefaultProduceTopic(cutoverTopic))
	if err != nil {
		return nil, err
	}
	a.member, err = kgo.NewClient(brokers, kgo.ConsumerGroup(cutoverGroup), kgo.ConsumeTopics(cutoverTopic), kgo.DisableAutoCommit())
	if err != nil {
		a.producer.Close()
		return nil, err
	}
	a.stopProducer = repeat(ctx, func() error { return a.produce(ctx, max(backlog-int(a.sent.Load()), liveRecords)) })
	a.stopConsumer = repeat(ctx, func() error {
		if consumes {
			return a.consume(ctx, int(a.sent.Load()))
		}
		return a.consume(ctx, int(a.sent.Load())-backlog)
	})
	return a, nil
}

// repeat takes a step in each tick, until one fails or stop is called.
func repeat(ctx context.Context, step func() error) (stop func() error) {
	stopping, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil && retry.Sleep(stopping, liveTick) {
			err = step()
		}
		ended <- err
	}()
	return sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
}

func (a *application) produce(ctx context.Context, count int) error {
	content, first := workload.Backlog{Keys: commonKeys}, int(a.sent.Load())
	results := kgo.AbortingFirstErrPromise(a.producer)
	for serial := first; serial < first+count; serial++ {
		record := &kgo.Record{Key: make([]byte, workload.KeySize), Value: make([]byte, cutoverValueSize)}
		content.PutKey(record.Key, serial)
		content.FillValue(record.Value)
		workload.PutSerial(record.Value, serial)
		a.producer.Produce(ctx, record, results.Promise())
	}
	defer a.sent.Add(int64(count))
	return results.Err()
}

// consume reads and commits until the group has got so many records in all.
func (a *application) consume(ctx context.Context, goal int) error {
	for a.got.Count().Distinct < goal {
		fetches := a.member.PollRecords(ctx, goal-a.got.Count().Distinct)
		for record := range fetches.RecordsAll() {
			a.got.Add(time.Time{}, workload.Serial(record.Value))
		}
		if err := errors.Join(fetches.Err(), a.member.CommitUncommittedOffsets(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// leaveGroup returns the time just before the member asks to leave.
func (a *application) leaveGroup() time.Time {
	_ = a.stopConsumer() // subscribe reports it
	defer a.member.Close()
	return time.Now()
}

// subscribe stops the producer and drains the group's subscription. It fails unless the group then has every record.
func (a *application) subscribe(ctx context.Context, s *suite) (repeats int, err error) {
	if err := errors.Join(a.stopProducer(), a.stopConsumer()); err != nil {
		return 0, err
	}
	client, err := pubsub.NewClient(ctx, sandbox.Project)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	subscriber := client.Subscriber(cutoverGroup)
	subscriber.ReceiveSettings.MaxOutstandingMessages = 20_000
	receiving, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		ended <- subscriber.Receive(receiving, func(_ context.Context, message *pubsub.Message) {
			a.got.Add(time.Time{}, workload.Serial(message.Data))
			message.Ack()
		})
	}()
	err = errors.Join(
		s.awaitCount(ctx, "read every record", int(a.sent.Load()), func() int { return a.got.Count().Distinct }),
		s.awaitCount(ctx, "drain the subscription", 0, func() int { return -a.box.PubSub.Backlog(sandbox.SubscriptionName(cutoverGroup)) }))
	cancel()
	err = errors.Join(err, <-ended)
	return a.got.Count().Repeated, err
}

func (a *application) close() {
	a.producer.Close()
	a.member.Close()
	_, _ = a.stopProducer(), a.stopConsumer() // the job has its own error, if it ended early
}
