package provision

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

const (
	ordersSchema = "projects/sandbox/schemas/orders"
	orderV1      = `{"fields":[{"name":"id","type":"int"}],"name":"Order","type":"record"}`
	orderV2      = `{"fields":[{"name":"id","type":"int"},{"default":false,"name":"paid","type":"boolean"}],"name":"Order","type":"record"}`
	orderWidened = `{"fields":[{"name":"id","type":"long"}],"name":"Order","type":"record"}`
)

type schemaRig struct {
	*fixture
	registry *registrytest.Registry
}

func newSchemaRig(t *testing.T, versions ...string) schemaRig {
	r := schemaRig{newFixture(t), registrytest.New(t)}
	rig.Must(t, r.CreateKafkaTopic("orders", 1))
	for _, text := range versions {
		r.registry.Avro("orders-value", text)
	}
	return r
}

func (r schemaRig) route(settings string, moreRoutes ...string) *Admin {
	return r.admin(fmt.Sprintf("schema_registry: {url: %q}\nroutes:\n"+
		"  - {name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}, schema: {%s}}\n%s",
		r.registry.URL(), settings, strings.Join(moreRoutes, "\n")))
}

// state gives the binding of the topic orders, and the definitions of its own schema, oldest first.
func (r schemaRig) state(admin *Admin) string {
	topic, _ := admin.getTopic(r.t.Context(), topicName("orders"))
	revisions, _ := admin.listRevisions(r.t.Context(), ordersSchema)
	text := bindingText(topic.GetSchemaSettings())
	for _, revision := range slices.Backward(revisions) {
		text += " " + revision.GetDefinition()
	}
	return text
}

func (r schemaRig) bindByHand(name, definition string, encoding pubsubpb.Encoding, pinned bool) {
	first, err := r.PubSub.CreateSchema(&pubsubpb.Schema{Name: name, Type: pubsubpb.Schema_AVRO, Definition: definition})
	rig.Must(r.t, err)
	settings := &pubsubpb.SchemaSettings{Schema: name, Encoding: encoding}
	if pinned {
		settings.LastRevisionId = first.GetRevisionId()
	}
	rig.Must(r.t, r.PubSub.CreateTopic(&pubsubpb.Topic{Name: topicName("orders"), SchemaSettings: settings}))
}

func TestASchemaFollowsItsSubject(t *testing.T) {
	r := newSchemaRig(t)
	admin := r.route("encoding: binary")
	wantProblem(t, r.converge(admin).Problems, Warning, "no subject orders-value")
	rig.Equal(t, "without a subject", r.state(admin), none)

	r.registry.Avro("orders-value", orderV1)
	planned := r.converge(admin)
	rig.Equal(t, "plan", summary(planned), "create schema orders, update topic orders")
	rig.Equal(t, "binding a live topic is a risk", planned.Actions[1].Changes[0].Risk != "", true)

	r.registry.Avro("orders-value", orderV2)
	rig.Equal(t, "plan", summary(r.converge(admin)), "update schema orders")
	rig.Equal(t, "state", r.state(admin), ordersSchema+", as binary "+orderV1+" "+orderV2)

	r.registry.Avro("orders-value", orderWidened)
	wantProblem(t, r.converge(admin).Problems, Conflict, "one way only")

	_, err := admin.schemas.DeleteSchema(t.Context(), &pubsubpb.DeleteSchemaRequest{Name: ordersSchema})
	rig.Must(t, err)
	wantProblem(t, r.plan(r.route("encoding: binary, bind: false")).Problems, Conflict, "its schema was deleted")
	r.converge(r.route("encoding: json, first_version: 3"))
	rig.Equal(t, "state", r.state(admin), ordersSchema+", as json "+orderWidened)
}

func TestProtobufWithImportsIsTakenByPubSub(t *testing.T) {
	r := newSchemaRig(t)
	r.registry.Protobuf("money", `syntax = "proto3"; package pay; message Money { int64 units = 1; }`)
	const head = `syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto"; `
	r.registry.Protobuf("orders-value", head+`message Order { google.protobuf.Timestamp at = 1; }`)
	r.registry.Protobuf("orders-value", head+`import "money.proto"; message Order { google.protobuf.Timestamp at = 1; pay.Money total = 2; }`,
		sr.SchemaReference{Name: "money.proto", Subject: "money", Version: 1})
	wantProblem(t, r.converge(r.route("encoding: json")).Problems, Warning, "google.protobuf.Timestamp")
	rig.Must(t, r.PubSub.Publish(topicName("orders"), &pubsubpb.PubsubMessage{Data: []byte(`{"at":{"seconds":"1"},"total":{"units":"2"}}`)}))
}

func TestAHistoryThatCannotMoveBindsNothing(t *testing.T) {
	r := newSchemaRig(t, orderV1, orderWidened)
	admin := r.route("encoding: binary")
	wantProblem(t, r.converge(admin).Problems, Conflict, "schema.first_version: 2")
	rig.Equal(t, "state", r.state(admin), none)
}

func TestARefusedRevisionBindsNothingHoweverOftenItIsTried(t *testing.T) {
	r := newSchemaRig(t, orderV1, orderV2)
	r.onCall(func(call pubsubd.Call, _ int) (fault pubsubd.Fault) {
		if call.Method == "CommitSchema" {
			fault.Err = status.Error(codes.InvalidArgument, "incompatible")
		}
		return fault
	})
	admin := r.route("encoding: binary")
	for range 2 {
		_, err := admin.Apply(t.Context(), r.plan(admin), nil)
		rig.Must(t, err)
		rig.Equal(t, "state", r.state(admin), none+" "+orderV1)
	}
}

