package harness

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A Proxy stands between the binary and a server, and breaks the network on request.
// The test's own clients do not pass through it. Its methods may be called concurrently.
type Proxy struct {
	// Addrs are where clients connect, one for each server that the proxy was given. Addr is the first.
	Addrs []string
	Addr  string

	// kafka says that the servers are brokers, whose replies must be edited.
	kafka bool
	// seeWrite may be nil.
	seeWrite func(request string)
	received atomic.Int64
	refused  atomic.Int64
	// receivedFrom has an *atomic.Int64 for each server's address.
	receivedFrom sync.Map
	workers      sync.WaitGroup

	mu          sync.Mutex
	changed     *sync.Cond
	listeners   map[string]net.Listener // by the server behind each
	connections map[*connection]struct{}
	outages     int
	holds       int
	closed      bool
}

// A connection is a client's, joined to one server. What is written to it waits while replies are held.
type connection struct {
	net.Conn
	server   net.Conn
	proxy    *Proxy
	received *atomic.Int64
}

// NewProxy passes TCP connections on to target until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	return (&Proxy{}).open(t, target)
}

func (p *Proxy) open(t testing.TB, targets ...string) *Proxy {
	t.Helper()
	p.listeners, p.connections = map[string]net.Listener{}, map[*connection]struct{}{}
	p.changed = sync.NewCond(&p.mu)
	t.Cleanup(p.close)
	for _, target := range targets {
		front, err := p.front(target)
		must(t, err, "start a proxy")
		p.Addrs = append(p.Addrs, front.String())
	}
	p.Addr = p.Addrs[0]
	return p
}

// Drop cuts every open connection. New ones succeed.
func (p *Proxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.connections {
		c.Close()
		c.server.Close()
	}
	clear(p.connections)
	p.changed.Broadcast()
}

// Outage cuts every connection, and new ones too until end is called.
func (p *Proxy) Outage() (end func()) {
	end = p.raise(&p.outages)
	p.Drop()
	return end
}

// HoldReplies lets requests through but keeps back all that the server says until release is called.
// A Drop before that loses the replies to requests that took effect.
func (p *Proxy) HoldReplies() (release func()) { return p.raise(&p.holds) }

// Received is how many bytes clients have been handed.
func (p *Proxy) Received() int64 { return p.received.Load() }

// ReceivedFrom is how many of those bytes came from the server at an address.
func (p *Proxy) ReceivedFrom(server string) int64 { return p.counterOf(server).Load() }

func (p *Proxy) counterOf(server string) *atomic.Int64 {
	counter, _ := p.receivedFrom.LoadOrStore(server, new(atomic.Int64))
	return counter.(*atomic.Int64)
}

// raise counts one more fault of a kind, so that overlapping ones last until the last has ended.
func (p *Proxy) raise(faults *int) (lower func()) {
	add := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		*faults += n
		p.changed.Broadcast()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// front returns the address that leads to target, and starts listening there if need be.
func (p *Proxy) front(target string) (*net.TCPAddr, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, net.ErrClosed
	}
	listener, ok := p.listeners[target]
	if !ok {
		var err error
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		p.listeners[target] = listener
		p.workers.Go(func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				p.workers.Go(func() { p.serve(client, target) })
			}
		})
	}
	return listener.Addr().(*net.TCPAddr), nil
}

func (p *Proxy) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.DialTimeout("tcp", target, Timeout)
	if err != nil {
		return
	}
	defer server.Close()
	c := &connection{Conn: client, server: server, proxy: p, received: p.counterOf(target)}

	p.mu.Lock()
	admitted := p.outages == 0 && !p.closed
	if admitted {
		p.connections[c] = struct{}{}
	}
	p.mu.Unlock()
	if !admitted {
		return
	}
	p.relay(c, server)
	p.mu.Lock()
	delete(p.connections, c)
	p.mu.Unlock()
}

// relay carries one connection until either end fails.
func (p *Proxy) relay(client, server net.Conn) {
	if p.kafka {
		client = rig.EditReplies(client, p.inspect, inspected...)
	}
	p.workers.Go(func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	})
	if p.kafka {
		_ = copyFrames(client, server)
	} else {
		_, _ = io.Copy(client, server)
	}
}

func (p *Proxy) close() {
	p.mu.Lock()
	p.closed = true
	for _, listener := range p.listeners {
		listener.Close()
	}
	p.mu.Unlock()
	p.Drop()
	p.workers.Wait()
}

func (c *connection) Write(reply []byte) (int, error) {
	p := c.proxy
	p.mu.Lock()
	for p.holds > 0 {
		if _, open := p.connections[c]; !open {
			break
		}
		p.changed.Wait()
	}
	p.mu.Unlock()
	n, err := c.Conn.Write(reply)
	p.received.Add(int64(n))
	c.received.Add(int64(n))
	return n, err
}
