// Package tokentest stands in for token issuers on loopback, and keeps tests away from the real ones.
package tokentest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Isolate hides the machine's own cloud credentials, and fails the test if it asks a metadata server.
func Isolate(t *testing.T) {
	t.Helper()
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "GOOGLE_") || name == "PUBSUB_EMULATOR_HOST" {
			t.Setenv(name, "")
		}
	}
	trap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the test reached a metadata server or an endpoint that it did not set up: %s %s", r.Method, r.URL)
		w.WriteHeader(http.StatusNotFound)
	}))
	t.Cleanup(trap.Close)
	nowhere := t.TempDir()
	t.Setenv("GCE_METADATA_HOST", trap.Listener.Addr().String())
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", nowhere+"/absent.json")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", trap.URL)
	t.Setenv("AWS_ENDPOINT_URL", trap.URL)
	t.Setenv("AWS_CONFIG_FILE", nowhere+"/config")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", nowhere+"/credentials")
}

// An Issuer is an OAuth token endpoint. It issues token-1, token-2 and so on.
type Issuer struct {
	URL string

	mu       sync.Mutex
	status   int
	lifetime int
	requests []*http.Request
}

// NewIssuer starts an issuer of tokens that last an hour.
func NewIssuer(t *testing.T) *Issuer {
	t.Helper()
	issuer := &Issuer{status: http.StatusOK, lifetime: 3600}
	server := httptest.NewServer(issuer)
	t.Cleanup(server.Close)
	issuer.URL = server.URL + "/token"
	return issuer
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm() // the tests look at the result
	i.mu.Lock()
	defer i.mu.Unlock()
	i.requests = append(i.requests, r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(i.status)
	if i.status != http.StatusOK {
		// Like some real servers, it repeats what it was sent.
		fmt.Fprintf(w, `{"error":"invalid_client","error_description":"bad secret %s"}`, r.Form.Get("client_secret"))
		return
	}
	fmt.Fprintf(w, `{"access_token":"token-%d","token_type":"Bearer","expires_in":%d}`, len(i.requests), i.lifetime)
}

// Answer sets the HTTP status of later replies, and the lifetime of their tokens in seconds.
func (i *Issuer) Answer(status, lifetime int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.status, i.lifetime = status, lifetime
}

// Requests returns what has come so far, with the forms parsed.
func (i *Issuer) Requests() []*http.Request {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.requests)
}

var signingKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// GoogleKey returns the JSON of a service account key whose tokens come from this issuer.
func (i *Issuer) GoogleKey(t *testing.T, email string) string {
	t.Helper()
	key, err := signingKey()
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(map[string]string{ // Strings always encode.
		"type": "service_account", "client_email": email, "token_uri": i.URL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	return string(text)
}
