package schema_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/schema"
	"github.com/topicferry/topicferry/internal/schema/registrytest"
)

var firstID = []byte("\x00\x00\x00\x00\x01\x02")

func serve(t *testing.T, answer func(path string) (status int, body string)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body := answer(r.URL.Path)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return "url: " + server.URL
}

func TestOnlyTheRegistrysOwnDenialBlamesARecord(t *testing.T) {
	for _, c := range []struct {
		status      int
		body, cause string
		outage      bool
	}{
		{503, "", "HTTP 503", true},
		{429, "", "HTTP 429", true},
		{500, `{"error_code":40403}`, "HTTP 500", true},
		{401, "", "refused the login", false},
		{403, "", "does not let the bridge read", false},
		{404, "<html>Not found</html>", "brought HTTP 404", false},
		{404, `{"error_code":404,"message":"HTTP 404 Not Found"}`, "brought HTTP 404", false},
		{302, "", "brought HTTP 302", false},
		{200, "<html>Log in</html>", "not a registry's JSON", false},
		{200, "{}", "without a schema", false},
		{200, strings.Repeat(" ", 17<<20), "an answer of over", false},
		{200, `{"schema":"{"}`, "does not parse", false},
		{200, `{"schema":"import \"x.proto\";","schemaType":"PROTOBUF"}`, "x.proto", false},
		{200, `{"schema":"x","schemaType":"THRIFT"}`, "unknown type THRIFT", false},
		{200, `{"schema":"\"int\"","references":[{"name":"n","subject":"s","version":1}]}`, "circle", false},
		{200, `{"schema":"` + strings.Repeat(" ", 5<<20) + `"}`, "over 4 MiB", false},
	} {
		_, err := open(t, serve(t, func(string) (int, string) { return c.status, c.body }), "encoding: binary").unframe(firstID)
		requireRegistryError(t, err, c.outage, c.cause)
	}

	_, err := open(t, serve(t, func(path string) (int, string) {
		return 200, fmt.Sprintf(`{"schema":"\"int\"","references":[{"subject":"s%s","version":1}]}`, strings.Repeat("s", len(path)-20+len("/schemas/ids/1")))
	}), "encoding: binary").unframe(firstID)
	requireRegistryError(t, err, false, "over 500 references")

	_, err = open(t, serve(t, func(path string) (int, string) {
		if strings.HasPrefix(path, "/subjects") {
			return 404, `{"error_code":40401}`
		}
		return 200, `{"schema":"\"int\"","references":[{"subject":"s","version":1}]}`
	}), "encoding: binary").unframe(firstID)
	requireRegistryError(t, err, false, "which is gone")

	registry := registrytest.New(t)
	f := newFerry(t, registry, "encoding: binary")
	_, err = f.unframe(firstID)
	requireUndecodable(t, err, "ID 1, which the registry does not have")
	if registry.Requests() != 4 {
		t.Errorf("an unknown ID was asked for %d times, not twice in its subject and twice in its context", registry.Requests())
	}
	_, err = f.TryUnframe(&kgo.Record{Value: firstID}, new(schema.Scratch))
	requireUndecodable(t, err, "does not have")
}

func TestAFreshRecordWaitsForARegistryThatLags(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	f := open(t, serve(t, func(string) (int, string) {
		if asked.Add(1) <= 4 {
			return 404, `{"error_code":40403}`
		}
		return 200, `{"schema":"\"int\""}`
	}), "encoding: json")
	_, err := f.Unframe(t.Context(), &kgo.Record{Value: firstID, Timestamp: time.Now().Add(-time.Hour)})
	requireUndecodable(t, err, "does not have")

	unframed, err := f.Unframe(t.Context(), &kgo.Record{Value: firstID, Timestamp: time.Now()})
	rig.Must(t, err)
	requireEqual(t, unframed.Data, "1")
}

func TestARegistryWithoutGUIDsHoldsARecordThatHasOne(t *testing.T) {
	address := serve(t, func(string) (int, string) { return 404, `{"error_code":404}` })
	_, err := open(t, address, "encoding: binary").unframe([]byte("x"), idHeader(strings.Repeat("\x01", 17)))
	requireRegistryError(t, err, false, "must know GUIDs")
}

func TestTheSchemeMayBeInCapitals(t *testing.T) {
	requireEqual(t, parse(t, "url: HTTP://127.0.0.1:1/Path/", "encoding: binary").SchemaRegistry.URL, "http://127.0.0.1:1/Path/")
}

