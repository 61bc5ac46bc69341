package redrive

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping"
)

const (
	countFirst = `{"type": "record", "name": "Order", "fields": [{"name": "count", "type": "int", "default": 0}]}`
	// priceFirst has the same bytes as countFirst, so Pub/Sub would take the one for the other.
	priceFirst = `{"type": "record", "name": "Order", "fields": [{"name": "price", "type": "int", "default": 0}]}`
)

// useSchema gives the route orders a schema.
func (r *fixture) useSchema(encoding config.SchemaEncoding) *registrytest.Registry {
	registry := registrytest.New(r.t)
	r.cfg.SchemaRegistry = config.SchemaRegistry{URL: registry.URL(), Auth: config.RegistryNoAuth}
	r.cfg.Routes[0].Schema = config.RouteSchema{Encoding: encoding, Bind: true}
	return registry
}

func TestALetterIsUnframedAndOneThatDoesNotDecodeStays(t *testing.T) {
	r := newFixture(t, inKafka)
	registry := r.useSchema(config.JSON)
	version := registry.Avro("orders-value", countFirst)
	bad := fromKafka("orders", 2, "b", "not framed")
	r.write(fromKafka("orders", 1, "a", string(registrytest.Framed(version, []byte{14}))), bad)

	registry.Fail(http.StatusUnauthorized)
	report, err := r.redrive(Query{})
	if !denied(err) || report.Redriven > 0 {
		t.Fatalf("without the registry: %+v, %v", report, err)
	}
	registry.Fail(0)
	if stayed := r.wantRedriven(Query{}, 1).Stayed; len(stayed) != 1 || stayed[0].ID != bad.ID() {
		t.Errorf("stayed: %+v", stayed)
	}
	wantList(t, "data", r.publishedValues("a"), `{"count":7}`)
	rig.Equal(t, "note", r.messages()[0].GetAttributes()["ferry_schema"], fmt.Sprint("1 json id=", version.ID))
}

func TestALetterWaitsForItsRevision(t *testing.T) {
	r := newFixture(t, inKafka)
	version := r.useSchema(config.Binary).Avro("orders-value", priceFirst)
	definition := &pubsubpb.Schema{Name: "projects/sandbox/schemas/orders", Type: pubsubpb.Schema_AVRO, Definition: countFirst}
	_, err := r.PubSub.CreateSchema(definition)
	_, updateErr := r.Topics.UpdateTopic(t.Context(), &pubsubpb.UpdateTopicRequest{
		Topic:      &pubsubpb.Topic{Name: ordersName, SchemaSettings: &pubsubpb.SchemaSettings{Schema: definition.GetName(), Encoding: pubsubpb.Encoding_BINARY}},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"schema_settings"}},
	})
	rig.Must(t, errors.Join(err, updateErr))
	r.write(fromKafka("orders", 1, "a", string(registrytest.Framed(version, []byte{14}))))
	if stayed := r.wantRedriven(Query{}, 0).Stayed; len(stayed) != 1 || !strings.Contains(stayed[0].Refusal, "no revision for version 1") {
		t.Fatalf("stayed: %+v", stayed)
	}
	definition.Definition = priceFirst
	_, err = r.PubSub.CommitSchema(definition)
	rig.Must(t, err)
	r.wantRedriven(Query{}, 1)
	wantList(t, "data", r.publishedValues("a"), "\x0e")
}

func TestEveryLetterReachesKafkaFramedOnce(t *testing.T) {
	r := newFixture(t, inPubSub)
	framed := string(registrytest.Framed(r.useSchema(config.JSON).Avro("orders-value", countFirst), []byte{14}))
	unframed, refusedByKafka := r.fromPubSub(1, "unframed", `{"count": 7}`), r.fromPubSub(2, "refused", framed)
	unframed.Reason = deadletter.Undecodable
	r.write(unframed, refusedByKafka)
	r.forward(ordersSub, &pubsubpb.PubsubMessage{Data: []byte(`{"count": 7}`), OrderingKey: "forwarded"})
	r.wantRedriven(Query{}, 3)
	records := r.Records("orders")
	rig.Equal(t, "records", len(records), 3)
	for _, record := range records {
		rig.Equal(t, string(record.Key), string(record.Value)+header(record, "ferry_resend"), framed+"1")
		_, err := bridged(t, record)
		rig.Equal(t, "the other direction's verdict", err, mapping.ErrEcho)
	}
}

func TestALetterKeepsToTheConnectorsSettings(t *testing.T) {
	r := newFixture(t, inKafka)
	route := &r.cfg.Routes[0]
	route.Kafka.PartitionLimit, route.PubSub.OmitMetadata, route.PubSub.OmitHeaders = 1, true, true
	out := fromKafka("orders", 4, "k", "out")
	out.Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte("t")}}
	r.write(out, r.fromPubSub(1, "a", "in"), r.fromPubSub(2, "b", "in"), r.fromPubSub(3, "", "in"), r.fromPubSub(4, "", "in"))
	r.wantRedriven(Query{}, 5)
	attributes := r.messages()[0].GetAttributes()
	rig.Equal(t, "omitted attributes", attributes["trace"]+attributes["kafka.offset"], "")
	for _, record := range r.Records("orders") {
		rig.Equal(t, "partition", record.Partition, 0)
	}
}
