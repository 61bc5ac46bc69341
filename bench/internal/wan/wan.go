// Package wan puts TLS and a delay between a bridge and the benchmark's servers, all on loopback.
// It loses nothing and has no congestion window.
package wan

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// accessToken is as long as a service account's, since every call carries it.
var accessToken = "bench." + strings.Repeat("x", 1018)

// A Network has a certificate and a service account of its own, which are good nowhere else.
type Network struct {
	// CredentialsFile is a service account key, whose tokens come from loopback.
	CredentialsFile string

	delay  time.Duration
	caFile string
	tls    *tls.Config
	tokens *httptest.Server
	// stray is the first request that was not for a token.
	stray atomic.Pointer[string]
}

// New returns a network that takes delay each way. Its files go in dir.
func New(dir string, delay time.Duration) (*Network, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	n := &Network{
		CredentialsFile: filepath.Join(dir, "service-account.json"), delay: delay, caFile: filepath.Join(dir, "ca.pem"),
		tls: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}, NextProtos: []string{"h2"}},
	}
	n.tokens = httptest.NewServer(http.HandlerFunc(n.serveToken))
	account, err := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "bench@example.invalid", "token_uri": n.tokens.URL + "/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	err = errors.Join(err, os.WriteFile(n.CredentialsFile, account, 0o600),
		os.WriteFile(n.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	if err != nil {
		n.tokens.Close()
		return nil, err
	}
	return n, nil
}

func (n *Network) serveToken(w http.ResponseWriter, r *http.Request) {
	if r.RequestURI != "/token" {
		n.stray.CompareAndSwap(nil, new(r.Method+" "+r.Host+r.URL.Path))
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, accessToken)
}

// Wrap puts the network in front of a server's end of a connection.
func (n *Network) Wrap(conn net.Conn) net.Conn { return tls.Server(delayed(conn, n.delay), n.tls) }

// Env makes a process trust the servers. What it would ask of another host comes to the token server instead.
func (n *Network) Env() []string {
	return []string{
		"SSL_CERT_FILE=" + n.caFile, "PUBSUB_EMULATOR_HOST=", "GOOGLE_APPLICATION_CREDENTIALS=" + n.CredentialsFile,
		"GCE_METADATA_HOST=" + n.tokens.Listener.Addr().String(),
		"HTTP_PROXY=" + n.tokens.URL, "HTTPS_PROXY=" + n.tokens.URL, "NO_PROXY=", "no_proxy=",
	}
}

// Close stops the token server. It fails if a process asked for anything but a token.
func (n *Network) Close() error {
	n.tokens.Close()
	if request := n.stray.Load(); request != nil {
		return fmt.Errorf("a bridge tried to reach beyond the benchmark's servers: %s", *request)
	}
	return nil
}
