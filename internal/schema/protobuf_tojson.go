package schema

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A protoValue is a field as it comes on the wire, or an item of a packed list.
type protoValue struct {
	field *protoField
	// bits is a number, with a signed one decoded and extended to 64 bits.
	bits    uint64
	content []byte
}

// A protobufReader writes the JSON of a body that has passed an exact scan, as protojson would without its spaces.
// It builds no message, which is what takes the library's time.
type protobufReader struct {
	types *protoTypes
	out   []byte
	// stack has the values of the messages that are being written.
	stack []protoValue
}

// message writes one message. It comes in several pieces if its field was written more than once.
func (r *protobufReader) message(m *protoMessage, pieces []protoValue) error {
	if m.special && !m.isTimestamp {
		return r.special(m, pieces)
	} else if len(pieces) == 0 && len(m.required) > 0 { // a map's entry without a value
		return inField(string(m.required[0].descriptor.FullName()), errMissing)
	}
	base := len(r.stack)
	values := r.push(m, pieces)
	var err error
	if m.isTimestamp {
		err = r.timestamp(lastOf(m.field(1), values).bits, lastOf(m.field(2), values).bits)
	} else {
		err = r.object(values)
	}
	r.stack = r.stack[:base]
	return err
}

// push puts a message's values on the stack, and returns those that count, in the order of their fields.
func (r *protobufReader) push(m *protoMessage, pieces []protoValue) []protoValue {
	stack, base, place, sorted, inOneofs := r.stack, len(r.stack), 0, true, 0
	for _, piece := range pieces {
		for body := piece.content; len(body) > 0; {
			number, wire, bits, content, size := nextField(body)
			body = body[size:]
			f := m.field(number)
			sorted, place = sorted && f.jsonPlace >= place, f.jsonPlace
			inOneofs += min(f.oneof, 1)
			if wire == f.wire {
				stack = append(stack, protoValue{f, decodeNumber(f.kind, bits), content})
				continue
			}
			for len(content) > 0 {
				bits, size = nextNumber(f.wire, content)
				stack, content = append(stack, protoValue{f, decodeNumber(f.kind, bits), nil}), content[size:]
			}
		}
	}
	r.stack = stack
	values := stack[base:]
	if inOneofs > 1 {
		values = withoutReplaced(values, m.descriptor.Oneofs().Len())
	}
	if !sorted {
		slices.SortStableFunc(values, func(a, b protoValue) int { return cmp.Compare(a.field.jsonPlace, b.field.jsonPlace) })
	}
	return values
}

// withoutReplaced drops every value that is followed by another field of its oneof.
func withoutReplaced(values []protoValue, oneofs int) []protoValue {
	type choice struct {
		field  *protoField
		closed bool
	}
	chosen := append(make([]choice, 0, 8), make([]choice, oneofs+1)...)
	for i, v := range slices.Backward(values) {
		if c := &chosen[v.field.oneof]; v.field.oneof > 0 {
			c.field = cmp.Or(c.field, v.field)
			c.closed = c.closed || c.field != v.field
			if c.closed {
				values[i].field = nil
			}
		}
	}
	return slices.DeleteFunc(values, func(v protoValue) bool { return v.field == nil })
}

func decodeNumber(kind protoreflect.Kind, bits uint64) uint64 {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		return uint64(int32(bits))
	case protoreflect.Uint32Kind:
		return uint64(uint32(bits))
	case protoreflect.Sint32Kind:
		return uint64(protowire.DecodeZigZag(bits & math.MaxUint32))
	case protoreflect.Sint64Kind:
		return uint64(protowire.DecodeZigZag(bits))
	case protoreflect.BoolKind:
		return min(bits, 1)
	}
	return bits
}

// cutField splits sorted values after those of a field that they start with.
func cutField(f *protoField, values []protoValue) (own, rest []protoValue) {
	count := 0
	for count < len(values) && values[count].field == f {
		count++
	}
	return values[:count], values[count:]
}

// lastOf returns the value of a field that counts, which is zero if there is none.
func lastOf(f *protoField, values []protoValue) protoValue {
	for _, v := range slices.Backward(values) {
		if v.field == f {
			return v
		}
	}
	return protoValue{field: f}
}

func (r *protobufReader) object(values []protoValue) error {
	r.out = append(r.out, '{')
	for len(values) > 0 {
		f := values[0].field
		var own []protoValue
		own, values = cutField(f, values)
		last := &own[len(own)-1]
		if f.implicit && last.bits == 0 && len(last.content) == 0 {
			continue
		}
		r.out = append(r.out, f.key...)
		var err error
		switch {
		case f.isMap:
			err = r.entries(f.message, own)
		case f.isList:
			err = r.list(own)
		case f.message != nil:
			err = r.message(f.message, own)
		default:
			err = r.scalar(last)
		}
		if err = r.endItem(err); err != nil {
			return err
		}
	}
	r.close('}')
	return nil
}

func (r *protobufReader) endItem(err error) error {
	if len(r.out) > maxJSON {
		return errTooMuchJSON
	}
	r.out = append(r.out, ',')
	return err
}

// close ends an object or array, in place of the comma after its last item.
func (r *protobufReader) close(bracket byte) {
	if last := len(r.out) - 1; r.out[last] == ',' {
		r.out[last] = bracket
	} else {
		r.out = append(r.out, bracket)
	}
}

func (r *protobufReader) list(items []protoValue) error {
	r.out = append(r.out, '[')
	for i := range items {
		if err := r.endItem(r.single(items[i].field, items[i:i+1])); err != nil {
			return err
		}
	}
	r.close(']')
	return nil
}

