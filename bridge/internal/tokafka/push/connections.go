package push

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

const (
	// maxConnections is twice the requests that the default memory budget admits.
	maxConnections = 4096
	// maxStrangers bounds the memory that callers without a token can take.
	maxStrangers = 256
	// grace lets a new connection bring its token, and a used one send its answer, before it may have to make way.
	grace    = 500 * time.Millisecond
	roomPoll = 5 * time.Millisecond
)

type limits struct {
	total, strangers int
	grace            time.Duration
}

// limitsFor leaves half of the process's file descriptors to Kafka, Pub/Sub and the health checks.
func limitsFor(descriptors uint64) limits {
	total := int(max(2, min(maxConnections, descriptors/2)))
	return limits{total: total, strangers: min(maxStrangers, total/2), grace: grace}
}

// A boundedListener keeps within its limits by closing the connection that has been idle longest, so that idle ones
// lock nobody out. A stranger, whose connection has never carried a good token, goes first.
type boundedListener struct {
	*net.TCPListener
	closed context.Context
	close  context.CancelFunc

	mu        sync.Mutex
	limits    limits
	open      map[*connection]struct{}
	strangers int
}

// A connection's listener guards what changes.
type connection struct {
	*net.TCPConn
	listener  *boundedListener
	known     bool // it has carried a good token
	requests  int  // that are being handled
	idleSince time.Time
}

func bound(inner *net.TCPListener, to limits) *boundedListener {
	l := &boundedListener{TCPListener: inner, limits: to, open: map[*connection]struct{}{}}
	l.closed, l.close = context.WithCancel(context.Background())
	return l
}

// Accept waits while no connection can make way. Later callers wait in the kernel's queue, and take no descriptor.
func (l *boundedListener) Accept() (net.Conn, error) {
	accepted, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &connection{TCPConn: accepted, listener: l}
	for !l.admit(c) {
		select {
		case <-l.closed.Done():
			accepted.Close()
			return nil, net.ErrClosed
		case <-time.After(roomPoll):
		}
	}
	return c, nil
}

func (l *boundedListener) Close() error {
	l.close()
	return l.TCPListener.Close()
}

func (l *boundedListener) admit(c *connection) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if crowded := l.strangers >= l.limits.strangers; crowded || len(l.open) >= l.limits.total {
		idle := l.longestIdle(false)
		if idle == nil && !crowded {
			idle = l.longestIdle(true)
		}
		if idle == nil {
			return false
		}
		l.forget(idle)
		idle.TCPConn.Close()
	}
	c.idleSince, l.open[c] = time.Now(), struct{}{}
	l.strangers++
	return true
}

func (l *boundedListener) longestIdle(known bool) (longest *connection) {
	since := time.Now().Add(-l.limits.grace)
	for c := range l.open {
		if c.known == known && c.requests == 0 && c.idleSince.Before(since) {
			longest, since = c, c.idleSince
		}
	}
	return longest
}

func (l *boundedListener) forget(c *connection) {
	if _, open := l.open[c]; open && !c.known {
		l.strangers--
	}
	delete(l.open, c)
}

func (c *connection) Close() error {
	c.listener.mu.Lock()
	c.listener.forget(c)
	c.listener.mu.Unlock()
	return c.TCPConn.Close()
}

// begin keeps the connection open for a request. A stranger cannot prolong that, since no body is read before the token has passed.
func (c *connection) begin() {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	c.requests++
}

// end follows begin, and reports whether the connection has ever carried a good token.
func (c *connection) end() (known bool) {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	c.requests, c.idleSince = c.requests-1, time.Now()
	return c.known
}

func (c *connection) sawGoodToken() {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.open[c]; open && !c.known {
		l.strangers--
	}
	c.known = true
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return context.WithValue(ctx, connectionKey{}, conn)
}

func connectionOf(ctx context.Context) *connection { return ctx.Value(connectionKey{}).(*connection) }
