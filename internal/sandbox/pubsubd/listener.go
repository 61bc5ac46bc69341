package pubsubd

import (
	"context"
	"net"
	"strconv"
	"sync"

	"google.golang.org/grpc/peer"
)

// A caller is who the clients of one listener are taken to be.
type caller struct {
	member string
	// restricted holds the caller to the IAM policies.
	restricted bool
}

// listen serves on a loopback port until Close, and returns the address.
func (s *Server) listen(port int, as caller) (string, error) {
	inner, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return "", err
	}
	listener := trackingListener{Listener: inner, caller: as, open: &s.connections}
	s.background.Go(func() { _ = s.grpc.Serve(listener) }) // returns once Close has stopped it
	return inner.Addr().String(), nil
}

// trackingListener remembers its open connections, so that a fault can cut them, and marks each with its caller.
type trackingListener struct {
	net.Listener
	caller caller
	open   *sync.Map
}

type trackedConn struct {
	net.Conn
	listener trackingListener
}

// callerAddr carries the caller to the handlers, which see nothing of a connection but its addresses.
type callerAddr struct {
	net.Addr
	caller caller
}

func (l trackingListener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := &trackedConn{Conn: inner, listener: l}
	l.open.Store(conn, nil)
	return conn, nil
}

func (c *trackedConn) LocalAddr() net.Addr { return callerAddr{c.Conn.LocalAddr(), c.listener.caller} }

func (c *trackedConn) Close() error {
	c.listener.open.Delete(c)
	return c.Conn.Close()
}

// callerOf is unrestricted for what does not come over a connection, such as a push.
func callerOf(ctx context.Context) caller {
	if from, ok := peer.FromContext(ctx); ok {
		return from.LocalAddr.(callerAddr).caller
	}
	return caller{}
}
