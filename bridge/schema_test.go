package bridge_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

const (
	orderV1 = `{"type":"record","name":"Order","fields":[{"name":"n","type":"long","default":0}]}`
	// orderV2 has the bytes of orderV1, and means something else by them.
	orderV2     = `{"type":"record","name":"Order","fields":[{"name":"cents","type":"long","default":0}]}`
	orderV3     = `{"type":"record","name":"Order","fields":[{"name":"n","type":"long","default":0},{"name":"none","type":"null","default":null}]}`
	orderSchema = "projects/" + sandbox.Project + "/schemas/orders"
	asBinary    = "schema: {encoding: binary}, "
	asJSON      = "schema: {encoding: json}, "
)

// A schemaScene has the topics orders and dead, and a registry with orderV1.
type schemaScene struct {
	*scene
	registry *registrytest.Registry
	v1       sr.SubjectSchema
}

// newSchemaScene binds orderV1 to the Pub/Sub topic, unless the encoding is unspecified.
func newSchemaScene(t *testing.T, encoding pubsubpb.Encoding) *schemaScene {
	r := &schemaScene{scene: newScene(t, pubsubd.Options{}), registry: registrytest.New(t)}
	r.v1 = r.registry.Avro("orders-value", orderV1)
	topic := &pubsubpb.Topic{Name: sandbox.TopicName("orders")}
	if encoding != pubsubpb.Encoding_ENCODING_UNSPECIFIED {
		_, err := r.PubSub.CreateSchema(&pubsubpb.Schema{Name: orderSchema, Type: pubsubpb.Schema_AVRO, Definition: orderV1})
		rig.Must(t, err)
		topic.SchemaSettings = &pubsubpb.SchemaSettings{Schema: orderSchema, Encoding: encoding}
	}
	rig.Must(t, r.PubSub.CreateTopic(topic))
	rig.Must(t, r.CreateSubscription("orders", "orders"))
	rig.Must(t, r.CreateKafkaTopic("orders", 1))
	r.pair("dead", 1)
	return r
}

func (r *schemaScene) run(routes ...string) *replica {
	return r.start("schema_registry: {url: "+r.registry.URL()+"}", routes...)
}

func (r *schemaScene) commitRevision(definition string) {
	_, err := r.PubSub.CommitSchema(&pubsubpb.Schema{Name: orderSchema, Type: pubsubpb.Schema_AVRO, Definition: definition})
	rig.Must(r.t, err)
}

// framedOrders holds each record's number as its one long.
func framedOrders(version sr.SubjectSchema, from, to int) []*kgo.Record {
	all := records("orders", from, to, 3, 0)
	for i, record := range all {
		record.Value = registrytest.Framed(version, binary.AppendVarint(nil, int64(from+i)))
	}
	return all
}

// requireOrders numbers the messages by their offsets.
func (r *schemaScene) requireOrders(total int, except ...int) {
	r.t.Helper()
	var arrived []*kgo.Record
	for _, m := range r.Published("orders") {
		arrived = append(arrived, &kgo.Record{Key: []byte(m.Attributes["key"]), Value: []byte(m.Attributes["kafka.offset"])})
	}
	r.requireOnceInOrder(arrived, total, except...)
}

func (r *schemaScene) requireLetters(reason string, originals ...*kgo.Record) {
	r.t.Helper()
	letters := r.Records("dead")
	if len(letters) != len(originals) {
		r.t.Fatalf("%d dead letters, want %d", len(letters), len(originals))
	}
	for _, original := range originals {
		if !slices.ContainsFunc(letters, func(letter *kgo.Record) bool {
			return bytes.Equal(letter.Key, original.Key) && bytes.Equal(letter.Value, original.Value) && (letter.Value == nil) == (original.Value == nil) &&
				fmt.Sprint(letter.Headers[:len(original.Headers)]) == fmt.Sprint(original.Headers) &&
				slices.ContainsFunc(letter.Headers, func(h kgo.RecordHeader) bool { return string(h.Value) == reason })
		}) {
			r.t.Errorf("no letter holds offset %d as it was, with the reason %s", original.Offset, reason)
		}
	}
}

