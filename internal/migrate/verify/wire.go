package verify

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The wire*.go files are a second, independent reading of the wire format. With package mapping they would
// repeat any mistake that the bridge makes, and call the result a match.

const (
	nameID     = "ferry_id"
	nameVia    = "ferry_via"
	nameResend = "ferry_resend"
	hopLength  = 8
)

var base64URL = base64.RawURLEncoding

// hop is the name of a topic in a marker's path.
func hop(topic string) string {
	sum := sha256.Sum256([]byte(topic))
	return base64URL.EncodeToString(sum[:6])
}

// content is what must survive the crossing. A nil key or value is null.
type content struct {
	key, value []byte
	headers    []kgo.RecordHeader
	millis     int64

	// note is a message's ferry_schema. The rest is set by an unframer.
	note    string
	framing []byte
	opaque  bool
}

// A marker is what a record says about its journey.
type marker struct {
	id string
	// path is empty unless it ends with the topic that the record was found in.
	path string
	// intact is whether the marker passes its checksum. If not, the record is damaged or its marker was copied.
	intact, resent bool
	// written is set for a message that a client library made, which has no intact marker.
	written *written
}

// cameFrom reports whether the record claims to have been copied straight from a topic.
func (m marker) cameFrom(topic string) bool {
	return m.path != "" && strings.HasSuffix(m.path[:len(m.path)-hopLength], topic)
}

// visited reports whether the bridge takes the record for an echo on its way to a topic.
func (m marker) visited(topic string) bool {
	for at := 0; m.intact && at < len(m.path); at += hopLength {
		if m.path[at:at+hopLength] == topic {
			return true
		}
	}
	return false
}

// splitVia returns nothing unless the marker was written to the topic.
func splitVia(via, topic string) (path, checksum, timestamp string) {
	rest, known := strings.CutPrefix(via, "1.")
	path, rest, _ = strings.Cut(rest, ".")
	if !known || len(path) < 2*hopLength || len(path)%hopLength != 0 || !strings.HasSuffix(path, topic) {
		return "", "", ""
	}
	checksum, timestamp, _ = strings.Cut(rest, ".")
	return path, checksum, timestamp
}

func term(name string, valueHash uint64) uint64 { return (xxhash.Sum64String(name) | 1) * valueHash }

func sumIs(sum uint64, written string) bool {
	var raw [8]byte
	var text [11]byte
	binary.BigEndian.PutUint64(raw[:], sum)
	base64URL.Encode(text[:], raw[:])
	return string(text[:]) == written
}

// readRecord takes a Kafka record apart. The content leaves out an intact marker.
func readRecord(r *kgo.Record, topic string, brokerTime bool) (content, marker) {
	whole := content{key: r.Key, value: r.Value, headers: r.Headers, millis: r.Timestamp.UnixMilli()}
	n := len(r.Headers)
	if n < 2 || r.Headers[n-1].Key != nameVia || r.Headers[n-2].Key != nameID {
		return whole, marker{}
	}
	path, checksum, timestamp := splitVia(string(r.Headers[n-1].Value), topic)
	m := marker{id: string(r.Headers[n-2].Value), path: path}
	if timestamp == "" || !sumIs(recordSum(r.Key, r.Value, r.Headers[:n-1]), checksum) {
		return whole, m
	}
	written, err := strconv.ParseInt(timestamp[1:], 36, 64)
	if !brokerTime && (err != nil || written != whole.millis) {
		return whole, m
	}
	m.intact, m.resent = true, timestamp[0] == 'r' && n > 2 && r.Headers[n-3].Key == nameResend
	if m.resent {
		n--
	}
	return content{key: r.Key, value: r.Value, headers: r.Headers[:n-2], millis: written}, m
}

func recordSum(key, value []byte, headers []kgo.RecordHeader) (sum uint64) {
	if value != nil {
		sum = xxhash.Sum64(value)
	}
	if key != nil {
		sum += term("key", xxhash.Sum64(key))
	}
	for _, h := range headers {
		sum += term(h.Key, xxhash.Sum64(h.Value))
	}
	return sum
}

// A digester keeps its buffer between records.
type digester struct{ buffer []byte }

// digest covers every byte, and tells null from empty.
func (d *digester) digest(c content) uint64 {
	b := appendField(appendField(binary.AppendVarint(d.buffer[:0], c.millis), c.key), c.value)
	b = appendField(b, c.framing)
	for _, h := range c.headers {
		b = appendField(append(binary.AppendVarint(b, int64(len(h.Key))), h.Key...), h.Value)
	}
	d.buffer = b
	sum := sha256.Sum256(b)
	return binary.BigEndian.Uint64(sum[:])
}

func appendField(b, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(b, -1)
	}
	return append(binary.AppendVarint(b, int64(len(field))), field...)
}

// An identity is the digest of a ferry_id, or of a value when comparing by content.
type identity struct{ high, low uint64 }

func identify(name []byte) identity {
	sum := sha256.Sum256(name)
	return identity{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

// keyHash is 0 only for a null key.
func keyHash(key []byte) uint64 {
	if key == nil {
		return 0
	}
	return xxhash.Sum64(key) | 1
}

// kafkaID is the ferry_id of a record born in Kafka, given its topic's prefix.
func kafkaID(buffer []byte, prefix string, partition int32, offset int64) []byte {
	buffer = strconv.AppendInt(append(buffer, prefix...), int64(partition), 10)
	return strconv.AppendInt(append(buffer, '.'), offset, 10)
}

// splitKafkaID is the inverse of kafkaID. Any other ID has no prefix.
func splitKafkaID(id string) (prefix string, partition int32, offset int64) {
	const length = len("k.") + hopLength + len(".")
	if len(id) < length || !strings.HasPrefix(id, "k.") {
		return "", 0, 0
	}
	first, second, _ := strings.Cut(id[length:], ".")
	number, firstErr := strconv.ParseUint(first, 10, 31)
	offset, secondErr := strconv.ParseInt(second, 10, 64)
	if firstErr != nil || secondErr != nil {
		return "", 0, 0
	}
	return id[:length], int32(number), offset
}
