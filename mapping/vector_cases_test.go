package mapping_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/mapping"
)

func clientRoute(ordering mapping.Ordering, partitioner mapping.Partitioner) mapping.ClientRoute {
	return mapping.ClientRoute{PubSubTopic: clientTopic, Ordering: ordering, KafkaTopic: "a", Partitions: 997, Partitioner: partitioner, Lanes: 13}
}

func headersOf(pairs ...string) (headers []kgo.RecordHeader) {
	for pair := range slices.Chunk(pairs, 2) {
		headers = append(headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return headers
}

func numbered(count int) (headers []kgo.RecordHeader) {
	for i := range count {
		headers = append(headers, headersOf(fmt.Sprintf("h%03d", i), strings.Repeat("v", i%7))...)
	}
	return headers
}

// counting has bytes with and without the sign bit, which hashes in Java get wrong most easily.
func counting(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(255 - 37*i)
	}
	return data
}

// awkwardRecords are for both reading and writing.
func awkwardRecords() map[string]kgo.Record {
	key, value := []byte("order-7"), []byte(`{"cents":499}`)
	with := func(headers ...kgo.RecordHeader) kgo.Record {
		return kgo.Record{Key: key, Value: value, Headers: headers}
	}
	return map[string]kgo.Record{
		"plain":                     with(headersOf("app", "shop", "empty", "")...),
		"tombstone":                 {Key: key},
		"tombstone with a null key": {},
		"empty key and value":       {Key: []byte{}, Value: []byte{}},
		"binary key and value":      {Key: []byte{0, 0xff}, Value: counting(100)},
		"key with a surrogate":      {Key: []byte("\xed\xa0\x80"), Value: value},
		"key with a zero byte":      {Key: []byte("a\x00b"), Value: value},
		"key of 1,024 bytes":        {Key: bytes.Repeat([]byte("é"), 512), Value: value},
		"key of 1,025 bytes":        {Key: []byte(strings.Repeat("é", 512) + "x"), Value: value},
		"binary key, plain headers": {Key: []byte{0xff}, Value: value, Headers: headersOf("a", "1", "b", "2")},
		"header order":              with(headersOf("b", "1", "a", "2")...),
		"names in UTF-8's order":    with(headersOf("z", "1", "\uff5e", "2", "\U0001f600", "3")...),
		"names in UTF-16's order":   with(headersOf("z", "1", "\U0001f600", "3", "\uff5e", "2")...),
		"repeated header":           with(headersOf("a", "1", "a", "2", "a", "\xff")...),
		"null header":               with(kgo.RecordHeader{Key: "null"}, kgo.RecordHeader{Key: "empty", Value: []byte{}}),
		"reserved names":            with(headersOf("", "0", "GOOGle", "1", "key", "2", "kafka.offset", "3", "ferry_tombstone", "1", "ferry_x0", "!", "z", "4")...),
		"long name and value":       with(headersOf(strings.Repeat("é", 129), "1", strings.Repeat("é", 128), "2", "v", strings.Repeat("é", 513))...),
		"94 headers":                with(numbered(94)...),
		"95 headers":                with(numbered(95)...),
		"140 headers":               with(numbered(140)...),
	}
}

func writeCases(t *testing.T) (vectors []writeVector) {
	add := func(name string, route mapping.ClientRoute, r kgo.Record, chosen *int32) {
		vectors = append(vectors, writeCase(t, name, route, r, chosen))
	}
	byKey, records := clientRoute(mapping.OrderByKey, mapping.Murmur2), awkwardRecords()
	for _, name := range slices.Sorted(maps.Keys(records)) {
		add(name, byKey, records[name], nil)
	}
	add("headers that do not fit", byKey, kgo.Record{Headers: slices.Repeat(headersOf(strings.Repeat("n", 1000), ""), 73)}, nil)
	for _, ordering := range []mapping.Ordering{mapping.OrderByKey, mapping.OrderByLanes, mapping.OrderByPartition, mapping.OrderByPartitionNumber, mapping.OrderNone} {
		route := clientRoute(ordering, mapping.Murmur2)
		add(fmt.Sprintf("%s: tombstone", ordering), route, records["tombstone"], nil)
		add(fmt.Sprintf("%s: binary key", ordering), route, kgo.Record{Key: []byte{0, 0xff}, Value: []byte("v")}, nil)
		add(fmt.Sprintf("%s: chosen partition", ordering), route, records["plain"], new(int32(5)))
		route.Partitions = 1 // or the library would choose at random
		add(fmt.Sprintf("%s: null key", ordering), route, kgo.Record{Value: []byte("v")}, nil)
	}
	add("no partitioner", clientRoute(mapping.OrderByLanes, ""), records["plain"], new(int32(0)))
	for _, partitioner := range []mapping.Partitioner{mapping.Murmur2, mapping.SourcePartition, mapping.CRC32, mapping.FNV1a, mapping.JavaHash, mapping.LiteSHA256} {
		keys := [][]byte{{}, []byte("order-7"), []byte("café \U0001f600"), []byte("polygenelubricants"), {0xff, 0xfe, 'a'}}
		for _, size := range []int{1, 2, 3, 4, 5, 8, 15, 31, 32, 33, 64, 77} {
			if partitioner == mapping.Murmur2 || partitioner != mapping.JavaHash && size == 77 {
				keys = append(keys, counting(size))
			}
		}
		for i, key := range keys {
			add(fmt.Sprintf("%s: key %d", partitioner, i), clientRoute(mapping.OrderByLanes, partitioner), kgo.Record{Key: key, Value: []byte("v")}, nil)
		}
	}
	return vectors
}

func edited(m *pubsubpb.PubsubMessage, pairs ...string) *pubsubpb.PubsubMessage {
	m = proto.CloneOf(m)
	for pair := range slices.Chunk(pairs, 2) {
		m.Attributes[pair[0]] = pair[1]
	}
	return m
}

func readVectors(t *testing.T) (vectors []readVector) {
	route, records := clientRoute(mapping.OrderByLanes, mapping.Murmur2), awkwardRecords()
	add := func(name string, m *pubsubpb.PubsubMessage) { vectors = append(vectors, readCase(t, name, route, m)) }
	bridged := func(r kgo.Record, edit func(*mapping.EncoderConfig), framing []byte) *pubsubpb.PubsubMessage {
		config := encoderConfig("a", "one", mapping.OrderByLanes)
		edit(&config)
		r.Partition, r.Offset, r.Timestamp = 3, 1843, time.UnixMilli(1_700_000_000_000)
		return publishUnframed(t, mapping.NewEncoder(config), &r, r.Value, framing)
	}
	asItIs, plain := func(*mapping.EncoderConfig) {}, records["plain"]
	for _, name := range slices.Sorted(maps.Keys(records)) {
		r := records[name]
		add("bridge: "+name, bridged(r, asItIs, nil))
		add("library: "+name, write(t, route, &r, false))
	}
	add("bridge: no metadata", bridged(plain, func(c *mapping.EncoderConfig) { c.OmitMetadata = true }, nil))
	add("bridge: resent", bridged(plain, func(c *mapping.EncoderConfig) { c.Resend = true }, nil))
	add("bridge: schema", edited(bridged(plain, asItIs, []byte("1 binary id=7")), "googclient_schemaencoding", "BINARY"))
	add("bridge: schema by GUID", bridged(plain, asItIs, []byte("1 json guid=0f8fad5b-d9cb-469f-a165-70867728950e index=0.1 header")))
	add("bridge: no timestamp", publish(t, encoder("a", "one", mapping.OrderByKey), &kgo.Record{Value: []byte("v")}))
	add("bridge: a header named like a dead letter's", bridged(kgo.Record{Headers: headersOf("CloudPubSubDeadLetterSourceDeliveryCount", "5")}, asItIs, nil))
	bare := receive(t, decoder("zero", "a"), &pubsubpb.PubsubMessage{
		Data: []byte("v"), Attributes: map[string]string{"key": "mine", "kafka.timestamp": "soon"}, OrderingKey: "k", MessageId: "7",
	})
	add("bridge: bare, from another Pub/Sub topic", publish(t, encoder("a", "one", mapping.OrderByKey), bare))

	copied, written := bridged(plain, asItIs, nil), write(t, route, &plain, false)
	for author, m := range slices.All([]*pubsubpb.PubsubMessage{copied, written}) {
		name := []string{"bridge", "library"}[author]
		add(name+": traced", edited(m, "googclient_traceparent", "00-1-2-01"))
		add(name+": an attribute added", edited(m, "attempt", "2"))
		add(name+": damaged extra", edited(m, "ferry_x0", "Cv8"))
		add(name+": extra that is no base64url", edited(m, "ferry_x0", "CgH/"))
		other := edited(m)
		other.Data = []byte("new")
		add(name+": attributes passed on to other data", other)
		// The bridge reads these without what Pub/Sub or a client has added.
		for _, added := range []string{"CloudPubSubDeadLetterSourceSubscription", "googclient_deliveryattempt"} {
			add(name+": with "+added, m)
			vectors[len(vectors)-1].Message.Attributes[added] = "5"
		}
	}
	awkward := records["repeated header"]
	add("library: an attribute added to packed headers", edited(write(t, route, &awkward, false), "attempt", "2"))
	traced := kgo.Record{Headers: headersOf("traceparent", "mine")}
	add("library: traced twice", edited(write(t, route, &traced, false), "googclient_traceparent", "00-1-2-01"))
	add("bridge: copied from another topic", bridged(plain, func(c *mapping.EncoderConfig) { c.PubSubTopic += "-else" }, nil))
	add("library: copied from another topic", write(t, mapping.ClientRoute{PubSubTopic: clientTopic + "-else"}, &plain, false))
	add("bridge: a later version", edited(copied, "ferry_via", "2"+copied.Attributes["ferry_via"][1:]))
	for i, wrong := range []string{"2.74Kwg8P1." + nonce, "1.74Kwg8P1.short", "1.74Kwg8P1." + nonce + ".-1", "1.74Kwg8P1." + nonce + ".٣", "1.74Kwg8P1." + nonce + "\n"} {
		add(fmt.Sprint("library: not its ferry_record ", i), edited(written, "ferry_record", wrong))
	}

	published := func(data, orderingKey string, pairs ...string) *pubsubpb.PubsubMessage {
		return edited(&pubsubpb.PubsubMessage{Data: []byte(data), OrderingKey: orderingKey, Attributes: map[string]string{"b": "1"}}, pairs...)
	}
	add("publisher: only data", &pubsubpb.PubsubMessage{Data: []byte("v")})
	add("publisher: ordered", published("v", "k", "a", "2", "key", "other", "\U0001f600", "3", "\uff5e", "4"))
	add("publisher: empty data", published("", "k"))
	add("publisher: tombstone", published("", "k", "ferry_tombstone", "1"))
	add("publisher: no tombstone", published("", "k", "ferry_tombstone", "0"))
	add("publisher: no tombstone with data", published("v", "k", "ferry_tombstone", "1"))
	add("publisher: an ID of its own", published("v", "k", "ferry_id", "k.TLvYylIV.3.1843"))
	add("publisher: traced", published("v", "", "googclient_traceparent", "00-1-2-01", "u", "1"))
	add("publisher: traced twice", published("v", "", "googclient_traceparent", "00-1-2-01", "traceparent", "mine"))
	add("publisher: with googclient_deliveryattempt", published("v", ""))
	vectors[len(vectors)-1].Message.Attributes["googclient_deliveryattempt"] = "5"
	route.KeyAttribute, route.TimestampAttribute = "user id+100%", "at"
	for _, route.Key = range []mapping.KeySource{mapping.KeyFromAttribute, mapping.KeyNone, mapping.KeyFromOrderingKeyOrEmpty} {
		add(fmt.Sprintf("publisher: key %s", route.Key), published("v", "k", "user id+100%", "u", "at", "5"))
		add(fmt.Sprintf("publisher: key %s, of nothing", route.Key), published("v", "", "at", "-5"))
		add(fmt.Sprintf("library: key %s", route.Key), edited(written, "at", "5"))
	}
	for i, wrong := range []string{"1_000", " 5", "٣", "9223372036854775808", ""} {
		add(fmt.Sprint("publisher: no time ", i), published("v", "", "at", wrong))
	}
	return vectors
}
