package schema

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// maxValues bounds a message that is converted, since each of its values is listed in memory.
const maxValues = 250_000

// The library's own errors quote the payload.
var (
	errTooManyValues = fmt.Errorf("it holds over %d values, which is too many to convert", maxValues)
	errNoJSONForm    = errors.New("it holds what JSON cannot, such as a time out of range or a string that is not UTF-8")
	errAnyInPieces   = errors.New("an Any may be written in pieces, so that what it holds cannot be checked")
	errOtherJSON     = errors.New("it is not the message's JSON: a field is unknown, missing or of another type")
)

// NewMessage returns an empty Protobuf message of the writer's type, and the types that it may hold.
// In a plain one, the well-known types are ordinary messages.
func (w Writer) NewMessage(plain bool) (*dynamicpb.Message, *dynamicpb.Types, error) {
	m, types, err := w.layout(plain)
	if err != nil {
		return nil, nil, err
	}
	return dynamicpb.NewMessage(m.descriptor), types.resolver, nil
}

func (w Writer) layout(plain bool) (*protoMessage, *protoTypes, error) {
	types, name := w.Schema.canonical, w.Message.FullName()
	if plain {
		types, name = w.Schema.plain, protoreflect.FullName(ordinaryName(string(name)))
	}
	if m := types.messages[name]; m != nil {
		return m, types, nil
	}
	return nil, nil, fmt.Errorf("the schema has no message %s", name)
}

// protobufToJSON refuses unknown fields, which JSON would drop.
func (w Writer) protobufToJSON(body []byte, target form, scratch *Scratch) ([]byte, error) {
	m, types, err := w.layout(target == formPlainJSON)
	if err != nil {
		return nil, err
	}
	scan := protobufScan{types: types, exact: true, forJSON: true}
	if err := scan.message(m, body, 1); err != nil {
		return nil, err
	} else if scan.values > maxValues {
		return nil, errTooManyValues
	} else if scan.merges && scan.halfAny {
		return nil, errAnyInPieces
	}
	r := protobufReader{types: types, out: scratch.forJSON(body), stack: scratch.values[:0]}
	err = r.message(m, []protoValue{{content: body}})
	scratch.json, scratch.values = r.out, r.stack
	if err == nil && len(r.out) > maxJSON {
		err = errTooMuchJSON
	}
	return r.out, err
}

func (w Writer) protobufFromJSON(text []byte, from form) ([]byte, error) {
	m, types, err := w.layout(from == formPlainJSON)
	if err != nil {
		return nil, err
	}
	if err := checkJSONLimits(text); err != nil {
		return nil, err
	} else if !utf8.Valid(text) {
		return nil, errOtherJSON
	}
	writer := protobufWriter{types: types, in: jsonReader{text: text}, out: make([]byte, 0, len(text)*2/3)}
	if m.special {
		err = writer.special(m, text)
	} else if writer.object(m) != nil || !writer.in.ended() {
		err = errOtherJSON
	}
	if err != nil {
		return nil, errOtherJSON
	}
	return writer.out, nil
}

// checkJSONLimits lets through all that protobufToJSON writes, where a message in a list takes two levels.
func checkJSONLimits(text []byte) error {
	if bytes.Count(text, []byte{','}) <= maxValues && bytes.Count(text, []byte{'{'})+bytes.Count(text, []byte{'['}) <= 2*maxDepth {
		return nil // Counting is far quicker than the walk.
	}
	values, depth, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			depth++
			if depth > 2*maxDepth {
				return errTooDeep
			}
		case c == '}' || c == ']':
			depth--
		case c == ',':
			values++
			if values > maxValues {
				return errTooManyValues
			}
		}
	}
	return nil
}
