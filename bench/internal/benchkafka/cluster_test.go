package benchkafka

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// openTopic returns a cluster with one empty topic, and a client that reads and writes it.
func openTopic(t *testing.T, backlog workload.Backlog, storage Storage, options ...kgo.Opt) (*Cluster, string, *kgo.Client) {
	t.Helper()
	cluster, err := Open(nil, 3, backlog, storage)
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, cluster.Close()) })
	topics, err := cluster.CreateTopics(t.Context(), "t", 1)
	rig.Must(t, err)
	client, err := cluster.NewClient(append(options, kgo.DefaultProduceTopic(topics[0]))...)
	rig.Must(t, err)
	t.Cleanup(client.Close)
	return cluster, topics[0], client
}

func TestGeneratedBacklogReadsLikeAStoredOne(t *testing.T) {
	const partitionLimit = 300_000 // room for two batches
	backlog := workload.Backlog{Records: 3001, Partitions: 4, ValueSize: 1024, Keys: 100}
	for _, storage := range []Storage{Stored, Generated} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		cluster, topic, client := openTopic(t, backlog, storage, kgo.FetchMaxPartitionBytes(partitionLimit))
		_, err := cluster.Fill(ctx, []string{topic}, 0)
		rig.Must(t, err)
		client.AddConsumeTopics(topic)

		read, mostAtOnce := 0, 0
		for read < backlog.Records {
			fetches := client.PollFetches(ctx)
			rig.Must(t, fetches.Err())
			fetches.EachPartition(func(p kgo.FetchTopicPartition) {
				read, mostAtOnce = read+len(p.Records), max(mostAtOnce, len(p.Records))
				if want := backlog.InPartition(int(p.Partition)); int(p.HighWatermark) != want {
					t.Fatalf("partition %d ends at %d, want %d", p.Partition, p.HighWatermark, want)
				}
				for _, r := range p.Records {
					serial := int(r.Offset)*backlog.Partitions + int(r.Partition)
					if workload.Serial(r.Value) != serial || len(r.Value) != 1024 || len(r.Headers) != 1 ||
						string(r.Key) != fmt.Sprintf("key-%010d", serial%100) {
						t.Fatalf("record %d has key %s and serial %d", serial, r.Key, workload.Serial(r.Value))
					}
				}
			})
		}
		if read != backlog.Records || mostAtOnce != 256 {
			t.Errorf("storage %d: read %d records, up to %d at once", storage, read, mostAtOnce)
		}
	}
}

func TestDiscardedRecordsAreCountedAndHeldToTheSizeLimit(t *testing.T) {
	cluster, topic, client := openTopic(t, workload.Backlog{Partitions: 2, ValueSize: 1024}, Discarded,
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(4<<20))
	for range 3 {
		rig.Must(t, client.ProduceSync(t.Context(), kgo.SliceRecord(make([]byte, 1000)), kgo.StringRecord("b")).FirstErr())
	}
	if client.ProduceSync(t.Context(), kgo.SliceRecord(make([]byte, 2<<20))).FirstErr() == nil {
		t.Error("an oversized batch is accepted")
	}
	if records, err := cluster.Records(t.Context(), topic); records != 6 || err != nil {
		t.Errorf("the topic holds %d records, want 6 (%v)", records, err)
	}
}
