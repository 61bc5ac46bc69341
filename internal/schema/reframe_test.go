package schema_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

func idHeader(value string) kgo.RecordHeader {
	return kgo.RecordHeader{Key: "__value_schema_id", Value: []byte(value)}
}

func guidOf(version sr.SubjectSchema) string {
	guid := uuid.MustParse(version.GUID)
	return "\x01" + string(guid[:])
}

// Messages with these notes outlive releases, so a line of the golden file never changes.
func TestEveryFramingHasItsNoteAndComesBackExactly(t *testing.T) {
	registry := registrytest.New(t)
	pair, event := registry.Avro(subject, pairSchema), registry.Protobuf(subject, eventProto)
	object := registry.Add(subject, sr.Schema{Type: sr.TypeJSON, Schema: `{"type":"object"}`})
	other, body := kgo.RecordHeader{Key: "trace", Value: []byte("1")}, long(1)+text("x")
	var notes strings.Builder
	for _, settings := range []string{"encoding: binary", "encoding: json", "encoding: json, bind: false"} {
		f := newFerry(t, registry, settings)
		for _, c := range []struct {
			value   string
			headers []kgo.RecordHeader
		}{
			{value: "\x00\x00\x00\x00\x01" + body},
			{value: body, headers: []kgo.RecordHeader{other, idHeader("stale"), idHeader(guidOf(pair)), other}},
			{value: body, headers: []kgo.RecordHeader{idHeader("\x00\x00\x00\x00\x01")}},
			{value: "\x00\x00\x00\x00\x02\x00"},
			{value: "\x00\x00\x00\x00\x02\x02\x00"},
			{value: "\x00\x00\x00\x00\x02\x04\x02\x82\x00\x08\x01"},
			{value: "", headers: []kgo.RecordHeader{idHeader(guidOf(event) + "\x04\x02\x00")}},
			{value: string(registrytest.Framed(object, []byte(`{ "a": 1 }`)))},
		} {
			unframed, back := f.roundTrip([]byte(c.value), c.headers...)
			requireEqual(t, back.Value, c.value)
			if back.Value == nil || len(back.Headers)+len(c.headers) > 0 && !reflect.DeepEqual(back.Headers, c.headers) {
				t.Fatalf("%s came back as %q with %q", unframed.Note, back.Value, back.Headers)
			}
			fmt.Fprintf(&notes, "%s\n", unframed.Note)
		}
	}
	golden, err := os.ReadFile("testdata/notes.txt")
	rig.Must(t, err)
	requireEqual(t, strings.NewReplacer(pair.GUID, "PAIR", event.GUID, "EVENT").Replace(notes.String()), golden)
}

func TestADroppedHeaderIsRebuiltFromTheNote(t *testing.T) {
	registry := registrytest.New(t)
	version, f := registry.Protobuf(subject, eventProto), newFerry(t, registry, "encoding: binary")
	f.link.Route.PubSub.OmitHeaders = true
	_, back := f.roundTrip([]byte{}, idHeader(guidOf(version)+"\x02\x02"))
	requireEqual(t, back.Headers[0].Value, guidOf(version)+"\x02\x02")
}

func TestWhatIsNotFramedOrMisnamedIsUndecodable(t *testing.T) {
	registry := registrytest.New(t)
	version, f := registry.Avro(subject, pairSchema), newFerry(t, registry, "encoding: binary")
	for _, value := range []string{"", "\x00\x00", "secret value of some length", guidOf(version) + long(1) + text("x"), "\x00\x80secret"} {
		_, err := f.unframe([]byte(value))
		requireUndecodable(t, err, "not in a schema registry's framing")
	}
	_, err := f.unframe([]byte("x"), idHeader("secret"))
	requireUndecodable(t, err, "names no schema")
	_, err = f.unframe([]byte("x"), idHeader(guidOf(version)+"secret"))
	requireUndecodable(t, err, "left over")

	body := []byte(long(1) + text("x"))
	for note, why := range map[string]string{
		"2 binary id=1": "cannot read", "1 secret id=1": "cannot read", "1 binary id=x": "cannot read", "1 binary id=1 index=-1": "cannot read",
		"1 binary id=1 index=0": "written as Protobuf", "1 json id=1": "not JSON",
	} {
		back, err := f.back(&kgo.Record{Value: body}, body, []byte(note))
		requireUndecodable(t, err, why)
		requireEqual(t, back.Value, body)
	}
}

