package mapping

import (
	"errors"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

// Pub/Sub's limits.
const (
	maxAttributes     = 100
	maxAttributeName  = 256
	maxAttributeValue = 1024
	maxOrderingKey    = 1024
)

// The fields of google.pubsub.v1.PubsubMessage.
const (
	fieldData        = 1
	fieldAttribute   = 2
	fieldMessageID   = 3
	fieldPublishTime = 4
	fieldOrderingKey = 5
)

func isText(value []byte, limit int) bool { return len(value) <= limit && utf8.Valid(value) }

// A messageWriter encodes a PubsubMessage without building an attribute map, and computes its checksum on the way.
type messageWriter struct {
	buf []byte
	sum checksum
}

func (w *messageWriter) attribute(name string, value []byte) {
	w.sum.add(name, value)
	b := append(w.buf, fieldAttribute<<3|byte(protowire.BytesType))
	b = protowire.AppendVarint(b, uint64(2+protowire.SizeBytes(len(name))+protowire.SizeBytes(len(value))))
	b = protowire.AppendString(append(b, 1<<3|byte(protowire.BytesType)), name)
	w.buf = rawproto.AppendBytes(b, 2, value)
}

type attribute struct{ name, value []byte }

// A message is a parsed PubsubMessage. It points into the bytes that it was parsed from.
type message struct {
	data        []byte
	attributes  []attribute
	id          []byte
	orderingKey []byte
	publishTime time.Time
}

var errMalformed = errors.New("the message is not valid protobuf")

// parseMessage appends the attributes to scratch.
func parseMessage(encoded []byte, scratch []attribute) (message, error) {
	m := message{data: []byte{}, attributes: scratch, publishTime: time.Unix(0, 0)}
	fields := rawproto.Fields(encoded)
	for fields.Next() {
		switch fields.Number {
		case fieldData:
			m.data = fields.Bytes
		case fieldMessageID:
			m.id = fields.Bytes
		case fieldOrderingKey:
			m.orderingKey = fields.Bytes
		case fieldAttribute:
			a := attribute{value: []byte{}}
			entry := rawproto.Fields(fields.Bytes)
			for entry.Next() {
				switch entry.Number {
				case 1:
					a.name = entry.Bytes
				case 2:
					a.value = entry.Bytes
				}
			}
			if entry.Malformed() {
				return m, errMalformed
			}
			m.attributes = append(m.attributes, a)
		case fieldPublishTime:
			var seconds, nanos int64
			for stamp := rawproto.Fields(fields.Bytes); stamp.Next(); {
				switch stamp.Number {
				case 1:
					seconds = int64(stamp.Varint)
				case 2:
					nanos = int64(stamp.Varint)
				}
			}
			m.publishTime = time.Unix(seconds, nanos)
		}
	}
	if fields.Malformed() {
		return m, errMalformed
	}
	return m, nil
}

func (m *message) attribute(name string) (value []byte, ok bool) {
	for _, a := range m.attributes {
		if string(a.name) == name {
			return a.value, true
		}
	}
	return nil, false
}
