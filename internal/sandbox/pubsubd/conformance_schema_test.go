package pubsubd_test

import (
	"fmt"
	"path"
	"strings"
	"testing"

	vkit "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	idField   = `{"name":"id","type":"int"}`
	noteField = `,{"name":"note","type":["null","string","Order"],"default":null}`
)

func avroOrder(fields string) *pubsubpb.Schema {
	return &pubsubpb.Schema{Type: pubsubpb.Schema_AVRO, Definition: `{"type":"record","name":"Order","namespace":"shop","fields":[` + fields + `]}`}
}

func protoFile(text string) *pubsubpb.Schema {
	return &pubsubpb.Schema{Type: pubsubpb.Schema_PROTOCOL_BUFFER, Definition: `syntax = "proto3"; ` + text}
}

type schemaClient struct {
	*service
	schemas *vkit.SchemaClient
}

func withSchemas(r *service) schemaClient {
	var options []option.ClientOption
	if r.server != nil {
		options = append(options, option.WithGRPCConn(r.conn), option.WithoutAuthentication())
	}
	client, err := vkit.NewSchemaClient(r.ctx, options...)
	rig.Must(r.t, err)
	r.t.Cleanup(func() { _ = client.Close() })
	return schemaClient{r, client}
}

func (r schemaClient) newSchema(first *pubsubpb.Schema) (name, revision string) {
	r.t.Helper()
	name = r.newName("schemas")
	created, err := r.schemas.CreateSchema(r.ctx, &pubsubpb.CreateSchemaRequest{Parent: r.project, SchemaId: path.Base(name), Schema: first})
	rig.Must(r.t, err)
	r.t.Cleanup(func() { _ = r.schemas.DeleteSchema(r.ctx, &pubsubpb.DeleteSchemaRequest{Name: name}) })
	return name, created.GetRevisionId()
}

func (r schemaClient) commit(name string, next *pubsubpb.Schema) (string, error) {
	committed, err := r.schemas.CommitSchema(r.ctx, &pubsubpb.CommitSchemaRequest{Name: name, Schema: next}, noRetry)
	return committed.GetRevisionId(), err
}

func (r schemaClient) boundTopic(settings *pubsubpb.SchemaSettings) string {
	r.t.Helper()
	name := r.newName("topics")
	_, err := r.topics.CreateTopic(r.ctx, &pubsubpb.Topic{Name: name, SchemaSettings: settings})
	rig.Must(r.t, err)
	r.t.Cleanup(func() { _ = r.topics.DeleteTopic(r.ctx, &pubsubpb.DeleteTopicRequest{Topic: name}) })
	return name
}

func codeIf(refused bool) codes.Code {
	if refused {
		return codes.InvalidArgument
	}
	return codes.OK
}

func TestConformanceSchemaDefinitions(t *testing.T) {
	r := withSchemas(conformanceService(t))
	for name, schema := range map[string]*pubsubpb.Schema{
		"ok: nested types":  protoFile(`message A { message B {} enum E { X = 0; } B b = 1; E e = 2; }`),
		"ok: recursion":     avroOrder(idField + noteField),
		"two messages":      protoFile(`message A {} message B {}`),
		"an enum beside it": protoFile(`message A {} enum E { X = 0; }`),
		"an import":         protoFile(`import "google/protobuf/timestamp.proto"; message A { google.protobuf.Timestamp at = 1; }`),
		"a reference":       avroOrder(`{"name":"to","type":"shop.Address"}`),
		"too large":         protoFile("message A {} //" + strings.Repeat("x", 310_000)),
		"no type":           {Definition: `"int"`},
	} {
		_, err := r.schemas.ValidateSchema(r.ctx, &pubsubpb.ValidateSchemaRequest{Parent: r.project, Schema: schema})
		wantCode(t, name, err, codeIf(!strings.HasPrefix(name, "ok")))
	}
}