func TestTombstonesAndValuesThatAreStillFramedPass(t *testing.T) {
	registry := registrytest.New(t)
	version, f := registry.Avro(subject, pairSchema), newFerry(t, registry, "encoding: json")
	if unframed, back := f.roundTrip(nil, idHeader("junk")); unframed.Note != nil || back.Value != nil || registry.Requests() > 0 {
		t.Fatalf("a tombstone got the note %q and came back as %q", unframed.Note, back.Value)
	}
	value := registrytest.Framed(version, []byte(long(1)+text("x")))
	back, err := f.back(&kgo.Record{Value: value}, value, nil)
	rig.Must(t, err)
	requireEqual(t, back.Value, value)
}

func TestALibrarysMessageIsFramedByItsStampAndGetsNoHeader(t *testing.T) {
	registry := registrytest.New(t)
	version := registry.Protobuf(subject, `syntax = "proto3"; package p; message A { string a = 1; }`)
	for _, encoding := range []string{"binary", "json"} {
		f := newFerry(t, registry, "encoding: "+encoding)
		digest := sha256.Sum256([]byte(f.link.PubSubTopic))
		for stamp, data := range map[string]string{"BINARY": field(1, "x"), "JSON": `{"a":"x"}`} {
			back, err := f.born(data, map[string]string{
				"ferry_record": "1." + base64.RawURLEncoding.EncodeToString(digest[:6]) + ".AAAAAAAAAAAAAAAA.0", "googclient_schemaencoding": stamp,
			})
			rig.Must(t, err)
			requireEqual(t, back.Value, registrytest.Framed(version, []byte(field(1, "x"))))
			rig.Equal(t, "the headers", len(back.Headers), 0)
		}
	}
}

func TestAMessageBornInPubSubGetsTheNewestVersionThatFits(t *testing.T) {
	registry := registrytest.New(t)
	proto := func(fields string) sr.SubjectSchema {
		return registry.Protobuf(subject, `syntax = "proto3"; package p; message A {} message B { map<string, string> m = 9; message C {`+fields+`} }`)
	}
	first, second := proto("string a = 1; string gone = 2;"), proto("string a = 1;")
	f := newFerry(t, registry, "encoding: binary, message: p.B.C")
	require := func(data string, attributes map[string]string, version sr.SubjectSchema, body string) {
		t.Helper()
		back, err := f.born(data, attributes)
		rig.Must(t, err)
		requireEqual(t, back.Value, registrytest.Framed(version, []byte(body), 1, 0))
	}
	require(field(1, "x"), nil, second, field(1, "x"))
	requests := registry.Requests()
	require(field(2, "x"), nil, first, field(2, "x"))
	require("", map[string]string{"empty": "but no tombstone"}, second, "")
	require(`{"a":"x"}`, map[string]string{"googclient_schemaencoding": "JSON"}, second, field(1, "x"))
	if extra := registry.Requests() - requests; extra > 1 {
		t.Errorf("%d requests, for one schema that was not cached", extra)
	}
	require(field(3, "x"), nil, proto("string a = 1; string added = 3;"), field(3, "x"))

	registry.Fail(503)
	require(field(2, "x"), nil, first, field(2, "x"))
	_, err := f.born(field(4, "secret"), nil)
	requireRegistryError(t, err, true, "HTTP 503")
	registry.Fail(0)
	_, err = f.born(field(4, "secret"), nil)
	requireUndecodable(t, err, "no version of subject orders-value; under version 3")

	back, err := newFerry(t, registry, "encoding: binary, message: p.B.C, framing: header").born(field(2, "x"), map[string]string{"__value_schema_id": "stale"})
	rig.Must(t, err)
	if want := []kgo.RecordHeader{idHeader(guidOf(first) + "\x04\x02\x00")}; string(back.Value) != field(2, "x") || !reflect.DeepEqual(back.Headers, want) {
		t.Errorf("got %q with %q", back.Value, back.Headers)
	}
	for settings, cause := range map[string]string{"message: C": `has the message "C"`, "subject: other": "no subject other", "first_version: 9": "from 9 on"} {
		_, err = newFerry(t, registry, "encoding: binary, "+settings).born("x", nil)
		requireRegistryError(t, err, false, cause)
	}
}
