package verify

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
	"github.com/topicferry/topicferry/mapping"
)

// A language has two values, each as Kafka holds it, and the first as a publisher might write it in JSON.
type language struct {
	schema        sr.Schema
	first, second string
	asJSON        string
}

var languages = map[string]language{
	"avro": {
		schema: sr.Schema{Type: sr.TypeAvro, Schema: `{"type": "record", "name": "Order", "fields": [
			{"name": "stock", "type": {"type": "map", "values": "int"}}, {"name": "id", "type": ["int", "long"]}]}`},
		first: "\x04\x02z\x02\x02a\x04\x00\x00\x0e", second: "\x04\x02z\x02\x02a\x04\x00\x02\x0e", // only the union's branch differs
		asJSON: `{ "id": {"int": 7}, "stock": {"a": 2, "z": 1} }`,
	},
	"protobuf": {
		schema: sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; import "google/protobuf/timestamp.proto";
			message Order { int64 order_id = 1; google.protobuf.Timestamp sent = 2; }`},
		first: "\x12\x02\x08\x01\x08\x07", second: "\x12\x02\x08\x02\x08\x07", // with the fields out of order
		asJSON: `{"sent": "1970-01-01T00:00:01Z", "order_id": 7}`,
	},
}

// A schemaFixture frames and unframes as the bridge does. Twin is the same schema under another ID.
type schemaFixture struct {
	*fixture
	language
	registry      *registrytest.Registry
	codec         *schema.Codec
	version, twin sr.SubjectSchema
}

func newSchemaFixture(t *testing.T, route, settings string, l language) *schemaFixture {
	r := &schemaFixture{fixture: newFixture(t, route), language: l, registry: registrytest.New(t)}
	r.version = r.registry.Add("orders-value", l.schema)
	l.schema.Schema = strings.Replace(l.schema.Schema, "Order", "Twin", 1)
	r.twin = r.registry.Add("twin", l.schema)
	r.configure(with(route, "schema: {"+settings+"}"), fmt.Sprintf("schema_registry: {url: %q}", r.registry.URL()))
	opened, err := schema.Open(r.cfg, nil)
	rig.Must(t, err)
	t.Cleanup(opened.Close)
	r.codec = opened.Codec(r.cfg.Links(nil)[0])
	return r
}

func forEachEncoding(t *testing.T, route string, test func(*testing.T, *schemaFixture)) {
	t.Parallel()
	for name, l := range languages {
		for _, encoding := range []string{"binary", "json"} {
			t.Run(name+" as "+encoding, func(t *testing.T) { test(t, newSchemaFixture(t, route, "encoding: "+encoding, l)) })
		}
	}
}

// framed makes a record of the first value for each key.
func (r *schemaFixture) framed(keys string) []*kgo.Record {
	made := records(keys)
	for _, record := range made {
		record.Value = registrytest.Framed(r.version, []byte(r.first))
	}
	return made
}

func (r *schemaFixture) unframe(records ...*kgo.Record) (messages []*message) {
	for _, record := range records {
		unframed, err := r.codec.Unframe(r.t.Context(), record)
		rig.Must(r.t, err)
		encoded, _, err := mapping.NewEncoder(mapping.EncoderConfig{
			ClusterID: r.clusterID, KafkaTopic: record.Topic, TopicID: r.topicID(record.Topic), PubSubTopic: ordersTopic,
		}).AppendUnframed(nil, record, unframed.Data, unframed.Note)
		m := new(message)
		rig.Must(r.t, errors.Join(err, proto.Unmarshal(encoded, m)))
		messages = append(messages, m)
	}
	return messages
}

// born is the first value as a publisher of the route's encoding writes it.
func (r *schemaFixture) born(keys string) []*message {
	made := messages(keys)
	for _, m := range made {
		m.Data = []byte(r.first)
		if r.cfg.Routes[0].Schema.Encoding == "json" {
			m.Data = []byte(r.asJSON)
		}
	}
	return made
}

func TestSchemaRoutesTowardsPubSub(t *testing.T) {
	forEachEncoding(t, toPubSub, func(t *testing.T, r *schemaFixture) {
		sent := r.framed("sound header tombstone payload id")
		prefix := registrytest.Framed(r.version, nil)
		sent[1].Value, sent[1].Headers = []byte(r.first), append(sent[1].Headers, kgo.RecordHeader{Key: nameSchemaID, Value: prefix})
		sent[2].Value = nil
		r.produce(sent...)
		sent[3].Value, sent[4].Value = registrytest.Framed(r.version, []byte(r.second)), registrytest.Framed(r.twin, []byte(r.first))
		r.publish(r.unframe(sent...)...)
		r.commit("orders", 5)
		examples := r.expect(Options{Timeout: brief}, Different, Counts{Records: 5, Matched: 3, Altered: 2}).Comparisons[0].Examples
		if found := examples["altered"]; found[0].Offset != 3 || found[1].Offset != 4 {
			t.Errorf("altered: %+v", found)
		}
	})
}

func TestSchemaRoutesTowardsKafka(t *testing.T) {
	forEachEncoding(t, toKafka, func(t *testing.T, r *schemaFixture) {
		r.KafkaTopic("elsewhere", 1)
		bridged := r.framed("sound payload id")
		for _, record := range bridged {
			record.Topic = "elsewhere"
		}
		copies := r.decode(r.publish(append(r.unframe(r.produce(bridged...)...), r.born("born born-payload born-id")...)...)...)
		wrong := [][]byte{nil, registrytest.Framed(r.version, []byte(r.second)), registrytest.Framed(r.twin, []byte(r.first))}
		for i, record := range copies {
			rig.Must(t, r.codec.Frame(t.Context(), record, nil))
			if value := wrong[i%3]; value != nil {
				rig.Must(t, mapping.Reframe(record, func(record *kgo.Record, _ []byte) error {
					record.Value = value
					return nil
				}))
			}
		}
		r.produce(copies...)
		r.Drain(ferrySubscription)
		// The bridge would choose this one now.
		r.registry.Add("orders-value", sr.Schema{Type: r.schema.Type, Schema: strings.Replace(r.schema.Schema, "Order", "Later", 1)})
		r.expect(Options{Timeout: ample}, Different, Counts{Records: 6, Matched: 2, Altered: 4})
	})
}

func TestSchemaRoutesByContent(t *testing.T) {
	forEachEncoding(t, bothWays, func(t *testing.T, r *schemaFixture) {
		sent := r.framed("a b")
		sent[1].Value = registrytest.Framed(r.version, []byte(r.second))
		r.produce(sent...)
		r.publish(r.born("a")...)
		r.expect(Options{Timeout: brief, By: ByContent}, Different, Counts{Records: 2, Matched: 1, Missing: 1})
	})
}

func (r *schemaFixture) bind(kind pubsubpb.Schema_Type, definition string) {
	settings := &pubsubpb.SchemaSettings{Schema: "projects/sandbox/schemas/" + kind.String(), Encoding: pubsubpb.Encoding_BINARY}
	_, err := r.PubSub.CreateSchema(&pubsubpb.Schema{Name: settings.GetSchema(), Type: kind, Definition: definition})
	rig.Must(r.t, err)
	_, err = r.Topics.UpdateTopic(r.t.Context(), &pubsubpb.UpdateTopicRequest{
		Topic: &pubsubpb.Topic{Name: ordersTopic, SchemaSettings: settings}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"schema_settings"}},
	})
	rig.Must(r.t, err)
}

func TestATombstoneIsDroppedOnlyWhereTheTopicRefusesIt(t *testing.T) {
	r := newSchemaFixture(t, toPubSub, "encoding: binary, tombstones: drop", languages["avro"])
	sent := r.framed("a a")
	sent[1].Value = nil
	r.publish(r.unframe(r.produce(sent...)[0])...)
	r.commit("orders", 2)
	r.expect(Options{Timeout: brief}, Different, Counts{Records: 2, Matched: 1, Missing: 1})
	r.bind(pubsubpb.Schema_PROTOCOL_BUFFER, `syntax = "proto3"; message Order {}`)
	r.expect(Options{Timeout: brief}, Different, Counts{Records: 2, Matched: 1, Missing: 1})
	r.bind(pubsubpb.Schema_AVRO, r.schema.Schema)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 2, Matched: 1, Dropped: 1})
	r.expect(Options{Timeout: ample, By: ByContent}, Same, Counts{Records: 2, Matched: 1, Dropped: 1})
}

func TestWithoutItsSchemasVerifyCannotTell(t *testing.T) {
	r := newSchemaFixture(t, toPubSub, "encoding: json", languages["avro"])
	r.publish(r.unframe(r.produce(r.framed("a")...)...)...)
	r.commit("orders", 1)
	r.registry.Fail(http.StatusServiceUnavailable)
	wantText(t, doubtsOf(r.expect(Options{Timeout: ample}, Unknown, Counts{})), "schema registry")
	r.registry.Reset()
	r.registry.Fail(0)
	wantText(t, doubtsOf(r.expect(Options{Timeout: ample}, Unknown, Counts{Records: 1, Unsure: 1})), "no schema that reads 1 record")
}

func TestARouteWithoutASchemaPassesTheNoteOn(t *testing.T) {
	r := newSchemaFixture(t, toKafka, "encoding: json", languages["avro"])
	r.KafkaTopic("elsewhere", 1)
	sent := r.framed("a")
	sent[0].Topic = "elsewhere"
	published := r.publish(r.unframe(r.produce(sent...)...)...)
	r.configure(toKafka)
	r.produce(r.decode(published...)...)
	r.Drain(ferrySubscription)
	r.expect(Options{Timeout: ample}, Same, Counts{Records: 1, Matched: 1})
}

func TestAHostileLengthHasNoMeaning(t *testing.T) {
	r := newSchemaFixture(t, toPubSub, "encoding: json", language{schema: sr.Schema{Type: sr.TypeAvro, Schema: `{"type": "array", "items": "null"}`}})
	u := r.open(Options{}).unframerOf(t.Context(), r.cfg.Links(nil)[0])
	for count, opaque := range map[int64]bool{3: false, 1 << 50: true} {
		if read := u.record(content{value: registrytest.Framed(r.version, append(binary.AppendVarint(nil, count), 0))}); read.opaque != opaque {
			t.Errorf("%d nulls: opaque is %t", count, read.opaque)
		}
	}
}

func TestWhatALenientDecoderForgivesIsAltered(t *testing.T) {
	t.Parallel()
	order := func(kind string) sr.Schema {
		return sr.Schema{Type: sr.TypeAvro, Schema: `{"type": "record", "name": "Order", "namespace": "shop", "fields": [{"name": "a", "type": ` + kind + `}]}`}
	}
	holder := sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; import "google/protobuf/any.proto"; message Order { google.protobuf.Any a = 1; }`}
	for name, c := range map[string]struct {
		schema            sr.Schema
		body, same, other string
	}{
		"a lost field":     {order(`["null", "int"]`), "\x00", `{ "a": null }`, `{}`},
		"a lost tag":       {order(`["null", "Order", "int"]`), "\x02\x04\x02", `{"a": {"Order": {"a": {"int": 1}}}}`, `{"a": {"shop.Order": {"a": 1}}}`},
		"null for NaN":     {order(`{"type": "array", "items": "float"}`), "\x02\x00\x00\xc0\x7f\x00", `{"a": ["NaN"]}`, `{"a": [null]}`},
		"inside of an Any": {holder, "\x0a\x0e\x0a\x07x/Order\x12\x03\x98\x06\x01", `{"a": {"value": "mAYB", "typeUrl": "x/Order"}}`, `{"a": {"typeUrl": "x/Order", "value": "mAYC"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newSchemaFixture(t, toPubSub, "encoding: json", language{schema: c.schema, first: c.body})
			record, u := r.framed("a")[0], r.open(Options{}).unframerOf(t.Context(), r.cfg.Links(nil)[0])
			unframed, err := r.codec.Unframe(t.Context(), record)
			rig.Must(t, err)
			source := u.record(content{value: record.Value})
			for data, want := range map[string]bool{c.same: true, c.other: false} {
				got := u.noted(content{value: []byte(data), note: string(unframed.Note)})
				if same := !got.opaque && string(got.value) == string(source.value); source.opaque || same != want {
					t.Errorf("%s means %q, and the record %q", data, got.value, source.value)
				}
			}
		})
	}
}

func TestByContentALaterVersionAddsNoFieldToAMessage(t *testing.T) {
	const head = `{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}`
	r := newSchemaFixture(t, bothWays, "encoding: json", language{schema: sr.Schema{Type: sr.TypeAvro, Schema: head + `]}`}, first: "\x0e", asJSON: `{"id": 7}`})
	r.registry.Avro("orders-value", head+`, {"name": "note", "type": ["null", "string"], "default": null}]}`)
	r.produce(r.framed("a")...)
	r.publish(r.born("a")...)
	r.expect(Options{Timeout: ample, By: ByContent}, Same, Counts{Records: 1, Matched: 1})
}

func TestANoteInAnUnknownFormIsNotRead(t *testing.T) {
	for note, want := range map[string]bool{"1 json-schema id=1": true, "1 xml id=1": false} {
		if _, _, ok := readNote(note); ok != want {
			t.Errorf("%s is read: %t", note, ok)
		}
	}
}

// A registry may answer such a question with an error, after which no verdict would hold.
func TestAPayloadIsNotTakenForANegativeIDOrAGUID(t *testing.T) {
	for value, want := range map[string]bool{"\x00\x7f\x00\x00\x01": true, "\x00\x80\x00\x00\x01": false, "\x01sixteen bytes or more": false} {
		if _, _, framed := readReference(content{value: []byte(value)}); framed != want {
			t.Errorf("%q is framed: %t", value, framed)
		}
	}
}

func TestTopLevelAvroBytesHaveNoLength(t *testing.T) {
	r := newSchemaFixture(t, toPubSub, "encoding: json", language{schema: sr.Schema{Type: sr.TypeAvro, Schema: `"bytes"`}})
	u := r.open(Options{}).unframerOf(t.Context(), r.cfg.Links(nil)[0])
	record := u.record(content{value: registrytest.Framed(r.version, []byte("ab"))})
	meaning, fits := u.normalize(schema.Writer{Schema: u.lookup(schema.Ref{ID: uint32(r.version.ID)})}, []byte(`"ab"`), formJSON)
	if record.opaque || !fits || string(record.value) != string(meaning) {
		t.Errorf("the record reads as %+v, and its JSON as %q", record, meaning)
	}
}

// The Protobuf library panics on a map's entry whose key comes again with another wire type.
func TestACorruptedMapEntryIsCompared(t *testing.T) {
	const entry = "\x0a\x05\x0a\x01a\x08\x01"
	for _, bind := range []bool{false, true} {
		t.Run(fmt.Sprint("bind ", bind), func(t *testing.T) {
			r := newSchemaFixture(t, toPubSub, fmt.Sprint("encoding: json, bind: ", bind), language{schema: sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3";
				import "google/protobuf/any.proto"; import "google/protobuf/struct.proto";
				message Order { map<string, int32> stock = 1; google.protobuf.Any any = 2; google.protobuf.Struct struct = 3; }`}})
			u := r.open(Options{}).unframerOf(t.Context(), r.cfg.Links(nil)[0])
			for place, body := range map[string]string{"a field": entry, "an Any": "\x12\x12\x0a\x07t/Order\x12\x07" + entry, "a Struct": "\x1a\x07" + entry} {
				value := registrytest.Framed(r.version, []byte(body))
				read := u.record(content{value: value})
				rig.Equal(t, "opaque in "+place, read.opaque, place != "an Any")
				copied, err := r.codec.Unframe(t.Context(), &kgo.Record{Value: value})
				rig.Equal(t, "copied in "+place, err == nil, bind && place == "an Any") // a bound route does not open an Any
				if err == nil {
					meaning, _ := u.normalize(copied.Writer, copied.Data, formPlainJSON)
					rig.Equal(t, "the copy's meaning", string(meaning), string(read.value))
				}
			}
		})
	}
}
