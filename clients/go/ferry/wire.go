package ferry

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
)

// docs/reference/formats.md defines the attributes, and the message Extra that ferry_x0, ferry_x1 and so on hold.
const (
	ownPrefix     = "ferry_"
	nameKey       = "key"
	nameID        = "ferry_id"
	nameVia       = "ferry_via"
	nameRecord    = "ferry_record"
	nameTombstone = "ferry_tombstone"
	extraPrefix   = "ferry_x"

	extraKey       = 1
	extraHeader    = 2
	extraOrder     = 3
	extraTimestamp = 4
	headerName     = 1
	headerValue    = 2

	wireVarint = 0
	wireBytes  = 2
)

var (
	base64URL      = base64.RawURLEncoding
	connectorNames = []string{nameKey, "kafka.topic", "kafka.partition", "kafka.offset", "kafka.timestamp"}
)

func isGoogles(name string) bool { return len(name) >= 4 && strings.EqualFold(name[:4], "goog") }

// isReserved is told by bare that the message has none of the connector's attributes, so that their names are free.
func isReserved(name string, bare bool) bool {
	return strings.HasPrefix(name, ownPrefix) || isGoogles(name) || !bare && slices.Contains(connectorNames, name)
}

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return base64URL.EncodeToString(sum[:size])
}

// checksum tells a message from another to which an application has passed its attributes on.
func checksum(data []byte, attributes map[string]string) string {
	sum := xxh64(data)
	for name, value := range attributes {
		if name != nameVia && !isGoogles(name) {
			sum += (xxh64([]byte(name)) | 1) * xxh64([]byte(value))
		}
	}
	return base64URL.EncodeToString(binary.BigEndian.AppendUint64(nil, sum))
}

// extra is what plain attributes cannot say of a record.
type extra struct {
	key, order []byte
	headers    []Header
	timestamp  int64
	bare       bool // set with timestamp
}

func readExtra(attributes map[string]string) (x extra, ok bool) {
	var text strings.Builder
	for part := 0; attributes[extraPrefix+strconv.Itoa(part)] != ""; part++ {
		text.WriteString(attributes[extraPrefix+strconv.Itoa(part)])
	}
	encoded, err := base64URL.DecodeString(text.String())
	fields, ok := readFields(encoded)
	for _, f := range fields {
		switch f.number {
		case extraKey:
			x.key = f.bytes
		case extraOrder:
			x.order = f.bytes
		case extraTimestamp:
			x.timestamp, x.bare = int64(f.varint), true
		case extraHeader:
			header, whole := readHeader(f.bytes)
			x.headers, ok = append(x.headers, header), ok && whole
		}
	}
	return x, ok && err == nil
}

func readHeader(encoded []byte) (h Header, ok bool) {
	fields, ok := readFields(encoded)
	for _, f := range fields {
		switch f.number {
		case headerName:
			h.Name = string(f.bytes)
		case headerValue:
			h.Value = f.bytes
		}
	}
	return h, ok
}

// A field is one of a protobuf message. Extra has only varints and bytes.
type field struct {
	number, varint uint64
	bytes          []byte
}

func readFields(encoded []byte) (fields []field, ok bool) {
	for len(encoded) > 0 {
		tag, tagSize := binary.Uvarint(encoded)
		if tagSize <= 0 {
			return nil, false
		}
		value, size := binary.Uvarint(encoded[tagSize:])
		if size <= 0 {
			return nil, false
		}
		encoded = encoded[tagSize+size:]
		switch f := (field{number: tag >> 3}); {
		case tag&7 == wireVarint:
			f.varint = value
			fields = append(fields, f)
		case tag&7 == wireBytes && value <= uint64(len(encoded)):
			f.bytes, encoded = encoded[:value:value], encoded[value:]
			fields = append(fields, f)
		default:
			return nil, false
		}
	}
	return fields, true
}

func appendField(dst []byte, number byte, value []byte) []byte {
	return append(binary.AppendUvarint(append(dst, number<<3|wireBytes), uint64(len(value))), value...)
}
