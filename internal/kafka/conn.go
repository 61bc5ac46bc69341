package kafka

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/problem"
)

const (
	// hangUpsPerRefusal is how many logins in a row must end in a hang-up, each begun after the last one failed,
	// before we take it that the broker refuses them and is not just restarting.
	hangUpsPerRefusal = 3
	// tlsAlert opens a TLS alert record. As the top byte of a Kafka frame's length it would mean 350 MB.
	tlsAlert = 21
)

// A brokerConn follows a connection until its first real request is answered, and turns each way in
// which a broker can refuse it into a problem that names the wrong setting. franz-go writes each request with one call.
type brokerConn struct {
	net.Conn
	address             string
	identity            *tls.Certificate
	askedForCertificate bool
	listener            *listener
	earlierRefusals     int32

	lastRequest atomic.Int32
	// awaitingReply is true until the first bytes of a reply have come.
	awaitingReply atomic.Bool
	established   atomic.Bool
}

func (c *brokerConn) Write(request []byte) (int, error) {
	if c.established.Load() || len(request) < 6 {
		return c.Conn.Write(request)
	}
	key := kmsg.Key(binary.BigEndian.Uint16(request[4:]))
	c.lastRequest.Store(int32(key))
	c.awaitingReply.Store(true)
	n, err := c.Conn.Write(request)
	if err != nil && hungUp(err) && c.askedForCertificate && key == kmsg.ApiVersions {
		// TLS 1.3 refuses a certificate after the handshake. The alert that says so may be waiting.
		_, err = c.Read(make([]byte, 1))
	}
	return n, err
}

func (c *brokerConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if c.established.Load() {
		return n, err
	}
	key := kmsg.Key(c.lastRequest.Load())
	var found *problem.Problem
	if n > 0 && c.awaitingReply.Swap(false) {
		found = c.inspectReply(key, buffer[:n])
	} else if err != nil {
		found = c.inspectFailure(key, err)
	}
	if found != nil {
		return 0, found
	}
	return n, err
}

func (c *brokerConn) inspectReply(key kmsg.Key, reply []byte) *problem.Problem {
	switch key {
	case kmsg.ApiVersions:
		if reply[0] == tlsAlert {
			return tlsMissing(c.address)
		}
	case kmsg.SASLHandshake:
		// franz-go reports the code, and drops the list of what would work.
		var handshake kmsg.SASLHandshakeResponse
		if len(reply) > frameHeader && handshake.ReadFrom(reply[frameHeader:]) == nil && handshake.ErrorCode == kerr.UnsupportedSaslMechanism.Code {
			return mechanismLacking(handshake.SupportedMechanisms)
		}
	case kmsg.SASLAuthenticate:
	default:
		c.established.Store(true)
		c.listener.hasServed.Store(true)
		c.listener.refusals.Store(0)
	}
	return nil
}

func (c *brokerConn) inspectFailure(key kmsg.Key, err error) *problem.Problem {
	if !hungUp(err) {
		return c.explainTLS(err)
	}
	settings := c.listener.dialer
	switch {
	case key == kmsg.ApiVersions && settings.tls == nil && !c.listener.hasServed.Load():
		// A plaintext broker logs a warning for a TLS probe, so one that is known to be plaintext is spared.
		return c.listener.probe(context.Background(), plaintextRefused)
	case key == kmsg.SASLAuthenticate:
		// Apache Kafka answers a bad login. Other brokers just hang up, as a dying one does.
		c.listener.refusals.CompareAndSwap(c.earlierRefusals, c.earlierRefusals+1)
		if c.earlierRefusals+1 >= hangUpsPerRefusal {
			return loginRefused("it hangs up on every attempt")
		}
	case key != kmsg.ApiVersions && !settings.logsIn:
		return c.listener.probe(context.Background(), anonymousRefused)
	}
	return nil
}
