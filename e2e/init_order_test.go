package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/e2e/internal/ledger"
	"github.com/topicferry/topicferry/internal/sandbox"
)

// The runbook to the letter, with init's config, on a topic whose keys seldom repeat. The subscriber is behind when the producer moves.
func TestInitsConfigKeepsEachKeyInOrderWhenItsProducerMoves(t *testing.T) {
	t.Parallel()
	r := harness.NewRough(t)
	m := &migration{t: t, runner: r, topic: r.KafkaTopic("orders", 1), group: r.Name("billing"), config: filepath.Join(t.TempDir(), "topicferry.yaml")}
	toKafka, toPubSub := r.KafkaStream("order", m.topic), r.PubSubStream("order", m.topic)
	toPubSub.Ledger = toKafka.Ledger
	toKafka.Send(4 * ledger.KeysAtOnce)
	var start kadm.Offsets
	start.AddOffset(m.topic, 0, 0, -1)
	harness.Eventually(t, func() error { return r.Admin.CommitAllOffsets(t.Context(), m.group, start) })

	written := harness.Spawn(t, append(r.Env(), "TOPICFERRY_KAFKA_STATE_TOPIC="+r.StateTopic), "init", "--config", m.config, "--brokers", r.Brokers[0],
		"--project", sandbox.Project, "--region", "us-east1", "--direction", "both", "--include", regexp.QuoteMeta(m.topic)).Wait()
	if written.Code != 0 {
		t.Fatalf("init: %+v", written)
	}
	m.run(0, "apply", "--yes")
	r.AwaitPartitions(r.StateTopic, 1)
	bridge := r.Start(m.config, "TOPICFERRY_HTTP_LISTEN=127.0.0.1:0")
	m.run(0, "cutover", "--group", m.group, "--stopped", "--yes")
	toPubSub.Send(2 * ledger.KeysAtOnce)

	// Pub/Sub orders only what shares an ordering key, so a subscriber may well get the moved producer's keys first.
	var later []*pubsub.Message
	for _, message := range r.Inbox(m.topic + "-" + m.group).Await(6 * ledger.KeysAtOnce) {
		if toKafka.Owns(message.OrderingKey) {
			toKafka.Arrive(message.OrderingKey, message.Data, message.ID)
		} else {
			later = append(later, message)
		}
	}
	for _, message := range later {
		toKafka.ArriveInPubSub(message)
	}
	if err := toKafka.Report().ExactlyOnce(); err != nil {
		t.Errorf("the subscriber got %v", err)
	}
	if report := m.run(0, "verify", "--settle", "200ms"); !strings.Contains(report, "Both sides agree: 192 of 192") {
		t.Error(report)
	}
	bridge.Stop()
}
