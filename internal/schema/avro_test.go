package schema_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

func text(s string) string { return long(int64(len(s))) + s }

func double(f float64) string {
	return string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)))
}

const (
	pairSchema = `{"type":"record","name":"Pair","namespace":"shop","fields":[{"name":"a","type":"int"},{"name":"b","type":"string"}]}`
	listSchema = `{"type":"record","name":"List","fields":[{"name":"next","type":["null","List"]}]}`
)

func TestAvroBecomesItsOwnJSONAndComesBack(t *testing.T) {
	registry := registrytest.New(t)
	f := newFerry(t, registry, "encoding: json")
	for _, c := range []struct{ schema, body, json string }{
		{`"long"`, long(math.MinInt64 + 1), `-9223372036854775807`},
		{`"boolean"`, "\x01", `true`},
		{`"float"`, "\xcd\xcc\xcc\x3d", `0.1`},
		{`"float"`, "\x00\x00\xc0\x7f", `"NaN"`},
		{`"double"`, double(math.Copysign(0, -1)), `-0.0`},
		{`"double"`, double(1e300), `1e+300`},
		{`"double"`, double(math.Inf(-1)), `"-Infinity"`},
		{`"double"`, "\x00\x00\x00\x00\x00\x00\xf8\x7f", `"NaN"`},
		{`"string"`, text("é\"\\\n😀"), `"é\"\\\u000a😀"`},
		{`[{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}]`, long(0) + text("\x00A\xff"), `{"bytes":"\u0000A\u00ff"}`},
		{`{"type":"fixed","name":"F","size":2}`, "\x80z", `"\u0080z"`},
		{`["null",{"type":"long","logicalType":"timestamp-micros"}]`, long(1) + long(math.MaxInt64), `{"long":9223372036854775807}`},
		{`["string","null"]`, long(1), `null`},
		{`["null",` + pairSchema + `]`, long(1) + long(7) + text("x"), `{"shop.Pair":{"a":7,"b":"x"}}`},
		{`["null",{"type":"array","items":"null"}]`, long(1) + long(2) + long(0), `{"array":[null,null]}`},
		{`{"type":"map","values":{"type":"enum","name":"E","symbols":["A","B"]}}`, long(2) + text("z") + long(1) + text("a") + long(0) + long(0), `{"z":"B","a":"A"}`},
		{`[{"type":"enum","name":"error","symbols":["A"]},{"type":"array","items":"error"}]`, long(1) + long(1) + long(0) + long(0), `{"array":["A"]}`},
		{`{"type":"record","name":"array","namespace":"n","fields":[{"name":"a","type":["null","array"]}]}`, long(1) + long(0), `{"a":{"n.array":{"a":null}}}`},
		{listSchema, long(1) + long(0), `{"next":{"List":{"next":null}}}`},
		{`{"type":"record","name":"Empty","namespace":"my-team","fields":[]}`, "", `{}`},
	} {
		value := registrytest.Framed(registry.Avro(subject, c.schema), []byte(c.body))
		unframed, back := f.roundTrip(value)
		requireEqual(t, unframed.Data, c.json)
		requireEqual(t, back.Value, value)
	}
}

func TestInvalidDefaultsAndDecimalsAreLeftOut(t *testing.T) {
	const fields = `{"fields":[{%s"name":"a","type":"string"},{%s"name":"b","type":["null","int"]},` +
		`{"name":"c","type":{%s"type":"bytes"}},{"default":9007199254740993,"name":"d","type":"long"},{"default":null,"name":"e","type":["null","R"]},` +
		`{"name":"f","type":{"logicalType":"decimal","precision":4,"type":"bytes"}}],"name":"R","type":"record"}`
	registry := registrytest.New(t)
	version := registry.Avro(subject, fmt.Sprintf(fields, `"default":null,`, `"default":"null",`, `"logicalType":"decimal","precision":2,"scale":5,`))
	unframed, _ := newFerry(t, registry, "encoding: json").roundTrip(registrytest.Framed(version, make([]byte, 6)))
	requireEqual(t, unframed.Data, `{"a":"","b":null,"c":"","d":0,"e":null,"f":""}`)
	requireEqual(t, unframed.Writer.Schema.Avro.String(), fmt.Sprintf(fields, "", "", ""))
}

