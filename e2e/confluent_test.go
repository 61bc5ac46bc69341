package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	// pythonVariable names the interpreter that python.sh prints.
	pythonVariable   = "TOPICFERRY_E2E_PYTHON"
	confluentScripts = "testdata/confluent"
)

// A clientTopic is what client.py is told of a topic.
type clientTopic struct {
	Kafka, Format, Encoding string
	InHeader                bool
	// Definition is that of the Pub/Sub topic's schema, if it has one.
	Definition string
	// Messages are the samples as Pub/Sub got them, and Tombstone is whether one crossed after them.
	Messages  [][]byte
	Tombstone bool
}

// A voyage takes a source topic's records to a Pub/Sub topic of their own, and on to another Kafka topic.
type voyage struct {
	// clientTopic describes the far end.
	clientTopic
	name, source string
	bound        bool
}

type confluentClient struct {
	python            string
	Brokers, Registry string
	Topics            []clientTopic
}

// ask runs one action of client.py, which gives a list for each topic.
func ask[Item string | []byte](t *testing.T, client confluentClient, action string, topics []clientTopic) (answers [][]Item) {
	t.Helper()
	client.Topics = topics
	job, err := json.Marshal(client)
	var complaints bytes.Buffer
	command := exec.CommandContext(t.Context(), client.python, "-B", filepath.Join(confluentScripts, "client.py"), action)
	// With no environment, no proxy setting takes it off loopback.
	command.Stdin, command.Stderr, command.Env = bytes.NewReader(job), &complaints, []string{"TMPDIR=" + t.TempDir()}
	out, runErr := command.Output()
	if err := errors.Join(err, runErr, json.Unmarshal(out, &answers)); err != nil || len(answers) != len(topics) {
		t.Fatalf("client.py %s: %v\n%s", action, err, &complaints)
	}
	return answers
}

func TestConfluentsRecordsArriveValidAndComeBackReadable(t *testing.T) {
	python := os.Getenv(pythonVariable)
	if python == "" {
		t.Skipf("needs Confluent's Python client: run make e2e, or set %s=$(e2e/python.sh confluent)", pythonVariable)
	}
	t.Parallel()
	r := harness.New(t)
	client := confluentClient{python: python, Brokers: strings.Join(r.Brokers, ","), Registry: startConfluentRegistry(t)}
	sources, voyages := planVoyages(r)
	farEnds := func() (topics []clientTopic) {
		for _, v := range voyages {
			topics = append(topics, v.clientTopic)
		}
		return topics
	}
	ask[string](t, client, "produce", sources)

	var routes strings.Builder
	for _, v := range voyages {
		routes.WriteString(v.routes())
	}
	config := r.Config("schema_registry: {url: %q}\nroutes:\n%s", client.Registry, &routes)
	if result := r.Run("apply", "--config", config, "--yes"); result.Code != 0 {
		t.Fatalf("apply: %+v", result)
	}
	inboxes := map[*voyage]*harness.Inbox{}
	for _, v := range voyages {
		v.Definition = boundDefinition(t, r, v.name)
		if v.bound != (v.Definition != "") {
			t.Fatalf("%s has the definition %q", v.name, v.Definition)
		}
		watching := &pubsubpb.Subscription{Name: sandbox.SubscriptionName(v.name + "-test"), Topic: sandbox.TopicName(v.name), EnableMessageOrdering: true}
		rig.Must(t, r.Server.CreateSubscription(watching))
		inboxes[v] = r.Inbox(v.name + "-test")
	}

	bridge := r.Start(config)
	written := map[string][]*kgo.Record{}
	for _, source := range sources {
		written[source.Kafka] = r.KafkaRecords(source.Kafka)
	}
	composed := ask[[]byte](t, client, "compose", farEnds())
	for i, v := range voyages {
		originals, born := written[v.source], composed[i]
		if !v.Tombstone {
			originals = originals[:len(born)]
		}
		bridge.Eventually(func() error { return holds(t.Context(), r, v.Kafka, len(originals)) })
		for _, message := range inboxes[v].Await(len(originals))[:len(born)] {
			v.Messages = append(v.Messages, append([]byte{}, message.Data...))
		}
		v.compare(t, originals, r.KafkaRecords(v.Kafka))
		var messages []*pubsub.Message
		for _, data := range born {
			messages = append(messages, &pubsub.Message{Data: data, OrderingKey: "order-1", Attributes: map[string]string{"born": "here"}})
		}
		r.Publish(v.name, messages...)
	}
	for _, v := range voyages {
		bridge.Eventually(func() error { return r.Acked(v.name) })
	}
	for i, problems := range ask[string](t, client, "judge", farEnds()) {
		for _, problem := range problems {
			t.Errorf("%s: %s", voyages[i].name, problem)
		}
	}
	if got := runVerify(t, r, config, 0, "--allow-foreign"); got.Matched == 0 || got.Duplicates > 0 {
		t.Errorf("verify: %+v", got)
	}
	bridge.Stop()
}

