package schema

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A protobufWriter turns JSON that is within checkJSONLimits into binary, as protojson and a deterministic Marshal would.
// It builds no message, which is what takes the library's time.
type protobufWriter struct {
	types *protoTypes
	in    jsonReader
	out   []byte
}

// items calls item for each one of an object or array.
func (w *protobufWriter) items(start, end byte, item func() error) error {
	if !w.in.take(start) {
		return errOtherJSON
	}
	for count := 0; ; count++ {
		more, err := w.in.more(count, end)
		if !more {
			return err
		}
		if err := item(); err != nil {
			return err
		}
	}
}

// A member is a field of an object, once it has been written.
type member struct {
	extent
	field *protoField
	null  bool
}

// object writes the fields as they come, and then puts them in the library's order if they were not.
func (w *protobufWriter) object(m *protoMessage) error {
	start, members := len(w.out), make([]member, 0, 24)
	err := w.items('{', '}', func() error {
		name, err := w.in.key()
		f := m.named[string(name)]
		if err != nil || f == nil {
			return errOtherJSON
		}
		from, null := len(w.out), !f.takesNull && w.in.word("null")
		if !null {
			err = w.field(f)
		}
		members = append(members, member{extent{from, len(w.out)}, f, null})
		return err
	})
	if err != nil {
		return err
	}
	byPlace := func(a, b member) int { return cmp.Compare(a.field.wirePlace, b.field.wirePlace) }
	if !slices.IsSortedFunc(members, byPlace) {
		slices.SortFunc(members, byPlace)
		w.out = rearrange(w.out, start, members, func(m member) extent { return m.extent })
	}
	if !isOneMessage(m, members) {
		return errOtherJSON
	}
	return nil
}

// isOneMessage reports whether sorted members have no field twice, no two of a oneof, and all that are required.
func isOneMessage(m *protoMessage, members []member) bool {
	required, oneof := 0, 0
	for i, this := range members {
		switch {
		case i > 0 && this.field == members[i-1].field:
			return false
		case this.null:
		case this.field.required:
			required++
		case oneof > 0 && this.field.oneof == oneof:
			return false
		default:
			oneof = this.field.oneof
		}
	}
	return required == len(m.required)
}

func (w *protobufWriter) field(f *protoField) error {
	switch {
	case f.isMap:
		return w.entries(f)
	case f.packed:
		return w.packedList(f)
	case f.isList:
		return w.items('[', ']', func() error { return w.single(f, false) })
	}
	return w.single(f, f.implicit)
}

func (w *protobufWriter) packedList(f *protoField) error {
	from := len(w.out)
	start := w.open(f.number)
	err := w.items('[', ']', func() error {
		v, err := w.scalar(f)
		w.put(v)
		return err
	})
	if len(w.out) == start {
		w.out = w.out[:from]
	} else {
		w.close(start)
	}
	return err
}

// open begins a length-delimited field, with one byte for its length. It returns where the content starts.
func (w *protobufWriter) open(number protowire.Number) (start int) {
	w.out = append(protowire.AppendTag(w.out, number, protowire.BytesType), 0)
	return len(w.out)
}

func (w *protobufWriter) close(start int) {
	length := protowire.AppendVarint(make([]byte, 0, 10), uint64(len(w.out)-start))
	w.out = slices.Replace(w.out, start-1, start, length...)
}

// single writes one value with its tag.
func (w *protobufWriter) single(f *protoField, omitZero bool) error {
	switch f.kind {
	case protoreflect.MessageKind:
		start := w.open(f.number)
		err := w.message(f.message)
		w.close(start)
		return err
	case protoreflect.GroupKind:
		w.out = protowire.AppendTag(w.out, f.number, protowire.StartGroupType)
		err := w.message(f.message)
		w.out = protowire.AppendTag(w.out, f.number, protowire.EndGroupType)
		return err
	}
	v, err := w.scalar(f)
	if !omitZero || v.bits != 0 || len(v.content) > 0 {
		w.out = protowire.AppendTag(w.out, f.number, f.wire)
		w.put(v)
	}
	return err
}

func (w *protobufWriter) message(m *protoMessage) error {
	if !m.special {
		return w.object(m)
	}
	text, err := w.in.raw()
	if err != nil {
		return err
	}
	return w.special(m, text)
}

// special leaves a message with a JSON form of its own to the library.
func (w *protobufWriter) special(m *protoMessage, text []byte) error {
	message := dynamicpb.NewMessage(m.descriptor)
	err := protojson.UnmarshalOptions{Resolver: w.types.resolver}.Unmarshal(text, message)
	if err != nil {
		return err
	}
	body, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	w.out = append(w.out, body...)
	return err
}

// entries writes a map in the order of its keys.
func (w *protobufWriter) entries(f *protoField) error {
	type pair struct {
		extent
		key protoValue
	}
	keyField, start, pairs := f.message.field(1), len(w.out), make([]pair, 0, 8)
	err := w.items('{', '}', func() error {
		key, err := w.mapKey(keyField)
		if err != nil {
			return err
		}
		from := len(w.out)
		content := w.open(f.number)
		w.out = protowire.AppendTag(w.out, keyField.number, keyField.wire)
		w.put(key)
		err = w.single(f.message.field(2), false)
		w.close(content)
		pairs = append(pairs, pair{extent{from, len(w.out)}, key})
		return err
	})
	if err != nil {
		return err
	}
	slices.SortFunc(pairs, func(a, b pair) int { return compareKeys(a.key, b.key) })
	for i := 1; i < len(pairs); i++ {
		if compareKeys(pairs[i-1].key, pairs[i].key) == 0 {
			return errOtherJSON
		}
	}
	w.out = rearrange(w.out, start, pairs, func(p pair) extent { return p.extent })
	return nil
}

