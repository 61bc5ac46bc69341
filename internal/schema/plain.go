package schema

import (
	"encoding/binary"
	"unicode/utf8"
)

// A check spends most of its time on short strings and on numbers. The loops here pass over those that are plainly
// good without a call for each, and stop at anything else, which they leave to the full check.

// isUTF8 is utf8.Valid, but quicker for a short text in ASCII.
func isUTF8(text []byte) bool {
	var all uint64
	if len(text) < 8 {
		for _, c := range text {
			all |= uint64(c)
		}
	} else {
		all = binary.LittleEndian.Uint64(text[len(text)-8:])
		for rest := text; len(rest) > 8; rest = rest[8:] {
			all |= binary.LittleEndian.Uint64(rest)
		}
	}
	return all&0x8080808080808080 == 0 || utf8.Valid(text)
}

// varintEnd is where the varint at in[at:] ends, or beyond in if it takes more than limit bytes.
func varintEnd(in []byte, at, limit int) int {
	for i := at; i < min(at+limit, len(in)); i++ {
		if in[i] < 0x80 {
			return i + 1
		}
	}
	return len(in) + 1
}

// passPlainFields returns how many of an Avro record's next fields it has passed over.
func (r *avroReader) passPlainFields(fields []*avroType) (passed int) {
	in, at := r.in, r.at
	for ; passed < len(fields) && at < len(in); passed++ {
		t, first, end := fields[passed], in[at], len(in)+1
		switch small := first&0x81 == 0; { // a number from 0 to 63
		case t.kind == avroString && small:
			if stop := at + 1 + int(first>>1); stop <= len(in) && isUTF8(in[at+1:stop]) {
				end = stop
			}
		case t.kind == avroInt:
			end = varintEnd(in, at, 4)
		case t.kind == avroLong:
			end = varintEnd(in, at, 9)
		case t.kind == avroDouble:
			end = at + 8
		case t.kind == avroBoolean && first <= 1, t.kind == avroEnum && small && int(first>>1) < len(t.labels):
			end = at + 1
		case t.kind == avroUnion && small && int(first>>1) < len(t.parts) && t.parts[first>>1].kind == avroNull && r.empties > 0:
			r.empties--
			end = at + 1
		}
		if end > len(in) {
			break
		}
		at = end
	}
	r.at = at
	return passed
}

// A plainKind is what follows a Protobuf tag of one byte, if its field needs no more than a look at its own bytes.
type plainKind uint8

const (
	notPlain plainKind = iota
	plainVarint
	plainFixed64
	plainText
)

// passPlainFields returns the rest of a Protobuf message.
func (s *protobufScan) passPlainFields(m *protoMessage, body []byte) []byte {
	at, passed := 0, 0
	for ; at+1 < len(body) && body[at] < 0x80; passed++ {
		end := len(body) + 1
		switch m.plain[body[at]] {
		case plainText:
			if stop := at + 2 + int(body[at+1]); body[at+1] < 0x80 && stop <= len(body) && isUTF8(body[at+2:stop]) {
				end = stop
			}
		case plainVarint:
			end = varintEnd(body, at+1, 9)
		case plainFixed64:
			end = at + 9
		}
		if end > len(body) {
			break
		}
		at = end
	}
	s.values += passed
	return body[at:]
}