// planVoyages gives each format and place of the ID every encoding, with and without a schema in Pub/Sub.
func planVoyages(r *harness.Runner) (sources []clientTopic, voyages []*voyage) {
	for _, source := range []clientTopic{
		{Format: "avro"}, {Format: "avro", InHeader: true}, {Format: "protobuf"},
		{Format: "nested-protobuf"}, {Format: "nested-protobuf", InHeader: true},
		{Format: "json-schema"}, {Format: "json-schema", InHeader: true},
	} {
		name := source.Format + map[bool]string{true: "-header", false: "-prefix"}[source.InHeader]
		source.Kafka = r.KafkaTopic(name, 1)
		sources = append(sources, source)
		for _, encoding := range []string{"binary", "json"} {
			for _, bound := range []bool{false, true} {
				if bound && source.Format == "json-schema" {
					continue // Pub/Sub has no such schemas
				}
				v := &voyage{name: name + "-" + encoding + map[bool]string{true: "-bound"}[bound], source: source.Kafka, bound: bound}
				v.clientTopic = clientTopic{Kafka: r.KafkaTopic(v.name, 1), Format: source.Format, Encoding: encoding, InHeader: source.InHeader}
				// Only binary Protobuf lets empty data through a schema.
				v.Tombstone = !bound || encoding == "binary" && source.Format != "avro"
				voyages = append(voyages, v)
			}
		}
	}
	return sources, voyages
}

func (v *voyage) routes() string {
	schema := fmt.Sprintf("encoding: %s, subject: %s-value, bind: %t, tombstones: drop", v.Encoding, v.source, v.bound)
	if message, named := map[string]string{"protobuf": "shop.Order", "nested-protobuf": "shop.Depot.Shipment"}[v.Format]; named {
		schema += ", message: " + message
	}
	if v.InHeader {
		schema += ", framing: header"
	}
	return fmt.Sprintf(`
  - {name: %[1]s-out, direction: to-pubsub, kafka: {topic: %[2]s}, pubsub: {topic: %[1]s}, schema: {%[4]s}}
  - {name: %[1]s-back, direction: to-kafka, kafka: {topic: %[3]s}, pubsub: {topic: %[1]s, subscription: %[1]s}, schema: {%[4]s}}`,
		v.name, v.source, v.Kafka, schema)
}

// compare requires the same records at the far end, but for the marker. JSON keeps a value's meaning, which client.py judges.
func (v *voyage) compare(t *testing.T, originals, returned []*kgo.Record) {
	t.Helper()
	for i, want := range originals {
		got := returned[i]
		sameValue := bytes.Equal(got.Value, want.Value) || v.Encoding == "json"
		if !sameValue || (got.Value == nil) != (want.Value == nil) || !bytes.Equal(got.Key, want.Key) ||
			!got.Timestamp.Equal(want.Timestamp) || !reflect.DeepEqual(got.Headers[:len(got.Headers)-2], want.Headers) {
			t.Errorf("%s: record %d is %q with %q, want %q with %q", v.name, i, got.Value, got.Headers, want.Value, want.Headers)
		}
	}
}

func holds(ctx context.Context, r *harness.Runner, topic string, count int) error {
	ends, err := r.Admin.ListEndOffsets(ctx, topic)
	if found := ends[topic][0].Offset; err == nil && found < int64(count) {
		return fmt.Errorf("%s has %d records, want %d", topic, found, count)
	}
	return err
}

// boundDefinition is empty for a topic without a schema.
func boundDefinition(t *testing.T, r *harness.Runner, name string) string {
	t.Helper()
	topic, err := r.PubSub.TopicAdminClient.GetTopic(t.Context(), &pubsubpb.GetTopicRequest{Topic: sandbox.TopicName(name)})
	if err != nil {
		t.Fatal(err)
	} else if topic.GetSchemaSettings() == nil {
		return ""
	}
	conn := rig.Dial(t, r.Server.Addr())
	schema, err := pubsubpb.NewSchemaServiceClient(conn).GetSchema(t.Context(),
		&pubsubpb.GetSchemaRequest{Name: topic.GetSchemaSettings().GetSchema(), View: pubsubpb.SchemaView_FULL})
	rig.Must(t, err)
	return schema.GetDefinition()
}
