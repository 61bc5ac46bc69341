package e2e

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestRoundTripKeepsEveryByteAndEachKeysOrder(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	settings := []string{"max.message.bytes=12000000", "retention.ms=-1"}
	a, b := r.KafkaTopic("a", 3, settings...), r.KafkaTopic("b", 5, settings...)
	r.PubSubTopic("middle", "middle-ferry", "middle-check")
	inbox := r.Inbox("middle-check")

	var sent []*kgo.Record
	for range 5 {
		sent = append(sent, awkwardRecords()...)
	}
	sent = append(sent, &kgo.Record{Key: []byte("plain"), Value: bytes.Repeat([]byte{0xfe}, 9_900_000)})
	sent = append(sent, awkwardRecords()...)
	for i, record := range sent {
		// Timestamps run backwards, so that nothing can get the order right by sorting on them.
		record.Timestamp = time.UnixMilli(1_700_000_000_000 - int64(i))
	}
	producer := r.KafkaClient(kgo.DefaultProduceTopic(a), kgo.ProducerBatchMaxBytes(11_000_000),
		kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	rig.Must(t, producer.ProduceSync(t.Context(), sent...).FirstErr())
	originals := map[string]*kgo.Record{}
	for _, record := range sent {
		originals[fmt.Sprintf("%d.%d", record.Partition, record.Offset)] = record
	}

	bridge := r.Start(r.Config(`
routes:
  - {name: out, direction: to-pubsub, kafka: {topic: %s}, pubsub: {topic: middle}}
  - {name: back, direction: to-kafka, kafka: {topic: %s}, pubsub: {topic: middle, subscription: middle-ferry}}
`, a, b))
	bridge.Eventually(func() error { return r.Committed(a) })
	bridge.Eventually(func() error { return r.Acked("middle-ferry") })
	bridge.Stop()

	// In the middle, a subscriber that knows only Google's connector finds the value and where it came from.
	byIdentity := map[string]*kgo.Record{}
	messages := inbox.Await(len(sent))
	for _, message := range messages {
		attributes := message.Attributes
		original := originals[attributes["kafka.partition"]+"."+attributes["kafka.offset"]]
		if original == nil || !bytes.Equal(message.Data, original.Value) || attributes["kafka.topic"] != a ||
			attributes["kafka.timestamp"] != strconv.FormatInt(original.Timestamp.UnixMilli(), 10) {
			t.Fatalf("a message with data %.40q and attributes %.40q matches no record", message.Data, attributes)
		}
		byIdentity[attributes["ferry_id"]] = original
	}
	if len(messages) != len(sent) || len(byIdentity) != len(sent) {
		t.Fatalf("%d records became %d messages with %d identities", len(sent), len(messages), len(byIdentity))
	}

	previous := map[string]struct{ original, copied *kgo.Record }{}
	for _, copied := range r.KafkaRecords(b) {
		identity := harness.Header(copied, "ferry_id")
		original := byIdentity[identity]
		if original == nil {
			t.Fatalf("record %q is unknown or came twice", identity)
		}
		delete(byIdentity, identity)
		if err := sameRecord(original, copied); err != nil {
			t.Errorf("record %s: %v", identity, err)
		}
		if original.Key == nil {
			continue
		}
		last, seen := previous[string(original.Key)]
		if seen && (last.original.Offset > original.Offset || last.copied.Partition != copied.Partition) {
			t.Errorf("key %.40q: offset %d is in partition %d, after offset %d in partition %d",
				original.Key, original.Offset, copied.Partition, last.original.Offset, last.copied.Partition)
		}
		last.original, last.copied = original, copied
		previous[string(original.Key)] = last
	}
	if len(byIdentity) > 0 {
		t.Errorf("%d records did not come back", len(byIdentity))
	}
}

// sameRecord tells null from empty. The copy ends with the bridge's two headers.
func sameRecord(original, copied *kgo.Record) error {
	own := len(copied.Headers) - 2
	sameHeader := func(a, b kgo.RecordHeader) bool { return reflect.DeepEqual(a, b) }
	switch {
	case !reflect.DeepEqual(original.Key, copied.Key):
		return fmt.Errorf("key %.40q (null: %t) became %.40q (null: %t)", original.Key, original.Key == nil, copied.Key, copied.Key == nil)
	case !reflect.DeepEqual(original.Value, copied.Value):
		return fmt.Errorf("value %.40q (null: %t) became %.40q (null: %t)", original.Value, original.Value == nil, copied.Value, copied.Value == nil)
	case !original.Timestamp.Equal(copied.Timestamp):
		return fmt.Errorf("timestamp %v became %v", original.Timestamp, copied.Timestamp)
	case own < 0 || copied.Headers[own].Key != "ferry_id" || copied.Headers[own+1].Key != "ferry_via" ||
		!slices.EqualFunc(original.Headers, copied.Headers[:own], sameHeader):
		return fmt.Errorf("headers %.40q became %.40q", original.Headers, copied.Headers)
	}
	return nil
}

// awkwardRecords pairs every kind of key with every kind of value and of headers.
func awkwardRecords() []*kgo.Record {
	header := func(name, value string) kgo.RecordHeader { return kgo.RecordHeader{Key: name, Value: []byte(value)} }
	var many []kgo.RecordHeader
	for i := range 120 {
		many = append(many, header(fmt.Sprintf("h%d", 120-i), strconv.Itoa(i)))
	}
	keys := [][]byte{nil, {}, []byte("plain"), []byte("clé ✓"), {0xff, 0x00, 0xfe}, bytes.Repeat([]byte("long"), 700)}
	values := [][]byte{nil, {}, []byte(`{"total":12}`), {0x00, 0xff, 0xc3, 0x28}}
	headerSets := [][]kgo.RecordHeader{
		nil,
		{header("zebra", "1"), header("ant", "2")},
		{header("twice", "1"), header("other", "2"), header("twice", "3")},
		{{Key: "null"}, header("empty", ""), header("", "unnamed")},
		{header("binary", "\xff\x00"), header("\xfe\xff", "binary name")},
		{header("goog-x", "1"), header("GOOGclient_deliveryattempt", "2")},
		{header("large", strings.Repeat("x", 3000)), header(strings.Repeat("n", 300), "long name")},
		{header("key", "forged"), header("kafka.offset", "-1"), header("ferry_id", "forged"), header("ferry_tombstone", "1")},
		many,
	}
	var records []*kgo.Record
	for _, headers := range headerSets {
		for _, value := range values {
			for _, key := range keys {
				records = append(records, &kgo.Record{Key: key, Value: value, Headers: headers})
			}
		}
	}
	return records
}
