package mapping_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/mapping"
)

var updateClientVectors = flag.Bool("update", false, "rewrite the client libraries' vectors; add cases, and change none")

const (
	clientTopic = "projects/p/topics/one"
	nonce       = "AAAAAAAAAAAAAAAA"
)

// clients/testdata/README.md describes these. The bridge's own code gives every expected value.
type (
	messageVector struct {
		Data        []byte            `json:"data"`
		Attributes  map[string]string `json:"attributes"`
		OrderingKey string            `json:"ordering_key"`
		MessageID   string            `json:"message_id,omitempty"`
		PublishTime int64             `json:"publish_time,omitempty"`
	}
	headerVector struct {
		Name  string `json:"name"`
		Value []byte `json:"value"`
	}
	contentVector struct {
		Key     []byte         `json:"key"`
		Value   []byte         `json:"value"`
		Headers []headerVector `json:"headers"`
	}
	recordVector struct {
		contentVector
		Timestamp int64  `json:"timestamp"`
		ID        string `json:"id"`
		Resent    bool   `json:"resent"`
		SchemaID  string `json:"schema_id,omitempty"`
	}
	readVector struct {
		Name    string        `json:"name"`
		Route   string        `json:"route"`
		Message messageVector `json:"message"`
		Record  recordVector  `json:"record"`
	}
	writeVector struct {
		Name  string `json:"name"`
		Route string `json:"route"`
		contentVector
		Partition *int32         `json:"partition,omitempty"`
		Message   *messageVector `json:"message"`
	}
)

func TestTheLibrariesVectorsAreWhatTheBridgeDoes(t *testing.T) {
	requireStored(t, "read.json", readVectors(t))
	requireStored(t, "write.json", writeCases(t))
}

func requireStored[Vector any](t *testing.T, name string, vectors []Vector) {
	t.Helper()
	path := "../clients/testdata/" + name
	var lines [][]byte
	for _, v := range vectors {
		var line bytes.Buffer
		text := json.NewEncoder(&line)
		text.SetEscapeHTML(false)
		if err := text.Encode(v); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, bytes.TrimSpace(line.Bytes()))
	}
	made := fmt.Appendf(nil, "[\n%s\n]\n", bytes.Join(lines, []byte(",\n")))
	if *updateClientVectors {
		if err := os.WriteFile(path, made, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := os.ReadFile(path)
	if i := slices.IndexFunc(lines, func(line []byte) bool { return !bytes.Contains(stored, line) }); i >= 0 {
		t.Fatalf("%s lacks what the bridge does (%v): %.600s", path, err, lines[i])
	}
	if !bytes.Equal(stored, made) {
		t.Fatalf("%s has other cases than the bridge's", path)
	}
}

func contentOf(r *kgo.Record) contentVector {
	c := contentVector{Key: r.Key, Value: r.Value, Headers: []headerVector{}}
	for _, h := range r.Headers {
		c.Headers = append(c.Headers, headerVector{h.Key, h.Value})
	}
	return c
}

func vectorOf(m *pubsubpb.PubsubMessage) messageVector {
	v := messageVector{Data: append([]byte{}, m.Data...), Attributes: map[string]string{}, OrderingKey: m.OrderingKey}
	for name, value := range m.Attributes {
		v.Attributes[name] = value
	}
	return v
}

func clientDecoder(route mapping.ClientRoute) *mapping.Decoder {
	return mapping.NewDecoder(mapping.DecoderConfig{
		PubSubTopic: route.PubSubTopic, ClusterID: "cluster", KafkaTopic: "copy",
		Key: route.Key, KeyAttribute: route.KeyAttribute, TimestampAttribute: route.TimestampAttribute,
	})
}

// readCase expects of a library the record that the bridge writes to Kafka, less the bridge's own headers.
func readCase(t *testing.T, name string, route mapping.ClientRoute, m *pubsubpb.PubsubMessage) readVector {
	m.MessageId, m.PublishTime = "42", timestamppb.New(time.UnixMilli(publishedAt))
	r := receive(t, clientDecoder(route), m)
	cut := func(name string) (value string) {
		if last := len(r.Headers) - 1; last >= 0 && r.Headers[last].Key == name {
			value, r.Headers = string(r.Headers[last].Value), r.Headers[:last]
		}
		return value
	}
	via := cut("ferry_via")
	record := recordVector{Timestamp: r.Timestamp.UnixMilli(), ID: cut("ferry_id")}
	record.Resent = strings.Split(via, ".")[3][0] == 'r' && cut("ferry_resend") != ""
	if framing := strings.Fields(cut("ferry_schema")); len(framing) > 2 {
		_, record.SchemaID, _ = strings.Cut(framing[2], "=")
	}
	if record.ID == "p.74Kwg8P1.42" {
		cut("ferry_ordering_key")
	}
	record.contentVector = contentOf(r)
	v := readVector{Name: name, Route: route.String(), Message: vectorOf(m), Record: record}
	v.Message.MessageID, v.Message.PublishTime = m.MessageId, publishedAt
	return v
}

// write makes the message of a record that a Kafka producer would have put in a partition, with the ordering key that
// the bridge gives such a record. It returns nil if the attributes cannot hold it.
func write(t failer, route mapping.ClientRoute, r *kgo.Record, named bool) *pubsubpb.PubsubMessage {
	partition := int32(-1)
	if named || route.Ordering.NamesPartition() {
		partition = r.Partition
	}
	encoded, err := mapping.Write(route.PubSubTopic, nonce, partition, r)
	if errors.Is(err, mapping.ErrTooManyHeaders) {
		return nil
	}
	m := new(pubsubpb.PubsubMessage)
	if err = errors.Join(err, proto.Unmarshal(encoded, m)); err != nil {
		t.Fatalf("write: %v", err)
	}
	m.OrderingKey = publish(t, mapping.NewEncoder(mapping.EncoderConfig{
		KafkaTopic: route.KafkaTopic, PubSubTopic: route.PubSubTopic, Ordering: route.Ordering, Lanes: route.Lanes,
	}), &kgo.Record{Key: r.Key, Partition: r.Partition}).OrderingKey
	m.PublishTime = timestamppb.New(time.UnixMilli(publishedAt))
	return m
}

// writeCase also requires that the message reaches Kafka as the record, in its partition.
func writeCase(t *testing.T, name string, route mapping.ClientRoute, r kgo.Record, chosen *int32) writeVector {
	v := writeVector{Name: name, Route: route.String(), contentVector: contentOf(&r), Partition: chosen}
	placement := mapping.Placement{Partitioner: route.Partitioner}
	r.Partition, r.Timestamp = -1, time.UnixMilli(publishedAt)
	r.Partition, _ = placement.Partition(&mapping.Decoded{Record: r}, route.Partitions)
	if chosen != nil {
		r.Partition = *chosen
	}
	m := write(t, route, &r, chosen != nil)
	if m == nil {
		return v
	}
	v.Message = new(vectorOf(m))
	decoded, err := tryReceive(t, clientDecoder(route), m)
	if partition, _ := placement.Partition(&decoded, route.Partitions); err != nil || partition != r.Partition {
		t.Fatalf("%s: partition %d, want %d (%v)", name, partition, r.Partition, err)
	}
	requireSame(t, &r, &decoded.Record, 2)
	return v
}
