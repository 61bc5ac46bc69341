package schema_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

// libraryRounds is how many values each schema is tried with, in each form.
const libraryRounds = 1500

// everyKind declares a field of each scalar type, with descending numbers so that JSON and binary differ in their order.
func everyKind(label, name string, number int) (fields string) {
	for i, kind := range strings.Fields("double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string bytes E") {
		fields += fmt.Sprintf("%s %s %s_%s = %d;\n", label, kind, name, strings.ToLower(kind), number-i)
	}
	return fields
}

const everyMap = `map<string, string> texts = 101; map<int32, M> children = 102; map<bool, E> flags = 103; map<uint64, bytes> blobs = 104;
	map<sint64, double> rates = 105; map<fixed32, float> ratios = 106; map<sfixed32, bool> truths = 107;
	oneof one { string text = 3; M child = 1; sint32 n = 200; } oneof other { bool on = 2; E e = 4; }`

var librarySchemas = map[string]string{
	"proto3": `syntax = "proto3"; package p; message M {` + everyKind("", "a", 20) + everyKind("repeated", "many", 40) + everyKind("optional", "maybe", 60) + everyMap + `
		M next = 70 [json_name = "n\"ext"]; repeated M parts = 100000; repeated int32 loose = 71 [packed = false]; }
		enum E { option allow_alias = true; ZERO = 0; ONE = 1; UNO = 1; MINUS = -1; }`,
	"proto2": `syntax = "proto2"; package p; message M {` + everyKind("optional", "a", 20) + everyKind("repeated", "many", 40) + everyMap + `
		optional group Single = 70 { optional M m = 1; } repeated group Row = 71 { optional int32 n = 1 [default = 7]; }
		optional R r = 72; map<string, R> rs = 73; repeated sint64 tight = 74 [packed = true]; extensions 80 to 90; }
		message R { required int32 n = 1; extend M { optional M inner = 80; } } enum E { ZERO = 0; ONE = 1; }
		extend M { optional int32 zed = 81; repeated string ay = 82; }`,
	"editions": `edition = "2023"; package p; message M {` + everyKind("", "a", 20) + everyKind("repeated", "many", 40) + everyMap + `
		int32 bare = 70 [features.field_presence = IMPLICIT]; M m = 71 [features.message_encoding = DELIMITED];
		string raw = 72 [features.utf8_validation = NONE]; } enum E { ZERO = 0; ONE = 1; }`,
	"well-known": `syntax = "proto3"; package p; import "google/protobuf/any.proto"; import "google/protobuf/timestamp.proto";
		import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto"; import "google/protobuf/wrappers.proto";
		import "google/protobuf/empty.proto"; import "google/protobuf/field_mask.proto";
		message M { google.protobuf.Timestamp at = 1; repeated google.protobuf.Timestamp ats = 2; google.protobuf.Any any = 3;
		google.protobuf.Duration took = 4; google.protobuf.Struct struct = 5; google.protobuf.Value value = 6; repeated google.protobuf.Value values = 7;
		map<string, google.protobuf.Value> named = 8; optional google.protobuf.NullValue nothing = 9; repeated google.protobuf.NullValue nothings = 10;
		google.protobuf.Int64Value count = 11; map<int32, google.protobuf.StringValue> labels = 12; google.protobuf.Empty empty = 13;
		google.protobuf.FieldMask mask = 14; map<string, google.protobuf.Timestamp> times = 15; }`,
}

// dice make values that no serializer would: with fields in any order, repeated, replaced and out of range.
type dice struct{ *rand.Rand }

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

func (d dice) message(m protoreflect.MessageDescriptor, depth int) (body []byte) {
	if m.Name() == "Any" {
		name := pick(d, "p.M", "google.protobuf.Timestamp", "google.protobuf.Empty")
		return []byte(field(1, "t/"+name) + field(2, pick(d, "", "\x08\x05", field(1, "\x08\x05"))))
	}
	var fields []protoreflect.FieldDescriptor
	for i := range m.Fields().Len() {
		fields = append(fields, m.Fields().Get(i))
	}
	if file := m.ParentFile(); m.ExtensionRanges().Len() > 0 {
		fields = append(fields, file.Extensions().Get(0), file.Extensions().Get(1), file.Messages().Get(1).Extensions().Get(0))
	}
	// A few neighbours are drawn from again and again, so that fields and oneofs meet.
	near := d.IntN(len(fields) + 1)
	for range min(len(fields)*3, d.IntN(max(1, 9-2*depth))) {
		body = d.field(body, fields[(near+d.IntN(pick(d, 3, 6, len(fields))))%len(fields)], depth)
	}
	return body
}

