package bridge_test

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestADeadStreamIsReportedAndReplaced(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	rig.Must(t, r.Kafka.CreateTopic("orders", 2, nil))
	rig.Must(t, r.CreatePubSubTopic("orders"))
	r.PubSub.Deny("", "GetSubscription") // so only a stream's response can tell that ordering is off
	rig.Must(t, r.PubSub.CreateSubscription(&pubsubpb.Subscription{Name: ordersSubscription, Topic: sandbox.TopicName("orders")}))
	r.PubSub.SetOutage(true)
	b := r.start("", toKafka("orders", ""))
	b.GiveUpStreamsAfter(time.Second)
	r.PubSub.SetOutage(false)
	b.awaitProblem(0, health.Running, "ordering off")

	mended := make(chan struct{})
	r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		select {
		case <-mended:
			return pubsubd.Fault{}
		default:
			return pubsubd.Fault{Hang: call.Method == pubsubd.MethodStreamingPull}
		}
	})
	r.PubSub.SilenceStreams(ordersSubscription)
	r.publish(records("orders", 0, 100, 100, 10))
	if p := b.awaitProblem(0, health.Retrying, "stopped answering"); !strings.Contains(p.Cure, "delivery: pull") {
		t.Errorf("%+v", p)
	}
	b.awaitRetries(1) // its successor is dead from the start
	b.await("the dead streams are closed", func() bool { return r.PubSub.OpenStreams(ordersSubscription) == 0 })
	r.PubSub.ExpireLeases(ordersSubscription)
	close(mended)
	b.awaitAcked()
	b.awaitHealthy(0)
	r.requireInOrder(r.Records("orders"), 100)
}

// Pub/Sub gives a key to a second replica while the first still holds it, and cannot write.
func TestRedeliveryDuringALease(t *testing.T) {
	t.Parallel()
	for name, exactlyOnce := range map[string]bool{"repeats under the same identity": false, "leaves no key stale with exactly-once": true} {
		t.Run(name, func(t *testing.T) {
			r := newScene(t, pubsubd.Options{})
			r.source(1, &pubsubpb.Subscription{EnableExactlyOnceDelivery: exactlyOnce})
			// Only the second replica compresses.
			outage := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "orders", Err: kerr.NotEnoughReplicas, Count: -1, When: func(request kmsg.Request) bool {
				var batch kmsg.RecordBatch
				return batch.ReadFrom(request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records) == nil && batch.Attributes&7 == 0
			}})
			r.publish(records("orders", 0, 2, 1, 2000))
			first := r.start("", toKafka("orders", ""))
			first.awaitProblem(0, health.Retrying, "NOT_ENOUGH_REPLICAS")
			r.PubSub.Deny("", pubsubd.MethodStreamingPull)
			first.await("its stream is closed", func() bool { return r.PubSub.OpenStreams(ordersSubscription) == 0 })
			r.PubSub.ExpireLeases(ordersSubscription)
			r.publish(records("orders", 2, 3, 1, 2000))
			cfg := r.parse("", sourced(config.ToKafka, "delivery: pull", ""))
			cfg.Kafka.Compression = "gzip"
			r.startConfig(cfg).awaitAcked()

			letGo := func() bool { return first.route(0).LagRecords == 0 }
			if exactlyOnce {
				first.await("it drops them", letGo)
				first.stop()
			}
			outage.Remove()
			first.await("it has written them", letGo)
			written := r.Records("orders")
			if repeats := r.requireInOrder(written, 3); exactlyOnce && repeats > 0 {
				t.Errorf("%d repeats", repeats)
			}
			identity := func(record *kgo.Record) string { return string(record.Headers[0].Value) }
			for _, record := range written {
				if original := written[numberOf(record.Value)]; identity(record) != identity(original) {
					t.Errorf("record %d has two identities", numberOf(record.Value))
				}
			}
		})
	}
}
