package sandbox

import (
	"net"
	"sync/atomic"
)

// Metered adds to sent the bytes that a server writes to the listener's connections.
func Metered(listener net.Listener, sent *atomic.Int64) net.Listener {
	return meteredListener{listener, sent}
}

type meteredListener struct {
	net.Listener
	sent *atomic.Int64
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return meteredConn{conn, l.sent}, nil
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
