package schema_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

// recordOf has one field, so that one body fits them all and only the field's name tells which schema was used.
func recordOf(name, field string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":%q,"type":"int"}]}`, name, field)
}

// withSubject returns a second route's ferry, which shares the first one's cache.
func (f *ferry) withSubject(subject string) *ferry {
	route := *f.link.Route
	route.Schema.Subject = subject
	link := config.Link{Route: &route, KafkaTopic: f.link.KafkaTopic, PubSubTopic: f.link.PubSubTopic, Subscription: f.link.Subscription}
	return &ferry{Codec: f.registry.Codec(link), t: f.t, registry: f.registry, link: link}
}

func TestAnIDIsReadInItsSubjectsContext(t *testing.T) {
	registry := registrytest.New(t)
	for subject, field := range map[string]string{"orders-value": "home", ":.eu:orders-value": "eu", ":.linked:refunds-value": "linked"} {
		if id := registry.Avro(subject, recordOf("R", field)).ID; id != 1 {
			t.Fatalf("%s has the ID %d", subject, id)
		}
	}
	first := newFerry(t, registry, "encoding: json")
	for subject, want := range map[string]string{
		"orders-value":      `{"home":1}`,
		":.eu:orders-value": `{"eu":1}`,
		"refunds-value":     `{"linked":1}`, // The registry finds the one context that has the subject.
		":.eu:other-value":  `{"eu":1}`,     // A record-name strategy keeps the ID under another subject.
		"other-value":       `{"home":1}`,
	} {
		unframed, back := first.withSubject(subject).roundTrip(firstID)
		requireEqual(t, unframed.Data, want)
		requireEqual(t, back.Value, firstID)
	}

	eu := first.withSubject(":.eu:orders-value")
	born, err := eu.born(`{"eu":1}`, nil)
	rig.Must(t, err)
	requireEqual(t, born.Value, firstID)
	versions, err := eu.registry.Versions(t.Context(), ":.eu:orders-value", 0)
	rig.Must(t, err)
	requireEqual(t, versions[0].Schema.Avro.Root().Fields[0].Name, "eu")

	_, err = first.withSubject(":.empty:orders-value").unframe(firstID)
	requireUndecodable(t, err, "does not have")

	unframed, err := open(t, "url: "+registry.URL()+"/contexts/.eu", "encoding: json, subject: other-value").unframe(firstID)
	rig.Must(t, err)
	requireEqual(t, unframed.Data, `{"eu":1}`)
}

func TestAReferenceIsReadInItsParentsContext(t *testing.T) {
	registry := registrytest.New(t)
	registry.Avro("part", recordOf("Part", "home"))
	registry.Avro(":.eu:part", recordOf("Part", "eu"))
	version := registry.Avro(":.eu:orders-value", `{"type":"array","items":"Part"}`, sr.SchemaReference{Name: "Part", Subject: "part", Version: 1})
	first := newFerry(t, registry, "encoding: json")
	for _, f := range []*ferry{first, first.withSubject(":.eu:orders-value")} {
		unframed, err := f.unframe(registrytest.Framed(version, []byte{2, 2, 0}))
		rig.Must(t, err)
		requireEqual(t, unframed.Data, `[{"eu":1}]`)
	}
}

func TestTopLevelAvroBytesHaveNoLength(t *testing.T) {
	registry := registrytest.New(t)
	version := registry.Avro(subject, `"bytes"`)
	for body, asJSON := range map[string]string{"": `""`, "ab\xff": `"ab\u00ff"`, "\x02a": `"\u0002a"`} {
		value := registrytest.Framed(version, []byte(body))
		for encoding, want := range map[string]string{"binary": body, "json": asJSON} {
			unframed, back := newFerry(t, registry, "encoding: "+encoding).roundTrip(value)
			requireEqual(t, unframed.Data, want)
			requireEqual(t, back.Value, value)
		}
	}
}

func TestApicuriosOwnFramingIsNamed(t *testing.T) {
	f := newFerry(t, registrytest.New(t), "encoding: binary")
	_, err := f.unframe([]byte("\x00\x00\x00\x00\x00\x00\x00\x00\x07secret"))
	requireUndecodable(t, err, "Apicurio")
	_, err = f.unframe([]byte("secret"), kgo.RecordHeader{Key: "apicurio.value.globalId", Value: make([]byte, 8)})
	requireUndecodable(t, err, "Apicurio")
}

func TestTheNextAddressAnswersForOneThatIsDown(t *testing.T) {
	closed, failing, working := registrytest.New(t), registrytest.New(t), registrytest.New(t)
	failing.Fail(http.StatusBadGateway)
	first, second := working.Avro(subject, `"int"`), working.Avro("other", `"long"`)
	f := open(t, fmt.Sprintf("url: '%s, %s,%s'", closed.URL(), failing.URL(), working.URL()), "encoding: json")
	closed.Close()
	for _, version := range []sr.SubjectSchema{first, second} {
		_, err := f.unframe(registrytest.Framed(version, []byte{2}))
		rig.Must(t, err)
	}
	if failing.Requests() != 1 {
		t.Errorf("the address that failed was asked %d times", failing.Requests())
	}
	working.Fail(http.StatusServiceUnavailable)
	_, err := f.unframe([]byte{0, 0, 0, 0, 9, 2})
	requireRegistryError(t, err, true, "cannot be asked")
}
