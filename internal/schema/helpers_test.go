package schema_test

import (
	"errors"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/sandbox/seeded"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
	"github.com/topicferry/topicferry/mapping"
)

func TestMain(m *testing.M) {
	seeded.Rapid(200)
	goleak.VerifyTestMain(m)
}

const subject = "orders-value"

// A ferry takes records to Pub/Sub's wire format and on to a second Kafka cluster.
type ferry struct {
	*schema.Codec
	t        testing.TB
	registry *schema.Registry
	link     config.Link
}

func parse(t testing.TB, registry, settings string) *config.Config {
	t.Helper()
	return rig.Config(t, "schema_registry: {"+registry+"}", "routes: [{name: orders, direction: both, "+
		"kafka: {topic: orders}, pubsub: {topic: orders, subscription: orders}, schema: {"+settings+"}}]")
}

func open(t testing.TB, registry, settings string) *ferry {
	t.Helper()
	cfg := parse(t, registry, settings)
	opened, err := schema.Open(cfg, nil)
	rig.Must(t, err)
	t.Cleanup(opened.Close)
	link := cfg.Links(nil)[0]
	return &ferry{Codec: opened.Codec(link), t: t, registry: opened, link: link}
}

func newFerry(t testing.TB, registry *registrytest.Registry, settings string) *ferry {
	t.Helper()
	return open(t, "url: "+registry.URL(), settings)
}

func (f *ferry) unframe(value []byte, headers ...kgo.RecordHeader) (schema.Unframed, error) {
	return f.Unframe(f.t.Context(), &kgo.Record{Value: value, Headers: headers})
}

// roundTrip returns the data as Pub/Sub has it, and the record as it comes back.
func (f *ferry) roundTrip(value []byte, headers ...kgo.RecordHeader) (schema.Unframed, *kgo.Record) {
	f.t.Helper()
	unframed, err := f.unframe(value, headers...)
	rig.Must(f.t, err)
	back, err := f.back(&kgo.Record{Value: value, Headers: headers}, unframed.Data, unframed.Note)
	rig.Must(f.t, err)
	return unframed, back
}

func (f *ferry) back(r *kgo.Record, data, note []byte) (*kgo.Record, error) {
	encoded, _, err := mapping.NewEncoder(f.link.EncoderConfig("here", [16]byte{1})).AppendUnframed(nil, r, data, note)
	rig.Must(f.t, err)
	return f.receive(encoded)
}

// born frames a message that an application published.
func (f *ferry) born(data string, attributes map[string]string) (*kgo.Record, error) {
	encoded, err := proto.Marshal(&pubsubpb.PubsubMessage{Data: []byte(data), Attributes: attributes, MessageId: "1"})
	rig.Must(f.t, err)
	return f.receive(encoded)
}

// receive leaves out the marker's headers.
func (f *ferry) receive(encoded []byte) (*kgo.Record, error) {
	decoded, err := mapping.NewDecoder(f.link.DecoderConfig("there")).Decode(encoded)
	rig.Must(f.t, err)
	r := &decoded.Record
	err = f.Frame(f.t.Context(), r, decoded.Stamp)
	r.Headers = r.Headers[:len(r.Headers)-2]
	return r, err
}

// requireUndecodable also checks that the word "secret", which payloads hold, is not quoted.
func requireUndecodable(t testing.TB, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[*schema.UndecodableError](err); !ok || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %T %v, want an undecodable value with %q", err, err, text)
	}
}

func requireRegistryError(t testing.TB, err error, outage bool, text string) {
	t.Helper()
	if schema.RegistryProblem(err) == nil || schema.IsOutage(err) != outage || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %#v, want a registry's error with %q and outage %t", err, text, outage)
	}
}

func requireEqual[A, B string | []byte](t testing.TB, got A, want B) {
	t.Helper()
	if string(got) != string(want) {
		t.Fatalf("\n got %.600q\nwant %.600q", string(got), string(want))
	}
}
