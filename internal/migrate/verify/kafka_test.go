package verify

import (
	"encoding/binary"
	"hash/crc32"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka/topology/topologytest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// wantLogRead writes three records to "orders", and reads them back as a comparison does.
func wantLogRead(t *testing.T, r *rig.Rig) {
	r.Produce(records("a b c")...)
	log, err := openLog(t.Context(), r.Client, "cluster", "orders")
	rig.Must(t, err)
	var keys string
	rig.Must(t, log.read(t.Context(), fullWeight, func(r *kgo.Record) { keys += string(r.Key) }))
	if keys != "abc" {
		t.Errorf("read %q", keys)
	}
}

func TestATopicWithoutAnIDIsRead(t *testing.T) {
	t.Parallel()
	var metadata topologytest.Metadata
	metadata.Set(topologytest.NoIDs)
	wantLogRead(t, rig.New(t, kfake.SeedTopics(1, "orders"), metadata.Option()))
}

func TestATopicInTieredStorageIsRead(t *testing.T) {
	t.Parallel()
	r := rig.New(t, kfake.SeedTopics(1, "orders"))
	rig.TierStorage(r.Kafka)
	wantLogRead(t, r)
}

func TestARecordOfFormatV0IsExpectedWithoutATimestamp(t *testing.T) {
	r := newFixture(t, toPubSub)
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
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 1, Matched: 1})
}
