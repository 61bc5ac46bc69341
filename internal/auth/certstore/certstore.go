// Package certstore reads certificates and private keys from PEM, JKS and PKCS12.
// It goes by a file's content, because a file called JKS often holds PKCS12.
package certstore

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"

	"github.com/topicferry/topicferry/internal/problem"
)

var (
	jksMagic   = []byte{0xFE, 0xED, 0xFE, 0xED}
	jceksMagic = []byte{0xCE, 0xCE, 0xCE, 0xCE}

	errNoCertificate = errors.New("it holds no certificate")
	errUnknownFormat = errors.New("it is empty or not PEM, JKS or PKCS12")
	errStorePassword = errors.New("the store's password is wrong or missing")
	errKeyPassword   = errors.New("the key's password is wrong or missing")

	errJCEKS = problem.New(problem.Invalid, "JCEKS stores are not supported").
			WithCure("convert it with keytool -importkeystore -deststoretype PKCS12")
)

// derSequence opens both a PKCS12 store and a bare certificate.
const derSequence = 0x30

// Authorities returns the certificates of a CA file or trust store.
func Authorities(data []byte, password string) (*x509.CertPool, error) {
	certificates, err := trusted(data, password)
	if err != nil {
		return nil, err
	}
	if len(certificates) == 0 {
		return nil, errNoCertificate
	}
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

func trusted(data []byte, password string) ([]*x509.Certificate, error) {
	switch {
	case bytes.HasPrefix(data, jksMagic):
		return jksCertificates(data, password)
	case bytes.HasPrefix(data, jceksMagic):
		return nil, errJCEKS
	case bytes.Contains(data, pemBegin):
		return pemCertificates(data)
	case len(data) > 0 && data[0] == derSequence:
		if certificates, err := x509.ParseCertificates(data); err == nil {
			return certificates, nil
		}
		return pkcs12Certificates(data, password)
	default:
		return nil, errUnknownFormat
	}
}

// Identity returns the one private key of a key store, with its certificate chain.
// A PEM store holds both the key and the chain. The key's password defaults to the store's.
func Identity(data []byte, storePassword, keyPassword string) (*tls.Certificate, error) {
	keyPassword = cmp.Or(keyPassword, storePassword)
	switch {
	case bytes.HasPrefix(data, jksMagic):
		return jksIdentity(data, storePassword, keyPassword)
	case bytes.HasPrefix(data, jceksMagic):
		return nil, errJCEKS
	case bytes.Contains(data, pemBegin):
		return PEMIdentity(data, data, keyPassword)
	case len(data) > 0 && data[0] == derSequence:
		return pkcs12Identity(data, storePassword)
	default:
		return nil, errUnknownFormat
	}
}

// pair finds the key's certificate and its issuers. Stores keep them in any order, among unrelated CAs.
func pair(key crypto.PrivateKey, certificates []*x509.Certificate) (*tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errors.New("the key is not RSA, ECDSA or Ed25519")
	}
	public, ok := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	next := slices.IndexFunc(certificates, func(c *x509.Certificate) bool { return ok && public.Equal(c.PublicKey) })
	if next < 0 {
		return nil, errors.New("no certificate matches the private key")
	}
	identity := &tls.Certificate{PrivateKey: key, Leaf: certificates[next]}
	for next >= 0 {
		current := certificates[next]
		identity.Certificate = append(identity.Certificate, current.Raw)
		certificates = slices.DeleteFunc(certificates, current.Equal)
		next = slices.IndexFunc(certificates, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, current.RawIssuer) })
	}
	return identity, nil
}
