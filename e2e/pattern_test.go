package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestPatternPicksUpNewTopicsAndPartitions(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	producer := r.KafkaClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	write := func(topic string, partition int32) {
		t.Helper()
		producer.PurgeTopicsFromProducing(topic) // so that it sees new partitions at once
		record := &kgo.Record{Topic: topic, Partition: partition, Value: fmt.Appendf(nil, "%s/%d", topic, partition)}
		rig.Must(t, producer.ProduceSync(t.Context(), record).FirstErr())
	}
	early, late, longer := r.Name("sales.eu"), r.Name("sales.us"), r.Name("sales.eu.archive")
	inboxes := map[string]*harness.Inbox{}
	for _, topic := range []string{early, late, longer} {
		r.PubSubTopic("copy-"+topic, "check-"+topic)
		inboxes[topic] = r.Inbox("check-" + topic)
	}
	for _, topic := range []string{early, longer} {
		r.CreateKafkaTopic(topic, 1)
		write(topic, 0)
	}

	bridge := r.Start(r.Config(`
kafka: {refresh_interval: 1s}
routes:
  - {name: sales, direction: to-pubsub, kafka: {topic_pattern: '%s'}, pubsub: {topic: 'copy-{topic}'}}
`, r.Name(`sales\.[a-z]+`)))
	inboxes[early].Await(1)

	r.CreateKafkaTopic(late, 1)
	write(late, 0)
	if grown, err := r.Admin.UpdatePartitions(t.Context(), 3, early); err != nil || grown.Error() != nil {
		t.Fatalf("add partitions: %v, %v", err, grown.Error())
	}
	r.AwaitPartitions(early, 3)
	write(early, 1)
	write(early, 2)
	bridge.Eventually(func() error { return r.Committed(early) })
	bridge.Eventually(func() error { return r.Committed(late) })
	bridge.Stop()

	// The pattern must match a whole name, which leaves out the third topic.
	for topic, want := range map[string][]string{early: {early + "/0", early + "/1", early + "/2"}, late: {late + "/0"}, longer: nil} {
		var got []string
		for _, message := range inboxes[topic].Await(len(want)) {
			got = append(got, string(message.Data))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("the copy of %s holds %q, want %q", topic, got, want)
		}
	}
}
