package verify

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"github.com/topicferry/topicferry/internal/schema"
)

// A normalizer turns a value into bytes that are the same however the value was encoded. It decodes with the formats'
// own libraries, so that it does not share a mistake with the bridge's Avro codec.
type normalizer struct {
	// bare has each Avro schema without its logical types and defaults, which would round values or make them up.
	bare sync.Map
}

// normalize reports false for data that the writer cannot have written in that form.
func (n *normalizer) normalize(w schema.Writer, data []byte, written form) ([]byte, bool) {
	switch {
	case w.Schema.Sealed:
		return data, written == formBinary
	case w.Schema.Kind == schema.Avro:
		return n.normalizeAvro(w.Schema, data, written)
	case w.Schema.Kind == schema.Protobuf:
		return normalizeProtobuf(w, data, written)
	}
	value, ok := parseJSON(data)
	return appendValue(nil, value), ok
}

func (n *normalizer) normalizeAvro(s *schema.Schema, data []byte, written form) ([]byte, bool) {
	known, ok := n.bare.Load(s.Ref)
	if !ok {
		parsed, err := avro.Parse(string(s.Avro.Canonical()), avro.WithLaxNames(nil))
		if err != nil {
			return nil, false
		}
		known, _ = n.bare.LoadOrStore(s.Ref, parsed)
	}
	var value any
	var rest []byte
	var err error
	if bare := known.(*avro.Schema); written == formBinary && s.IsRaw() {
		value = data
	} else if written == formBinary {
		rest, err = bare.Decode(data, &value, avro.TaggedUnions())
	} else if err = bare.DecodeJSON(data, &value, avro.TaggedUnions(), avro.RejectUnknownKeys()); err == nil {
		if text, ok := parseJSON(data); !ok || !isExplicit(text, value) {
			return nil, false
		}
	}
	return appendValue(nil, value), err == nil && len(rest) == 0
}

func parseJSON(data []byte) (value any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	ok = json.Valid(data) && decoder.Decode(&value) == nil
	return value, ok
}

// isExplicit reports whether JSON has all that the Avro library read in it.
// The library is lenient: it supplies a union's tag, null for a missing field and NaN for null. Neither the bridge nor
// Pub/Sub accepts such JSON.
func isExplicit(text, read any) bool {
	switch read := read.(type) {
	case map[string]any:
		members, ok := text.(map[string]any)
		if !ok || len(members) != len(read) {
			return false
		}
		for key, member := range members {
			of, found := read[key]
			if !found && len(read) == 1 { // a tag may lack its namespace
				for tag, branch := range read {
					of, found = branch, strings.HasSuffix(tag, "."+key)
				}
			}
			if !found || !isExplicit(member, of) {
				return false
			}
		}
		return true
	case []any:
		items, ok := text.([]any)
		return ok && slices.EqualFunc(items, read, isExplicit)
	default:
		return (text == nil) == (read == nil)
	}
}

// appendValue writes what a decoder made, with maps in the order of their keys.
func appendValue(b []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		b = append(b, '{')
		for _, key := range slices.Sorted(maps.Keys(value)) {
			b = appendValue(appendValue(b, key), value[key])
		}
		return append(b, '}')
	case []any:
		b = append(b, '[')
		for _, item := range value {
			b = appendValue(b, item)
		}
		return append(b, ']')
	case string:
		return appendField(append(b, 's'), []byte(value))
	case []byte:
		return appendField(append(b, 'b'), append([]byte{}, value...))
	default:
		return fmt.Appendf(b, "(%v)", value)
	}
}

func normalizeProtobuf(w schema.Writer, data []byte, written form) ([]byte, bool) {
	if written != formBinary {
		parsed, types, err := w.NewMessage(written == formPlainJSON)
		if err != nil || (protojson.UnmarshalOptions{Resolver: types}).Unmarshal(data, parsed) != nil {
			return nil, false
		}
		data, err = proto.Marshal(parsed)
		if err != nil {
			return nil, false
		}
	}
	whole, types, err := w.NewMessage(false)
	if err != nil {
		return nil, false
	}
	known := whole.New().Interface()
	err = withoutPanic(func() error {
		return errors.Join(proto.UnmarshalOptions{Resolver: types}.Unmarshal(data, whole),
			proto.UnmarshalOptions{Resolver: types, DiscardUnknown: true}.Unmarshal(data, known))
	})
	if err != nil || proto.Size(known) != proto.Size(whole) {
		return nil, false
	}
	// Unlike the binary form, JSON also puts what an Any holds in one order. It has no form for a time out of range.
	var normalized []byte
	err = withoutPanic(func() (err error) {
		normalized, err = protojson.MarshalOptions{Resolver: types}.Marshal(known)
		return err
	})
	if err != nil {
		normalized, err = proto.MarshalOptions{Deterministic: true}.Marshal(known)
		return normalized, err == nil
	}
	// JSON leaves out the fields in an Any that its type lacks, though they travel where the Any is written field by field.
	err = protorange.Options{Stable: true, Resolver: types}.Range(known.ProtoReflect(), func(at protopath.Values) error {
		if last := at.Index(-1); last.Step.Kind() == protopath.UnknownAccessStep {
			normalized = appendField(append(normalized, at.Path[1:].String()...), last.Value.Bytes())
		}
		return nil
	}, nil)
	return normalized, err == nil
}

// withoutPanic is for calls in which the Protobuf library decodes bytes, if only those of an Any.
// It panics on a map's entry whose key comes again with another wire type.
func withoutPanic(decode func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the value is corrupted")
		}
	}()
	return decode()
}
