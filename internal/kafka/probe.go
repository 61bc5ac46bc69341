package kafka

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/problem"
)

const (
	probeTimeout = 3 * time.Second
	// probeInterval is how long all clients reuse the result of one probe.
	probeInterval = time.Second
	// frameHeader is a reply's length and correlation ID.
	frameHeader = 8
)

// A listener is one broker address. A broker hangs up alike on the wrong protocol, on a missing login and
// when it stops, so a hang-up counts as a wrong setting only once a probe has shown what the listener wants instead.
// Probes send no password or token.
type listener struct {
	dialer  *socketDialer
	address string
	// refusals counts the logins in a row that ended in a hang-up.
	refusals  atomic.Int32
	hasServed atomic.Bool

	mu       sync.Mutex
	probedAt time.Time
	finding  *problem.Problem
}

func (l *listener) probe(ctx context.Context, diagnose func(context.Context, *listener) *problem.Problem) *problem.Problem {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.probedAt) >= probeInterval {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		l.finding = diagnose(ctx, l)
		l.probedAt = time.Now()
	}
	return l.finding
}

// tlsRefused finds out whether a listener that hung up on TLS, or ignores it, speaks Kafka in plaintext.
func tlsRefused(ctx context.Context, l *listener) *problem.Problem {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.address)
	if err != nil {
		return nil
	}
	defer conn.Close()
	if _, err := exchange(ctx, conn, kmsg.NewPtrApiVersionsRequest()); err != nil {
		return nil
	}
	return tlsUnwanted(l.address)
}

// plaintextRefused finds out whether a listener that hung up on plaintext speaks TLS.
func plaintextRefused(ctx context.Context, l *listener) *problem.Problem {
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", l.address)
	if err == nil {
		_ = conn.Close() // the handshake was the answer
	} else if _, showedCertificate := errors.AsType[*tls.CertificateVerificationError](err); !showedCertificate && !auth.IsAlert(err) {
		return nil
	}
	return tlsMissing(l.address)
}

// anonymousRefused finds out whether a listener that hung up on a request wants a login:
// it then offers mechanisms, and hangs up on Metadata before and after, so it has not just restarted.
func anonymousRefused(ctx context.Context, l *listener) *problem.Problem {
	metadata := &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}}
	if _, err := l.ask(ctx, metadata); !hungUp(err) {
		return nil
	}
	reply, err := l.ask(ctx, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "NONE"})
	var handshake kmsg.SASLHandshakeResponse
	if err != nil || handshake.ReadFrom(reply) != nil || handshake.ErrorCode != kerr.UnsupportedSaslMechanism.Code {
		return nil
	}
	if _, err := l.ask(ctx, metadata); !hungUp(err) {
		return nil
	}
	return loginMissing(l.address, handshake.SupportedMechanisms)
}

// ask sends one request on a connection of its own.
func (l *listener) ask(ctx context.Context, request kmsg.Request) ([]byte, error) {
	conn, err := l.dialer.open(ctx, l.address)
	if err != nil {
		return nil, errors.New("no connection") // not a hang-up on the request
	}
	defer conn.Close()
	return exchange(ctx, conn.Conn, request)
}

// exchange returns the body of the reply to a request of an old, plain version.
func exchange(ctx context.Context, conn net.Conn, request kmsg.Request) ([]byte, error) {
	const correlationID, largestReply = 1, 1 << 20
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("topicferry-probe"))
	if _, err := conn.Write(formatter.AppendRequest(nil, request, correlationID)); err != nil {
		return nil, err
	}
	var header [frameHeader]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header[:])
	if length < 4 || length > largestReply || binary.BigEndian.Uint32(header[4:]) != correlationID {
		return nil, errors.New("not a Kafka reply")
	}
	body := make([]byte, length-4)
	_, err := io.ReadFull(conn, body)
	return body, err
}