func (b *replica) requireNoComplaints() {
	b.scene.t.Helper()
	for _, entry := range b.logs.All() {
		if entry.Message == string(health.Held) || entry.Message == string(health.Halted) || strings.Contains(fmt.Sprint(entry.ContextMap()["cause"]), "schema") {
			b.scene.t.Errorf("logged %s: %v", entry.Message, entry.ContextMap())
		}
	}
}

func TestASlowLookUpPausesOnlyItsPartition(t *testing.T) {
	r := newSchemaScene(t, pubsubpb.Encoding_JSON)
	r.pair("plain", 1)
	r.commitRevision(orderV2)
	v2, asked, release := r.registry.Avro("orders-value", orderV2), make(chan struct{}, 100), make(chan struct{})
	r.registry.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, "/ids/"+strconv.Itoa(v2.ID)) {
			asked <- struct{}{}
			select {
			case <-release:
			case <-request.Context().Done():
			}
		}
		return false
	})
	r.Produce(slices.Concat(framedOrders(r.v1, 0, 50), framedOrders(v2, 50, 60), framedOrders(r.v1, 60, 100))...)
	b := r.run(toPubSub("orders", asJSON), toPubSub("plain", ""))
	b.await("the second schema is asked for", func() bool { return len(asked) > 0 })
	r.Produce(records("plain", 0, 10, 1, 0)...)
	b.awaitSettled(1, 10)
	b.awaitSettled(0, 50)
	r.requireOrders(50)
	close(release)
	b.awaitSettled(0, 100)
	r.requireOrders(100)
	b.requireNoComplaints()
	if !slices.ContainsFunc(r.Published("orders"), func(m *pubsubpb.PubsubMessage) bool {
		return string(m.Data) == `{"cents":55}` && m.Attributes["ferry_schema"] == "1 json id=2"
	}) {
		t.Error("record 55 did not arrive as JSON of its own version")
	}
}

func TestARegistryThatFailsIsRetriedAndBlamesNoRecord(t *testing.T) {
	r := newSchemaScene(t, pubsubpb.Encoding_BINARY)
	r.Produce(framedOrders(r.v1, 0, 30)...)
	r.registry.Fail(http.StatusServiceUnavailable)
	b := r.run(toPubSub("orders", asBinary+withDeadLetters))
	b.awaitProblem(0, health.Retrying, "HTTP 503")
	r.registry.Fail(http.StatusNotFound)
	b.awaitProblem(0, health.Held, "HTTP 404")
	r.registry.Fail(0)
	b.awaitSettled(0, 30)
	b.awaitHealthy(0)
	r.requireOrders(30)
	r.requireLetters("")
}

func TestADeadLetterOfASchemaRouteHoldsTheOriginal(t *testing.T) {
	t.Parallel()
	t.Run("undecodable, and scattered", func(t *testing.T) {
		r := newSchemaScene(t, pubsubpb.Encoding_BINARY)
		all, bad := framedOrders(r.v1, 0, 300), every(10, 300)
		var originals []*kgo.Record
		for _, n := range bad {
			all[n].Value, originals = append(all[n].Value, "left over"...), append(originals, all[n])
		}
		all[bad[0]].Value, all[bad[0]].Timestamp = []byte("\x00\x00\x00\x00\x63 has an unknown ID"), time.Now().Add(-time.Minute)
		r.Produce(all...)
		b := r.run(toPubSub("orders", asBinary+withDeadLetters))
		b.awaitSettled(0, 300)
		r.requireOrders(300, bad...)
		r.requireLetters("undecodable", originals...)
		b.requireNoComplaints()
	})
	t.Run("refused as JSON", func(t *testing.T) {
		r := newSchemaScene(t, pubsubpb.Encoding_JSON)
		r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
			if slices.ContainsFunc(call.Publish.GetMessages(), func(m *pubsubpb.PubsubMessage) bool { return string(m.Data) == `{"n":1}` }) {
				fault.Err = status.Error(codes.InvalidArgument, "a transform failed")
			}
			return fault
		})
		all := framedOrders(r.v1, 0, 3)
		all[1].Value = []byte("\x82\x00") // a long that JSON would not give back so
		all[1].Headers = []kgo.RecordHeader{{Key: "__value_schema_id", Value: registrytest.Framed(r.v1, nil)}}
		r.Produce(all...)
		r.run(toPubSub("orders", asJSON+withDeadLetters)).awaitSettled(0, 3)
		r.requireLetters("refused", all[1])
	})
}

