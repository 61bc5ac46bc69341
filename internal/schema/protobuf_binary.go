package schema

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

var (
	errMalformed  = errors.New("it is cut short, or not Protobuf")
	errUnknownAny = errors.New("an Any holds a type that the schema does not import")
)

// A protobufScan checks a body without building it, which for a hostile one would take a hundred times its size.
type protobufScan struct {
	types *dynamicpb.Types
	// exact refuses unknown fields, and opensAny also checks what an Any holds.
	exact, opensAny bool
	values          int
	// merges says that a message came twice where a reader merges them, and halfAny that an Any lacked its type or its
	// value. With both, a reader may pair a type and a value that the scan has not. Only opensAny looks for them.
	merges, halfAny bool
}

func (s *protobufScan) message(message protoreflect.MessageDescriptor, body []byte, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	var missing, singles []protowire.Number
	for i := range message.RequiredNumbers().Len() {
		missing = append(missing, message.RequiredNumbers().Get(i))
	}
	var typeURL, packed []byte
	for len(body) > 0 {
		number, wire, value, size := nextField(body)
		if size < 0 {
			return errMalformed
		}
		body = body[size:]
		field := s.fieldOf(message, number, wire)
		s.values++
		if field == nil {
			if s.exact {
				return fmt.Errorf("%s has no field number %d of that wire type", message.FullName(), number)
			}
			continue
		}
		if err := s.field(field, wire, value, depth); err != nil {
			return inField(string(field.FullName()), err)
		}
		missing = slices.DeleteFunc(missing, func(required protowire.Number) bool { return required == number })
		if s.opensAny && !s.merges && field.Message() != nil && field.Cardinality() != protoreflect.Repeated {
			s.merges, singles = slices.Contains(singles, number), append(singles, number)
		}
		if number == 1 {
			typeURL = value
		} else {
			packed = value
		}
	}
	if len(missing) > 0 {
		return inField(string(message.Fields().ByNumber(missing[0]).FullName()), errMissing)
	}
	if !s.opensAny || message.FullName() != "google.protobuf.Any" {
		return nil
	}
	s.halfAny = s.halfAny || len(typeURL) == 0 || len(packed) == 0
	if len(typeURL) == 0 {
		return nil
	}
	inner, err := s.types.FindMessageByURL(string(typeURL))
	if err != nil {
		return errUnknownAny
	}
	return s.message(inner.Descriptor(), packed, depth+1)
}

// nextField returns the content of a field that is length-delimited or a group. Size is negative after an error.
func nextField(body []byte) (number protowire.Number, wire protowire.Type, content []byte, size int) {
	number, wire, tag := protowire.ConsumeTag(body)
	switch {
	case tag < 0 || number > protowire.MaxValidNumber:
		return 0, 0, nil, -1
	case wire == protowire.BytesType:
		content, size = protowire.ConsumeBytes(body[tag:])
	case wire == protowire.StartGroupType:
		content, size = protowire.ConsumeGroup(number, body[tag:])
	default:
		size = protowire.ConsumeFieldValue(number, wire, body[tag:])
	}
	if size < 0 {
		return 0, 0, nil, size
	}
	return number, wire, content, tag + size
}

// fieldOf returns nil for an unknown field. To every Protobuf reader, one of the wrong wire type is unknown too.
func (s *protobufScan) fieldOf(message protoreflect.MessageDescriptor, number protowire.Number, wire protowire.Type) protoreflect.FieldDescriptor {
	field := message.Fields().ByNumber(number)
	if field == nil && message.ExtensionRanges().Has(number) {
		if extension, err := s.types.FindExtensionByNumber(message.FullName(), number); err == nil {
			field = extension.TypeDescriptor()
		}
	}
	if field == nil || wire != wireOf(field) && (wire != protowire.BytesType || !field.IsList() || field.Message() != nil) {
		return nil
	}
	return field
}

func (s *protobufScan) field(field protoreflect.FieldDescriptor, wire protowire.Type, content []byte, depth int) error {
	switch item := wireOf(field); {
	case field.Message() != nil:
		return s.message(field.Message(), content, depth+1)
	case field.Kind() == protoreflect.StringKind && field.Syntax() == protoreflect.Proto3 && !utf8.Valid(content):
		return errNotUTF8
	case item != wire: // a packed list
		for len(content) > 0 {
			size := protowire.ConsumeFieldValue(field.Number(), item, content)
			if size < 0 {
				return errMalformed
			}
			content = content[size:]
			s.values++
		}
	}
	return nil
}

func wireOf(field protoreflect.FieldDescriptor) protowire.Type {
	switch field.Kind() {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}