func TestConformanceSchemaValidatesMessages(t *testing.T) {
	r := withSchemas(conformanceService(t))
	avro, _ := r.newSchema(avroOrder(idField + noteField))
	protobuf, _ := r.newSchema(protoFile(`message Order { int32 order_id = 1; }`))
	for _, c := range []struct {
		schema    string
		encoding  pubsubpb.Encoding
		reason    string
		good, bad []string
	}{
		{avro, pubsubpb.Encoding_BINARY, "INVALID_BINARY_AVRO_MESSAGE", []string{"\x02\x00", "\x02\x02\x02x", "\x02\x04\x04\x00"},
			[]string{"\x02", "\x02\x00\x00", "\x00\x00\x00\x00\x01\x02\x00", "\x02\x06", "\x02\x02\x7ex"}},
		{avro, pubsubpb.Encoding_JSON, "INVALID_JSON_AVRO_MESSAGE",
			[]string{`{"id":1,"note":null}`, `{"id":1,"note":{"string":"x"}}`, `{"id":1,"note":{"shop.Order":{"id":2,"note":null}}}`},
			[]string{`{"id":1,"note":"x"}`, `{"id":1}`, `{"id":"1","note":null}`, `{"id":1,"note":null,"more":1}`, `{"id":1,"note":null}x`}},
		{protobuf, pubsubpb.Encoding_BINARY, "INVALID_BINARY_PROTO_MESSAGE", []string{"\x08\x01"}, []string{"\x08", "\x00\x00\x00\x00\x01\x00\x08\x01"}},
		{protobuf, pubsubpb.Encoding_JSON, "INVALID_JSON_PROTO_MESSAGE", []string{`{"orderId":1}`, `{"order_id":1}`}, []string{`{"more":1}`, "\x08\x01"}},
	} {
		topic := r.boundTopic(&pubsubpb.SchemaSettings{Schema: c.schema, Encoding: c.encoding})
		r.publish(topic, "", c.good...)
		for _, data := range c.bad {
			err := r.tryPublish(topic, "", c.good[0], data)
			wantCode(t, fmt.Sprintf("%q", data), err, codes.InvalidArgument)
			var reason string
			for _, detail := range status.Convert(err).Details() {
				if info, ok := detail.(*errdetails.ErrorInfo); ok {
					reason = info.GetReason()
				}
			}
			rig.Equal(t, "reason", reason, c.reason)
		}
	}
}

func TestConformanceSchemaMarksTheNewestRevisionThatFits(t *testing.T) {
	r := withSchemas(conformanceService(t))
	name, first := r.newSchema(avroOrder(idField))
	second, err := r.commit(name, avroOrder(idField+noteField))
	rig.Must(t, err)
	third, err := r.commit(name, avroOrder(idField+`,{"name":"tag","type":["null","int"],"default":null}`))
	rig.Must(t, err)
	for _, c := range []struct{ from, to, data, want string }{
		{"", "", "\x02", first}, {"", "", "\x02\x00", third}, {"", second, "\x02\x00", second}, {second, "", "\x02", ""},
	} {
		topic := r.boundTopic(&pubsubpb.SchemaSettings{Schema: name, Encoding: pubsubpb.Encoding_BINARY, FirstRevisionId: c.from, LastRevisionId: c.to})
		subscription := r.newSubscription(&pubsubpb.Subscription{Topic: topic})
		wantCode(t, "publish", r.tryPublish(topic, "", c.data), codeIf(c.want == ""))
		if c.want != "" {
			rig.Equal(t, "attributes", fmt.Sprint(r.pull(subscription, 1)[0].GetMessage().GetAttributes()),
				"map[googclient_schemaencoding:BINARY googclient_schemaname:"+name+" googclient_schemarevisionid:"+c.want+"]")
		}
	}
}

