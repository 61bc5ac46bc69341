package bridge_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

func TestThrottledWritesAreReported(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Kafka.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.ThrottleMillis = 100
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			response.Topics = append(response.Topics, kmsg.ProduceResponseTopic{
				Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{}},
			})
		}
		r.Kafka.KeepControl()
		return response, nil, true
	})
	b := r.start("", toKafka("orders", ""))
	r.publish(records("orders", 0, 1, 1, 10))
	b.awaitProblem(0, health.Running, "throttles the bridge's writes")
}