func TestARunOfUndecodableRecordsTripsTheBreaker(t *testing.T) {
	r := newSchemaScene(t, pubsubpb.Encoding_ENCODING_UNSPECIFIED)
	all := r.Produce(slices.Concat(framedOrders(r.v1, 0, 5), records("orders", 5, 50, 3, 0), framedOrders(r.v1, 50, 55))...)
	b := r.run(toPubSub("orders", asBinary+withDeadLetters))
	b.awaitProblem(0, health.Held, "10 records in a row do not decode")
	b.await("the route has stopped", func() bool { return b.committed(0) == 14 })
	r.requireOrders(5)
	r.requireLetters("undecodable", all[5:14]...)
}

func TestAVersionThatPubSubLacksHoldsTheRoute(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		encoding                        pubsubpb.Encoding
		route, denied, definition, says string
	}{
		"though it would validate": {pubsubpb.Encoding_BINARY, asBinary, "", orderV2, "has no revision for"},
		"blind to the topic":       {pubsubpb.Encoding_JSON, asJSON, sandbox.TopicName("orders") + " GetTopic", orderV3, "valid under"},
		"blind to the revisions":   {pubsubpb.Encoding_JSON, asJSON, orderSchema + " ListSchemaRevisions", orderV3, "valid under"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newSchemaScene(t, c.encoding)
			if resource, method, ok := strings.Cut(c.denied, " "); ok {
				r.PubSub.Deny(resource, method)
			}
			r.Produce(slices.Concat(framedOrders(r.v1, 0, 40), framedOrders(r.registry.Avro("orders-value", c.definition), 40, 100))...)
			b := r.run(toPubSub("orders", c.route+withDeadLetters))
			if held := b.awaitProblem(0, health.Held, c.says+" version 2 of subject orders-value (ID 2)"); !strings.Contains(held.Cure, "topicferry apply") {
				t.Errorf("the cure is %q", held.Cure)
			}
			b.awaitSettled(0, 40)
			b.awaitRetries(6)
			r.requireOrders(40)
			r.commitRevision(c.definition)
			b.awaitSettled(0, 100)
			b.awaitHealthy(0)
			r.requireOrders(100)
			r.requireLetters("")
		})
	}
}

func TestATopicOfTheOtherEncodingHoldsEvenTombstones(t *testing.T) {
	r := newSchemaScene(t, pubsubpb.Encoding_JSON)
	r.Produce([]*kgo.Record{{Topic: "orders", Key: []byte("gone")}}...)
	b := r.run(toPubSub("orders", "schema: {encoding: binary, tombstones: drop}"))
	b.awaitProblem(0, health.Held, "takes json, but the route has schema.encoding: binary")
	if dropped := b.route(0).Dropped.Records; dropped > 0 {
		t.Errorf("%d dropped", dropped)
	}
}

