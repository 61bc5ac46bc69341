package bridge_test

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestABacklogOnManyBrokersIsReadOnce(t *testing.T) {
	t.Parallel()
	const brokers, partitions, total, size, budget = 30, 240, 9600, 4 << 10, 8 << 20
	for name, settings := range map[string]string{"slow Pub/Sub": "", "rate limit": "rate_limit: {records_per_second: 2000}"} {
		t.Run(name, func(t *testing.T) {
			var sent atomic.Int64
			r := newScene(t, pubsubd.Options{Latency: 50 * time.Millisecond}, kfake.NumBrokers(brokers), kfake.ListenFn(func(network, address string) (net.Listener, error) {
				listener, err := net.Listen(network, address)
				return sandbox.Metered(listener, &sent), err
			}))
			r.pair("orders", partitions)
			r.pair("live", 1)
			backlog := records("orders", 0, total, partitions, size)
			for n, record := range backlog {
				record.Partition = int32(n % partitions)
			}
			producer := r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(20<<10), kgo.ProducerBatchCompression(kgo.NoCompression()))
			rig.Must(t, producer.ProduceSync(t.Context(), backlog...).FirstErr())
			sent.Store(0)

			b := r.start("memory_budget: 8MiB", toPubSub("orders", settings), toPubSub("live", ""))
			b.awaitSettled(0, 1)
			r.Produce(records("live", 0, 1, 1, 0)...)
			b.awaitSettled(1, 1)
			var peak int64
			b.await("the backlog is copied", func() bool {
				peak = max(peak, b.Status().MemoryUsed)
				return b.route(0).Delivered.Records >= total
			})
			ratio := float64(sent.Load()) / (total * size)
			t.Logf("Kafka sent %.2f times the backlog, and %d bytes were held", ratio, peak)
			if ratio > 1.2 || peak > budget+budget/8 {
				t.Fail()
			}
			r.requireOnceInOrder(r.inPubSub("orders"), total)
		})
	}
}
