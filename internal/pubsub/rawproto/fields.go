// Package rawproto reads, writes and sends protobuf as bytes. On the hot paths, generated
// messages would cost a map and several copies for every record.
package rawproto

import "google.golang.org/protobuf/encoding/protowire"

// A Scanner walks the fields of one message without allocating.
type Scanner struct {
	Number protowire.Number
	// Bytes is the value of a length-delimited field, and otherwise empty. It is never nil.
	Bytes  []byte
	Varint uint64

	rest      []byte
	malformed bool
}

// Fields returns a scanner that stands before the first field of message.
func Fields(message []byte) Scanner { return Scanner{rest: message} }

// Next moves to the next field. It reports false at the end, or at a malformed field.
func (s *Scanner) Next() bool {
	if len(s.rest) == 0 {
		return false
	}
	number, kind, n := protowire.ConsumeTag(s.rest)
	if n >= 0 {
		s.rest = s.rest[n:]
		s.Number, s.Bytes, s.Varint = number, s.rest[:0:0], 0
		switch kind {
		case protowire.BytesType:
			s.Bytes, n = protowire.ConsumeBytes(s.rest)
			s.Bytes = s.Bytes[:len(s.Bytes):len(s.Bytes)]
		case protowire.VarintType:
			s.Varint, n = protowire.ConsumeVarint(s.rest)
		default:
			n = protowire.ConsumeFieldValue(number, kind, s.rest)
		}
	}
	if n < 0 {
		s.rest, s.malformed = nil, true
		return false
	}
	s.rest = s.rest[n:]
	return true
}

// Malformed reports whether Next stopped early.
func (s *Scanner) Malformed() bool { return s.malformed }

// AppendBytes appends a length-delimited field.
func AppendBytes(dst []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), value)
}

// AppendVarint appends a varint field.
func AppendVarint(dst []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), value)
}