// single writes a value from as many pieces as it has, which may be none.
func (r *protobufReader) single(f *protoField, pieces []protoValue) error {
	if f.message != nil {
		return r.message(f.message, pieces)
	}
	value := lastOf(f, pieces)
	return r.scalar(&value)
}

// entries writes a map in the order of its keys. Of two entries with one key, the later counts.
func (r *protobufReader) entries(m *protoMessage, entries []protoValue) error {
	type pair struct {
		key    protoValue
		pieces []protoValue
	}
	keyField, valueField, base := m.field(1), m.field(2), len(r.stack)
	pairs := slices.Grow(make([]pair, 0, 8), len(entries))
	for i := range entries {
		keys, pieces := cutField(keyField, r.push(m, entries[i:i+1]))
		pairs = append(pairs, pair{lastOf(keyField, keys), pieces})
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return compareKeys(a.key, b.key) })
	r.out = append(r.out, '{')
	for i, p := range pairs {
		if i+1 < len(pairs) && compareKeys(p.key, pairs[i+1].key) == 0 {
			continue
		}
		start := len(r.out)
		if err := r.scalar(&p.key); err != nil {
			return err
		}
		if r.out[start] != '"' {
			r.out = append(slices.Insert(r.out, start, '"'), '"')
		}
		r.out = append(r.out, ':')
		if err := r.endItem(r.single(valueField, p.pieces)); err != nil {
			return err
		}
	}
	r.close('}')
	r.stack = r.stack[:base]
	return nil
}

func compareKeys(a, b protoValue) int {
	switch a.field.kind {
	case protoreflect.StringKind:
		return bytes.Compare(a.content, b.content)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return cmp.Compare(a.bits, b.bits)
	}
	return cmp.Compare(int64(a.bits), int64(b.bits))
}

func (r *protobufReader) scalar(v *protoValue) error {
	switch f := v.field; f.kind {
	case protoreflect.StringKind:
		if !f.verified && !utf8.Valid(v.content) {
			return errNoJSONForm
		}
		r.out = appendQuoted(r.out, v.content, true)
	case protoreflect.BytesKind:
		r.out = append(base64.StdEncoding.AppendEncode(append(r.out, '"'), v.content), '"')
	case protoreflect.BoolKind:
		r.out = strconv.AppendBool(r.out, v.bits != 0)
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		r.out = append(strconv.AppendInt(append(r.out, '"'), int64(v.bits), 10), '"')
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		r.out = append(strconv.AppendUint(append(r.out, '"'), v.bits, 10), '"')
	case protoreflect.FloatKind:
		r.float(float64(math.Float32frombits(uint32(v.bits))), 32)
	case protoreflect.DoubleKind:
		r.float(math.Float64frombits(v.bits), 64)
	case protoreflect.EnumKind:
		r.enum(f, protoreflect.EnumNumber(v.bits))
	default:
		r.out = strconv.AppendInt(r.out, int64(v.bits), 10)
	}
	return nil
}

func (r *protobufReader) enum(f *protoField, number protoreflect.EnumNumber) {
	switch symbol := f.descriptor.Enum().Values().ByNumber(number); {
	case f.isNull:
		r.out = append(r.out, "null"...)
	case symbol == nil:
		r.out = strconv.AppendInt(r.out, int64(number), 10)
	default:
		r.out = append(append(append(r.out, '"'), symbol.Name()...), '"')
	}
}

func (r *protobufReader) float(number float64, size int) {
	small, large := 1e-6, 1e21
	if size == 32 {
		small, large = float64(float32(small)), float64(float32(large))
	}
	switch abs := math.Abs(number); {
	case math.IsNaN(number) || math.IsInf(number, 0):
		r.out = append(r.out, notFinite(number)...)
	case abs == 0 || abs >= small && abs < large:
		r.out = strconv.AppendFloat(r.out, number, 'f', -1, size)
	default:
		r.out = strconv.AppendFloat(r.out, number, 'e', -1, size)
		if zero := len(r.out) - 2; string(r.out[zero-2:zero+1]) == "e-0" {
			r.out = slices.Delete(r.out, zero, zero+1)
		}
	}
}

// timestamp writes a time of the years 1 to 9999, with 0, 3, 6 or 9 decimals.
func (r *protobufReader) timestamp(seconds, nanos uint64) error {
	const first, last = -62135596800, 253402300799
	if int64(seconds) < first || int64(seconds) > last || nanos >= 1e9 {
		return errNoJSONForm
	}
	r.out = time.Unix(int64(seconds), 0).UTC().AppendFormat(append(r.out, '"'), time.RFC3339)
	if nanos > 0 {
		point := len(r.out) - len("Z")
		r.out = strconv.AppendUint(r.out[:point], 1e9+nanos, 10)
		r.out[point] = '.'
		for ; nanos%1000 == 0; nanos /= 1000 {
			r.out = r.out[:len(r.out)-3]
		}
		r.out = append(r.out, 'Z')
	}
	r.out = append(r.out, '"')
	return nil
}

// special leaves a message with a JSON form of its own to the library.
func (r *protobufReader) special(m *protoMessage, pieces []protoValue) error {
	message := dynamicpb.NewMessage(m.descriptor)
	for _, piece := range pieces {
		if (proto.UnmarshalOptions{Resolver: r.types.resolver, Merge: true}).Unmarshal(piece.content, message) != nil {
			return errMalformed
		}
	}
	text, err := protojson.MarshalOptions{Resolver: r.types.resolver}.Marshal(message)
	compact := bytes.NewBuffer(r.out)
	if err != nil || json.Compact(compact, text) != nil { // The library varies its spaces from build to build.
		return errNoJSONForm
	}
	r.out = compact.Bytes()
	return nil
}