func TestAvroReferencesAreResolved(t *testing.T) {
	registry := registrytest.New(t)
	registry.Avro("pair", pairSchema)
	pair := sr.SchemaReference{Name: "shop.Pair", Subject: "pair", Version: 1}
	registry.Avro("a/box", `{"type":"record","name":"shop.Box","fields":[{"name":"p","type":"Pair"}]}`, pair)
	version := registry.Avro(subject, `{"type":"record","name":"other.Order","fields":[{"name":"box","type":"shop.Box"},{"name":"p","type":["null","shop.Pair"]}]}`,
		sr.SchemaReference{Name: "shop.Box", Subject: "a/box", Version: 1}, pair)
	unframed, _ := newFerry(t, registry, "encoding: json").roundTrip(registrytest.Framed(version, []byte(long(1)+text("")+long(1)+long(2)+text("y"))))
	requireEqual(t, unframed.Data, `{"box":{"p":{"a":1,"b":""}},"p":{"shop.Pair":{"a":2,"b":"y"}}}`)
}

func TestBadAndHostileAvroIsRefused(t *testing.T) {
	registry := registrytest.New(t)
	doubling := `{"type":"record","name":"N0","fields":[]}`
	for i := 1; i < 60; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"N%d","fields":[{"name":"a","type":%s},{"name":"b","type":"N%d"}]}`, i, doubling, i-1)
	}
	wrapped := `"null"`
	for i := range 50 {
		wrapped = fmt.Sprintf(`{"type":"record","name":"W%d","fields":[{"name":"a","type":%s}]}`, i, wrapped)
	}
	for _, encoding := range []string{"binary", "json"} {
		f := newFerry(t, registry, "encoding: "+encoding)
		for _, c := range []struct{ schema, body, why string }{
			{pairSchema, long(1), "ends too soon, in field b"},
			{pairSchema, long(1) + text("x") + "secret", "left over"},
			{pairSchema, long(1<<40) + text("secret"), "out of its type's range, in field a"},
			{pairSchema, long(1) + text("secret\xff"), "not UTF-8"},
			{`["bytes"]`, long(0) + long(1<<62) + "secret", "length"},
			{`["bytes"]`, long(0) + long(-1), "length"},
			{`"boolean"`, "\x02", "range"},
			{`["null","int"]`, long(2), "range"},
			{`{"type":"array","items":"int"}`, long(1 << 62), "ends too soon"},
			{`{"type":"array","items":"null"}`, long(1<<62) + long(0), "take no bytes"},
			{`{"type":"array","items":"null"}`, long(math.MinInt64) + long(0), "length"},
			{`{"type":"array","items":` + wrapped + `}`, long(2000) + long(0), "take no bytes"},
			{doubling, "", "take no bytes"},
			{listSchema, strings.Repeat(long(1), 1<<20), "100 levels"},
		} {
			_, err := f.unframe(registrytest.Framed(registry.Avro(subject, c.schema), []byte(c.body)))
			requireUndecodable(t, err, c.why)
		}
	}
	_, err := newFerry(t, registry, "encoding: json").unframe(registrytest.Framed(registry.Avro(subject, `"bytes"`), []byte(text(strings.Repeat("\x00", 2_000_000)))))
	requireUndecodable(t, err, "over Pub/Sub's limit")
}

func TestAvroJSONIsReadStrictly(t *testing.T) {
	registry := registrytest.New(t)
	version := registry.Avro(subject, `{"type":"record","name":"R","fields":[{"name":"n","type":"int","default":0},{"name":"u","type":["null","bytes","R",`+pairSchema+`]}]}`)
	f := newFerry(t, registry, "encoding: json")
	back, err := f.born("\r\n"+`{ "u": {"Pair": {"b": "x", "a": 2}}, "n": 1 }`+"\n", nil)
	rig.Must(t, err)
	requireEqual(t, back.Value, registrytest.Framed(version, []byte(long(1)+long(3)+long(2)+text("x"))))

	for data, why := range map[string]string{
		`{"u":null}`:                        "missing, in field n",
		`{"n":1,"u":null,"secret":1}`:       "schema lacks",
		`{"n":2147483648,"u":null}`:         "does not fit the type int",
		`{"n":1,"u":"secret"}`:              "tagged",
		`{"n":1,"u":{"bytes":"secret€"}}`:   "does not fit the type bytes",
		`{"n":1,"u":null} secret`:           "left over",
		`{"n":1,"u":null`:                   "not JSON",
		strings.Repeat(`{"u":{"R":`, 1<<16): "100 levels",
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			_, err := newFerry(t, registry, "encoding: json").born(data, nil)
			requireUndecodable(t, err, why)
		})
	}
}

func TestHalfASurrogatePairIsUndecodable(t *testing.T) {
	registry := registrytest.New(t)
	version := registry.Avro(subject, `{"type":"map","values":"string"}`)
	f := newFerry(t, registry, "encoding: json")
	back, err := f.born(`{"\\ud800":"\uD83D\ude00\ufffd\n"}`, nil)
	rig.Must(t, err)
	requireEqual(t, back.Value, registrytest.Framed(version, []byte(long(1)+text(`\ud800`)+text("😀\ufffd\n")+long(0))))

	for _, data := range []string{`{"k":"secret\ud83d"}`, `{"\ude00":""}`, `{"k":"\ud83d\n"}`, `{"k":"\ude00\ud83d"}`, `{"k":"\ud83d\ude00\ud83d\u0041"}`} {
		_, err := newFerry(t, registry, "encoding: json").born(data, nil)
		requireUndecodable(t, err, "surrogate")
	}
}

const orderSchema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"price","type":"double"},{"name":"rate","type":"float"},
	{"name":"note","type":["null","string"]},{"name":"blobs","type":{"type":"array","items":"bytes"}},{"name":"next","type":["null","Order"]}]}`

type order struct {
	ID    int64    `avro:"id"`
	Price float64  `avro:"price"`
	Rate  float32  `avro:"rate"`
	Note  *string  `avro:"note"`
	Blobs [][]byte `avro:"blobs"`
	Next  *order   `avro:"next"`
}

func TestAnotherAvroLibraryAgreesOnTheJSON(t *testing.T) {
	registry := registrytest.New(t)
	version, other, f := registry.Avro(subject, orderSchema), avro.MustParse(orderSchema), newFerry(t, registry, "encoding: json")
	rapid.Check(t, func(rt *rapid.T) {
		var written, read *order
		for range rapid.IntRange(1, 3).Draw(rt, "depth") {
			written = &order{
				ID: rapid.Int64().Draw(rt, "id"), Price: rapid.Float64().Draw(rt, "price"), Rate: rapid.Float32().Draw(rt, "rate"),
				Note: rapid.Ptr(rapid.String(), true).Draw(rt, "note"), Blobs: rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(rt, "blobs"), Next: written,
			}
		}
		body, err := other.Encode(written)
		rig.Must(t, err)
		unframed, back := f.roundTrip(registrytest.Framed(version, body))
		requireEqual(t, back.Value, registrytest.Framed(version, body))

		rig.Must(t, other.DecodeJSON(unframed.Data, &read, avro.TaggedUnions()))
		again, err := other.Encode(read)
		rig.Must(t, err)
		requireEqual(t, again, body)

		theirs, err := other.EncodeJSON(written, avro.TaggedUnions())
		rig.Must(t, err)
		back, err = f.born(string(theirs), nil)
		rig.Must(t, err)
		requireEqual(t, back.Value, registrytest.Framed(version, body))
	})
}

// FuzzValues checks that whatever decodes makes JSON that comes back and makes the same JSON again.
func FuzzValues(fuzz *testing.F) {
	registry := registrytest.New(fuzz)
	versions := []sr.SubjectSchema{registry.Avro(subject, orderSchema), registry.Protobuf(subject, eventProto)}
	fuzz.Add([]byte(long(1)+double(2)+"\x00\x00\x00\x00"+long(1)+text("x")+long(-1)+long(2)+text("y")+long(0)+long(0)), false)
	fuzz.Add([]byte("\x0a\x01x\x12\x02\x08\x05\x22\x02\x01\x02"), true)
	f := newFerry(fuzz, registry, "encoding: json")
	fuzz.Fuzz(func(t *testing.T, body []byte, protobuf bool) {
		f, version := &ferry{Codec: f.Codec, t: t, link: f.link}, versions[0]
		if protobuf {
			version = versions[1]
		}
		first, err := f.unframe(registrytest.Framed(version, body))
		if err != nil {
			requireUndecodable(t, err, "")
			return
		}
		_, back := f.roundTrip(registrytest.Framed(version, body))
		second, err := f.unframe(back.Value)
		if err != nil || !json.Valid(first.Data) || !bytes.Equal(first.Data, second.Data) {
			t.Fatalf("%s became %s: %v", first.Data, second.Data, err)
		}
	})
}
