package mapping_test

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/mapping"
)

func TestAnyWrittenRecordReachesKafkaAndComesNoFurtherBack(t *testing.T) {
	route := clientRoute(mapping.OrderByLanes, mapping.Murmur2)
	rapid.Check(t, func(t *rapid.T) {
		r := anyRecord(t)
		r.Timestamp = time.UnixMilli(publishedAt)
		got := receive(t, decoder("one", "a"), write(t, route, r, false))
		requireSame(t, r, got, 2)
		if !encoder("a", "one", mapping.OrderByLanes).IsEcho(got) {
			t.Fatalf("it would be published again")
		}
	})
}

func TestAWrittenRecordsIdentity(t *testing.T) {
	first := write(t, clientRoute(mapping.OrderByKey, ""), &kgo.Record{Key: []byte("k"), Value: []byte("v")}, false)
	identity := func(unwrapped bool, m *pubsubpb.PubsubMessage, messageID string) string {
		m.MessageId = messageID
		r := receive(t, mapping.NewDecoder(mapping.DecoderConfig{PubSubTopic: clientTopic, Unwrapped: unwrapped}), m)
		return string(r.Headers[len(r.Headers)-2].Value)
	}
	if identity(false, first, "1") != identity(false, first, "2") {
		t.Error("a publisher's retry has another identity")
	}
	if identity(false, first, "1") == identity(false, edited(first, "attempt", "2"), "2") {
		t.Error("a message with other attributes has the same identity")
	}
	if identity(true, first, "1") != identity(true, edited(first, "x-proxy", "2"), "1") {
		t.Error("a header that a proxy adds changes the identity of an unwrapped message")
	}
}

func TestAChosenPartitionComesBeforeTheRoutesSettings(t *testing.T) {
	m := write(t, clientRoute(mapping.OrderByKey, ""), &kgo.Record{Key: []byte("k"), Partition: 13}, true)
	decoded, err := tryReceive(t, decoder("one", "a"), m)
	for placement, want := range map[mapping.Placement]int32{
		{Partitioner: mapping.CRC32}: 13, {By: mapping.ByOrderingKey}: 13, {Limit: 10}: 3,
	} {
		if got, _ := placement.Partition(&decoded, 1000); err != nil || got != want {
			t.Errorf("%+v: partition %d, want %d (%v)", placement, got, want, err)
		}
	}
}

func TestAShapeKeepsAWrittenRecordsKey(t *testing.T) {
	binary, route := []byte{0xff}, clientRoute(mapping.OrderByLanes, mapping.Murmur2)
	for _, c := range []struct {
		source    mapping.KeySource
		attribute string
		key, want []byte
	}{
		{mapping.KeyFromOrderingKey, "", binary, binary},
		{mapping.KeyFromOrderingKey, "", nil, nil},
		{mapping.KeyFromOrderingKeyOrEmpty, "", nil, []byte{}},
		{mapping.KeyFromAttribute, "key", binary, binary},
		{mapping.KeyFromAttribute, "user", binary, []byte("u")},
		{mapping.KeyNone, "", binary, nil},
	} {
		shaper := mapping.NewDecoder(mapping.DecoderConfig{
			PubSubTopic: clientTopic, Key: c.source, KeyAttribute: c.attribute, Shape: mapping.Shape{Attributes: mapping.AsOtherHeaders},
		})
		if got := receive(t, shaper, write(t, route, &kgo.Record{Key: c.key, Headers: headersOf("user", "u")}, false)).Key; !sameBytes(got, c.want) {
			t.Errorf("%+v: the key is %q", c, got)
		}
	}
}
