package verify

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/sandbox/seeded"
	"github.com/topicferry/topicferry/mapping"
)

func init() { seeded.Rapid(500) }

var (
	anyName  = rapid.SampledFrom([]string{"a", "b", "key", "kafka.timestamp", nameID, nameVia, nameResend, nameTombstone, "ferry_x0", "traceparent", "googclient_traceparent"})
	anyBytes = rapid.SampledFrom([][]byte{nil, {}, []byte("1"), []byte("text"), {0xff, 0}, []byte(strings.Repeat("long", 400))})
)

// arrive decodes a message as the bridge does, and reads the record as verify does.
func arrive(t *rapid.T, m *message, route *config.Route) (*kgo.Record, content, marker) {
	encoded, err := proto.Marshal(m)
	decoded, decodeErr := mapping.NewDecoder(mapping.DecoderConfig{
		PubSubTopic: ordersTopic, ClusterID: "c", KafkaTopic: "last", Key: route.Kafka.Key, KeyAttribute: route.Kafka.KeyAttribute,
	}).Decode(encoded)
	if err = errors.Join(err, decodeErr); err != nil {
		t.Fatal(err)
	}
	c, mark := readRecord(&decoded.Record, hop("kafka/c/last"), false)
	return &decoded.Record, c, mark
}

func depart(t *rapid.T, r *kgo.Record, from, to string) *message {
	encoded, _, err := mapping.NewEncoder(mapping.EncoderConfig{ClusterID: "c", KafkaTopic: from, PubSubTopic: to}).Append(nil, r)
	m := new(message)
	if err = errors.Join(err, proto.Unmarshal(encoded, m)); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAnyRecordKeepsItsDigestOverTwoHops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &kgo.Record{Key: anyBytes.Draw(t, "key"), Value: anyBytes.Draw(t, "value"), Timestamp: time.UnixMilli(rapid.Int64Range(-1, 1<<42).Draw(t, "time"))}
		for range rapid.IntRange(0, 5).Draw(t, "headers") {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: anyName.Draw(t, "name"), Value: anyBytes.Draw(t, "header")})
		}
		var d digester
		born, _ := readRecord(r, hop("kafka/c/first"), false)
		m := depart(t, r, "first", ordersTopic)
		published, firstMark := readMessage(m, hop(ordersTopic))
		_, produced, lastMark := arrive(t, m, &config.Route{})
		if !firstMark.intact || !firstMark.cameFrom(hop("kafka/c/first")) || !lastMark.intact || lastMark.id != firstMark.id {
			t.Fatalf("markers %+v and %+v", firstMark, lastMark)
		}
		if want := d.digest(born); d.digest(published) != want || d.digest(produced) != want {
			t.Fatalf("%+v became %+v and %+v", born, published, produced)
		}
	})
}

func TestAnyMessageKeepsItsDigestOverTwoHops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"", "1", "text"})
		m := &message{
			Data: anyBytes.Draw(t, "data"), Attributes: rapid.MapOf(anyName, text).Draw(t, "attributes"), OrderingKey: text.Draw(t, "ordering key"),
			MessageId: "7", PublishTime: timestamppb.New(time.UnixMicro(1_800_000_000_123_456)),
		}
		source := rapid.SampledFrom([]mapping.KeySource{mapping.KeyFromOrderingKey, mapping.KeyFromAttribute, mapping.KeyNone}).Draw(t, "key")
		route := &config.Route{Kafka: config.RouteKafka{Key: source, KeyAttribute: "a"}}
		var d digester
		born := adopt(m, route)
		r, produced, mark := arrive(t, m, route)
		published, _ := readMessage(depart(t, r, "last", "further"), hop("further"))
		if want := d.digest(born); mark.id != "p."+hop(ordersTopic)+".7" || d.digest(produced) != want || d.digest(published) != want {
			t.Fatalf("%+v became %+v and %+v, marked %+v", born, produced, published, mark)
		}
	})
}

func TestASpillSortsWhatMemoryDoesNotHold(t *testing.T) {
	s := diskSorter[uint64]{length: pageLength, compare: func(a, b *uint64) int { return cmp.Compare(*a, *b) }}
	defer s.close()
	random := rand.New(rand.NewPCG(1, 2))
	var want []uint64
	// It can be read, added to, and read again, also with nothing left in memory.
	for _, more := range []int{0, pageLength + 7, pageLength - 7, 3*pageLength + 1, manyRuns * pageLength} {
		for range more {
			want = append(want, random.Uint64N(1000))
			s.add(want[len(want)-1])
		}
		var got []uint64
		rig.Must(t, s.each(func(item *uint64) bool { got = append(got, *item); return true }))
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Fatalf("%d items came back as %d, or unsorted", len(want), len(got))
		}
	}
}
