package mapping_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/internal/sandbox/seeded"
	"github.com/topicferry/topicferry/mapping"
)

func init() { seeded.Rapid(1000) }

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func encoder(from, to string, ordering mapping.Ordering) *mapping.Encoder {
	return mapping.NewEncoder(encoderConfig(from, to, ordering))
}

func encoderConfig(from, to string, ordering mapping.Ordering) mapping.EncoderConfig {
	return mapping.EncoderConfig{
		ClusterID: "cluster", KafkaTopic: from, TopicID: [16]byte{1}, PubSubTopic: "projects/p/topics/" + to, Ordering: ordering, Lanes: 16,
	}
}

func decoder(from, to string) *mapping.Decoder {
	return mapping.NewDecoder(mapping.DecoderConfig{PubSubTopic: "projects/p/topics/" + from, ClusterID: "cluster", KafkaTopic: to})
}

// publish parses with Google's own types, and applies Pub/Sub's limits.
func publish(t failer, e *mapping.Encoder, r *kgo.Record) *pubsubpb.PubsubMessage {
	t.Helper()
	return publishUnframed(t, e, r, r.Value, nil)
}

func publishUnframed(t failer, e *mapping.Encoder, r *kgo.Record, data, framing []byte) *pubsubpb.PubsubMessage {
	t.Helper()
	encoded, key, err := e.AppendUnframed(nil, r, data, framing)
	m := new(pubsubpb.PubsubMessage)
	if err = errors.Join(err, proto.Unmarshal(encoded, m)); err != nil {
		t.Fatalf("encode: %v", err)
	}
	if len(m.Attributes) > 100 || len(m.OrderingKey) > 1024 || m.OrderingKey != string(key) {
		t.Fatalf("%d attributes, ordering key %q, reported as %q", len(m.Attributes), m.OrderingKey, key)
	}
	for name, value := range m.Attributes {
		if name == "" || len(name) > 256 || len(value) > 1024 || strings.HasPrefix(strings.ToLower(name), "goog") {
			t.Fatalf("Pub/Sub would refuse attribute %q of %d bytes", name, len(value))
		}
	}
	m.MessageId, m.PublishTime = "42", timestamppb.New(time.UnixMilli(1_800_000_000_123))
	return m
}

func tryReceive(t failer, d *mapping.Decoder, m *pubsubpb.PubsubMessage) (mapping.Decoded, error) {
	t.Helper()
	encoded, err := proto.Marshal(m)
	if err != nil {
		t.Fatalf("marshal: %v", err)
	}
	return d.Decode(encoded)
}

func receive(t failer, d *mapping.Decoder, m *pubsubpb.PubsubMessage) *kgo.Record {
	t.Helper()
	decoded, err := tryReceive(t, d, m)
	if err != nil {
		t.Fatalf("decode: %v", err)
	}
	return &decoded.Record
}

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

// requireSame compares got, less its last extra headers, with want.
func requireSame(t failer, want, got *kgo.Record, extra int) {
	t.Helper()
	sameHeader := func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) }
	if !sameBytes(want.Key, got.Key) || !sameBytes(want.Value, got.Value) || !want.Timestamp.Equal(got.Timestamp) ||
		len(got.Headers) < extra || !slices.EqualFunc(want.Headers, got.Headers[:len(got.Headers)-extra], sameHeader) {
		t.Fatalf("want key %q value %q time %v headers %q\n got key %q value %q time %v headers %q",
			want.Key, want.Value, want.Timestamp, want.Headers, got.Key, got.Value, got.Timestamp, got.Headers)
	}
}

var awkwardNames = []string{
	"", "a", "b", "trace", "key", "kafka.topic", "kafka.partition", "kafka.offset", "kafka.timestamp", "goog", "GoOgle-x",
	"ferry_id", "ferry_via", "ferry_x0", "ferry_x1", "ferry_tombstone", "ferry_resend", "ferry_ordering_key", "ferry_timestamp", "ferry_schema",
	"\xff\xfe", "naïve", strings.Repeat("n", 256), strings.Repeat("n", 257),
}

func anyBytes() *rapid.Generator[[]byte] {
	return rapid.OneOf(
		rapid.SampledFrom([][]byte{nil, {}, []byte("1"), {0xff}, bytes.Repeat([]byte("x"), 1024), bytes.Repeat([]byte("x"), 1025), bytes.Repeat([]byte("é"), 1500)}),
		rapid.SliceOfN(rapid.Byte(), 1, 40),
		rapid.Map(rapid.StringN(1, 20, -1), func(s string) []byte { return []byte(s) }),
	)
}

func anyRecord(t *rapid.T) *kgo.Record {
	r := &kgo.Record{
		Key: anyBytes().Draw(t, "key"), Value: anyBytes().Draw(t, "value"), Partition: 3, Offset: rapid.Int64Min(0).Draw(t, "offset"),
		Timestamp: time.UnixMilli(rapid.Int64Range(-1, 4e12).Draw(t, "timestamp")),
	}
	for range rapid.IntRange(0, 12).Draw(t, "headers") {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: rapid.SampledFrom(awkwardNames).Draw(t, "name"), Value: anyBytes().Draw(t, "header")})
	}
	for i := range rapid.SampledFrom([]int{0, 0, 0, 91, 92, 93, 94, 95, 120, 400}).Draw(t, "surplus") {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: fmt.Sprintf("z%03d", i), Value: fmt.Append(nil, i)})
	}
	return r
}

