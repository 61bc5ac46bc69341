package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	idHeader  = "__value_schema_id"
	magicID   = 0
	magicGUID = 1
	// maxIndexes is the depth to which Protobuf compilers let messages nest.
	maxIndexes  = 32
	noteVersion = "1"

	apicurioCure = "have its serializer use Confluent's framing, or take schema off the route"
)

// A form is what a message's data is.
type form string

const (
	formBinary form = "binary"
	formJSON   form = "json"
	// formPlainJSON has Protobuf's well-known types as ordinary messages, as a Pub/Sub schema knows them.
	formPlainJSON  form = "json-plain"
	formJSONSchema form = "json-schema"
)

// A framing is how a record names its schema.
type framing struct {
	ref      Ref
	inHeader bool
	// indexes are Protobuf's message indexes as they were written.
	indexes []byte
}

// readFraming returns the framing without Protobuf's indexes, and the bytes that follow.
// Like Confluent's readers, it prefers the last header.
// No serializer writes a GUID in the value, or a negative ID, so it takes neither. They would be bytes of an unframed
// payload, which an error would then show, and the registry's answer to them would hold the route.
func readFraming(r *kgo.Record) (f framing, rest []byte, err error) {
	rest = r.Value
	if header := lastHeader(r, idHeader); header != nil {
		f.inHeader, rest = true, header
	}
	switch {
	case len(rest) >= 5 && rest[0] == magicID && rest[1] < 0x80:
		f.ref.ID = binary.BigEndian.Uint32(rest[1:])
		return f, rest[5:], nil
	case f.inHeader && len(rest) >= 17 && rest[0] == magicGUID && uuid.UUID(rest[1:]) != uuid.Nil:
		f.ref.GUID = uuid.UUID(rest[1:])
		return f, rest[17:], nil
	case f.inHeader:
		return f, nil, undecodable("has a %s header that names no schema", idHeader)
	case lastHeader(r, "apicurio.value.globalId") != nil, lastHeader(r, "apicurio.value.contentId") != nil:
		return f, nil, undecodable("names its schema in Apicurio's headers, so %s", apicurioCure)
	}
	return f, nil, undecodable("is not in a schema registry's framing")
}

func lastHeader(r *kgo.Record, name string) []byte {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == name {
			return h.Value
		}
	}
	return nil
}

// readIndexes appends the path to a message, and returns how many bytes it took, or 0 if they are not indexes.
func readIndexes(path []int, from []byte) ([]int, int) {
	count, size := binary.Varint(from)
	if size <= 0 || count < 0 || count > maxIndexes {
		return nil, 0
	} else if count == 0 {
		return append(path, 0), size
	}
	for range count {
		index, n := binary.Varint(from[size:])
		if n <= 0 || index < 0 || index > maxSchemaText {
			return nil, 0
		}
		path, size = append(path, int(index)), size+n
	}
	return path, size
}

// appendIndexes writes a path in its shortest form.
func appendIndexes(dst []byte, path []int) []byte {
	if len(path) == 1 && path[0] == 0 {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(len(path)))
	for _, index := range path {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return dst
}

// apply gives the record a body in this framing. A header that is already right keeps its place.
func (f framing) apply(r *kgo.Record, body []byte) {
	name := make([]byte, 0, 32)
	if f.ref.GUID != uuid.Nil {
		name = append(append(name, magicGUID), f.ref.GUID[:]...)
	} else {
		name = binary.BigEndian.AppendUint32(append(name, magicID), f.ref.ID)
	}
	name = append(name, f.indexes...)
	header := lastHeader(r, idHeader)
	if header != nil && (!f.inHeader || !bytes.Equal(header, name)) { // Readers would prefer this outdated header.
		r.Headers, header = slices.DeleteFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == idHeader }), nil
	}
	if !f.inHeader {
		r.Value = bytes.Join([][]byte{name, body}, nil) // which, unlike append, clears nothing first
		return
	}
	r.Value = body
	if body == nil {
		r.Value = []byte{} // not a tombstone
	}
	if header == nil {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: idHeader, Value: bytes.Clone(name)})
	}
}

// appendNote writes the value of ferry_schema: 1 FORM id=N|guid=G [index=I.J [raw=HEX]] [header].
func (f framing) appendNote(note []byte, data form) []byte {
	note = append(append(note, noteVersion+" "...), data...)
	if f.ref.GUID != uuid.Nil {
		note = append(append(note, " guid="...), f.ref.GUID.String()...)
	} else {
		note = strconv.AppendUint(append(note, " id="...), uint64(f.ref.ID), 10)
	}
	if f.indexes != nil {
		path, _ := readIndexes(make([]int, 0, 4), f.indexes)
		note = append(note, " index="...)
		for _, index := range path {
			note = append(strconv.AppendInt(note, int64(index), 10), '.')
		}
		note = note[:len(note)-1]
		if !bytes.Equal(appendIndexes(make([]byte, 0, 8), path), f.indexes) {
			note = hex.AppendEncode(append(note, " raw="...), f.indexes)
		}
	}
	if f.inHeader {
		note = append(note, " header"...)
	}
	return note
}

// parseNote takes only what appendNote writes. It proves that by writing it again, which also catches what does not parse.
func parseNote(note []byte) (f framing, data form, ok bool) {
	_, rest, _ := strings.Cut(string(note), " ")
	name, rest, _ := strings.Cut(rest, " ")
	for word := range strings.SplitSeq(rest, " ") {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "id":
			id, _ := strconv.ParseUint(value, 10, 32)
			f.ref = Ref{ID: uint32(id)}
		case "guid":
			guid, _ := uuid.Parse(value)
			f.ref = Ref{GUID: guid}
		case "index":
			var path []int
			for number := range strings.SplitSeq(value, ".") {
				index, _ := strconv.Atoi(number)
				path = append(path, index)
			}
			f.indexes = appendIndexes(nil, path)
		case "raw":
			f.indexes, _ = hex.DecodeString(value)
		case "header":
			f.inHeader = true
		}
	}
	data = form(name)
	_, size := readIndexes(nil, f.indexes)
	known := data == formBinary || data == formJSON || data == formPlainJSON || data == formJSONSchema
	return f, data, known && (f.indexes == nil || size > 0 && size == len(f.indexes)) && bytes.Equal(f.appendNote(make([]byte, 0, 64), data), note)
}
