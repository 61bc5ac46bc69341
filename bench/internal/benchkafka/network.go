package benchkafka

import (
	"context"
	"net"
	"sync"
)

// A network lies between kfake and every client but the cluster's own, which fill and count without delay.
type network struct {
	wrap func(net.Conn) net.Conn

	// mu is held while dialling, so that a connection is known before it is accepted.
	mu  sync.Mutex
	own map[[2]string]bool // by the client's address and the broker's
}

func (n *network) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	conn, err := new(net.Dialer).DialContext(ctx, protocol, address)
	if err == nil {
		n.own[[2]string{conn.LocalAddr().String(), conn.RemoteAddr().String()}] = true
	}
	return conn, err
}

func (n *network) accept(conn net.Conn) net.Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	ends := [2]string{conn.RemoteAddr().String(), conn.LocalAddr().String()}
	if !n.own[ends] {
		return n.wrap(conn)
	}
	delete(n.own, ends)
	return conn
}
