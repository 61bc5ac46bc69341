package bridge_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

var timedRoute = strings.Replace(toKafka("orders", ""), "kafka: {", "kafka: {timestamp_attribute: at, ", 1)

func (r *scene) publishAged(from, to int, age time.Duration) {
	for n := from; n < to; n++ {
		rig.Must(r.t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{
			OrderingKey: fmt.Sprint("key-", n%3), Data: numbered(n, 1), Attributes: map[string]string{"at": fmt.Sprint(time.Now().Add(-age).UnixMilli())},
		}))
	}
}

func TestRecordsThatKafkaWouldDeleteAtOnceHoldTheRoute(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 2, "retention.ms=3600000")
	r.publishAged(0, 20, 2*time.Hour)
	b := r.start("", timedRoute)
	b.await("the route is held, or has written", func() bool { return b.route(0).State == health.Held || r.kafkaSize("orders") > 0 })
	b.awaitRetriesUnlessWritten(5)
	if problem := b.awaitProblem(0, health.Held, "retention of 1 hour"); !strings.Contains(problem.Cure, "LogAppendTime") {
		t.Errorf("the cure is %q", problem.Cure)
	}
	_, err := r.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("86400000")}}, "orders")
	rig.Must(t, err)
	b.awaitAcked()
	b.awaitHealthy(0)
	r.Kafka.ApplyRetention()
	r.requireOnceInOrder(r.Records("orders"), 20)
}

func (b *replica) awaitRetriesUnlessWritten(more int64) {
	b.scene.t.Helper()
	target := b.route(0).Retries + more
	b.await("the route has retried", func() bool {
		if size := b.scene.kafkaSize("orders"); size > 0 {
			b.scene.t.Fatalf("%d records were written", size)
		}
		return b.route(0).Retries >= target
	})
}

func TestAnOldRecordGoesOnWithALaterOneThatKeepsIt(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1, "retention.ms=3600000")
	r.publishAged(0, 1, 2*time.Hour)
	b := r.start("", timedRoute)
	b.awaitRetriesUnlessWritten(2)
	r.publishAged(1, 2, 0)
	b.awaitAcked()
	r.publishAged(2, 3, 2*time.Hour)
	b.awaitAcked()
	b.awaitHealthy(0)
	r.requireOnceInOrder(r.Records("orders"), 3)
}

func TestKafkasLossOfConfirmedRecordsIsReported(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.publish(records("orders", 0, 5, 1, 10))
	b := r.start("", toKafka("orders", ""))
	b.awaitAcked()
	r.failProduce(kerr.OutOfOrderSequenceNumber, 1)
	r.publish(records("orders", 5, 10, 1, 10))
	b.awaitAcked()
	r.requireOnceInOrder(r.Records("orders"), 10)
	if problems := b.route(0).Problems; len(problems) != 1 || problems[0].Where != "orders/0" || !strings.Contains(problems[0].Cause, "lost") {
		t.Errorf("the problems are %+v", problems)
	}
}