func (d dice) field(body []byte, f protoreflect.FieldDescriptor, depth int) []byte {
	switch f.Kind() {
	case protoreflect.MessageKind:
		return append(body, field(f.Number(), string(d.message(f.Message(), depth+1)))...)
	case protoreflect.GroupKind:
		body = append(protowire.AppendTag(body, f.Number(), protowire.StartGroupType), d.message(f.Message(), depth+1)...)
		return protowire.AppendTag(body, f.Number(), protowire.EndGroupType)
	case protoreflect.StringKind, protoreflect.BytesKind:
		text := pick(d, "", "a", "b", "snake_case", "é😀\u2028\ufffd\x7f", "\"\\/\b\f\n\r\t\x00\x1f", "a long text with a \" and a \n late in it", strings.Repeat("~?>", 50))
		if d.IntN(30) == 0 {
			text += "\xff"
		}
		return append(body, field(f.Number(), text)...)
	}
	wire, content := d.number(f.Kind())
	if !f.IsList() || d.IntN(2) == 0 {
		return append(protowire.AppendTag(body, f.Number(), wire), content...)
	}
	_, second := d.number(f.Kind())
	return append(body, field(f.Number(), pick(d, "", string(content), string(content)+string(second)))...)
}

func (d dice) number(kind protoreflect.Kind) (protowire.Type, []byte) {
	bits := pick(d, 0, 1, 2, 5e6, 123e3, 1e9, 1<<31, 1<<32, 1<<63, math.MaxUint64, 253402300799, 253402300800, d.Uint64N(1e9), d.Uint64())
	float := pick(d, 0, math.Copysign(0, -1), 0.1, 1e-6, 9e-7, 1e-10, 1e21, 9e20, math.NaN(), math.Inf(1), math.Inf(-1), d.NormFloat64(), math.Float64frombits(d.Uint64()))
	switch kind {
	case protoreflect.FloatKind:
		return protowire.Fixed32Type, protowire.AppendFixed32(nil, math.Float32bits(float32(float)))
	case protoreflect.DoubleKind:
		return protowire.Fixed64Type, protowire.AppendFixed64(nil, math.Float64bits(float))
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type, protowire.AppendFixed32(nil, uint32(bits))
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type, protowire.AppendFixed64(nil, bits)
	}
	return protowire.VarintType, protowire.AppendVarint(nil, bits)
}

// corrupt changes, drops or adds a byte, or cuts the value short.
func (d dice) corrupt(value []byte) []byte {
	if len(value) == 0 {
		return value
	}
	at, c := d.IntN(len(value)), pick(d, byte(d.Uint32()), pick(d, []byte("\"\\{}[],:-.e0 \x00")...))
	return slices.Concat(value[:at], pick(d, nil, value[at+1:], slices.Concat([]byte{c}, value[at+1:]), slices.Concat([]byte{c}, value[at:])))
}

var jsonToken = regexp.MustCompile(`"(\\.|[^"\\])*"|[\w.+-]+`)

