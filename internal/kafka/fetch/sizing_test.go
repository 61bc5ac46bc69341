package fetch_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// Kafka fills a partition's limit up with a piece of the next batch, which kfake does not.
func TestLittleIsSpentOnPiecesOfBatches(t *testing.T) {
	t.Parallel()
	for name, spread := range map[string]int{"of one size": 1, "of many sizes": 60 << 10} {
		t.Run(name, func(t *testing.T) {
			const batches = 300
			r, random := newFixture(t, 1, 1), rand.New(rand.NewPCG(1, 2))
			var stored []byte
			var starts []int
			for offset := range int64(batches) {
				starts = append(starts, len(stored))
				stored = append(stored, encode(kmsg.RecordBatch{FirstOffset: offset, PartitionLeaderEpoch: 1}, kmsg.Record{Value: make([]byte, 64<<10-random.IntN(spread))})...)
			}
			starts = append(starts, len(stored))
			var sent atomic.Int64
			rig.Intercept(r.Cluster, func(request *kmsg.FetchRequest) kmsg.Response {
				asked, answer := request.Topics[0].Partitions[0], kmsg.NewFetchResponseTopicPartition()
				from := starts[asked.FetchOffset]
				to := max(from+int(min(asked.PartitionMaxBytes, request.MaxBytes)), starts[min(asked.FetchOffset+1, batches)])
				answer.HighWatermark, answer.RecordBatches = batches, stored[from:min(to, len(stored))]
				sent.Add(int64(len(answer.RecordBatches)))
				response := request.ResponseKind().(*kmsg.FetchResponse)
				response.Topics = []kmsg.FetchResponseTopic{{TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
				return response
			})
			reader := r.readOn(0, fetch.Demand{From: beginning, Room: 100 << 10, Slack: 4 << 20})
			reader.await("it has read all", func() bool { return len(reader.values) == batches })
			if ratio := float64(sent.Load()) / float64(len(stored)); ratio > 1.2 {
				t.Errorf("the broker sent %.2f times the log", ratio)
			}
		})
	}
}
