package pubsubd

import (
	"context"
	"errors"
	"fmt"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// maxProtobufDepth is what Google's own parsers allow.
const maxProtobufDepth = 100

type protobufDefinition struct {
	message protoreflect.MessageDescriptor
}

// parseProtobuf offers the compiler no other file, so every import fails.
func parseProtobuf(text string) (*protobufDefinition, error) {
	const name = "schema.proto"
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{name: text})}}
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	switch file := files[0]; {
	case file.Syntax() == protoreflect.Editions:
		return nil, errors.New("only proto2 and proto3 are supported")
	case file.Messages().Len() != 1 || file.Enums().Len() > 0:
		return nil, errors.New("there must be exactly one top-level type, a message")
	default:
		return &protobufDefinition{file.Messages().Get(0)}, nil
	}
}

func (d *protobufDefinition) acceptsBinary(data []byte) bool {
	// The library panics on a map's entry whose key comes again with another wire type. The result then stays false.
	defer func() { _ = recover() }()
	return proto.UnmarshalOptions{RecursionLimit: maxProtobufDepth}.Unmarshal(data, dynamicpb.NewMessage(d.message)) == nil
}

func (d *protobufDefinition) acceptsJSON(data []byte) bool {
	return protojson.UnmarshalOptions{RecursionLimit: maxProtobufDepth}.Unmarshal(data, dynamicpb.NewMessage(d.message)) == nil
}

// follows lets optional fields come and go, and nothing else change.
func (d *protobufDefinition) follows(earlier definition) error {
	before, after := earlier.(*protobufDefinition).message, d.message
	if before.FullName() != after.FullName() {
		return fmt.Errorf("message %s was renamed", before.FullName())
	}
	if err := keepsFields(before, after); err != nil {
		return err
	}
	return keepsFields(after, before)
}

// keepsFields checks that each field of from is unchanged in to, or is optional and gone.
// It does the same for the nested types that both have.
func keepsFields(from, to protoreflect.MessageDescriptor) error {
	for i := range from.Fields().Len() {
		field := from.Fields().Get(i)
		switch other := to.Fields().ByNumber(field.Number()); {
		case other == nil && (field.Cardinality() != protoreflect.Optional || to.Fields().ByName(field.Name()) != nil):
			return fmt.Errorf("field %s was renumbered, or is not optional and was added or removed", field.FullName())
		case other != nil && declaration(field) != declaration(other):
			return fmt.Errorf("field %s was edited", field.FullName())
		}
	}
	for i := range from.Messages().Len() {
		nested := from.Messages().Get(i)
		if other := to.Messages().ByName(nested.Name()); other != nil {
			if err := keepsFields(nested, other); err != nil {
				return err
			}
		}
	}
	return nil
}

// declaration describes all that a revision may not change about a field. That includes an enum's values,
// because the real service is reported to refuse a new one.
func declaration(field protoreflect.FieldDescriptor) string {
	text := fmt.Sprintln(field.Cardinality(), field.Kind(), field.Name(), field.JSONName(), field.HasPresence())
	if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		text += fmt.Sprintln(oneof.Name())
	}
	if message := field.Message(); message != nil {
		text += fmt.Sprintln(message.FullName())
	}
	if enum := field.Enum(); enum != nil {
		values := map[protoreflect.Name]protoreflect.EnumNumber{}
		for i := range enum.Values().Len() {
			values[enum.Values().Get(i).Name()] = enum.Values().Get(i).Number()
		}
		text += fmt.Sprintln(enum.FullName(), values)
	}
	return text
}
