package revision

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const proto3 = `syntax = "proto3"; package shop; `

var imports = map[string]string{
	"a.proto":   `syntax = "proto3"; package a.b_c; message Money { int64 units = 1; enum Sign { NONE = 0; MINUS = 1; } } enum State { NONE = 0; OPEN = 1; }`,
	"b.proto":   `syntax = "proto3"; package a_b.c; message Money { string text = 1; Money change = 2; } enum State { option allow_alias = true; NONE = 0; SHUT = 1; OFF = 1; }`,
	"old.proto": `package old; message Tag { required string name = 1 [default = "a\"%\né"]; optional Kind kind = 2 [default = B]; repeated int32 n = 3; optional bytes raw = 4 [default = "\xff"]; enum Kind { A = 1; B = 2; } }`,
}

func fileOf(t *testing.T, text string) protoreflect.FileDescriptor {
	t.Helper()
	sources := map[string]string{"main.proto": text}
	for name, source := range imports {
		sources[name] = source
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(sources)})}
	files, err := compiler.Compile(t.Context(), "main.proto")
	rig.Must(t, err)
	return files[0]
}

// writerOf takes the fields of an Avro record if they are JSON, and else those of a Protobuf message.
func writerOf(t *testing.T, fields string) Writer {
	t.Helper()
	if strings.HasPrefix(fields, "{") {
		schema, err := avro.Parse(`{"type":"record","name":"Order","namespace":"shop","fields":[` + fields + `]}`)
		rig.Must(t, err)
		return Writer{Avro: schema}
	}
	return Writer{Message: fileOf(t, proto3+`import "a.proto"; import "b.proto"; message Order {`+fields+`}`).Messages().Get(0)}
}

func defined(t *testing.T, w Writer) *Revision {
	t.Helper()
	made, obstacle := define(w)
	if obstacle != nil {
		t.Fatalf("%+v", obstacle)
	}
	return made
}