// reword puts another token in the place of one, or the members of two values in one object.
func (d dice) reword(text, earlier []byte) []byte {
	tokens := jsonToken.FindAllIndex(text, -1)
	if len(tokens) == 0 || d.IntN(4) == 0 {
		return slices.Concat(bytes.TrimSuffix(text, []byte("}")), []byte(" ,\n"), bytes.TrimPrefix(earlier, []byte("{")))
	}
	at, other := pick(d, tokens...), pick(d, tokens...)
	return slices.Concat(text[:at[0]], []byte(pick(d, string(text[other[0]:other[1]]), "null", "null", pick(d, strings.Fields(
		`true false 0 -0 1 01 -1 1.0 1.5 15e-1 1.5e3 1e39 1e999 2147483648 4294967296 9223372036854775808 18446744073709551616 [] {} [null] `+
			`"" "1" "+1" "01" "-0" "1e2" "0x1" "1_0" "1.5" "NaN" "nan" "Inf" "-Infinity" "true" "UNO" "_-8" "+/8" "+/8=" "QR==" "\u0031" "\ud83d\ude00" "\ud83d" `+
			`"a_int32" "many_bool" "single" "Single" "[p.zed]" "text" "n" "child" "@type"`)...))), text[at[1]:])
}

func libraryJSON(w schema.Writer, plain bool, body []byte) ([]byte, error) {
	message, types, err := w.NewMessage(plain)
	if err != nil {
		return nil, err
	}
	if err := (proto.UnmarshalOptions{Resolver: types}).Unmarshal(body, message); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{Resolver: types}.Marshal(message)
	if err != nil {
		return nil, err
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, text)
	return compact.Bytes(), err
}

func libraryBinary(w schema.Writer, plain bool, text []byte) ([]byte, error) {
	message, types, err := w.NewMessage(plain)
	if err != nil {
		return nil, err
	}
	if err := (protojson.UnmarshalOptions{Resolver: types}).Unmarshal(text, message); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}

// stricter matches what is refused on purpose, though the library takes it: JSON would lose it, or it cannot be checked piece by piece.
var stricter = regexp.MustCompile("has no field number|in pieces|does not import|a value is missing, in field p.R.n")

func TestProtobufIsConvertedAsTheLibraryDoesIt(t *testing.T) {
	registry := registrytest.New(t)
	for name, text := range librarySchemas {
		version := registry.Protobuf(subject, text)
		for _, plain := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, bind %t", name, plain), func(t *testing.T) {
				f, d := newFerry(t, registry, fmt.Sprintf("encoding: json, bind: %t", plain)), dice{rand.New(rand.NewPCG(1, uint64(len(text))))}
				empty, err := f.unframe(registrytest.Framed(version, nil))
				rig.Must(t, err)
				var (
					scratch       schema.Scratch
					earlier       []byte
					read, written int
				)
				for range libraryRounds {
					body := d.message(empty.Writer.Message, 0)
					body = pick(d, body, body, d.corrupt(body))
					got, err := f.TryUnframe(&kgo.Record{Value: registrytest.Framed(version, body)}, &scratch)
					if err != nil && stricter.MatchString(err.Error()) {
						continue
					}
					want, refusal := libraryJSON(empty.Writer, plain, body)
					if err != nil && (refusal != nil || bytes.Count(body, []byte("t/")) > 1) {
						continue // The scan also opens an Any that a later one replaces.
					} else if err != nil || refusal != nil || !bytes.Equal(got.Data, want) {
						t.Fatalf("%x\n got %s, %v\nwant %s, %v", body, got.Data, err, want, refusal)
					}
					read++
					for _, text := range [][]byte{want, d.corrupt(want), d.reword(want, earlier), d.reword(want, earlier)} {
						back, err := f.back(&kgo.Record{Value: []byte{}}, text, empty.Note)
						body, refusal := libraryBinary(empty.Writer, plain, text)
						if err != nil && (refusal != nil || !json.Valid(text)) {
							continue
						} else if err != nil || refusal != nil || !bytes.Equal(back.Value, registrytest.Framed(version, body)) {
							t.Fatalf("%s\n got %x, %v\nwant %x, %v", text, back.Value, err, registrytest.Framed(version, body), refusal)
						}
						written++
					}
					earlier = want
				}
				if read < libraryRounds/4 || read == libraryRounds || written <= read || written == 4*read {
					t.Errorf("%d values became JSON and %d texts binary, which leaves either the good or the bad ones untried", read, written)
				}
			})
		}
	}
}

