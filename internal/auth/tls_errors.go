package auth

import (
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"time"
)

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
