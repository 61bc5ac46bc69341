package mapping

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The names that the bridge and the client libraries write, as attributes or headers.
const (
	nameKey         = "key"
	nameTopic       = "kafka.topic"
	namePartition   = "kafka.partition"
	nameOffset      = "kafka.offset"
	nameTimestamp   = "kafka.timestamp"
	ownPrefix       = "ferry_"
	nameID          = "ferry_id"
	nameVia         = "ferry_via"
	nameRecord      = "ferry_record"
	nameResend      = "ferry_resend"
	nameTombstone   = "ferry_tombstone"
	nameSchema      = "ferry_schema"
	nameOwnTime     = "ferry_timestamp"
	nameOrderingKey = "ferry_ordering_key"
	extraPrefix     = "ferry_x"
)

const (
	viaPrefix   = "1." // the format version
	digestLen   = 8
	checksumLen = 11
	// maxPath keeps ferry_via within an attribute. Older hops are forgotten.
	maxPath = 100 * digestLen
)

// ErrEcho reports a record that has already visited its destination.
var ErrEcho = errors.New("the record has already visited its destination")

var (
	base64URL = base64.RawURLEncoding
	flagSet   = []byte("1")
)

// A marker is what ferry_id and ferry_via say: a record's identity, and the topics that it has passed through.
type marker struct {
	id     []byte
	path   []byte // digests of the resources visited, the latest last
	resend bool
}

func digest(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return base64URL.AppendEncode(nil, sum[:6])
}

func kafkaDigest(clusterID, topic string) []byte { return digest("kafka/" + clusterID + "/" + topic) }

func (m marker) visited(resource []byte) bool {
	for i := 0; i < len(m.path); i += digestLen {
		if bytes.Equal(m.path[i:i+digestLen], resource) {
			return true
		}
	}
	return false
}

func (m marker) bornInPubSub() bool { return bytes.HasPrefix(m.id, []byte("p.")) }

// A checksum is a sum of terms, so that the order of attributes does not matter.
type checksum uint64

func (c *checksum) add(name string, value []byte) {
	*c += checksum((xxhash.Sum64String(name) | 1) * xxhash.Sum64(value))
}

func (c checksum) appendTo(dst []byte) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(c))
	return base64URL.AppendEncode(dst, raw[:])
}

func recordChecksum(key, value []byte, headers []kgo.RecordHeader) checksum {
	var sum checksum
	if value != nil {
		sum = checksum(xxhash.Sum64(value))
	}
	if key != nil {
		sum.add(nameKey, key)
	}
	for _, h := range headers {
		sum.add(h.Key, h.Value)
	}
	return sum
}

func appendVia(dst, path, destination []byte, sum checksum) []byte {
	dst = append(dst, viaPrefix...)
	dst = append(dst, path[max(0, len(path)-maxPath):]...)
	dst = append(dst, destination...)
	return sum.appendTo(append(dst, '.'))
}

// A via is the parsed value of ferry_via.
type via struct{ path, checksum, timestamp []byte }

func parseVia(value []byte) (v via, ok bool) {
	rest, ok := bytes.CutPrefix(value, []byte(viaPrefix))
	if !ok {
		return v, false
	}
	v.path, rest, _ = bytes.Cut(rest, []byte("."))
	v.checksum, v.timestamp, _ = bytes.Cut(rest, []byte("."))
	return v, len(v.path) >= 2*digestLen && len(v.path)%digestLen == 0 && isText(v.path, maxPath+digestLen)
}

func (v via) matches(sum checksum) bool {
	var buf [checksumLen]byte
	return bytes.Equal(v.checksum, sum.appendTo(buf[:0]))
}

// seal appends the marker to a record that is about to be written to destination.
func seal(r *kgo.Record, m marker, destination []byte) {
	if m.resend {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: nameResend, Value: flagSet})
	}
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: nameID, Value: m.id})
	value := make([]byte, 0, len(m.path)+32)
	value = appendVia(value, m.path, destination, recordChecksum(r.Key, r.Value, r.Headers))
	if m.resend {
		// An application's own last header could bear the name too, so the marker says whether it is ours.
		value = append(value, ".r"...)
	} else {
		value = append(value, ".t"...)
	}
	value = strconv.AppendInt(value, r.Timestamp.UnixMilli(), 36)
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: nameVia, Value: value})
}

// unseal splits a record's headers from the marker that seal left on it. A marker on a record
// that has changed since was copied there by an application, and is just more headers.
func unseal(r *kgo.Record, brokerTime bool) (headers []kgo.RecordHeader, m marker, ok bool) {
	n := len(r.Headers)
	if n < 2 || r.Headers[n-1].Key != nameVia || r.Headers[n-2].Key != nameID || !isText(r.Headers[n-2].Value, maxAttributeValue) {
		return r.Headers, m, false
	}
	v, ok := parseVia(r.Headers[n-1].Value)
	if !ok || len(v.timestamp) == 0 || !v.matches(recordChecksum(r.Key, r.Value, r.Headers[:n-1])) {
		return r.Headers, m, false
	}
	var buf [16]byte
	if !brokerTime && !bytes.Equal(v.timestamp[1:], strconv.AppendInt(buf[:0], r.Timestamp.UnixMilli(), 36)) {
		return r.Headers, m, false
	}
	m = marker{id: r.Headers[n-2].Value, path: v.path, resend: v.timestamp[0] == 'r' && n > 2 && r.Headers[n-3].Key == nameResend}
	if m.resend {
		n--
	}
	return r.Headers[:n-2], m, true
}

// MarkResent adds ferry_resend to a record that a Decoder made, for a redrive or a replay.
// It reports false, and changes nothing, if the record carries no intact marker.
func MarkResent(r *kgo.Record) bool {
	headers, m, ok := unseal(r, false)
	if !ok {
		return false
	}
	last := len(m.path) - digestLen
	r.Headers = headers[:len(headers):len(headers)]
	seal(r, marker{id: m.id, path: m.path[:last], resend: true}, m.path[last:])
	return true
}

// Reframe lets frame change the value and headers of a record that a Decoder made, and renews its marker.
// Frame sees neither the marker nor ferry_schema, whose value it gets as framing, or nil if there was none.
// After an error the record is unchanged.
func Reframe(r *kgo.Record, frame func(r *kgo.Record, framing []byte) error) error {
	headers, m, ok := unseal(r, false)
	if !ok {
		return errors.New("the record carries no intact marker")
	}
	var framing []byte
	if last := len(headers) - 1; last >= 0 && headers[last].Key == nameSchema {
		headers, framing = headers[:last], headers[last].Value
	}
	framed := *r
	framed.Headers = append(make([]kgo.RecordHeader, 0, len(headers)+1+markerHeaders), headers...)
	if err := frame(&framed, framing); err != nil {
		return err
	}
	destination := m.path[len(m.path)-digestLen:]
	m.path = m.path[:len(m.path)-digestLen]
	seal(&framed, m, destination)
	*r = framed
	return nil
}