func TestConformanceSchemaCompatibility(t *testing.T) {
	r := withSchemas(conformanceService(t))
	order := func(body string) *pubsubpb.Schema { return protoFile("message Order {" + body + "}") }
	for name, pair := range map[string][2]*pubsubpb.Schema{
		"ok: a default":         {avroOrder(idField), avroOrder(idField + noteField)},
		"no default":            {avroOrder(idField), avroOrder(idField + `,{"name":"n","type":"int"}`)},
		"widened":               {avroOrder(idField), avroOrder(`{"name":"id","type":"long"}`)},
		"another type":          {avroOrder(idField), order("")},
		"ok: added and removed": {order("int32 a = 1;"), order("string b = 2;")},
		"renamed":               {order("int32 a = 1;"), order("int32 b = 1;")},
		"repeated":              {order(""), order("repeated int32 a = 1;")},
		"edited inside":         {order("message L { int32 a = 1; } L l = 1;"), order("message L { int64 a = 1; } L l = 1;")},
		"enum value":            {order("enum E { A = 0; } E e = 1;"), order("enum E { A = 0; B = 1; } E e = 1;")},
	} {
		schema, _ := r.newSchema(pair[0])
		_, err := r.commit(schema, pair[1])
		wantCode(t, name, err, codeIf(!strings.HasPrefix(name, "ok")))
	}
}

func TestConformanceSchemaKeepsTwentyRevisions(t *testing.T) {
	r := withSchemas(conformanceService(t))
	name, oldest := r.newSchema(avroOrder(idField))
	ids := oldest
	for range 19 {
		id, err := r.commit(name, avroOrder(idField))
		rig.Must(t, err)
		ids = id + ids
	}
	if _, err := r.commit(name, avroOrder(idField)); err == nil {
		t.Error("a 21st revision was taken")
	}
	listed := ""
	for revision, err := range r.schemas.ListSchemaRevisions(r.ctx, &pubsubpb.ListSchemaRevisionsRequest{Name: name}).All() {
		rig.Must(t, err)
		listed += revision.GetRevisionId() + revision.GetDefinition()
	}
	rig.Equal(t, "newest first, without definitions", listed, ids)

	_, err := r.schemas.DeleteSchemaRevision(r.ctx, &pubsubpb.DeleteSchemaRevisionRequest{Name: name + "@" + oldest})
	rig.Must(t, err)
	_, err = r.schemas.GetSchema(r.ctx, &pubsubpb.GetSchemaRequest{Name: name + "@" + oldest})
	wantCode(t, "deleted revision", err, codes.NotFound)
	_, err = r.commit(name, avroOrder(idField))
	rig.Must(t, err)
}

func TestConformanceDeletedSchemaRefusesEverything(t *testing.T) {
	r := withSchemas(conformanceService(t))
	name, _ := r.newSchema(avroOrder(idField))
	topic := r.boundTopic(&pubsubpb.SchemaSettings{Schema: name, Encoding: pubsubpb.Encoding_BINARY})
	rig.Must(t, r.schemas.DeleteSchema(r.ctx, &pubsubpb.DeleteSchemaRequest{Name: name}))
	r.eventually("publishing fails", func() bool { return status.Code(r.tryPublish(topic, "", "\x02")) == codes.InvalidArgument })
	left, err := r.topics.GetTopic(r.ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	rig.Must(t, err)
	rig.Equal(t, "schema", left.GetSchemaSettings().GetSchema(), "_deleted-schema_")
}

func TestViewerOfASchemaMayListItsRevisionsOnly(t *testing.T) {
	const member = "user:a@example.com"
	r := withSchemas(sandboxService(t, pubsubd.Options{}))
	name, _ := r.newSchema(avroOrder(idField))
	address, err := r.server.ListenAs(member)
	rig.Must(t, err)
	conn := rig.Dial(t, address)
	client, list := pubsubpb.NewSchemaServiceClient(conn), &pubsubpb.ListSchemaRevisionsRequest{Name: name}

	_, err = client.ListSchemaRevisions(r.ctx, list)
	wantCode(t, "without a role", err, codes.PermissionDenied)
	rig.Must(t, r.server.Grant(name, "roles/pubsub.viewer", member))
	_, err = client.ListSchemaRevisions(r.ctx, list)
	rig.Must(t, err)
	_, err = client.CommitSchema(r.ctx, &pubsubpb.CommitSchemaRequest{Name: name, Schema: avroOrder(idField)})
	wantCode(t, "commit", err, codes.PermissionDenied)
}
