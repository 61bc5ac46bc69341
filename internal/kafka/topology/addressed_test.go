package topology_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/topology"
)

func TestAFetchNamesATopicThatHasNoID(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	t.Cleanup(cluster.Close)
	// The empty topic makes the broker wait for longer than the client allows a plain request.
	const overhead, wait = time.Second, 1200
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.RequestTimeoutOverhead(overhead))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	for id, byName := range map[[16]byte]bool{{}: true, cluster.TopicInfo("orders").TopicID: false} {
		request := kmsg.NewPtrFetchRequest()
		request.MinBytes, request.MaxWaitMillis = 1, wait
		request.Topics = []kmsg.FetchRequestTopic{{Topic: "orders", TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}}}
		response, err := client.Broker(0).Request(t.Context(), topology.Addressed(request, id))
		if err != nil {
			t.Fatalf("ID %x: %v", id, err)
		}
		answer := response.(*kmsg.FetchResponse)
		if code := answer.Topics[0].Partitions[0].ErrorCode; code != 0 || (answer.Version <= 12) != byName {
			t.Errorf("ID %x: version %d, error code %d", id, answer.Version, code)
		}
	}
}
