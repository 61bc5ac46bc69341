package mapping

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// StampName is the attribute in which Pub/Sub notes the encoding of a topic's schema.
const StampName = "googclient_schemaencoding"

const (
	nonceLen = 16
	// maxPartitionDigits keeps a partition within 31 bits in every language.
	maxPartitionDigits = 9

	nameGoogleTrace = "googclient_traceparent"
	nameTrace       = "traceparent"
)

// A written message is one that a client library made of a record. Its key and headers lie in the attributes as an
// Encoder puts them, so its ordering key is free to be the route's.
type written struct {
	nonce []byte
	// partition is nil unless the producer chose one.
	partition *int32
	extra     extra
}

// readWritten accepts a ferry_record only on the topic that it names. Any other was copied there.
func readWritten(m *message, resource []byte) (w written, ok bool) {
	value, _ := m.attribute(nameRecord)
	rest, known := bytes.CutPrefix(value, []byte(viaPrefix))
	topic, rest, _ := bytes.Cut(rest, []byte("."))
	nonce, digits, placed := bytes.Cut(rest, []byte("."))
	if !known || !bytes.Equal(topic, resource) || len(nonce) != nonceLen || bytes.ContainsFunc(nonce, isNoBase64URL) {
		return w, false
	}
	if placed {
		partition, err := strconv.ParseUint(string(digits), 10, 31)
		if err != nil || len(digits) > maxPartitionDigits {
			return w, false
		}
		w.partition = new(int32(partition))
	}
	w.nonce = nonce
	w.extra, ok = parseExtra(m)
	return w, ok
}

func isNoBase64URL(c rune) bool {
	return c > 'z' || !isNameLetter(byte(c)) && (c < '0' || c > '9') && c != '-' && c != '_'
}

// appendID gives a publisher's retry the identity of its first attempt. The checksum tells apart a new message to which
// an application has passed the attributes on.
func (w written) appendID(dst []byte, m *message) []byte {
	return messageChecksum(m).appendTo(append(append(dst, w.nonce...), '.'))
}

// fromWritten returns the record that the producer would have written to Kafka.
func (d *Decoder) fromWritten(m *message, w written) kgo.Record {
	found := unpack(m, w.extra)
	headers, ok := w.extra.merge(found.Headers)
	if !ok { // Attributes were added after the library had made the message, which costs only the headers' order.
		headers = slices.Concat(w.extra.headers, found.Headers)
	}
	trace, traced := m.attribute(nameGoogleTrace)
	if traced && !slices.ContainsFunc(headers, func(h kgo.RecordHeader) bool { return h.Key == nameTrace }) {
		headers = append(headers, kgo.RecordHeader{Key: nameTrace, Value: trace})
	}
	return kgo.Record{Key: found.Key, Value: found.Value, Headers: headers, Partition: -1, Timestamp: d.timestamp(m)}
}

// writtenKey is the key for a Shape. A route that goes by the ordering key means the producer's key, not its lane.
func (d *Decoder) writtenKey(m *message, w written) []byte {
	switch key := unpack(m, w.extra).Key; {
	case d.config.Key == KeyNone, d.config.Key == KeyFromAttribute && d.config.KeyAttribute != nameKey:
		return d.key(m)
	case key == nil && d.config.Key == KeyFromOrderingKeyOrEmpty:
		return []byte{}
	default:
		return key
	}
}
