package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// maxValues bounds a message that is converted, since each of its values is built in memory.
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
	if !plain {
		return dynamicpb.NewMessage(w.Message), w.Schema.canonical, nil
	}
	types := w.Schema.plain
	moved, err := types.FindMessageByName(protoreflect.FullName(ordinaryName(string(w.Message.FullName()))))
	if err != nil {
		return nil, nil, err
	}
	return dynamicpb.NewMessage(moved.Descriptor()), types, nil
}

// protobufToJSON refuses unknown fields, which JSON would drop.
func (w Writer) protobufToJSON(body []byte, target form) ([]byte, error) {
	message, types, err := w.NewMessage(target == formPlainJSON)
	if err != nil {
		return nil, err
	}
	scan := protobufScan{types: types, exact: true, opensAny: true}
	if err := scan.message(message.Descriptor(), body, 1); err != nil {
		return nil, err
	} else if scan.values > maxValues {
		return nil, errTooManyValues
	} else if scan.merges && scan.halfAny {
		return nil, errAnyInPieces
	}
	if (proto.UnmarshalOptions{Resolver: types}).Unmarshal(body, message) != nil {
		return nil, errMalformed
	}
	text, err := protojson.MarshalOptions{Resolver: types}.Marshal(message)
	if err != nil {
		return nil, errNoJSONForm
	}
	// The library varies its spaces from build to build.
	compact := bytes.NewBuffer(make([]byte, 0, len(text)))
	if json.Compact(compact, text) != nil {
		return nil, errNoJSONForm
	} else if compact.Len() > maxJSON {
		return nil, errTooMuchJSON
	}
	return compact.Bytes(), nil
}

func (w Writer) protobufFromJSON(text []byte, from form) ([]byte, error) {
	message, types, err := w.NewMessage(from == formPlainJSON)
	if err != nil {
		return nil, err
	}
	if err := checkJSONLimits(text); err != nil {
		return nil, err
	}
	if (protojson.UnmarshalOptions{Resolver: types}).Unmarshal(text, message) != nil {
		return nil, errOtherJSON
	}
	body, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return nil, errOtherJSON
	}
	return body, nil
}

// checkJSONLimits lets through all that protobufToJSON writes, where a message in a list takes two levels.
func checkJSONLimits(text []byte) error {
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
