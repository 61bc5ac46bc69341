package verify

import (
	"encoding/binary"
	"hash/crc32"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/logrange/lograngetest"
	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
)

// wantLogRead writes three records to "orders", and reads them back as a comparison does.
func wantLogRead(t *testing.T, cluster *kfake.Cluster) {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(), records("a b c")...).FirstErr())
	log, err := openLog(t.Context(), client, "cluster", "orders")
	must(t, err)
	var keys string
	must(t, log.read(t.Context(), func(r *kgo.Record) { keys += string(r.Key) }))
	if keys != "abc" {
		t.Errorf("read %q", keys)
	}
}

func TestATopicWithoutAnIDIsRead(t *testing.T) {
	t.Parallel()
	var metadata topologytest.Metadata
	metadata.Set(topologytest.NoIDs)
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"), metadata.Option())
	defer cluster.Close()
	wantLogRead(t, cluster)
}

func TestATopicInTieredStorageIsRead(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	defer cluster.Close()
	lograngetest.Tier(cluster)
	wantLogRead(t, cluster)
}

func TestARecordOfFormatV0IsExpectedWithoutATimestamp(t *testing.T) {
	r := newRig(t, toPubSub)
	sent := r.produce(&kgo.Record{Topic: "orders", Value: []byte("v")})
	sent[0].Timestamp = time.Time{}
	r.publish(r.encode(false, sent...)...)
	r.commit("orders", 1)
	const sizeAt, crcAt, crcEnd = 8, 12, 16
	stored := (&kmsg.MessageV0{Value: []byte("v")}).AppendTo(nil)
	binary.BigEndian.PutUint32(stored[sizeAt:], uint32(len(stored)-crcAt))
	binary.BigEndian.PutUint32(stored[crcAt:], crc32.ChecksumIEEE(stored[crcEnd:]))
	id := r.topicID("orders")
	r.Kafka.ControlKey(int16(kmsg.Fetch), func(raw kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		request, answer := raw.(*kmsg.FetchRequest), kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark, answer.LastStableOffset, answer.RecordBatches = 1, 1, stored
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{TopicID: id, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		return response, nil, len(request.Topics) == 1 && request.Topics[0].TopicID == id
	})
	r.expect(Options{Timeout: patient}, Same, Counts{Records: 1, Matched: 1})
}
