// Package tlsbatch sends the TLS records of one large write together. crypto/tls makes a system call for every 16 KiB.
package tlsbatch

import (
	"net"
	"slices"
	"sync"
)

const (
	recordBytes = 16 << 10
	// batchBytes is how much is encrypted before it is sent.
	batchBytes = 256 << 10
)

// A connection has a buffer only while it writes, so idle ones cost nothing.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// A Socket is the connection to run TLS over.
type Socket struct {
	net.Conn

	// mu is needed because TLS also writes when it reads, to answer a key update.
	mu   sync.Mutex
	held *[]byte // nil outside a batch
}

// NewSocket wraps a connection before its handshake.
func NewSocket(conn net.Conn) *Socket { return &Socket{Conn: conn} }

func (s *Socket) Write(records []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return s.Conn.Write(records)
	}
	*s.held = append(*s.held, records...)
	return len(records), nil
}

func (s *Socket) hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = buffers.Get().(*[]byte)
	*s.held = slices.Grow((*s.held)[:0], batchBytes+recordBytes)
}

func (s *Socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.Conn.Write(*s.held)
	buffers.Put(s.held)
	s.held = nil
	return err
}

// Batched returns the connection to use in place of encrypted, which must run over s.
func (s *Socket) Batched(encrypted net.Conn) net.Conn { return &conn{Conn: encrypted, socket: s} }

type conn struct {
	net.Conn
	socket *Socket

	writing sync.Mutex
	// failed is final, since TLS counts the records of a failed batch as sent.
	failed error
}

// Write counts the bytes of a batch that failed, as the peer may have got any of them.
func (c *conn) Write(p []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.failed == nil && len(p) <= recordBytes {
		return c.Conn.Write(p)
	}
	for written < len(p) && c.failed == nil {
		c.socket.hold()
		n, err := c.Conn.Write(p[written:min(written+batchBytes, len(p))])
		written, c.failed = written+n, c.socket.flush()
		if err != nil {
			c.failed = err
		}
	}
	return written, c.failed
}

// Close breaks off a write that is under way, where TLS would wait behind it to say goodbye.
func (c *conn) Close() error {
	idle := c.writing.TryLock()
	if !idle {
		return c.socket.Close()
	}
	defer c.writing.Unlock()
	return c.Conn.Close()
}
