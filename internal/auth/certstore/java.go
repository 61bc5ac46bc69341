package certstore

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/topicferry/topicferry/internal/problem"
)

func loadJKS(data []byte, password string) (keystore.KeyStore, error) {
	store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	err := store.Load(bytes.NewReader(data), []byte(password))
	switch {
	case err == nil:
		return store, nil
	case !strings.Contains(err.Error(), "invalid digest"):
		return store, fmt.Errorf("the JKS store is damaged or cut short (%w)", err)
	case password == "":
		// The digest comes last, so every entry is loaded. Java too skips it when given no password.
		return store, nil
	default:
		return store, errStorePassword
	}
}

func jksCertificates(data []byte, password string) ([]*x509.Certificate, error) {
	store, err := loadJKS(data, password)
	if err != nil {
		return nil, err
	}
	var encoded [][]byte
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			encoded = append(encoded, entry.Certificate.Content)
		}
	}
	return parseCertificates(encoded)
}

func jksIdentity(data []byte, storePassword, keyPassword string) (*tls.Certificate, error) {
	store, err := loadJKS(data, storePassword)
	if err != nil {
		return nil, err
	}
	aliases := slices.DeleteFunc(store.Aliases(), func(alias string) bool { return !store.IsPrivateKeyEntry(alias) })
	if len(aliases) != 1 {
		return nil, fmt.Errorf("it must hold exactly one private key, and holds %d %q", len(aliases), aliases)
	}
	entry, err := store.GetPrivateKeyEntry(aliases[0], []byte(keyPassword))
	if err != nil {
		return nil, errKeyPassword
	}
	key, err := parseKey(entry.PrivateKey)
	if err != nil {
		return nil, err
	}
	var encoded [][]byte
	for _, certificate := range entry.CertificateChain {
		encoded = append(encoded, certificate.Content)
	}
	chain, err := parseCertificates(encoded)
	if err != nil {
		return nil, err
	}
	return pair(key, chain)
}

func pkcs12Certificates(data []byte, password string) ([]*x509.Certificate, error) {
	certificates, err := pkcs12.DecodeTrustStore(data, password)
	if err == nil {
		return certificates, nil
	}
	// One file often serves as both key store and trust store.
	if _, first, others, err := pkcs12.DecodeChain(data, password); err == nil {
		return append(others, first), nil
	}
	return nil, pkcs12Error(err)
}

func pkcs12Identity(data []byte, password string) (*tls.Certificate, error) {
	key, first, others, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return nil, pkcs12Error(err)
	}
	return pair(key, append([]*x509.Certificate{first}, others...))
}

func pkcs12Error(err error) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return errStorePassword
	}
	return problem.New(problem.Invalid, "the PKCS12 store cannot be read (%w)", err).
		WithCure("if it is whole, convert it with openssl pkcs12 -in STORE -out store.pem")
}
