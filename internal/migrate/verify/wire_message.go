package verify

import (
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/mapping"
)

const nameTombstone = "ferry_tombstone"

var connectorNames = []string{"key", "kafka.topic", "kafka.partition", "kafka.offset", "kafka.timestamp"}

func isGoogles(name string) bool { return len(name) >= 4 && strings.EqualFold(name[:4], "goog") }

// readMessage returns a message's marker, and the record that the bridge or a client library made it from, if either did.
func readMessage(m *pubsubpb.PubsubMessage, topic string) (content, marker) {
	c, mark := readBridged(m, topic)
	if !mark.intact {
		c, mark.written = readWritten(m, topic)
	}
	return c, mark
}

func readBridged(m *pubsubpb.PubsubMessage, topic string) (content, marker) {
	attributes := m.GetAttributes()
	id, named := attributes[nameID]
	path, checksum, _ := splitVia(attributes[nameVia], topic)
	if !named || path == "" {
		return content{}, marker{}
	}
	mark := marker{id: id, path: path}
	if !sumIs(messageSum(m), checksum) {
		return content{}, mark
	}
	c, ok := restore(m)
	_, resent := attributes[nameResend]
	mark.intact, mark.resent = ok, ok && resent
	return c, mark
}

func messageSum(m *pubsubpb.PubsubMessage) uint64 {
	sum := xxhash.Sum64(m.GetData())
	for name, value := range m.GetAttributes() {
		if name != nameVia && !isGoogles(name) {
			sum += term(name, xxhash.Sum64String(value))
		}
	}
	return sum
}

func valueOf(m *pubsubpb.PubsubMessage) []byte {
	switch {
	case len(m.GetData()) > 0:
		return m.GetData()
	case m.GetAttributes()[nameTombstone] == "1":
		return nil
	default:
		return []byte{}
	}
}

func restore(m *pubsubpb.PubsubMessage) (content, bool) {
	x, parsed := readExtra(m.GetAttributes())
	c, timed := readPlain(m, x)
	headers, ordered := x.inOrder(c.headers)
	c.headers = headers
	return c, parsed && timed && ordered
}

// readPlain leaves out the packed headers. It reports false if a timestamp is no number.
func readPlain(m *pubsubpb.PubsubMessage, x extra) (c content, ok bool) {
	c, ok = content{key: x.key, value: valueOf(m), millis: x.millis, note: m.GetAttributes()[nameSchema]}, true
	for name, value := range m.GetAttributes() {
		switch {
		case name == "ferry_timestamp", name == "kafka.timestamp" && !x.bare:
			millis, err := strconv.ParseInt(value, 10, 64)
			c.millis, ok = millis, ok && err == nil
		case strings.HasPrefix(name, "ferry_") || isGoogles(name):
		case x.bare || !slices.Contains(connectorNames, name):
			c.headers = append(c.headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		case name == "key":
			c.key = []byte(value)
		}
	}
	sortHeaders(c.headers)
	return c, ok
}

// inOrder merges the packed headers with the plain ones. It reports false if the order does not fit them.
func (x extra) inOrder(plain []kgo.RecordHeader) (headers []kgo.RecordHeader, ok bool) {
	if len(x.order) == 0 {
		return plain, len(x.headers) == 0
	}
	if len(x.order) != len(plain)+len(x.headers) {
		return nil, false
	}
	for _, rank := range x.order {
		switch {
		case rank == 0 && len(x.headers) > 0:
			headers, x.headers = append(headers, x.headers[0]), x.headers[1:]
		case rank > 0 && int(rank) <= len(plain):
			headers = append(headers, plain[rank-1])
		default:
			return nil, false
		}
	}
	return headers, true
}

// extra is the part of a record that plain attributes cannot carry. It travels in ferry_x0, ferry_x1 and so on.
type extra struct {
	key, order []byte
	headers    []kgo.RecordHeader
	millis     int64
	bare       bool
}

func readExtra(attributes map[string]string) (x extra, ok bool) {
	var text []byte
	for part, found := attributes["ferry_x0"], 1; part != ""; found++ {
		text = append(text, part...)
		part = attributes["ferry_x"+strconv.Itoa(found)]
	}
	encoded, err := base64URL.AppendDecode(nil, text)
	fields := rawproto.Fields(encoded)
	for fields.Next() {
		switch fields.Number {
		case 1:
			x.key = fields.Bytes
		case 2:
			x.headers = append(x.headers, readPackedHeader(fields.Bytes))
		case 3:
			x.order = fields.Bytes
		case 4:
			x.millis, x.bare = int64(fields.Varint), true
		}
	}
	return x, err == nil && !fields.Malformed()
}

func readPackedHeader(encoded []byte) (h kgo.RecordHeader) {
	for fields := rawproto.Fields(encoded); fields.Next(); {
		switch fields.Number {
		case 1:
			h.Key = string(fields.Bytes)
		case 2:
			h.Value = fields.Bytes
		}
	}
	return h
}

// adopt returns the record that a route makes of a message born in Pub/Sub.
func adopt(m *pubsubpb.PubsubMessage, route *config.Route) content {
	c := content{key: chosenKey(m, route), value: valueOf(m), millis: m.GetPublishTime().AsTime().UnixMilli()}
	if c.key == nil && route.Kafka.Key == mapping.KeyFromOrderingKeyOrEmpty {
		c.key = []byte{}
	}
	_, traced := m.GetAttributes()["traceparent"]
	for name, value := range m.GetAttributes() {
		if name == nameTombstone && c.value == nil {
			continue
		} else if name == "googclient_traceparent" && !traced {
			name = "traceparent"
		}
		c.headers = append(c.headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	sortHeaders(c.headers)
	if ordering := m.GetOrderingKey(); ordering != "" && ordering != string(c.key) {
		c.headers = append(c.headers, kgo.RecordHeader{Key: "ferry_ordering_key", Value: []byte(ordering)})
	}
	return c
}

func chosenKey(m *pubsubpb.PubsubMessage, route *config.Route) []byte {
	key, has := m.GetOrderingKey(), m.GetOrderingKey() != ""
	switch route.Kafka.Key {
	case mapping.KeyNone:
		has = false
	case mapping.KeyFromAttribute:
		key, has = m.GetAttributes()[route.Kafka.KeyAttribute]
	}
	if !has {
		return nil
	}
	return []byte(key)
}

func sortHeaders(headers []kgo.RecordHeader) {
	slices.SortFunc(headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
}
