package schema

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	errMalformed  = errors.New("it is cut short, or not Protobuf")
	errUnknownAny = errors.New("an Any holds a type that the schema does not import")
)

// A protobufScan checks a body without building it, which for a hostile one would take a hundred times its size.
type protobufScan struct {
	types *protoTypes
	// exact refuses unknown fields. forJSON also checks what an Any holds, and the strings that an edition wants verified.
	exact, forJSON bool
	values         int
	// merges says that a message came twice where a reader merges them, and halfAny that an Any lacked its type or its
	// value. With both, a reader may pair a type and a value that the scan has not. Only forJSON looks for them.
	merges, halfAny bool
}

func (s *protobufScan) message(m *protoMessage, body []byte, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	var missing []*protoField
	if len(m.required) > 0 {
		missing = slices.Clone(m.required)
	}
	singles := make([]*protoField, 0, 4)
	for rest := s.passPlainFields(m, body); len(rest) > 0; rest = s.passPlainFields(m, rest) {
		number, wire, _, content, size := nextField(rest)
		if size < 0 {
			return errMalformed
		}
		rest = rest[size:]
		s.values++
		var err error
		f := m.field(number)
		switch {
		case f == nil || wire != f.wire && (wire != protowire.BytesType || !f.isList || f.message != nil):
			// To every Protobuf reader, a field of the wrong wire type is unknown too.
			if s.exact {
				return fmt.Errorf("%s has no field number %d of that wire type", m.descriptor.FullName(), number)
			}
			continue
		case f.proto3 || f.verified && s.forJSON:
			if !isUTF8(content) {
				err = errNotUTF8
			}
		case f.message != nil:
			err = s.message(f.message, content, depth+1)
			if s.forJSON && !s.merges && !f.isList && !f.isMap {
				s.merges, singles = slices.Contains(singles, f), append(singles, f)
			}
		case wire != f.wire:
			err = s.packedList(f, content)
		}
		if err != nil {
			return inField(string(f.descriptor.FullName()), err)
		}
		if f.required {
			missing = slices.DeleteFunc(missing, func(other *protoField) bool { return other == f })
		}
	}
	if len(missing) > 0 {
		return inField(string(missing[0].descriptor.FullName()), errMissing)
	} else if s.forJSON && m.isAny {
		return s.openAny(body, depth)
	}
	return nil
}

func (s *protobufScan) packedList(f *protoField, content []byte) error {
	for len(content) > 0 {
		_, size := nextNumber(f.wire, content)
		if size < 0 {
			return errMalformed
		}
		content = content[size:]
		s.values++
	}
	return nil
}

// openAny checks the message in an Any whose own fields have passed.
func (s *protobufScan) openAny(body []byte, depth int) error {
	var typeURL, packed []byte
	for len(body) > 0 {
		number, _, _, content, size := nextField(body)
		if number == 1 {
			typeURL = content
		} else {
			packed = content
		}
		body = body[size:]
	}
	s.halfAny = s.halfAny || len(typeURL) == 0 || len(packed) == 0
	if len(typeURL) == 0 {
		return nil
	}
	inner := s.types.messages[protoreflect.FullName(typeURL[bytes.LastIndexByte(typeURL, '/')+1:])]
	if inner == nil {
		return errUnknownAny
	}
	return s.message(inner, packed, depth+1)
}

// nextField returns a number's bits, or the content of a field that is length-delimited or a group. Size is negative after an error.
func nextField(body []byte) (number protowire.Number, wire protowire.Type, bits uint64, content []byte, size int) {
	// Most tags, and most lengths and varints, take one byte.
	if len(body) >= 2 && body[0] >= 1<<3 && body[0]|body[1] < 0x80 {
		number, wire = protowire.Number(body[0]>>3), protowire.Type(body[0]&7)
		if end := 2 + int(body[1]); wire == protowire.BytesType && end <= len(body) {
			return number, wire, 0, body[2:end], end
		} else if wire == protowire.VarintType {
			return number, wire, uint64(body[1]), nil, 2
		}
	}
	number, wire, tag := protowire.ConsumeTag(body)
	switch {
	case tag < 0 || number > protowire.MaxValidNumber:
		size = -1
	case wire == protowire.BytesType:
		content, size = protowire.ConsumeBytes(body[tag:])
	case wire == protowire.StartGroupType:
		content, size = protowire.ConsumeGroup(number, body[tag:])
	default:
		bits, size = nextNumber(wire, body[tag:])
	}
	if size < 0 {
		return 0, 0, 0, nil, size
	}
	return number, wire, bits, content, tag + size
}

func nextNumber(wire protowire.Type, from []byte) (bits uint64, size int) {
	switch wire {
	case protowire.VarintType:
		return protowire.ConsumeVarint(from)
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(from)
	case protowire.Fixed32Type:
		half, size := protowire.ConsumeFixed32(from)
		return uint64(half), size
	}
	return 0, -1
}