func TestProtobufIsCheckedAsTheLibraryDoesIt(t *testing.T) {
	registry := registrytest.New(t)
	version := registry.Protobuf(subject, `syntax = "proto3"; message M {`+everyKind("", "a", 16)+`M m = 17; } enum E { ZERO = 0; }`)
	f, d, passed := newFerry(t, registry, "encoding: binary"), dice{rand.New(rand.NewPCG(1, 2))}, 0
	empty, err := f.unframe(registrytest.Framed(version, nil))
	rig.Must(t, err)
	message, _, err := empty.Writer.NewMessage(false)
	rig.Must(t, err)
	for range 5 * libraryRounds {
		body := d.corrupt(d.message(empty.Writer.Message, 0))
		_, err := f.unframe(registrytest.Framed(version, body))
		if refusal := proto.Unmarshal(body, message); (err == nil) != (refusal == nil) {
			t.Fatalf("%x: got %v, want %v", body, err, refusal)
		} else if err == nil {
			passed++
		}
	}
	if passed < libraryRounds/2 || passed > 4*libraryRounds {
		t.Errorf("%d corrupted values passed", passed)
	}
}

// The check takes short cuts, and the conversion reads every value.
func TestAvroIsCheckedAsItIsConverted(t *testing.T) {
	registry := registrytest.New(t)
	version := registry.Avro(subject, everyAvro)
	checker, converter := newFerry(t, registry, "encoding: binary"), newFerry(t, registry, "encoding: json")
	d, passed := dice{rand.New(rand.NewPCG(1, 2))}, 0
	for range 5 * libraryRounds {
		value := registrytest.Framed(version, d.corrupt(d.avro()))
		_, got := checker.unframe(value)
		if _, want := converter.unframe(value); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("%x: got %v, want %v", value, got, want)
		} else if got == nil {
			passed++
		}
	}
	if passed < libraryRounds/4 || passed > 4*libraryRounds {
		t.Errorf("%d corrupted values passed", passed)
	}
}

const everyAvro = `{"type":"record","name":"n.R","fields":[{"name":"s","type":"string"},{"name":"i","type":"int"},{"name":"l","type":"long"},
	{"name":"b","type":"boolean"},{"name":"e","type":{"type":"enum","name":"E","symbols":["A","B"]}},{"name":"u","type":["null","bytes","E"]},
	{"name":"m","type":{"type":"map","values":"float"}},{"name":"d","type":"double"},{"name":"t","type":"string"}]}`

func (d dice) avro() []byte {
	words := func() string { return text(pick(d, "", "short", "nine char", "é\n\"", strings.Repeat("long ", 20))) }
	return []byte(words() + long(pick[int64](d, 0, -1, 1<<27, math.MinInt32)) + long(pick[int64](d, 5, 1<<61, math.MaxInt64)) + pick(d, "\x00", "\x01") + long(1) +
		pick(d, long(0), long(1)+words(), long(2)+long(0)) + pick(d, "", long(1)+words()+"abcd") + long(0) + double(d.NormFloat64()) + words())
}

func TestAvroJSONIsRefusedWhereTheStandardLibraryRefusesIt(t *testing.T) {
	registry := registrytest.New(t)
	registry.Avro(subject, `{"type":"map","values":{"type":"array","items":["null","boolean","double","string"]}}`)
	f, d, passed := newFerry(t, registry, "encoding: json"), dice{rand.New(rand.NewPCG(1, 2))}, 0
	const good = `{"a":[null,{"boolean":true},{"double":-10.5e+3}], "\u00e9\n" : [ {"string":"a long \"text\" \ud83d\ude00\/"} ],"c":[]}`
	first, err := f.born(good, nil)
	rig.Must(t, err)
	unframed, err := f.unframe(first.Value)
	rig.Must(t, err)
	for range libraryRounds {
		text := d.corrupt([]byte(good))
		back, err := f.back(&kgo.Record{Value: []byte{}}, text, unframed.Note)
		if err != nil {
			continue
		}
		passed++
		again, err := f.unframe(back.Value)
		rig.Must(t, err)
		var got, want any
		if json.Unmarshal(text, &want) != nil || json.Unmarshal(again.Data, &got) != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("%s came back as %s", text, again.Data)
		}
	}
	if passed == 0 || passed > libraryRounds/2 {
		t.Errorf("%d corrupted texts passed", passed)
	}
}
