package kafka

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/tlsbatch"
	"github.com/topicferry/topicferry/internal/problem"
)

const (
	dialTimeout = 10 * time.Second
	// slowHandshake is when a silent listener is probed, soon enough that callers have not given up.
	slowHandshake = 2 * time.Second
)

// A socketDialer opens the connections of every client, and tells a wrong setting from an outage when they fail.
type socketDialer struct {
	// tls is nil for plaintext.
	tls    *auth.Watched[auth.TLS]
	logsIn bool
	// listeners holds a *listener for each address.
	listeners sync.Map
}

func (d *socketDialer) dial(ctx context.Context, _, address string) (net.Conn, error) {
	known, _ := d.listeners.LoadOrStore(address, &listener{dialer: d, address: address})
	port := known.(*listener)
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	if d.tls != nil {
		// Some plaintext brokers take a TLS hello for the length of a huge request, and wait for the rest.
		defer time.AfterFunc(slowHandshake, func() {
			if found := port.probe(ctx, tlsRefused); found != nil {
				abort(found)
			}
		}).Stop()
	}
	conn, err := d.open(ctx, address)
	if err != nil {
		if found := problem.As(context.Cause(ctx)); found != nil {
			return nil, found
		}
		if hungUp(err) {
			if found := port.probe(ctx, tlsRefused); found != nil {
				return nil, found
			}
		}
		return nil, err
	}
	conn.listener, conn.earlierRefusals = port, port.refusals.Load()
	return conn, nil
}

// open connects, with TLS if that is configured.
func (d *socketDialer) open(ctx context.Context, address string) (*brokerConn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := &brokerConn{Conn: socket, address: address}
	if d.tls == nil {
		return conn, nil
	}
	material := d.tls.Get()
	host, _, _ := net.SplitHostPort(address) // the dial has checked it
	conn.identity = material.Identity
	batching := tlsbatch.NewSocket(socket)
	encrypted := tls.Client(batching, material.ConfigFor(host, func() { conn.askedForCertificate = true }))
	if err := encrypted.HandshakeContext(ctx); err != nil {
		_ = socket.Close() // the handshake's error says more
		if found := conn.explainTLS(err); found != nil {
			return nil, found
		}
		// As a dial error it makes franz-go try another broker.
		return nil, &net.OpError{Op: "dial", Net: "tls", Addr: socket.RemoteAddr(), Err: err}
	}
	conn.Conn = batching.Batched(encrypted)
	return conn, nil
}

// hungUp reports whether the other side closed an open connection without a word.
func hungUp(err error) bool {
	return isAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE)
}
