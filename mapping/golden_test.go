package mapping_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/mapping"
)

var writeVectors = flag.Bool("write-vectors", false, "write the files in testdata; a released format's file must never change")

// A vector is a record of topic a in cluster "cluster", the message that it is in
// projects/p/topics/one, and the marker that it then gets in topic b. Bytes are base64.
type vector struct {
	Name        string            `json:"name"`
	Ordering    mapping.Ordering  `json:"ordering"`
	Key         []byte            `json:"key"`
	Value       []byte            `json:"value"`
	Headers     [][2][]byte       `json:"headers"`
	Timestamp   int64             `json:"timestamp"`
	Attributes  map[string]string `json:"attributes"`
	OrderingKey string            `json:"ordering_key"`
	ViaInKafka  string            `json:"via_in_kafka"`

	OmitMetadata bool `json:"omit_metadata,omitempty"`
	// Framing is the value of ferry_schema.
	Framing string `json:"framing,omitempty"`
}

func (v vector) message(t *testing.T) *pubsubpb.PubsubMessage {
	t.Helper()
	config := encoderConfig("a", "one", v.Ordering)
	config.OmitMetadata = v.OmitMetadata
	if v.Framing == "" {
		return publish(t, mapping.NewEncoder(config), v.record())
	}
	return publishUnframed(t, mapping.NewEncoder(config), v.record(), v.Value, []byte(v.Framing))
}

func (v vector) record() *kgo.Record {
	r := &kgo.Record{Key: v.Key, Value: v.Value, Timestamp: time.UnixMilli(v.Timestamp), Partition: 3, Offset: 1843}
	for _, h := range v.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(h[0]), Value: h[1]})
	}
	return r
}

func TestVersion1IsWrittenAndReadAsReleased(t *testing.T) {
	if *writeVectors {
		makeVectors(t)
	}
	for _, v := range slices.Concat(storedVectors(t, "v1.json"), storedVectors(t, "v1-settings.json")) {
		t.Run(v.Name, func(t *testing.T) {
			if m := v.message(t); !maps.Equal(m.Attributes, v.Attributes) || m.OrderingKey != v.OrderingKey {
				t.Errorf("wrote %v with ordering key %q", m.Attributes, m.OrderingKey)
			}
			r := receive(t, decoder("one", "b"), &pubsubpb.PubsubMessage{Data: v.Value, Attributes: v.Attributes})
			want := v.record()
			if v.Framing != "" {
				want.Headers = append(want.Headers, kgo.RecordHeader{Key: "ferry_schema", Value: []byte(v.Framing)})
			}
			requireSame(t, want, r, 2)
			if via := r.Headers[len(r.Headers)-1].Value; string(via) != v.ViaInKafka {
				t.Errorf("marked it %s", via)
			}
		})
	}
}

func storedVectors(t *testing.T, name string) (vectors []vector) {
	t.Helper()
	stored, err := os.ReadFile("testdata/" + name)
	if err != nil || json.Unmarshal(stored, &vectors) != nil || len(vectors) == 0 {
		t.Fatalf("no vectors in %s: %v", name, err)
	}
	return vectors
}

func makeVectors(t *testing.T) {
	header := func(name, value string) [2][]byte { return [2][]byte{[]byte(name), []byte(value)} }
	var many [][2][]byte
	for i := range 120 {
		many = append(many, header(fmt.Sprint("h", i), fmt.Sprint(i)))
	}
	key, value := []byte("order-7"), []byte(`{"cents":499}`)
	vectors := []vector{
		{Name: "plain", Key: key, Value: value, Headers: [][2][]byte{header("app", "shop")}},
		{Name: "lanes", Ordering: mapping.OrderByLanes, Key: key, Value: value},
		{Name: "partition", Ordering: mapping.OrderByPartition, Key: key, Value: value},
		{Name: "tombstone with a null key"},
		{Name: "empty key and value", Key: []byte{}, Value: []byte{}},
		{Name: "binary key", Key: []byte{0, 0xff}, Value: value},
		{Name: "header order", Value: value, Headers: [][2][]byte{header("b", "1"), header("a", "2")}},
		{Name: "awkward headers", Value: value, Headers: [][2][]byte{
			header("a", "1"), header("", "x"), header("a", ""), {[]byte("null"), nil}, header("googx", "y"), header("key", "z"), header("bin", "\xff"),
			{[]byte("long"), bytes.Repeat([]byte("x"), 1100)},
		}},
		{Name: "120 headers", Value: value, Headers: many},
	}
	storeVectors(t, "v1.json", vectors)
	storeVectors(t, "v1-settings.json", []vector{
		{Name: "partition number", Ordering: mapping.OrderByPartitionNumber, Key: key, Value: value},
		{Name: "no metadata", OmitMetadata: true, Key: key, Value: value, Headers: [][2][]byte{header("app", "shop")}},
		{Name: "no metadata, and a header named like it", OmitMetadata: true, Value: value, Headers: [][2][]byte{header("kafka.offset", "1")}},
		{Name: "schema", Framing: "1 binary id=7", Key: key, Value: value, Headers: [][2][]byte{header("app", "shop")}},
	})
}

func storeVectors(t *testing.T, name string, vectors []vector) {
	var lines [][]byte
	for _, v := range vectors {
		v.Timestamp = 1_800_000_000_000
		if v.Ordering == "" {
			v.Ordering = mapping.OrderByKey
		}
		m := v.message(t)
		r := receive(t, decoder("one", "b"), m)
		v.Attributes, v.OrderingKey, v.ViaInKafka = m.Attributes, m.OrderingKey, string(r.Headers[len(r.Headers)-1].Value)
		line, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, line)
	}
	if err := os.WriteFile("testdata/"+name, fmt.Appendf(nil, "[\n%s\n]\n", bytes.Join(lines, []byte(",\n"))), 0o644); err != nil {
		t.Fatal(err)
	}
}