func TestCallersShareOneRequestAndThenTheCache(t *testing.T) {
	registry, arrived, release := registrytest.New(t), make(chan struct{}), make(chan struct{})
	registry.Avro(subject, `"int"`)
	registry.Intercept(func(http.ResponseWriter, *http.Request) bool {
		close(arrived)
		<-release
		return false
	})
	f, record := newFerry(t, registry, "encoding: json"), &kgo.Record{Value: firstID}
	_, err := f.TryUnframe(record, new(schema.Scratch))
	miss, missed := errors.AsType[*schema.MissError](err)
	if !missed {
		t.Fatalf("got %v, want a miss", err)
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.Fetch(impatient, miss); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	<-arrived
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if err := f.Fetch(t.Context(), miss); err != nil {
				t.Error(err)
			}
		})
	}
	close(release)
	callers.Wait()
	registry.Fail(503)
	unframed, err := f.TryUnframe(record, new(schema.Scratch))
	rig.Must(t, err)
	if string(unframed.Data) != "1" || registry.Requests() != 1 {
		t.Errorf("got %s after %d requests", unframed.Data, registry.Requests())
	}
}

func TestTheCacheIsBounded(t *testing.T) {
	padded := `{"schema":"\"int\"` + strings.Repeat(" ", 3<<20) + `"}`
	f, cached := open(t, serve(t, func(string) (int, string) { return 200, padded }), "encoding: binary"), 0
	for id := range byte(6) {
		_, err := f.unframe([]byte{0, 0, 0, 0, id, 2})
		rig.Must(t, err)
	}
	for id := range byte(6) {
		if _, err := f.TryUnframe(&kgo.Record{Value: []byte{0, 0, 0, 0, id, 2}}, new(schema.Scratch)); err == nil {
			cached++
		}
	}
	if cached != 5 {
		t.Errorf("%d schemas of 3 MiB are cached", cached)
	}
}

func TestASecretFileIsReadAgain(t *testing.T) {
	for keys, header := range map[string]string{
		"username: ferry, password_file": "Basic " + base64.StdEncoding.EncodeToString([]byte("ferry:right")),
		"token_file":                     "Bearer right",
	} {
		registry, path := registrytest.New(t, srfake.WithAuth(header)), filepath.Join(t.TempDir(), "secret")
		registry.Avro(subject, `"int"`)
		rig.Must(t, os.WriteFile(path, []byte("wrong\n"), 0o600))
		f := open(t, fmt.Sprintf("url: %s, %s: %q", registry.URL(), keys, path), "encoding: binary")
		_, err := f.unframe(firstID)
		requireRegistryError(t, err, false, "schema registry")
		rig.Must(t, os.WriteFile(path, []byte("right\r\n"), 0o600))
		_, err = f.unframe(firstID)
		rig.Must(t, err)
	}
}

func TestARegistryNeedsItsCA(t *testing.T) {
	registry := registrytest.New(t)
	registry.Avro(subject, `"int"`)
	server := httptest.NewUnstartedServer(http.StripPrefix("/v1/registries/main", registry.Handler()))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	address := "url: " + server.URL + "/v1/registries/main/"
	_, err := open(t, address, "encoding: binary").unframe(firstID)
	requireRegistryError(t, err, false, "schema_registry.ca_file")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	_, err = open(t, fmt.Sprintf("%s, ca: %q", address, ca), "encoding: binary").unframe(firstID)
	rig.Must(t, err)
	server.Close()
}

func TestEncryptionRules(t *testing.T) {
	registry := func(rules string) string {
		return serve(t, func(path string) (int, string) {
			if strings.HasSuffix(path, "/versions") {
				return 200, "[1]"
			}
			return 200, `{"id":1,"schema":"\"int\"","ruleSet":` + rules + `}`
		})
	}
	sealed, ciphertext := registry(`{"encodingRules":[{"type":"ENCRYPT_PAYLOAD"}]}`), append(firstID[:5:5], "\xff\xff\xff"...)
	_, back := open(t, sealed, "encoding: binary").roundTrip(ciphertext)
	requireEqual(t, back.Value, ciphertext)
	_, err := open(t, sealed, "encoding: json").unframe(ciphertext)
	requireRegistryError(t, err, false, "encrypts whole values")

	f := open(t, registry(`{"domainRules":[{"type":"ENCRYPT"}]}`), "encoding: json")
	_, back = f.roundTrip(firstID)
	requireEqual(t, back.Value, firstID)
	_, err = f.born("1", nil)
	requireRegistryError(t, err, false, "rules encrypt")
	_, err = open(t, registry(`{"domainRules":[{"type":"ENCRYPT","disabled":true}]}`), "encoding: json").born("1", nil)
	rig.Must(t, err)
}