func TestADeletedVersionIsToldBeforeTheTopicIsBound(t *testing.T) {
	r := newSchemaRig(t, orderV1, orderV2)
	client, err := sr.NewClient(sr.URLs(r.registry.URL()))
	rig.Must(t, err)
	rig.Must(t, client.DeleteSchema(t.Context(), "orders-value", 1, sr.SoftDelete))
	rig.Equal(t, "problems from version 2 on", len(r.plan(r.route("encoding: binary, first_version: 2")).Problems), 0)
	admin := r.route("encoding: binary")
	wantProblem(t, r.converge(admin).Problems, Warning, "version 1 of subject orders-value, which is deleted")
	rig.Equal(t, "problems afterwards", len(r.plan(admin).Problems), 0)
}

func TestALostReplyCostsNoRevision(t *testing.T) {
	for _, method := range []string{"CreateSchema", "CommitSchema"} {
		r := newSchemaRig(t, orderV1, orderV2)
		var lost atomic.Bool
		r.onCall(func(call pubsubd.Call, _ int) pubsubd.Fault {
			return pubsubd.Fault{LoseReply: call.Method == method && !lost.Swap(true)}
		})
		admin := r.route("encoding: binary")
		r.converge(admin)
		rig.Equal(t, method, r.state(admin), ordersSchema+", as binary "+orderV1+" "+orderV2)
	}
}

func TestABindingThatExistsIsNeverChanged(t *testing.T) {
	const theirs = "projects/sandbox/schemas/theirs"
	r := newSchemaRig(t, orderV1)
	r.bindByHand(theirs, strings.ReplaceAll(orderV1, ":", ": "), pubsubpb.Encoding_BINARY, false)
	admin := r.route("encoding: binary")
	rig.Equal(t, "problems with a schema that fits", len(r.converge(admin).Problems), 0)
	wantProblem(t, r.converge(r.route("encoding: json")).Problems, Conflict, "set schema.encoding: binary")
	r.registry.Avro("orders-value", orderV2)
	wantProblem(t, r.converge(admin).Problems, Conflict, "commit a matching revision to "+theirs)
	rig.Equal(t, "state", r.state(admin), theirs+", as binary")

	r = newSchemaRig(t, orderV1, orderV2)
	r.bindByHand(ordersSchema, orderV1, pubsubpb.Encoding_BINARY, true)
	wantProblem(t, r.converge(r.route("encoding: binary")).Problems, Conflict, "widen the topic's range")
}

func TestTopicsThatGetNoSchema(t *testing.T) {
	const other = "  - {name: other, direction: to-pubsub, kafka: {topic: other}, "
	for says, route := range map[string]string{
		"takes dead letters":        other + "pubsub: {topic: other}, dead_letter: {pubsub_topic: dead}}\n  - {name: back, direction: to-kafka, kafka: {topic: back}, pubsub: {topic: dead, subscription: back}, schema: {encoding: binary, subject: orders-value}}",
		"differ in schema.encoding": other + "pubsub: {topic: orders}}",
	} {
		r := newSchemaRig(t, orderV1)
		rig.Must(t, r.CreateKafkaTopic("other", 1))
		planned := r.plan(r.route("encoding: binary", route))
		if len(planned.Problems) != 1 || !strings.Contains(planned.Problems[0].Message, says) || strings.Contains(summary(planned), "schema "+path.Base(planned.Problems[0].Resource)) {
			t.Errorf("%s: got %s, with %+v", says, summary(planned), planned.Problems)
		}
	}
}

func TestWithoutTheRegistry(t *testing.T) {
	r := newSchemaRig(t, orderV1)
	r.registry.Fail(http.StatusUnauthorized)
	wantProblem(t, r.plan(r.route("encoding: binary")).Problems, Unknown, "subject orders-value cannot be read")

	r.registry.Fail(http.StatusServiceUnavailable)
	_, err := r.route("encoding: binary").Plan(t.Context())
	if !schema.IsOutage(err) {
		t.Errorf("got %v, want an outage", err)
	}
	rig.Equal(t, "problems with nothing to bind", len(r.converge(r.route("encoding: binary, bind: false")).Problems), 0)
}

// All 20 revisions in one reply could pass gRPC's limit on a message.
func TestRevisionsAreListedInSmallPages(t *testing.T) {
	r := newFixture(t)
	admin := r.admin("topics: [{name: abc}]")
	for i := range 12 {
		definition := fmt.Sprintf(`{"type":"record","name":"r","doc":"%d","fields":[]}`, i)
		next := &pubsubpb.Schema{Name: ordersSchema, Type: pubsubpb.Schema_AVRO, Definition: definition}
		var err error
		if i == 0 {
			create := &pubsubpb.CreateSchemaRequest{Parent: "projects/sandbox", SchemaId: "orders", Schema: next}
			_, err = admin.schemas.CreateSchema(t.Context(), create)
		} else {
			_, err = admin.schemas.CommitSchema(t.Context(), &pubsubpb.CommitSchemaRequest{Name: ordersSchema, Schema: next})
		}
		rig.Must(t, err)
	}
	r.onCall(noFault)
	listed, err := admin.listRevisions(t.Context(), ordersSchema)
	rig.Must(t, err)
	rig.Equal(t, "revisions", len(listed), 12)
	rig.Equal(t, "calls", r.callCounts(), "map[ListSchemaRevisions:2]")
}
