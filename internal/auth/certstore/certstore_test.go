package certstore

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func jks(ca *certtest.Pair, chain ...*certtest.Pair) []byte {
	store := keystore.New()
	err := store.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: ca.Cert.Raw}})
	if len(chain) > 0 {
		entry := keystore.PrivateKeyEntry{PrivateKey: chain[0].KeyDER()}
		for _, link := range chain {
			entry.CertificateChain = append(entry.CertificateChain, keystore.Certificate{Type: "X.509", Content: link.Cert.Raw})
		}
		err = errors.Join(err, store.SetPrivateKeyEntry("client", entry, []byte("key-pass")))
	}
	var out bytes.Buffer
	err = errors.Join(err, store.Store(&out, []byte("store-pass")))
	return must(out.Bytes(), err)
}

func TestIdentityInEveryFormat(t *testing.T) {
	unrelated, issuer := certtest.NewCA(t, "unrelated"), certtest.NewCA(t, "root").IssueCA("issuer")
	client := issuer.Issue("client")
	chain := issuer.CertPEM() + unrelated.CertPEM() + client.CertPEM()
	encrypted := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: must(pkcs8.MarshalPrivateKey(client.Key, []byte("key-pass"), nil))})
	legacy := pem.EncodeToMemory(must(x509.EncryptPEMBlock( //nolint:staticcheck // what openssl wrote for years
		rand.Reader, "EC PRIVATE KEY", must(x509.MarshalECPrivateKey(client.Key)), []byte("key-pass"), x509.PEMCipherAES256)))

	for name, test := range map[string]struct {
		data   string
		locked bool
	}{
		"PEM":                  {data: "Bag Attributes\n" + chain + client.KeyPEM()},
		"PEM on one line":      {data: strings.ReplaceAll(chain+client.KeyPEM(), "\n", " ")},
		"PEM with CRLF":        {data: strings.ReplaceAll(chain+string(legacy), "\n", "\r\n")},
		"encrypted PEM":        {chain + string(encrypted), true},
		"legacy encrypted PEM": {chain + string(legacy), true},
		"JKS":                  {string(jks(unrelated, client, issuer)), true},
		"PKCS12, CA first":     {string(must(pkcs12.Modern.Encode(client.Key, unrelated.Cert, []*x509.Certificate{issuer.Cert, client.Cert}, "store-pass"))), true},
		"legacy PKCS12":        {string(must(pkcs12.LegacyRC2.Encode(client.Key, client.Cert, []*x509.Certificate{issuer.Cert}, "store-pass"))), true},
	} {
		t.Run(name, func(t *testing.T) {
			identity, err := Identity([]byte(test.data), "store-pass", "key-pass")
			if err != nil || !client.Key.Equal(identity.PrivateKey) || !slices.EqualFunc(identity.Certificate, [][]byte{client.Cert.Raw, issuer.Cert.Raw}, bytes.Equal) {
				t.Errorf("not the client's key and chain: %v", err)
			}
			if _, err := Identity([]byte(test.data), "hunter2", "hunter2"); test.locked && (err == nil || strings.Contains(err.Error(), "hunter2")) {
				t.Errorf("with a wrong password: %v", err)
			}
			for _, length := range []int{0, 3, len(test.data) / 2, len(test.data) - 8} {
				if _, err := Identity([]byte(test.data[:length]), "store-pass", "key-pass"); err == nil {
					t.Errorf("the first %d bytes passed for a whole store", length)
				}
			}
		})
	}
	if _, err := PEMIdentity([]byte(client.CertPEM()), []byte(issuer.KeyPEM()), ""); err == nil || !strings.Contains(err.Error(), "matches") {
		t.Errorf("with another's key: %v", err)
	}
	if _, err := Identity(jks(unrelated), "store-pass", ""); err == nil || !strings.Contains(err.Error(), "exactly one private key") {
		t.Errorf("with a trust store: %v", err)
	}
}

func TestAuthoritiesInEveryFormat(t *testing.T) {
	ca := certtest.NewCA(t, "ca")
	client := ca.Issue("client")
	for name, test := range map[string]struct {
		data     []byte
		password string
	}{
		"PEM bundle":           {data: []byte(certtest.NewCA(t, "other").CertPEM() + ca.CertPEM())},
		"DER":                  {data: ca.Cert.Raw},
		"JKS":                  {jks(ca), "store-pass"},
		"JKS with no password": {data: jks(ca)},
		"PKCS12":               {must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Cert}, "store-pass")), "store-pass"},
		"PKCS12 key store":     {must(pkcs12.Modern.Encode(client.Key, client.Cert, []*x509.Certificate{ca.Cert}, "store-pass")), "store-pass"},
	} {
		t.Run(name, func(t *testing.T) {
			pool := must(Authorities(test.data, test.password))
			if _, err := ca.Issue("broker").Cert.Verify(x509.VerifyOptions{Roots: pool}); err != nil {
				t.Error(err)
			}
			if _, err := Authorities(test.data[:len(test.data)-8], test.password); err == nil {
				t.Error("a half-written file passed")
			}
			if _, err := Authorities(test.data, "wrong"); test.password != "" && !errors.Is(err, errStorePassword) {
				t.Errorf("with a wrong password: %v", err)
			}
		})
	}
}
