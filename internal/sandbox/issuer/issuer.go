// Package issuer stands in for Google's identity service in tests: it signs OIDC tokens,
// and serves the keys that check them on loopback. Its methods are safe for concurrent use.
package issuer

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// Issuer is a running key server.
type Issuer struct {
	url     string
	server  *http.Server
	serving sync.WaitGroup

	mu      sync.Mutex
	keys    []jose.JSONWebKey // all are served; the last signs
	tokens  map[grant]issued
	down    bool
	fetches int
}

// Start makes a key and serves it until Close.
func Start() (*Issuer, error) {
	i := &Issuer{}
	if err := i.Rotate(); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the sandbox's key server: %w", err)
	}
	i.url = "http://" + listener.Addr().String() + "/oauth2/v3/certs"
	i.server = &http.Server{Handler: http.HandlerFunc(i.serveKeys), ReadHeaderTimeout: time.Minute}
	i.serving.Go(func() { _ = i.server.Serve(listener) }) // returns once Close has stopped it
	return i, nil
}

// Close stops the key server.
func (i *Issuer) Close() {
	_ = i.server.Close() // fails only if the listener is closed already
	i.serving.Wait()
}

// KeysURL is the value for push.keys_url.
func (i *Issuer) KeysURL() string { return i.url }

// Rotate signs with a new key from now on. The earlier ones are served until Retire.
func (i *Issuer) Rotate() error {
	key, err := newSigningKey()
	if err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys, i.tokens = append(i.keys, key), map[grant]issued{}
	return nil
}

// Retire stops serving all keys but the one that signs.
func (i *Issuer) Retire() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = i.keys[len(i.keys)-1:]
}

// SetDown starts or ends an outage, in which the key server answers 503. Signing goes on.
func (i *Issuer) SetDown(down bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.down = down
}

// Fetches counts the requests for the keys, answered or not.
func (i *Issuer) Fetches() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.fetches
}

func (i *Issuer) serveKeys(w http.ResponseWriter, _ *http.Request) {
	i.mu.Lock()
	i.fetches++
	keys, down := i.keys, i.down
	i.mu.Unlock()
	if down {
		http.Error(w, "The key server is down.", http.StatusServiceUnavailable)
		return
	}
	var served jose.JSONWebKeySet
	for _, key := range keys {
		served.Keys = append(served.Keys, key.Public())
	}
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.Header().Set("Cache-Control", "public, max-age=21600, must-revalidate, no-transform")
	_ = json.NewEncoder(w).Encode(served) // the caller may have left
}
