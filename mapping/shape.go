package mapping

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kgo"
)

// AttributeUse says what becomes of a message's attributes in Kafka.
type AttributeUse string

// The uses of attributes.
const (
	// AsHeaders makes each attribute a header.
	AsHeaders AttributeUse = "headers"
	// AsOtherHeaders leaves out the key's attribute, and the timestamp's if it would be the only header.
	AsOtherHeaders AttributeUse = "other-headers"
	// AsFields puts those same attributes into a JSON value, beside the data.
	AsFields AttributeUse = "fields"
)

// Format is how a key or a value is written to Kafka.
type Format string

// The formats. The two in JSON are those of Kafka Connect's JsonConverter, without and with schemas.
const (
	FormatBytes        Format = "bytes"
	FormatJSON         Format = "json"
	FormatJSONEnvelope Format = "json-envelope"
)

func (f Format) isJSON() bool { return f == FormatJSON || f == FormatJSONEnvelope }

const (
	// dataField holds the data under AsFields.
	dataField = "message"
	// orderingKeyAttribute is the name under which Google's connector takes the ordering key for an attribute.
	orderingKeyAttribute = "orderingKey"
)

// A Shape is the form in which a topic's consumers expect its records. The zero Shape changes nothing.
type Shape struct {
	Attributes AttributeUse
	// OrderingKeyAttribute, if set, is the name of one more attribute, which holds any ordering key.
	OrderingKeyAttribute   string
	KeyFormat, ValueFormat Format
}

// Reshapes reports whether records get a form of their own. Then a message that an Encoder made is read by its
// attributes like any other, and does not become the record that it was.
func (s Shape) Reshapes() bool {
	return s.selects() || s.OrderingKeyAttribute != "" || s.KeyFormat.isJSON() || s.ValueFormat.isJSON()
}

func (s Shape) selects() bool { return s.Attributes == AsOtherHeaders || s.Attributes == AsFields }

// reshape translates a message into the configured Shape. Bridged says that an Encoder or a client library made it.
func (d *Decoder) reshape(m *message, key []byte, bridged bool) kgo.Record {
	shape := d.config.Shape
	r := kgo.Record{Key: shape.KeyFormat.key(key), Timestamp: d.timestamp(m), Headers: d.shapedAttributes(m, bridged)}
	var fields []kgo.RecordHeader
	if shape.Attributes == AsFields {
		fields, r.Headers = r.Headers, nil
		// The data has that field, so such an attribute can only be a header.
		if i := slices.IndexFunc(fields, func(h kgo.RecordHeader) bool { return h.Key == dataField }); i >= 0 {
			r.Headers = append(r.Headers, fields[i])
			fields = slices.Delete(fields, i, i+1)
		}
	}
	r.Value = shape.ValueFormat.value(m.data, fields)
	noteOrderingKey(&r, m)
	return r
}

// shapedAttributes returns the attributes that the record carries, by name and with the ordering key last.
func (d *Decoder) shapedAttributes(m *message, bridged bool) []kgo.RecordHeader {
	shape, keyAttribute := d.config.Shape, d.config.KeyAttribute
	if d.config.Key == KeyFromOrderingKeyOrEmpty {
		keyAttribute = orderingKeyAttribute
	}
	addsOrderingKey := shape.OrderingKeyAttribute != "" && len(m.orderingKey) > 0
	kept := make([]kgo.RecordHeader, 0, len(m.attributes)+2+markerHeaders)
	for _, a := range m.attributes {
		switch name := string(a.name); {
		case bridged && bytes.HasPrefix(a.name, []byte(ownPrefix)):
		case shape.selects() && name == keyAttribute:
		case addsOrderingKey && name == shape.OrderingKeyAttribute:
		default:
			kept = append(kept, kgo.RecordHeader{Key: name, Value: a.value})
		}
	}
	sortByName(kept)
	if addsOrderingKey {
		return append(kept, kgo.RecordHeader{Key: shape.OrderingKeyAttribute, Value: m.orderingKey})
	}
	if shape.selects() && len(kept) == 1 && kept[0].Key == d.config.TimestampAttribute {
		return kept[:0]
	}
	return kept
}

const keySchema = `{"type":"string","optional":true}`

// key writes a key, which may be null.
func (f Format) key(key []byte) []byte {
	if !f.isJSON() {
		return key
	}
	if key == nil {
		return f.enclose([]byte(keySchema), []byte("null"))
	}
	return f.enclose([]byte(keySchema), appendJSONString(nil, string(key)))
}

// readKey is the inverse of key. What key did not write stays as it is.
func (f Format) readKey(written []byte) []byte {
	var envelope struct{ Payload *string }
	var err error
	switch f {
	case FormatJSON:
		err = json.Unmarshal(written, &envelope.Payload)
	case FormatJSONEnvelope:
		err = json.Unmarshal(written, &envelope)
	default:
		return written
	}
	switch {
	case err != nil:
		return written
	case envelope.Payload == nil:
		return nil
	default:
		return []byte(*envelope.Payload)
	}
}

// value writes the data alone or, with fields, an object that holds it and them.
func (f Format) value(data []byte, fields []kgo.RecordHeader) []byte {
	if !f.isJSON() {
		return data
	}
	appendData := func(dst []byte) []byte { return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"') }
	if len(fields) == 0 {
		return f.enclose([]byte(`{"type":"bytes","optional":false}`), appendData(nil))
	}
	schema := []byte(`{"type":"struct","fields":[{"type":"bytes","optional":false,"field":"` + dataField + `"}`)
	payload := appendData([]byte(`{"` + dataField + `":`))
	for _, field := range fields {
		name := appendJSONString(nil, field.Key)
		schema = append(append(append(schema, `,{"type":"string","optional":false,"field":`...), name...), '}')
		payload = appendJSONString(append(append(append(payload, ','), name...), ':'), string(field.Value))
	}
	return f.enclose(append(schema, `],"optional":false}`...), append(payload, '}'))
}

func (f Format) enclose(schema, payload []byte) []byte {
	if f != FormatJSONEnvelope {
		return payload
	}
	return slices.Concat([]byte(`{"schema":`), schema, []byte(`,"payload":`), payload, []byte(`}`))
}

// appendJSONString quotes text byte for byte as Kafka Connect's JsonConverter does. Go's encoder escapes other
// characters, and a key that is spelt differently is another key to partitioners and to compaction.
func appendJSONString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for _, r := range text {
		switch short := strings.IndexRune("\"\\\b\t\n\f\r", r); {
		case short >= 0:
			dst = append(dst, '\\', `"\btnfr`[short])
		case r < ' ' || r > 0xffff:
			for _, unit := range utf16.AppendRune(nil, r) {
				dst = fmt.Appendf(dst, `\u%04X`, unit)
			}
		default:
			dst = append(dst, string(r)...)
		}
	}
	return append(dst, '"')
}
