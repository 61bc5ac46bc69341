package dial

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/topicferry/topicferry/internal/auth/token"
)

// explainTLS recognises a failed handshake that either side decided on.
func (c *brokerConn) explainTLS(err error) *mistake {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return brokerUntrusted(c.address, untrusted)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok && c.listener == nil { // only during the handshake
		return tlsUnwanted(c.address)
	}
	switch {
	case !isAlert(err), strings.HasSuffix(err.Error(), "internal error"), strings.HasSuffix(err.Error(), "user canceled"):
		return nil
	case c.askedForCertificate && refusesCertificate(err):
		return clientUntrusted(c.address, c.identity)
	case c.listener == nil:
		return &mistake{
			cause: fmt.Sprintf("The Kafka broker at %s refused the TLS handshake (%v).", c.address, errors.Unwrap(err)),
			cure:  "Check that it has a certificate for this name, and allows TLS 1.2 or later with an ECDHE cipher suite.",
		}
	}
	return nil
}

// refusesCertificate recognises the alerts that follow a missing or bad client certificate.
func refusesCertificate(err error) bool {
	return isAlert(err) && (strings.Contains(err.Error(), "certificate") || strings.HasSuffix(err.Error(), "handshake failure"))
}

// isAlert reports whether the other side sent a TLS alert. crypto/tls does not export their type.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func brokerUntrusted(address string, failure *tls.CertificateVerificationError) *mistake {
	subject := "The certificate of the Kafka broker at " + address
	leaf := failure.UnverifiedCertificates[0]
	if mismatch, ok := errors.AsType[x509.HostnameError](failure); ok {
		return &mistake{
			cause: fmt.Sprintf("%s is for %s, not for %s.", subject, namesOf(leaf), mismatch.Host),
			cure:  "Connect by a name that it lists, set kafka.tls.server_name to one, or reissue it with this name as an alternative name.",
		}
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](failure); ok && invalid.Reason == x509.Expired {
		return &mistake{
			cause: fmt.Sprintf("%s %s.", subject, outOfDate(invalid.Cert)),
			cure:  "Renew the broker's certificate, or correct this machine's clock.",
		}
	}
	cause := fmt.Sprintf("%s is not accepted (%s).", subject, token.OneLine(failure.Err.Error()))
	if _, ok := errors.AsType[x509.UnknownAuthorityError](failure); ok {
		cause = fmt.Sprintf("%s comes from a CA that is not trusted (%s).", subject, token.OneLine(leaf.Issuer.String()))
	}
	return &mistake{
		cause: cause,
		cure:  "Set kafka.tls.ca_file (in a properties file, the trust store) to the CA that signed it.",
	}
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

// outOfDate says how a certificate misses its period of validity, or nothing.
func outOfDate(certificate *x509.Certificate) string {
	switch now := time.Now(); {
	case now.After(certificate.NotAfter):
		return "expired on " + certificate.NotAfter.UTC().Format(time.RFC3339)
	case now.Before(certificate.NotBefore):
		return "is not valid before " + certificate.NotBefore.UTC().Format(time.RFC3339)
	}
	return ""
}

// clientUntrusted goes by what we sent, since Java answers each of these with the same few alerts.
func clientUntrusted(address string, identity *tls.Certificate) *mistake {
	if identity == nil {
		return &mistake{
			cause: fmt.Sprintf("The Kafka broker at %s requires a client certificate, and none is configured.", address),
			cure:  "Set kafka.tls.cert_file and key_file, or a key store.",
		}
	}
	if late := outOfDate(identity.Leaf); late != "" {
		return &mistake{
			cause: fmt.Sprintf("The client certificate for Kafka (%s) %s.", identity.Leaf.Subject, late),
			cure:  "Replace it with a current one; a changed file needs no restart.",
		}
	}
	return &mistake{
		cause: fmt.Sprintf("The Kafka broker at %s refused the client certificate (%s, issued by %s).", address, identity.Leaf.Subject, identity.Leaf.Issuer),
		cure:  "Use a certificate for client authentication from a CA in the broker's trust store, with its whole chain.",
	}
}

func tlsMissing(address string) *mistake {
	return &mistake{
		cause: fmt.Sprintf("The Kafka broker at %s speaks TLS, and TLS is turned off here.", address),
		cure:  "Set kafka.tls.enabled to true (in a properties file, security.protocol to SSL or SASL_SSL).",
	}
}

func tlsUnwanted(address string) *mistake {
	return &mistake{
		cause: fmt.Sprintf("The port %s does not speak TLS, and TLS is turned on here.", address),
		cure:  "Use the Kafka broker's TLS port, or remove kafka.tls (in a properties file, the SSL of security.protocol).",
	}
}
