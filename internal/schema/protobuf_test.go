package schema_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

const eventProto = `syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/protobuf/any.proto";
message Event {
  string event_id = 1;
  google.protobuf.Timestamp at = 2;
  Event cause = 3;
  repeated int64 counts = 4;
  google.protobuf.Any detail = 5;
  repeated Event parts = 6;
}
message Outer {
  map<string, int32> sizes = 1;
  message First { bool on = 1; }
  message Second { int32 n = 1; }
}`

func field(number protowire.Number, content string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
}

func TestProtobufBecomesJSONAndComesBack(t *testing.T) {
	registry := registrytest.New(t)
	body := field(1, "x") + field(2, "\x08\x05") + field(4, "\x01\x02") + field(5, field(1, "t/shop.Outer.First")+field(2, "\x08\x01"))
	value := registrytest.Framed(registry.Protobuf(subject, eventProto), []byte(body))
	for settings, want := range map[string]string{
		"bind: false": `{"eventId":"x","at":"1970-01-01T00:00:05Z","counts":["1","2"],"detail":{"@type":"t/shop.Outer.First","on":true}}`,
		"bind: true":  `{"eventId":"x","at":{"seconds":"5"},"counts":["1","2"],"detail":{"typeUrl":"t/shop.Outer.First","value":"CAE="}}`,
	} {
		unframed, back := newFerry(t, registry, "encoding: json, "+settings).roundTrip(value)
		requireEqual(t, unframed.Data, want)
		requireEqual(t, back.Value, value)
		for _, receiver := range []string{"bind: false", "bind: true"} {
			back, err := newFerry(t, registry, "encoding: json, "+receiver).born(want, nil)
			rig.Must(t, err)
			requireEqual(t, back.Value, value)
		}
	}
}

func TestProtobufAsRegistriesHoldIt(t *testing.T) {
	registry := registrytest.New(t)
	registry.Protobuf("common", `syntax = "proto3"; package common; import "google/type/date.proto"; message Due { google.type.Date day = 1; }`)
	common := sr.SchemaReference{Name: "common/due.proto", Subject: "common", Version: 1}
	version := registry.Protobuf(subject, `syntax = "proto3";
import "common/due.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
message Bill {
  common.Due due = 1;
  confluent.type.Decimal sum = 2 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}], tags: ["PII"]}];
  repeated .Bill.TagsEntry tags = 3;
  optional int32 n = 4;
  message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
  message Line { int32 n = 1; }
}`, common)
	f := newFerry(t, registry, "encoding: json")
	body := []byte(field(1, field(1, "\x10\x0c")) + field(2, field(1, "\x01")) + field(3, field(1, "k")+field(2, "v")) + "\x20\x00")
	const want = `{"due":{"day":{"month":12}},"sum":{"value":"AQ=="},"tags":{"k":"v"},"n":0}`
	unframed, _ := f.roundTrip(registrytest.Framed(version, body))
	requireEqual(t, unframed.Data, want)

	descriptor, err := proto.Marshal(protodesc.ToFileDescriptorProto(unframed.Writer.Schema.File))
	rig.Must(t, err)
	inBase64 := registry.Protobuf(subject, base64.StdEncoding.EncodeToString(descriptor), common)
	unframed, _ = f.roundTrip(registrytest.Framed(inBase64, body))
	requireEqual(t, unframed.Data, want)

	events := registry.Protobuf(subject, eventProto)
	for name, value := range map[string][]byte{
		"Bill.Line":         registrytest.Framed(version, nil, 0, 1),
		"shop.Outer":        registrytest.Framed(events, nil, 1),
		"shop.Outer.First":  registrytest.Framed(events, nil, 1, 0),
		"shop.Outer.Second": registrytest.Framed(events, nil, 1, 1),
	} {
		unframed, _ := f.roundTrip(value)
		requireEqual(t, string(unframed.Writer.Message.FullName()), name)
	}
	unframed, _ = f.roundTrip(registrytest.Framed(events, nil, 1, 2)) // counted in a descriptor
	requireEqual(t, string(unframed.Writer.Message.Name()), "Second")
}

func TestBadAndHostileProtobufIsRefused(t *testing.T) {
	registry := registrytest.New(t)
	version := registry.Protobuf(subject, eventProto)
	required := registry.Protobuf(subject, `syntax = "proto2"; message M { required int32 n = 1; }`)
	binary, json := newFerry(t, registry, "encoding: binary"), newFerry(t, registry, "encoding: json, bind: false")
	deep := ""
	for range 101 {
		deep = field(3, deep)
	}
	event := func(body string) []byte { return registrytest.Framed(version, []byte(body)) }
	for _, c := range []struct {
		value        []byte
		why          string
		passesBinary bool
	}{
		{event("\x0a\xff\xff\xff\xff\x07secret"), "cut short", false},
		{event(field(1, "secret\xff")), "not UTF-8, in field shop.Event.event_id", false},
		{event(field(4, "\x80")), "cut short", false},
		{event(deep), "100 levels", false},
		{event(strings.Repeat("\x7b", 1<<20)), "not Protobuf", false},
		{registrytest.Framed(version, nil, 2), "no message", false},
		{append(event("")[:5], long(1<<40)...), "no message", false},
		{registrytest.Framed(required, nil), "missing, in field M.n", false},
		{event(field(3, field(9, "secret"))), "no field number 9", true},
		{event(field(5, field(1, "t/shop.Event")+field(2, field(9, "secret")))), "no field number 9", true},
		{event(field(5, field(1, "t/shop.Event")) + field(5, field(2, field(9, "secret")))), "in pieces", true},
		{event(field(3, field(5, field(1, "t/shop.Outer")+field(2, field(1, "")))) + field(3, field(5, field(1, "t/shop.Outer.First")))), "in pieces", true},
		{event(field(5, field(1, "t/secret"))), "does not import", true},
		{event(field(2, "\x08\xff\xff\xff\xff\xff\xff\x7f")), "what JSON cannot", true},
		{event(strings.Repeat(field(6, ""), 250_001)), "too many", true},
	} {
		_, err := json.unframe(c.value)
		requireUndecodable(t, err, c.why)
		if c.passesBinary {
			_, back := binary.roundTrip(c.value)
			requireEqual(t, back.Value, c.value)
		} else {
			_, err = binary.unframe(c.value)
			requireUndecodable(t, err, c.why)
		}
	}
	for data, why := range map[string]string{
		`{"eventId":["secret"]}`: "not the message's JSON", strings.Repeat(`{"cause":`, 1<<16): "100 levels",
		`{"parts":[` + strings.Repeat("{},", 250_001): "too many",
	} {
		_, err := json.born(data, nil)
		requireUndecodable(t, err, why)
	}
}
