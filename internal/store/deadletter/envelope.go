package deadletter

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

// The protobuf fields of an envelope, and of a header in it.
const (
	fieldDescription = 1
	fieldKey         = 2
	fieldHeaders     = 3
	fieldValue       = 4

	fieldHeaderName  = 1
	fieldHeaderValue = 2
)

var errEnvelope = errors.New("its envelope is damaged")

// An envelope is a letter, or some of it, as one string of bytes. An absent field is null.
type envelope struct {
	description description
	key, value  []byte
	headers     []kgo.RecordHeader
}

// Marshal returns the whole letter as one string of bytes: the one that is cut into parts.
func (l *Letter) Marshal() []byte {
	return l.whole().marshal()
}

// Unmarshal is the inverse of Marshal. The letter points into encoded.
func Unmarshal(encoded []byte) (Letter, error) {
	e, err := parseEnvelope(encoded)
	if err != nil {
		return Letter{}, err
	}
	return e.letter()
}

func (e envelope) letter() (Letter, error) {
	l, err := e.description.letter()
	if err != nil {
		return Letter{}, err
	}
	l.Key, l.Value = e.key, e.value
	if len(e.headers) > 0 {
		l.Headers = e.headers
	}
	return l, nil
}

func (e envelope) marshal() []byte {
	out := appendHeaders(nil, fieldDescription, e.description)
	out = appendUnlessNull(out, fieldKey, e.key)
	out = appendHeaders(out, fieldHeaders, e.headers)
	return appendUnlessNull(out, fieldValue, e.value)
}

func appendHeaders(dst []byte, field protowire.Number, headers []kgo.RecordHeader) []byte {
	var header []byte
	for _, h := range headers {
		header = rawproto.AppendBytes(header[:0], fieldHeaderName, []byte(h.Key))
		header = appendUnlessNull(header, fieldHeaderValue, h.Value)
		dst = rawproto.AppendBytes(dst, field, header)
	}
	return dst
}

func appendUnlessNull(dst []byte, field protowire.Number, value []byte) []byte {
	if value == nil {
		return dst
	}
	return rawproto.AppendBytes(dst, field, value)
}

func parseEnvelope(encoded []byte) (envelope, error) {
	var e envelope
	fields := rawproto.Fields(encoded)
	for fields.Next() {
		switch fields.Number {
		case fieldKey:
			e.key = fields.Bytes
		case fieldValue:
			e.value = fields.Bytes
		case fieldDescription, fieldHeaders:
			h, ok := parseHeader(fields.Bytes)
			if !ok {
				return e, errEnvelope
			}
			if fields.Number == fieldDescription {
				e.description = append(e.description, h)
			} else {
				e.headers = append(e.headers, h)
			}
		}
	}
	if fields.Malformed() {
		return e, errEnvelope
	}
	return e, nil
}

func parseHeader(encoded []byte) (h kgo.RecordHeader, ok bool) {
	fields := rawproto.Fields(encoded)
	for fields.Next() {
		switch fields.Number {
		case fieldHeaderName:
			h.Key = string(fields.Bytes)
		case fieldHeaderValue:
			h.Value = fields.Bytes
		}
	}
	return h, !fields.Malformed()
}