func TestANestedDefinitionReadsWhatTheOriginalWrote(t *testing.T) {
	const imported = proto3 + `import "a.proto"; import "b.proto"; import "old.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";`
	for name, c := range map[string]struct{ file, value string }{
		"clashing names": {
			`message Order { a.b_c.Money x = 1; a_b.c.Money y = 2; Money z = 3; a.b_c.State s = 4; a_b.c.State u = 5; a.b_c.Money.Sign sign = 6;
				message Money { bool own = 1; } int32 Imported_ = 7; int32 shop = 8; }`,
			`x {units: 1} y {text: "t" change {text: "c"}} z {own: true} s: OPEN u: SHUT sign: MINUS Imported_: 1`},
		"every kind of field": {
			`message Order { optional int32 zero = 1; oneof pay { string card = 2; Line line = 3; } map<string, Line> lines = 4; map<int32, a.b_c.State> states = 5;
				repeated sint64 loose = 6 [packed = false]; repeated fixed32 tight = 7; string order_id = 8 [json_name = "ID"]; } message Line { Order parent = 1; }`,
			`zero: 0 line {parent {card: ""}} lines {key: "k" value {}} states {key: 1 value: OPEN} loose: [-1, 2] tight: [3, 4] order_id: "o"`},
		"proto2 inside proto3": {`message Order { old.Tag tag = 1; repeated int32 n = 2; a.b_c.Money m = 3; }`, `tag {name: "n" kind: A n: [1, 2]} n: [1, 2] m {units: 1}`},
		"well-known types": {
			`message Order { google.protobuf.Timestamp at = 1; google.protobuf.Struct more = 2; }`,
			`at {seconds: 5} more {fields {key: "k" value {list_value {values {null_value: NULL_VALUE}}}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			writer := Writer{Message: fileOf(t, imported+c.file).Messages().Get(0)}
			made := defined(t, writer)
			if file := made.Message.ParentFile(); file.Imports().Len() > 0 || file.Messages().Len() != 1 || file.Enums().Len() > 0 {
				t.Fatalf("not one self-contained type:\n%s", made.Definition)
			}
			if !made.Covers(writer, pubsubpb.Encoding_JSON) {
				t.Errorf("does not cover its own writer:\n%s", made.Definition)
			}
			original, copied := dynamicpb.NewMessage(writer.Message), dynamicpb.NewMessage(made.Message)
			rig.Must(t, prototext.Unmarshal([]byte(c.value), original))
			stable := proto.MarshalOptions{Deterministic: true}
			written, err := stable.Marshal(original)
			rig.Must(t, err)
			rig.Must(t, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(written, copied))
			if again, err := stable.Marshal(copied); err != nil || string(again) != string(written) {
				t.Errorf("wrote %x (%v), want %x, with\n%s", again, err, written, made.Definition)
			}
			asJSON := History{Versions: []Version{{Writer: writer}}, Encoding: pubsubpb.Encoding_JSON}
			if asJSON.SpecialInJSON() == "" && protojson.Format(copied) != protojson.Format(original) {
				t.Errorf("JSON is %s, want %s", protojson.Format(copied), protojson.Format(original))
			}
		})
	}
}

func TestAvroReferencesAreInlined(t *testing.T) {
	var cache avro.SchemaCache
	_, err := cache.Parse(`{"type":"record","name":"Address","namespace":"geo","fields":[{"name":"city","type":"string"}]}`)
	rig.Must(t, err)
	order, err := cache.Parse(`{"type":"record","name":"Order","fields":[{"name":"to","type":"geo.Address"},{"name":"from","type":["null","geo.Address"]}]}`)
	rig.Must(t, err)
	if made := defined(t, Writer{Avro: order}); !strings.Contains(made.Definition, "city") || !made.Covers(Writer{Avro: order}, pubsubpb.Encoding_JSON) {
		t.Error(made.Definition)
	}
}

func TestCovers(t *testing.T) {
	field := func(kind string) string { return `{"name":"a","type":` + kind + `}` }
	enum := func(name, symbols string) string {
		return `{"type":"enum","name":"` + name + `","symbols":[` + symbols + `]}`
	}
	const both, binary, neither = "true true", "true false", "false false"
	for _, c := range []struct{ revision, writer, want string }{
		{`{ "type": {"type": "int"}, "doc": "x", "name": "a" }`, field(`"int"`), both},
		{field(`["null","Order"]`), field(`["null","shop.Order"]`), both},
		{field(`"int"`), `{"name":"b","type":"int"}`, neither},
		{field(`"int"`) + `,{"name":"b","type":"null","default":null}`, field(`"int"`), neither},
		{field(`"string"`), field(`"bytes"`), neither},
		{field(`["null","int"]`), field(`["int","null"]`), neither},
		{field(`"long"`), field(`{"type":"long","logicalType":"timestamp-millis"}`), both},
		{field(`{"type":"long","logicalType":"timestamp-micros"}`), field(`{"type":"long","logicalType":"timestamp-millis"}`), neither},
		{field(`{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`), field(`{"type":"bytes","logicalType":"decimal","precision":9,"scale":3}`), neither},
		{field(enum("E", `"A","B"`)), field(enum("F", `"A"`)), both},
		{field(enum("E", `"B","A"`)), field(enum("E", `"A","B"`)), neither},
		{field(`["null",` + enum("E", `"A"`) + `]`), field(`["null",` + enum("F", `"A"`) + `]`), binary},
		{field(`"int"`), `int32 a = 1;`, neither},

		{`message Cash { int64 units = 1; } string more = 2; Cash a = 1;`, `a.b_c.Money a = 1;`, both},
		{`message Cash { string units = 1; } Cash a = 1;`, `a.b_c.Money a = 1;`, neither},
		{`int32 a = 1;`, `int32 a = 1; int32 b = 2;`, neither},
		{`int32 a = 1;`, `sint32 a = 1;`, neither},
		{`int32 a = 1;`, `repeated int32 a = 1;`, neither},
		{`int32 a = 1; int32 b = 2;`, `int32 b = 1; int32 a = 2;`, neither},
		{`int32 a = 1;`, `int32 a = 1 [json_name = "A"];`, binary},
		{`oneof o { int32 a = 1; int32 b = 2; }`, `int32 a = 1; int32 b = 2;`, neither},
		{`enum E { NONE = 0; } E a = 1;`, `a.b_c.State a = 1;`, neither},
	} {
		made, writer := defined(t, writerOf(t, c.revision)), writerOf(t, c.writer)
		if got := fmt.Sprint(made.Covers(writer, pubsubpb.Encoding_BINARY), made.Covers(writer, pubsubpb.Encoding_JSON)); got != c.want {
			t.Errorf("%s for %s: in binary and JSON %s, want %s", c.revision, c.writer, got, c.want)
		}
	}
}

func TestSteps(t *testing.T) {
	const id, note = `{"name":"id","type":"int"}`, `,{"name":"note","type":"string","default":""}`
	var many, growing []string
	for i := range 23 {
		many = append(many, fmt.Sprintf("int32 f%d = %d;", i, i+1))
		growing = append(growing, strings.Join(many, " "))
	}
	for name, c := range map[string]struct {
		existing, versions []string
		steps, says        string
	}{
		"in order":          {nil, []string{id, id + note}, "[1 2]", ""},
		"only what is new":  {[]string{id}, []string{id, id + note}, "[2]", ""},
		"only a comment":    {nil, []string{id, `{"name":"id","type":"int","doc":"x"}`}, "[1]", ""},
		"one way only":      {nil, []string{id, `{"name":"id","type":"long"}`, `{"name":"id","type":"long"}` + note}, "[1]", "one way only.*schema.first_version: 2, if no record"},
		"after a revision":  {[]string{id}, []string{id, `{"name":"id","type":"long"}`}, "[]", "cannot follow revision r.*a new Pub/Sub topic"},
		"a change of type":  {nil, []string{id, "int32 id = 1;"}, "[1]", "between Avro and Protobuf.*first_version: 2,"},
		"too many":          {nil, many, fmt.Sprint([]int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20}), "revision 21.*first_version: 4,"},
		"ever more fields":  {nil, growing, fmt.Sprint([]int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20}), "first_version: 23, whose"},
		"full":              {many[:20], many[:21], "[]", "revision 21.*delete-revision"},
		"too large":         {nil, []string{`{"name":"id","type":"int","doc":"` + strings.Repeat("x", 300_000) + `"}`}, "[]", "allows 300000.*schema.bind: false"},
		"a later import":    {nil, []string{"a_b.c.Money x = 1;", "a_b.c.Money x = 1; a.b_c.Money y = 2;"}, "[1 2]", ""},
		"a new enum value":  {nil, []string{"enum E { A = 0; } E e = 1;", "enum E { A = 0; B = 1; } E e = 1;"}, "[1]", "enum E gained B.*first_version: 2,"},
		"a repeated field":  {nil, []string{"", "repeated int32 a = 1;"}, "[1]", "repeated field Order.a was added.*first_version: 2, whose revisions carry the older"},
		"carried all along": {nil, []string{"int32 a = 1; repeated int32 b = 2;", "int32 a = 1;"}, "[1]", ""},
		"not out of turn":   {[]string{"int32 a = 1; int32 b = 2;"}, []string{"int32 a = 1;", "int32 a = 1; int32 b = 2;"}, "[]", ""},
	} {
		history := History{Encoding: pubsubpb.Encoding_BINARY}
		for i, fields := range c.versions {
			history.Versions = append(history.Versions, Version{Subject: "s", Number: i + 1, Writer: writerOf(t, fields)})
		}
		var existing []*Revision
		for _, fields := range c.existing {
			existing = append(existing, defined(t, writerOf(t, fields)))
			existing[len(existing)-1].ID = "r"
		}
		steps, obstacle := history.Steps(existing)
		var numbers []int
		for _, step := range steps {
			numbers = append(numbers, step.Version.Number)
		}
		if fmt.Sprint(numbers) != c.steps || (obstacle == nil) != (c.says == "") || !regexp.MustCompile(c.says).MatchString(fmt.Sprint(obstacle)) {
			t.Errorf("%s: got %v and %v, want %s and %q", name, numbers, obstacle, c.steps, c.says)
		}
	}
}

func TestWhatNoSchemaCanHold(t *testing.T) {
	_, merged := History{Versions: []Version{
		{Subject: "a", Number: 1, Writer: writerOf(t, `int32 a = 1;`)}, {Subject: "b", Number: 1, Writer: writerOf(t, `string a = 1;`)},
	}}.Steps(nil)
	_, jsonSchema := define(Writer{})
	_, union := define(Writer{Avro: avro.MustParse(`["int","string"]`)})
	_, group := define(Writer{Message: fileOf(t, `message A { optional group G = 1 {} }`).Messages().Get(0)})
	file := fileOf(t, proto3+`message Order { Line.Part part = 1; } message Line { message Part {} } message Refund {}`)
	_, several := MessageOf(file, "")
	_, absent := MessageOf(file, "Refund")
	for says, obstacle := range map[string]*problem.Problem{
		"a Pub/Sub topic of its own": merged, "JSON Schema": jsonSchema, "union": union, "group": group, "(shop.Order, shop.Refund)": several, "with the package": absent,
	} {
		if !strings.Contains(fmt.Sprint(obstacle), says) {
			t.Errorf("got %v, want %q", obstacle, says)
		}
	}
	if part, obstacle := MessageOf(file, "shop.Line.Part"); obstacle != nil || defined(t, Writer{Message: part}).Message.FullName() != "shop.Part" {
		t.Errorf("a nested message: %v", obstacle)
	}
}

func TestAllowed(t *testing.T) {
	listed := []*pubsubpb.Schema{{RevisionId: "c"}, {RevisionId: "b"}, {RevisionId: "a"}}
	for ends, want := range map[[2]string]string{{}: "cba", {"b", ""}: "cb", {"", "b"}: "ba", {"b", "b"}: "b", {"gone", "b"}: "ba"} {
		got := ""
		for _, allowed := range Allowed(&pubsubpb.SchemaSettings{FirstRevisionId: ends[0], LastRevisionId: ends[1]}, listed) {
			got += allowed.GetRevisionId()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", ends, got, want)
		}
	}
}

func TestAHandMadeDefinitionMayHaveADefaultOfTheWrongType(t *testing.T) {
	const definition = `{"type":"record","name":"Order","namespace":"%s","fields":[{"name":"a","type":"string","default":null},{"name":"b","type":"int","default":7}]}`
	parsed, err := Parse(&pubsubpb.Schema{Type: pubsubpb.Schema_AVRO, Definition: fmt.Sprintf(definition, "shop")})
	rig.Must(t, err)
	if !parsed.same(defined(t, writerOf(t, `{"name":"a","type":"string"},{"name":"b","type":"int","default":7}`))) {
		t.Errorf("it was read as %s", parsed.Avro)
	}
	if _, err := Parse(&pubsubpb.Schema{Type: pubsubpb.Schema_AVRO, Definition: fmt.Sprintf(definition, "my-team")}); err == nil {
		t.Error("a namespace with a dash passed too")
	}
}