func TestAnyRecordComesBackTheSame(t *testing.T) {
	orderings := []mapping.Ordering{mapping.OrderByKey, mapping.OrderByLanes, mapping.OrderByPartition, mapping.OrderNone}
	rapid.Check(t, func(t *rapid.T) {
		r, ordering := anyRecord(t), rapid.SampledFrom(orderings).Draw(t, "ordering")
		m := publish(t, encoder("a", "one", ordering), r)
		if m.Attributes["kafka.offset"] != fmt.Sprint(r.Offset) || m.Attributes["kafka.topic"] != "a" || !bytes.Equal(m.Data, r.Value) {
			t.Fatalf("a header overwrote one of our attributes: %v", m.Attributes)
		}
		m.Attributes["googclient_schemaencoding"] = "BINARY" // the service adds such
		inB := receive(t, decoder("one", "b"), m)
		requireSame(t, r, inB, 2)

		// A second trip neither piles markers up nor changes the identity.
		second := encoder("b", "two", ordering)
		again := publish(t, second, inB)
		requireSame(t, r, receive(t, decoder("two", "c"), again), 2)
		if again.Attributes["ferry_id"] != m.Attributes["ferry_id"] {
			t.Fatalf("identity changed from %s to %s", m.Attributes["ferry_id"], again.Attributes["ferry_id"])
		}

		// A dead letter is made from the message, and must be the record as it was read.
		encoded, _, _ := second.Append(nil, inB)
		restored, err := second.Record(encoded)
		if err != nil {
			t.Fatalf("%v", err)
		}
		requireSame(t, inB, &restored, 0)
	})
}

func TestAnyMessageComesBackTheSame(t *testing.T) {
	names := slices.DeleteFunc(slices.Clone(awkwardNames), func(name string) bool {
		return name == "" || len(name) > 256 || !utf8.ValidString(name) || strings.HasPrefix(name, "ferry_") || strings.HasPrefix(strings.ToLower(name), "goog")
	})
	rapid.Check(t, func(t *rapid.T) {
		m := &pubsubpb.PubsubMessage{
			Data: anyBytes().Draw(t, "data"), OrderingKey: rapid.StringN(0, 8, -1).Draw(t, "ordering key"),
			Attributes: rapid.MapOf(rapid.SampledFrom(names), rapid.StringN(0, 200, -1)).Draw(t, "attributes"),
			MessageId:  "77", PublishTime: timestamppb.New(time.Unix(1_800_000_000, 123_456_789)),
		}
		source := rapid.SampledFrom([]mapping.KeySource{mapping.KeyFromOrderingKey, mapping.KeyFromAttribute, mapping.KeyNone}).Draw(t, "key source")
		d := mapping.NewDecoder(mapping.DecoderConfig{PubSubTopic: "projects/p/topics/one", ClusterID: "cluster", KafkaTopic: "a", Key: source, KeyAttribute: "a"})
		r := receive(t, d, m)
		if r.Value == nil || r.Timestamp.UnixMilli() != 1_800_000_000_123 || !bytes.HasSuffix(r.Headers[len(r.Headers)-2].Value, []byte(".77")) {
			t.Fatalf("value %q, timestamp %v, headers %q", r.Value, r.Timestamp, r.Headers)
		}
		wantKey := map[mapping.KeySource]string{mapping.KeyFromOrderingKey: m.OrderingKey, mapping.KeyFromAttribute: m.Attributes["a"]}[source]
		if string(r.Key) != wantKey {
			t.Fatalf("key %q, want %q", r.Key, wantKey)
		}

		back := publish(t, encoder("a", "two", mapping.OrderByKey), r)
		requireSame(t, &kgo.Record{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp, Headers: r.Headers[:len(r.Headers)-2]}, receive(t, decoder("two", "b"), back), 2)
		maps.DeleteFunc(back.Attributes, func(name, _ string) bool {
			_, original := m.Attributes[name]
			return !original && (name == "key" || strings.HasPrefix(name, "kafka.") || strings.HasPrefix(name, "ferry_"))
		})
		if !bytes.Equal(back.Data, m.Data) || !maps.Equal(back.Attributes, m.Attributes) || m.OrderingKey != "" && back.OrderingKey != m.OrderingKey {
			t.Fatalf("sent %v, got back %v", m, back)
		}
	})
}

func TestRecordsThatCannotBeMessagesAreRefused(t *testing.T) {
	e := encoder("a", "one", mapping.OrderByKey)
	if _, _, err := e.Append(nil, &kgo.Record{Key: make([]byte, 80_000)}); !errors.Is(err, mapping.ErrTooManyHeaders) {
		t.Errorf("an 80 kB key: %v", err)
	}
	largest := 0
	for size := 9_999_700; size <= 10_000_001; size += 7 {
		r := &kgo.Record{Value: make([]byte, size)}
		if _, _, err := e.Append(nil, r); errors.Is(err, mapping.ErrTooLarge) {
			break
		}
		largest = size
	}
	m := publish(t, e, &kgo.Record{Value: make([]byte, largest)})
	m.MessageId, m.PublishTime = "", nil
	if size := proto.Size(&pubsubpb.PublishRequest{Topic: "projects/p/topics/one", Messages: []*pubsubpb.PubsubMessage{m}}); size > 10_000_000 || size < 10_000_000-7 {
		t.Errorf("the largest request is %d bytes", size)
	}
}
