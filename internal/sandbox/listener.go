package sandbox

import (
	"net"
	"sync/atomic"
)

// WrapConns returns a listener that passes each new connection through wrap.
func WrapConns(listener net.Listener, wrap func(net.Conn) net.Conn) net.Listener {
	return wrappingListener{listener, wrap}
}

type wrappingListener struct {
	net.Listener
	wrap func(net.Conn) net.Conn
}

func (l wrappingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.wrap(conn), nil
}

// Metered adds to sent the bytes that a server writes to the listener's connections.
func Metered(listener net.Listener, sent *atomic.Int64) net.Listener {
	return WrapConns(listener, func(conn net.Conn) net.Conn { return meteredConn{conn, sent} })
}

type meteredConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent.Add(int64(n))
	return n, err
}
