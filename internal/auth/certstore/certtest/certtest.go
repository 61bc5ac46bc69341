// Package certtest makes throwaway certificates for tests.
package certtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A Pair is a certificate with its key.
type Pair struct {
	Cert *x509.Certificate
	Key  *ecdsa.PrivateKey

	t testing.TB
}

// NewCA returns a self-signed CA.
func NewCA(t testing.TB, name string) *Pair {
	t.Helper()
	return (&Pair{t: t}).IssueCA(name)
}

// IssueCA returns an intermediate CA.
func (p *Pair) IssueCA(name string) *Pair {
	return p.sign(name, &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, NotAfter: time.Now().Add(24 * time.Hour),
	})
}

// Issue returns a certificate for a client or server. The name may be an IP address.
func (p *Pair) Issue(name string) *Pair {
	return p.IssueUntil(name, time.Now().Add(24*time.Hour))
}

// IssueUntil is Issue with an expiry, which may have passed.
func (p *Pair) IssueUntil(name string, expiry time.Time) *Pair {
	template := &x509.Certificate{KeyUsage: x509.KeyUsageDigitalSignature, NotAfter: expiry, DNSNames: []string{name}}
	if address := net.ParseIP(name); address != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{address}
	}
	return p.sign(name, template)
}

func (p *Pair) sign(name string, template *x509.Certificate) *Pair {
	template.Subject, template.NotBefore = pkix.Name{CommonName: name}, template.NotAfter.Add(-48*time.Hour)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(p.t, err)
	issuer := p
	if p.Cert == nil {
		issuer = &Pair{Cert: template, Key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Cert, key.Public(), issuer.Key)
	must(p.t, err)
	cert, err := x509.ParseCertificate(der)
	must(p.t, err)
	return &Pair{Cert: cert, Key: key, t: p.t}
}

// CertPEM returns the certificate.
func (p *Pair) CertPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Cert.Raw}))
}

// KeyDER returns the key in PKCS8.
func (p *Pair) KeyDER() []byte {
	der, err := x509.MarshalPKCS8PrivateKey(p.Key)
	must(p.t, err)
	return der
}

// KeyPEM returns the key, not encrypted.
func (p *Pair) KeyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: p.KeyDER()}))
}

// Pool returns a pool of this one certificate.
func (p *Pair) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(p.Cert)
	return pool
}

// Server returns the settings of a server that shows this certificate.
func (p *Pair) Server() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{p.Cert.Raw}, PrivateKey: p.Key}}}
}

// File writes a file that ends with the test, and returns its path.
func File(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	Overwrite(t, path, content)
	return path
}

// Overwrite replaces a file's content.
func Overwrite(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

// Mutual returns a server's settings that require a client certificate from the CA.
func Mutual(server, clientCA *Pair) *tls.Config {
	settings := server.Server()
	settings.ClientAuth, settings.ClientCAs = tls.RequireAndVerifyClientCert, clientCA.Pool()
	return settings
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