func (w *protobufWriter) mapKey(f *protoField) (key protoValue, err error) {
	name, err := w.in.key()
	key.field = f
	switch {
	case err != nil:
	case f.kind == protoreflect.StringKind:
		key.content = bytes.Clone(name)
	case f.kind != protoreflect.BoolKind:
		key.bits, err = parseInteger(f.kind, name)
	case string(name) == "true":
		key.bits = 1
	case string(name) != "false":
		err = errOtherJSON
	}
	return key, err
}

func (w *protobufWriter) put(v protoValue) {
	switch f := v.field; {
	case f.wire == protowire.BytesType:
		w.out = protowire.AppendBytes(w.out, v.content)
	case f.wire == protowire.Fixed32Type:
		w.out = protowire.AppendFixed32(w.out, uint32(v.bits))
	case f.wire == protowire.Fixed64Type:
		w.out = protowire.AppendFixed64(w.out, v.bits)
	case f.kind == protoreflect.Sint32Kind || f.kind == protoreflect.Sint64Kind:
		w.out = protowire.AppendVarint(w.out, protowire.EncodeZigZag(int64(v.bits)))
	default:
		w.out = protowire.AppendVarint(w.out, v.bits)
	}
}

// scalar reads a value, whose content is good until the next is read.
func (w *protobufWriter) scalar(f *protoField) (v protoValue, err error) {
	v.field = f
	switch {
	case f.kind == protoreflect.StringKind:
		v.content, err = w.in.quoted()
	case f.kind == protoreflect.BytesKind:
		v.content, err = w.base64()
	case f.kind == protoreflect.BoolKind && w.in.word("true"):
		v.bits = 1
	case f.kind == protoreflect.BoolKind && w.in.word("false"), f.isNull && w.in.word("null"):
	case f.kind == protoreflect.BoolKind:
		err = errOtherJSON
	case f.kind == protoreflect.EnumKind && w.in.peek() == '"':
		v.bits, err = w.symbol(f.descriptor.Enum())
	default:
		v.bits, err = w.number(f.kind)
	}
	return v, err
}

// base64 takes either alphabet, with or without padding.
func (w *protobufWriter) base64() ([]byte, error) {
	text, err := w.in.quoted()
	if err != nil {
		return nil, err
	}
	padded, bare := base64.StdEncoding, base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		padded, bare = base64.URLEncoding, base64.RawURLEncoding
	}
	if len(text)%4 != 0 {
		return bare.AppendDecode(nil, text)
	}
	return padded.AppendDecode(nil, text)
}

func (w *protobufWriter) symbol(enum protoreflect.EnumDescriptor) (bits uint64, err error) {
	name, err := w.in.quoted()
	symbol := enum.Values().ByName(protoreflect.Name(name))
	if err != nil || symbol == nil {
		return 0, errOtherJSON
	}
	return uint64(symbol.Number()), nil
}

// number reads a number, which may be in quotes.
func (w *protobufWriter) number(kind protoreflect.Kind) (bits uint64, err error) {
	start := w.in.at
	text := w.in.number()
	if text == nil {
		text, err = w.in.quoted()
	}
	if err != nil {
		return 0, err
	}
	switch {
	case numberLen(text) != len(text):
		err = errOtherJSON
	case kind == protoreflect.FloatKind:
		number, unfit := strconv.ParseFloat(string(text), 32)
		bits, err = uint64(math.Float32bits(float32(number))), unfit
	case kind == protoreflect.DoubleKind:
		number, unfit := strconv.ParseFloat(string(text), 64)
		bits, err = math.Float64bits(number), unfit
	default:
		bits, err = parseInteger(kind, text)
	}
	if err != nil {
		return rareNumber(kind, w.in.text[start:w.in.at])
	}
	return bits, nil
}

func parseInteger(kind protoreflect.Kind, text []byte) (bits uint64, err error) {
	size := 32
	switch kind {
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.ParseUint(string(text), 10, 32)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return strconv.ParseUint(string(text), 10, 64)
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		size = 64
	}
	signed, err := strconv.ParseInt(string(text), 10, size)
	return uint64(signed), err
}

// rareNumber has the library read such forms as "NaN", and 1.5e3 for an integer.
func rareNumber(kind protoreflect.Kind, text []byte) (bits uint64, err error) {
	var wrapper proto.Message
	switch kind {
	case protoreflect.FloatKind:
		var float wrapperspb.FloatValue
		err = protojson.Unmarshal(text, &float)
		return uint64(math.Float32bits(float.GetValue())), err
	case protoreflect.DoubleKind:
		var double wrapperspb.DoubleValue
		err = protojson.Unmarshal(text, &double)
		return math.Float64bits(double.GetValue()), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind, protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		wrapper = new(wrapperspb.UInt64Value)
	default:
		wrapper = new(wrapperspb.Int64Value)
	}
	if err := protojson.Unmarshal(text, wrapper); err != nil {
		return 0, err
	}
	integer := wrapper.ProtoReflect()
	return parseInteger(kind, []byte(integer.Get(integer.Descriptor().Fields().Get(0)).String()))
}
