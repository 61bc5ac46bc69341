package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth/certstore"
	"github.com/topicferry/topicferry/internal/problem"
)

const pathCure = "correct the path in the config or the properties file"

// TLS holds the parsed certificates that a config.TLS names.
type TLS struct {
	// authorities is nil for the system's, and Identity nil without a client certificate.
	authorities *x509.CertPool
	Identity    *tls.Certificate
	serverName  string
	skipsName   bool
}

// LoadTLS reads the certificates for connections to a server. Errors call it by the name in server.
func LoadTLS(server string, settings config.TLS, read ReadFile) (TLS, error) {
	authorities, caErr := loadAuthorities(read, server, settings.CA, settings.CAFile, settings.CAPassword, settings.CAPasswordFile)
	identity, identityErr := loadIdentity(read, server, settings)
	return TLS{
		authorities: authorities, Identity: identity, serverName: settings.ServerName, skipsName: settings.SkipHostnameCheck,
	}, errors.Join(caErr, identityErr)
}

func loadAuthorities(read ReadFile, server, inline, path string, password config.Secret, passwordFile string) (*x509.CertPool, error) {
	if inline == "" && path == "" {
		return nil, nil
	}
	data, readErr := inlineOrFile(read, inline, path)
	secret, secretErr := ReadSecret(read, password, passwordFile)
	if err := cmp.Or(readErr, secretErr); err != nil {
		return nil, problem.New(problem.Invalid, "cannot read the CA for %s: %w", server, err).WithCure(pathCure)
	}
	pool, err := certstore.Authorities(data, secret)
	return pool, located(err, "the CA for %s in %s", server, cmp.Or(path, "the settings"))
}

// located makes a Problem of an error about a file's content, and says which file. Nil stays nil.
func located(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return problem.As(problem.Wrap(problem.Invalid, err)).At(fmt.Sprintf(format, args...))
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
		return nil, problem.New(problem.Invalid, "cannot read the client certificate for %s: %w", server, err).WithCure(pathCure)
	}
	if settings.KeystoreFile != "" {
		identity, err := certstore.Identity(chain, storePassword, keyPassword)
		return identity, located(err, "the key store %s", settings.KeystoreFile)
	}
	identity, err := certstore.PEMIdentity(chain, key, keyPassword)
	return identity, located(err, "the client certificate in %s with the key in %s",
		cmp.Or(settings.CertFile, "the settings"), cmp.Or(settings.KeyFile, "the settings"))
}

func inlineOrFile(read ReadFile, inline, path string) ([]byte, error) {
	if path == "" {
		return []byte(inline), nil
	}
	return read(path)
}

// ConfigFor returns the settings for one connection. It calls asked if the server wants a client certificate.
func (t TLS) ConfigFor(host string, asked func()) *tls.Config {
	settings := &tls.Config{
		MinVersion: tls.VersionTLS12,
		RootCAs:    t.authorities,
		ServerName: cmp.Or(t.serverName, host),
		// Go would withhold a certificate whose issuer the server does not list.
		// The server would then report a missing certificate, which hides the real cause.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			asked()
			return cmp.Or(t.Identity, &tls.Certificate{}), nil
		},
	}
	if t.skipsName {
		settings.InsecureSkipVerify = true // verifyChain still checks all but the name.
		settings.VerifyConnection = t.verifyChain
	}
	return settings
}

func (t TLS) verifyChain(state tls.ConnectionState) error {
	options := x509.VerifyOptions{Roots: t.authorities, Intermediates: x509.NewCertPool()}
	for _, issuer := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}

// RefusesCertificate recognises the alerts that follow a missing or bad client certificate.
func RefusesCertificate(err error) bool {
	return IsAlert(err) && (strings.Contains(err.Error(), "certificate") || strings.HasSuffix(err.Error(), "handshake failure"))
}

// IsAlert reports whether the other side sent a TLS alert. crypto/tls does not export their type.
func IsAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// OutOfDate says that a certificate has expired or is not valid yet, and when. It is empty for a current one.
func OutOfDate(certificate *x509.Certificate) string {
	switch now := time.Now(); {
	case now.After(certificate.NotAfter):
		return "expired on " + certificate.NotAfter.UTC().Format(time.RFC3339)
	case now.Before(certificate.NotBefore):
		return "is not valid before " + certificate.NotBefore.UTC().Format(time.RFC3339)
	}
	return ""
}
