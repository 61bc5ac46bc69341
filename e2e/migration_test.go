package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/e2e/internal/ledger"
	"github.com/topicferry/topicferry/internal/sandbox"
)

// migration is one topic, with a producer and a consuming application that both change sides.
type migration struct {
	t                    *testing.T
	runner               *harness.Runner
	config, topic, group string
	// seen holds all that was written to either side, and what the application got from either.
	seen *ledger.Ledger
}

func TestAWholeMigrationUnderLiveTraffic(t *testing.T) {
	t.Parallel()
	r := harness.NewRough(t)
	m := &migration{t: t, runner: r, topic: r.KafkaTopic("orders", 4), group: r.Name("billing")}
	m.config = r.Config(`
routes:
  - name: orders
    direction: both
    kafka: {topic: %s}
    pubsub: {topic: orders, subscription: ferry}
    consumers: [{group: %s, subscription: billing}]`, m.topic, m.group)
	toKafka, toPubSub := r.KafkaStream("order", m.topic), r.PubSubStream("order", "orders")
	m.seen, toPubSub.Ledger = toKafka.Ledger, toKafka.Ledger
	// Each command reads the history so far. At full speed, a slow one would leave the next ever more to do.
	toKafka.Pause, toPubSub.Pause = 150*time.Millisecond, 150*time.Millisecond

	t.Log("before: history, a producer and a consumer in Kafka")
	toKafka.Send(2000)
	stopProducer, stopConsumer := toKafka.Flow(), m.consumeKafka()
	toKafka.AwaitProgress()

	t.Log("apply, backfill and verify")
	m.run(0, "apply", "--yes")
	replicas := []*harness.Process{r.Start(m.config), r.Start(m.config)}
	m.awaitStatus(replicas[0], "mirrored", "on-kafka", false)
	m.run(0, "verify")

	t.Log("cut the group over")
	m.run(1, "cutover", "--group", m.group, "--yes") // it still has a member
	following := harness.Spawn(t, r.Env(), "cutover", "--group", m.group, "--wait", "--yes", "--output", "json", "--config", m.config)
	following.AwaitLog("Ready: stop the consumers")
	stopConsumer()
	finished := following.Wait()
	expectPlanExit(t, finished, 0, "")
	var cutover struct{ Repeats int }
	m.decode(finished.Stdout, &cutover)
	stopConsumer = m.consumePubSub()
	toKafka.AwaitProgress()

	t.Log("move the producer")
	stopProducer()
	m.awaitStatus(replicas[1], "moving-producers", "on-pubsub", true)
	stopProducer = toPubSub.Flow()
	toPubSub.AwaitProgress()
	m.run(0, "verify")
	stopConsumer()
	afterCutover := m.seen.Report()
	if afterCutover.Duplicates > cutover.Repeats {
		t.Errorf("the cutover stated %d repeats, and the application saw: %s", cutover.Repeats, afterCutover)
	}

	t.Log("roll back")
	// What the subscriber has handled and the bridge has yet to write would come on top of the overlap.
	stopProducer()
	harness.Eventually(t, func() error { return r.Acked("ferry") })
	stopProducer = toPubSub.Flow()
	m.awaitBacklog()
	var rollback struct {
		Overlap       int
		Subscriptions []struct{ Basis string }
	}
	m.decode(m.run(0, "rollback", "--group", m.group, "--yes", "--output", "json"), &rollback)
	if len(rollback.Subscriptions) != 1 || rollback.Subscriptions[0].Basis != "progress" {
		t.Errorf("the rollback did not go by the subscriber's progress: %+v", rollback)
	}
	stopConsumer = m.consumeKafka()
	toPubSub.AwaitProgress()
	stopProducer()
	harness.Eventually(t, func() error { return r.Acked("ferry") })
	toKafka.Send(100)
	harness.Eventually(t, func() error { return r.Committed(m.topic) })
	stopConsumer()

	report := m.seen.Report()
	if err := report.AtLeastOnce(); err != nil || report.Duplicates-afterCutover.Duplicates > rollback.Overlap {
		t.Errorf("with a stated overlap of %d, the application saw: %s (%v)", rollback.Overlap, report, err)
	}
	m.awaitStatus(replicas[0], "mirrored", "on-kafka", true)
	m.run(0, "plan", "--check")
	for _, replica := range replicas {
		replica.Stop()
	}
}

