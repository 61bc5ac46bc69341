package e2e

import (
	"errors"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

func TestDualWriteGivesEachSideEveryRecordOnce(t *testing.T) {
	t.Parallel()
	for name, directions := range map[string][]string{
		"three replicas":          {"both", "both", "both"},
		"a process per direction": {"to-pubsub", "to-kafka"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dualWrite(t, directions)
		})
	}
}

func dualWrite(t *testing.T, directions []string) {
	r := harness.New(t)
	topic := r.KafkaTopic("orders", 6)
	r.PubSubTopic("orders", "orders-ferry", "orders-check")
	fromKafka, fromPubSub := r.KafkaStream("kafka", topic), r.PubSubStream("pubsub", "orders")

	// Each side holds its own producer's records too. An echo would make them more than were sent.
	var ownInKafka, ownInPubSub atomic.Int64
	reader := r.ReadKafka(topic, func(record *kgo.Record) {
		if fromKafka.Owns(string(record.Key)) {
			ownInKafka.Add(1)
		} else {
			fromPubSub.ArriveInKafka(record)
		}
	})
	r.ReadSubscription("orders-check", func(message *pubsub.Message) {
		if fromPubSub.Owns(message.OrderingKey) {
			ownInPubSub.Add(1)
		} else {
			fromKafka.ArriveInPubSub(message)
		}
	})

	stopKafka, stopPubSub := fromKafka.Flow(), fromPubSub.Flow()
	var processes []*harness.Process
	for _, direction := range directions {
		subscription := ", subscription: orders-ferry"
		if direction == "to-pubsub" {
			subscription = ""
		}
		// The routes' names differ, since an echo is known by the topics that it has visited.
		processes = append(processes, r.Start(r.Config(
			"routes: [{name: orders-%s, direction: %[1]s, kafka: {topic: %s}, pubsub: {topic: orders%s}}]",
			direction, topic, subscription)))
	}
	for i, process := range processes {
		process.AwaitDelivery("orders-" + directions[i])
	}
	fromKafka.AwaitProgress()
	fromPubSub.AwaitProgress()
	stopKafka()
	stopPubSub()

	// The first round settles the producers' records, and the second their copies, which must go no further.
	for range 2 {
		harness.Eventually(t, func() error { return errors.Join(r.Committed(topic), r.Acked("orders-ferry")) })
	}
	for _, process := range processes {
		process.Stop()
	}
	harness.Eventually(t, func() error { return errors.Join(reader.CaughtUp(), r.Acked("orders-check")) })

	for stream, own := range map[*harness.Stream]int64{fromKafka: ownInKafka.Load(), fromPubSub: ownInPubSub.Load()} {
		report := stream.Report()
		if err := report.ExactlyOnce(); err != nil {
			t.Errorf("on the far side of %s: %v", stream.Key(0), err)
		}
		if int(own) != report.Sent {
			t.Errorf("the side of %s holds %d of its own records, want %d", stream.Key(0), own, report.Sent)
		}
	}
}
