package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth/certstore"
)

// TLS is what a config.TLS names, parsed.
type TLS struct {
	// authorities is nil for the system's, and Identity nil without a client certificate.
	authorities *x509.CertPool
	Identity    *tls.Certificate
	serverName  string
	anyName     bool
}

// LoadTLS reads the certificates for connections to a server, which errors call by this name.
func LoadTLS(server string, settings config.TLS, read ReadFile) (TLS, error) {
	authorities, caErr := loadAuthorities(read, server, settings.CA, settings.CAFile, settings.CAPassword, settings.CAPasswordFile)
	identity, identityErr := loadIdentity(read, server, settings)
	return TLS{
		authorities: authorities, Identity: identity, serverName: settings.ServerName, anyName: settings.SkipHostnameCheck,
	}, errors.Join(caErr, identityErr)
}

func loadAuthorities(read ReadFile, server, inline, path string, password config.Secret, passwordFile string) (*x509.CertPool, error) {
	if inline == "" && path == "" {
		return nil, nil
	}
	data, readErr := inlineOrFile(read, inline, path)
	secret, secretErr := ReadSecret(read, password, passwordFile)
	if err := cmp.Or(readErr, secretErr); err != nil {
		return nil, fmt.Errorf("cannot read the CA for %s: %w; correct the path in the config or the properties file", server, err)
	}
	pool, err := certstore.Authorities(data, secret)
	if err != nil {
		return nil, fmt.Errorf("the CA for %s in %s: %w", server, cmp.Or(path, "the settings"), err)
	}
	return pool, nil
}

func loadIdentity(read ReadFile, server string, settings config.TLS) (*tls.Certificate, error) {
	if settings.KeystoreFile == "" && settings.Cert == "" && settings.CertFile == "" {
		return nil, nil
	}
	chain, chainErr := inlineOrFile(read, settings.Cert, cmp.Or(settings.KeystoreFile, settings.CertFile))
	key, keyErr := inlineOrFile(read, string(settings.Key), settings.KeyFile)
	keyPassword, keyPasswordErr := ReadSecret(read, settings.KeyPassword, settings.KeyPasswordFile)
	storePassword, storePasswordErr := ReadSecret(read, settings.KeystorePassword, settings.KeystorePasswordFile)
	if err := cmp.Or(chainErr, keyErr, keyPasswordErr, storePasswordErr); err != nil {
		return nil, fmt.Errorf("cannot read the client certificate for %s: %w; correct the path in the config or the properties file", server, err)
	}
	if settings.KeystoreFile != "" {
		identity, err := certstore.Identity(chain, storePassword, keyPassword)
		if err != nil {
			return nil, fmt.Errorf("the key store %s: %w", settings.KeystoreFile, err)
		}
		return identity, nil
	}
	identity, err := certstore.PEMIdentity(chain, key, keyPassword)
	if err != nil {
		return nil, fmt.Errorf("the client certificate in %s with the key in %s: %w",
			cmp.Or(settings.CertFile, "the settings"), cmp.Or(settings.KeyFile, "the settings"), err)
	}
	return identity, nil
}

func inlineOrFile(read ReadFile, inline, path string) ([]byte, error) {
	if path == "" {
		return []byte(inline), nil
	}
	return read(path)
}

// ConfigFor returns the settings for one connection. It calls asked if the broker wants a client certificate.
func (m TLS) ConfigFor(host string, asked func()) *tls.Config {
	settings := &tls.Config{
		MinVersion: tls.VersionTLS12,
		RootCAs:    m.authorities,
		ServerName: cmp.Or(m.serverName, host),
		// Go would withhold a certificate whose issuer the broker does not list, and the refusal would then mislead.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			asked()
			return cmp.Or(m.Identity, &tls.Certificate{}), nil
		},
	}
	if m.anyName {
		settings.InsecureSkipVerify = true // verifyChain takes over
		settings.VerifyConnection = m.verifyChain
	}
	return settings
}

func (m TLS) verifyChain(state tls.ConnectionState) error {
	options := x509.VerifyOptions{Roots: m.authorities, Intermediates: x509.NewCertPool()}
	for _, issuer := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}
