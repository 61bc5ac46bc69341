package harness

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/ledger"
	"github.com/topicferry/topicferry/internal/retry"
)

// A Stream writes a ledger's records to a source topic, as an application would. One goroutine sends at a time.
type Stream struct {
	*ledger.Ledger
	// Write hands record n to the source, and Flush waits until the source has all that was handed to it.
	Write func(n int)
	Flush func()
	// Pause is how long Flow waits between its rounds of the keys, or 0 for 25 ms.
	Pause time.Duration
	// Rounds is how many rounds Flow sends at a time, or 0 for one.
	Rounds int

	runner *Runner
}

// KafkaStream writes to a Kafka topic.
func (r *Runner) KafkaStream(name, topic string) *Stream {
	s := &Stream{Ledger: ledger.New(name), runner: r}
	client := r.KafkaClient(kgo.DefaultProduceTopic(topic), kgo.MaxBufferedRecords(1<<20))
	report := r.firstFailure("produce to " + topic)
	promise := func(_ *kgo.Record, err error) { report(err) }
	s.Write = func(n int) {
		client.Produce(r.t.Context(), &kgo.Record{Key: []byte(s.Key(n)), Value: s.Value(n)}, promise)
	}
	s.Flush = func() {
		ctx, cancel := context.WithTimeout(r.t.Context(), Timeout)
		defer cancel()
		report(client.Flush(ctx))
	}
	return s
}

// PubSubStream writes to a Pub/Sub topic, with the ledger's keys as ordering keys.
func (r *Runner) PubSubStream(name, topic string) *Stream {
	s := &Stream{Ledger: ledger.New(name), runner: r}
	publisher := r.publisher(topic)
	r.t.Cleanup(publisher.Stop)
	report := r.firstFailure("publish to " + topic)
	// A failed publish also fails every later message of its key, so only each key's latest result is checked.
	latest := map[string]*pubsub.PublishResult{}
	s.Write = func(n int) {
		key := s.Key(n)
		latest[key] = publisher.Publish(r.t.Context(), &pubsub.Message{OrderingKey: key, Data: s.Value(n)})
	}
	s.Flush = func() {
		for _, result := range latest {
			_, err := result.Get(r.t.Context())
			report(err)
		}
		clear(latest)
	}
	return s
}

// firstFailure returns a function that fails the test with the first error that it is given.
func (r *Runner) firstFailure(doing string) func(error) {
	var once sync.Once
	return func(err error) {
		if err != nil && r.t.Context().Err() == nil {
			once.Do(func() { r.t.Errorf("%s: %v", doing, err) })
		}
	}
}

// Send writes the next count records, and waits until the source has them.
func (s *Stream) Send(count int) {
	first := s.Issue(count)
	for n := range count {
		s.Write(first + n)
	}
	s.Flush()
}

// Flow keeps sending until stop is called.
func (s *Stream) Flow() (stop func()) {
	ctx, cancel := context.WithCancel(s.runner.t.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		count := max(s.Rounds, 1) * ledger.KeysAtOnce
		s.Send(count)
		for retry.Sleep(ctx, cmp.Or(s.Pause, 25*time.Millisecond)) {
			s.Send(count)
		}
	})
	s.runner.t.Cleanup(sending.Wait)
	return func() {
		cancel()
		sending.Wait()
	}
}

// ArriveInKafka enters a record of the destination in the ledger.
func (s *Stream) ArriveInKafka(record *kgo.Record) {
	s.Arrive(string(record.Key), record.Value, Header(record, "ferry_id"))
}

// ArriveInPubSub enters a message of the destination in the ledger.
func (s *Stream) ArriveInPubSub(message *pubsub.Message) {
	s.Arrive(message.Attributes["key"], message.Data, message.Attributes["ferry_id"])
}

// AwaitProgress waits until more records have arrived than had been sent at the time of the call.
func (s *Stream) AwaitProgress() {
	s.runner.t.Helper()
	sent := s.Report().Sent
	Eventually(s.runner.t, func() error {
		if report := s.Report(); report.Arrived <= sent {
			return fmt.Errorf("%d records have arrived, want more than %d", report.Arrived, sent)
		}
		return nil
	})
}