func (m *migration) run(wantCode int, args ...string) (stdout string) {
	m.t.Helper()
	began := time.Now()
	result := m.runner.Run(append(args, "--config", m.config)...)
	m.t.Logf("%s took %s", args[0], time.Since(began).Round(time.Millisecond))
	if result.Code != wantCode {
		m.t.Fatalf("%s exits %d, want %d\n%s%s", strings.Join(args, " "), result.Code, wantCode, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func (m *migration) decode(text string, into any) {
	m.t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		m.t.Fatalf("%v in:\n%s", err, text)
	}
}

// awaitStatus also wants status to see the producer, and to refuse the topic's retirement.
func (m *migration) awaitStatus(replica *harness.Process, phase, groupPhase string, caughtUp bool) {
	m.t.Helper()
	harness.Eventually(m.t, func() error {
		var status struct {
			Migration struct {
				Topics []struct {
					Phase     string
					Lag       int `json:"lag_records"`
					Groups    []struct{ Phase string }
					Producers struct{ Writing string }
					Retire    struct{ Answer string }
				}
			}
		}
		result := m.runner.Run("status", "--address", replica.Addr(), "--output", "json", "--config", m.config)
		if result.Code != 0 { // A route is held for as long as its new subscription is not found.
			return fmt.Errorf("status gives %+v", result)
		}
		m.decode(result.Stdout, &status)
		for _, got := range status.Migration.Topics {
			if got.Phase == phase && got.Groups[0].Phase == groupPhase && (got.Lag == 0 || !caughtUp) &&
				got.Producers.Writing == "yes" && got.Retire.Answer == "no" {
				return nil
			}
		}
		return fmt.Errorf("status says %+v, want %s and %s", status.Migration.Topics, phase, groupPhase)
	})
}

// awaitBacklog makes sure that a handover has unconsumed records to get right.
func (m *migration) awaitBacklog() {
	m.t.Helper()
	harness.Eventually(m.t, func() error {
		if waiting := m.seen.Outstanding(); waiting < 5*ledger.KeysAtOnce {
			return fmt.Errorf("only %d records wait for the application", waiting)
		}
		return nil
	})
}

// consumeKafka commits what it has handled, so it repeats nothing of its own accord.
func (m *migration) consumeKafka() (stop func()) {
	client := m.runner.KafkaClient(kgo.ConsumerGroup(m.group), kgo.ConsumeTopics(m.topic), kgo.DisableAutoCommit())
	stopPolling := m.repeat(func(stopping context.Context) error {
		records := client.PollRecords(stopping, 200).Records()
		for _, record := range records {
			m.seen.Arrive(string(record.Key), record.Value, "billing")
		}
		if len(records) == 0 {
			return nil
		}
		return client.CommitRecords(m.t.Context(), records...)
	})
	return func() {
		stopPolling()
		client.Close()
	}
}

// consumePubSub acks what it has handled. A pull takes a few keys, so it stops with the keys at different places.
func (m *migration) consumePubSub() (stop func()) {
	client, subscription := m.runner.PubSub.SubscriptionAdminClient, sandbox.SubscriptionName("billing")
	return m.repeat(func(context.Context) error {
		pulled, err := client.Pull(m.t.Context(), &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 50})
		if len(pulled.GetReceivedMessages()) == 0 {
			return err
		}
		ack := &pubsubpb.AcknowledgeRequest{Subscription: subscription}
		for _, received := range pulled.GetReceivedMessages() {
			m.seen.Arrive(received.GetMessage().GetOrderingKey(), received.GetMessage().GetData(), "billing")
			ack.AckIds = append(ack.AckIds, received.GetAckId())
		}
		return client.Acknowledge(m.t.Context(), ack)
	})
}

// repeat runs step in the background, until stop or the end of the test.
func (m *migration) repeat(step func(stopping context.Context) error) (stop func()) {
	stopping, cancel := context.WithCancel(m.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for stopping.Err() == nil {
			if err := step(stopping); err != nil && m.t.Context().Err() == nil {
				m.t.Errorf("the application failed: %v", err)
				return
			}
		}
	})
	m.t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}
