package bridge_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A refusal from before the destination was mended can arrive behind the first success after it.
func TestALateRefusalFromPubSubIsTriedAgain(t *testing.T) {
	t.Parallel()
	for refused := range 2 {
		t.Run(fmt.Sprint("of record ", refused), func(t *testing.T) {
			r := newScene(t, pubsubd.Options{})
			r.pair("orders", 1)
			r.pair("dead", 1)
			success, refusal := make(chan struct{}), make(chan struct{})
			var sent [2]atomic.Bool
			r.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
				switch {
				case holds(call, refused) && !sent[refused].Swap(true):
					return pubsubd.Fault{Until: refusal, Err: status.Error(codes.InvalidArgument, "planted")}
				case holds(call, 1-refused) && !sent[1-refused].Swap(true):
					return pubsubd.Fault{Until: success}
				}
				return pubsubd.Fault{}
			})
			b := r.start("", toPubSub("orders", "dead_letter: {kafka_topic: dead, max_attempts: 1}"))
			for n := range sent {
				r.Produce(records("orders", n, n+1, 2, 10)...)
				b.await("the record is on its way", sent[n].Load)
			}
			close(success)
			b.awaitSettled(0, 1)
			close(refusal)
			b.awaitSettled(0, 2)
			r.requireDeadLetters()
		})
	}
}

func TestALateRefusalFromKafkaIsTriedAgain(t *testing.T) {
	r := newScene(t, pubsubd.Options{}, kfake.NumBrokers(2))
	r.pair("orders", 2)
	r.pair("dead", 1)
	for number := range int32(2) {
		rig.Must(t, r.Kafka.MoveTopicPartition("orders", number, number))
	}
	fault := r.failProduce(kerr.InvalidRecord, -1)
	r.publish(records("orders", 0, 20, 20, 10))
	b := r.start("", toKafka("orders", "dead_letter: {kafka_topic: dead, max_attempts: 1, breaker: 2}"))
	b.awaitProblem(0, health.Held, "2 records in a row")
	b.awaitSettled(0, 1)
	b.awaitRetries(16)

	var caught atomic.Bool
	refusal := make(chan struct{})
	r.Kafka.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if caught.Swap(true) {
			return nil, nil, false
		}
		topic := request.(*kmsg.ProduceRequest).Topics[0]
		r.SleepControl(func() {
			select {
			case <-refusal:
			case <-t.Context().Done():
			}
		})
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{
			Topic: topic.Topic, TopicID: topic.TopicID,
			Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: topic.Partitions[0].Partition, ErrorCode: kerr.InvalidRecord.Code}},
		}}
		return response, nil, true
	})
	b.await("a refusal is on its way", caught.Load)
	fault.Remove()
	b.awaitSettled(0, 2)
	close(refusal)
	b.awaitSettled(0, 20)
	if dead := r.kafkaSize("dead"); dead != 1 {
		t.Errorf("%d dead letters, and only one came before the hold", dead)
	}
}
