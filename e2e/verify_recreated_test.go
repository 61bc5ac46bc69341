package e2e

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

// On a cluster without topic IDs, only the generation in the bridge's commit tells the new records from the old.
func TestVerifyMatchesARecreatedTopicsRecordsWithTheirOwnCopies(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	m := &migration{t: t, runner: r, topic: r.KafkaTopic("orders", 1)}
	m.config = r.Config(`
kafka: {refresh_interval: 1s}
routes: [{name: orders, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: orders, retention: 1d}}]`, m.topic)
	write := func(label string, count int) {
		// A client would hold on to the deleted topic.
		producer := r.KafkaClient(kgo.DefaultProduceTopic(m.topic))
		for n := range count {
			if err := producer.ProduceSync(t.Context(), kgo.KeyStringRecord(fmt.Sprint("k", n%3), fmt.Sprint(label, n))).FirstErr(); err != nil {
				t.Fatal(err)
			}
		}
	}
	m.run(0, "apply", "--yes")
	r.AwaitPartitions(r.StateTopic, 1)
	write("old", 10)
	bridge := r.Start(m.config)
	bridge.Eventually(func() error { return r.Committed(m.topic) })
	bridge.Stop()

	if _, err := r.Admin.DeleteTopic(t.Context(), m.topic); err != nil {
		t.Fatal(err)
	}
	r.Kafka.PurgeTopicsFromClient(m.topic)
	r.CreateKafkaTopic(m.topic, 1)
	write("new", 15)
	bridge = r.Start(m.config)
	bridge.AwaitState("orders", "halted")
	if got := runVerify(t, r, m.config, 3, "--timeout", "3s"); got.Matched+got.Altered > 0 {
		t.Errorf("before the skip: %+v", got)
	}
	m.run(0, "skip", "--route", "orders", "--partition", "0", "--to", "0", "--yes")
	bridge.Eventually(func() error { return r.Committed(m.topic) })
	if got, want := runVerify(t, r, m.config, 0), (verified{Result: "same", Records: 15, Matched: 15}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	bridge.Stop()
}