func TestTombstonesFollowThePolicyOnlyWhereTheyAreRefused(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, encoding pubsubpb.Encoding, policy string) (r *schemaScene, b *replica, offsets []int, tombstones []*kgo.Record) {
		r = newSchemaScene(t, encoding)
		all := framedOrders(r.v1, 0, 60)
		for n := 10; n < 50; n++ {
			all[n].Value, offsets = nil, append(offsets, n)
		}
		r.Produce(all...)
		return r, r.run(toPubSub("orders", "schema: {encoding: binary, tombstones: "+policy+"}, "+withDeadLetters)), offsets, all[10:50]
	}
	t.Run("no schema on the topic", func(t *testing.T) {
		r, b, _, _ := start(t, pubsubpb.Encoding_ENCODING_UNSPECIFIED, "drop")
		b.awaitSettled(0, 60)
		r.requireOrders(60)
	})
	t.Run("halt", func(t *testing.T) {
		r, b, _, _ := start(t, pubsubpb.Encoding_BINARY, "halt")
		b.awaitProblem(0, health.Halted, "offset 10 is a tombstone")
		b.awaitSettled(0, 10)
		r.requireOrders(10)
		r.requireLetters("")
	})
	for _, policy := range []string{"drop", "dead-letter"} {
		t.Run(policy, func(t *testing.T) {
			r, b, offsets, tombstones := start(t, pubsubpb.Encoding_BINARY, policy)
			b.await("everything is committed", func() bool { return b.committed(0) == 60 })
			r.requireOrders(60, offsets...)
			dropped := 0
			if policy == "drop" {
				dropped, tombstones = len(tombstones), nil
			}
			r.requireLetters("schema", tombstones...)
			if got := b.route(0); got.Dropped.Records != int64(dropped) || got.Retries > 0 {
				t.Errorf("%d dropped, after %d retries", got.Dropped.Records, got.Retries)
			}
			b.requireNoComplaints()
		})
	}
}

// One small batch becomes 30 MB of JSON.
func TestJSONThatSwellsStaysWithinTheBudget(t *testing.T) {
	r := newSchemaScene(t, pubsubpb.Encoding_ENCODING_UNSPECIFIED)
	all := framedOrders(r.registry.Avro("orders-value", `{"type":"array","items":"null"}`), 20_000, 20_300)
	for _, record := range all {
		record.Value = append(record.Value, 0)
	}
	r.Produce(all...)
	release := make(chan struct{})
	defer close(release)
	r.PubSub.SetHook(func(call pubsubd.Call) (fault pubsubd.Fault) {
		if call.Method == pubsubd.MethodPublish && call.Resource == sandbox.TopicName("orders") {
			fault.Until = release
		}
		return fault
	})
	r.pair("plain", 1)
	b := r.run(toPubSub("orders", asJSON), toPubSub("plain", ""))
	b.await("the partition's window is full", func() bool { return b.Status().MemoryUsed >= 6<<20 })
	r.Produce(records("plain", 0, 1, 1, 0)...)
	b.awaitSettled(1, 1) // the fetcher has moved on
	if used := b.Status().MemoryUsed; used > 10<<20 {
		t.Errorf("%d bytes are held", used)
	}
}

func TestASchemaRouteInBothDirectionsFramesAndDoesNotLoop(t *testing.T) {
	r := newSchemaScene(t, pubsubpb.Encoding_JSON)
	rig.Must(t, r.CreateKafkaTopic("copy", 1))
	rig.Must(t, r.CreateSubscription("copy", "orders"))
	written := r.Produce(framedOrders(r.v1, 0, 20)...)
	rig.Must(t, r.PubSub.Publish(sandbox.TopicName("orders"), &pubsubpb.PubsubMessage{Data: []byte(`{"n": 20}`)}))
	b := r.run("{name: orders, direction: both, kafka: {topic: orders}, pubsub: {topic: orders, subscription: orders}, "+asJSON+"}",
		"{name: copy, direction: to-kafka, kafka: {topic: copy}, pubsub: {topic: orders, subscription: copy}, schema: {encoding: json, subject: orders-value}}")
	b.await("each copy has come back as an echo", func() bool { return b.route(0).Echoes.Records >= 1 && b.route(1).Echoes.Records >= 20 })
	b.awaitSettled(2, 21)
	if published := len(r.Published("orders")); published != 21 {
		t.Errorf("%d messages", published)
	}
	for _, topic := range []string{"orders", "copy"} {
		got := r.Records(topic)
		for n, want := range append(written, framedOrders(r.v1, 20, 21)...) {
			if len(got) != 21 || !slices.ContainsFunc(got, func(record *kgo.Record) bool { return bytes.Equal(record.Value, want.Value) }) {
				t.Fatalf("%s has %d records, and not number %d in its framing", topic, len(got), n)
			}
		}
	}
}
