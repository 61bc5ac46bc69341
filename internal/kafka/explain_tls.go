package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/token"
	"github.com/topicferry/topicferry/internal/problem"
)

// explainTLS recognises a failed handshake that either side decided on.
func (c *brokerConn) explainTLS(err error) *problem.Problem {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return brokerUntrusted(c.address, untrusted)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok && c.listener == nil { // only during the handshake
		return tlsUnwanted(c.address)
	}
	switch {
	case !auth.IsAlert(err), strings.HasSuffix(err.Error(), "internal error"), strings.HasSuffix(err.Error(), "user canceled"):
		return nil
	case c.askedForCertificate && auth.RefusesCertificate(err):
		return clientUntrusted(c.address, c.identity)
	case c.listener == nil:
		return misconfigured("The Kafka broker at %s refused the TLS handshake (%v).", c.address, errors.Unwrap(err)).
			WithCure("Check that it has a certificate for this name, and allows TLS 1.2 or later with an ECDHE cipher suite.")
	}
	return nil
}

func brokerUntrusted(address string, failure *tls.CertificateVerificationError) *problem.Problem {
	subject := "The certificate of the Kafka broker at " + address
	leaf := failure.UnverifiedCertificates[0]
	if mismatch, ok := errors.AsType[x509.HostnameError](failure); ok {
		return misconfigured("%s is for %s, not for %s.", subject, namesOf(leaf), mismatch.Host).
			WithCure("Connect by a name that it lists, set kafka.tls.server_name to one, or reissue it with this name as an alternative name.")
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](failure); ok && invalid.Reason == x509.Expired {
		return misconfigured("%s %s.", subject, auth.OutOfDate(invalid.Cert)).
			WithCure("Renew the broker's certificate, or correct this machine's clock.")
	}
	cause := fmt.Sprintf("%s is not accepted (%s).", subject, token.OneLine(failure.Err.Error()))
	if _, ok := errors.AsType[x509.UnknownAuthorityError](failure); ok {
		cause = fmt.Sprintf("%s comes from a CA that is not trusted (%s).", subject, token.OneLine(leaf.Issuer.String()))
	}
	return misconfigured("%s", cause).
		WithCure("Set kafka.tls.ca_file (in a properties file, the trust store) to the CA that signed it.")
}

func namesOf(certificate *x509.Certificate) string {
	names := slices.Clone(certificate.DNSNames)
	for _, address := range certificate.IPAddresses {
		names = append(names, address.String())
	}
	if len(names) == 0 {
		return "no name (a common name does not count)"
	}
	return token.OneLine(strings.Join(names, ", "))
}

// clientUntrusted goes by what we sent, since Java answers each of these with the same few alerts.
func clientUntrusted(address string, identity *tls.Certificate) *problem.Problem {
	if identity == nil {
		return misconfigured("The Kafka broker at %s requires a client certificate, and none is configured.", address).
			WithCure("Set kafka.tls.cert_file and key_file, or a key store.")
	}
	if late := auth.OutOfDate(identity.Leaf); late != "" {
		return misconfigured("The client certificate for Kafka (%s) %s.", identity.Leaf.Subject, late).
			WithCure("Replace it with a current one; a changed file needs no restart.")
	}
	return misconfigured("The Kafka broker at %s refused the client certificate (%s, issued by %s).", address, identity.Leaf.Subject, identity.Leaf.Issuer).
		WithCure("Use a certificate for client authentication from a CA in the broker's trust store, with its whole chain.")
}

func tlsMissing(address string) *problem.Problem {
	return misconfigured("The Kafka broker at %s speaks TLS, and TLS is turned off here.", address).
		WithCure("Set kafka.tls.enabled to true (in a properties file, security.protocol to SSL or SASL_SSL).")
}

func tlsUnwanted(address string) *problem.Problem {
	return misconfigured("The port %s does not speak TLS, and TLS is turned on here.", address).
		WithCure("Use the Kafka broker's TLS port, or remove kafka.tls (in a properties file, the SSL of security.protocol).")
}
