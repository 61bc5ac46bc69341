package verify

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/schema"
)

const (
	nameSchema   = "ferry_schema"
	nameSchemaID = "__value_schema_id"
)

// A framing is how a Kafka record names its schema.
type framing struct {
	ref schema.Ref
	// indexes are Protobuf's, as they were written.
	indexes  []byte
	inHeader bool
}

// A form is how a value is written.
type form string

const (
	formBinary form = "binary"
	formJSON   form = "json"
	// formPlainJSON has Protobuf's well-known types field by field.
	formPlainJSON  form = "json-plain"
	formJSONSchema form = "json-schema"
)

// identity is the same only for the same bytes in the same place.
func (f framing) identity() []byte {
	b := strconv.AppendBool(binary.BigEndian.AppendUint32(nil, f.ref.ID), f.inHeader)
	return append(append(b, f.ref.GUID[:]...), f.indexes...)
}

// readReference returns a record's framing, but for the indexes, and what follows the schema's ID or GUID.
func readReference(c content) (f framing, rest []byte, ok bool) {
	var header []byte
	for _, h := range c.headers {
		if h.Key == nameSchemaID {
			header = h.Value
		}
	}
	rest, f.inHeader = header, header != nil
	if !f.inHeader {
		rest = c.value
	}
	switch {
	case len(rest) >= 5 && rest[0] == 0 && rest[1] < 0x80:
		f.ref.ID = binary.BigEndian.Uint32(rest[1:])
		return f, rest[5:], true
	case f.inHeader && len(rest) >= 17 && rest[0] == 1:
		f.ref.GUID = uuid.UUID(rest[1:])
		return f, rest[17:], true
	}
	return f, nil, false
}

// readIndexes returns the path to a Protobuf message and its length in bytes, or nil.
func readIndexes(from []byte) (path []int, length int) {
	count, length := binary.Varint(from)
	if length > 0 && count == 0 {
		return []int{0}, length
	}
	for range count {
		index, size := binary.Varint(from[length:])
		if size <= 0 || index < 0 {
			return nil, 0
		}
		path, length = append(path, int(index)), length+size
	}
	return path, max(length, 0)
}

func writeIndexes(path []int) []byte {
	if slices.Equal(path, []int{0}) {
		return []byte{0}
	}
	written := binary.AppendVarint(nil, int64(len(path)))
	for _, index := range path {
		written = binary.AppendVarint(written, int64(index))
	}
	return written
}

// readNote reads the attribute ferry_schema.
func readNote(note string) (f framing, data form, ok bool) {
	words := strings.Split(note, " ")
	if len(words) < 3 || words[0] != "1" || !slices.Contains([]form{formBinary, formJSON, formPlainJSON, formJSONSchema}, form(words[1])) {
		return f, "", false
	}
	for _, word := range words[2:] {
		var err error
		switch name, value, _ := strings.Cut(word, "="); name {
		case "id":
			var id uint64
			id, err = strconv.ParseUint(value, 10, 32)
			f.ref.ID = uint32(id)
		case "guid":
			f.ref.GUID, err = uuid.Parse(value)
		case "index":
			var path []int
			for number := range strings.SplitSeq(value, ".") {
				index, bad := strconv.Atoi(number)
				path, err = append(path, index), errors.Join(err, bad)
			}
			f.indexes = writeIndexes(path)
		case "raw":
			f.indexes, err = hex.DecodeString(value)
		case "header":
			f.inHeader = true
		default:
			return f, "", false
		}
		if err != nil {
			return f, "", false
		}
	}
	return f, form(words[1]), true
}

// withoutSchemaID leaves out the header that a framing already stands for.
func withoutSchemaID(headers []kgo.RecordHeader) []kgo.RecordHeader {
	return slices.DeleteFunc(slices.Clone(headers), func(h kgo.RecordHeader) bool { return h.Key == nameSchemaID })
}
