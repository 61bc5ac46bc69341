package push

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const patience = time.Minute

// A caller is one connection that its owner never closes.
type caller struct {
	net.Conn
	t       *testing.T
	answers *bufio.Reader
}

func (e *endpoint) connect() *caller {
	conn, err := net.Dial("tcp", e.listener.Addr().String())
	rig.Must(e.t, err)
	rig.Must(e.t, conn.SetDeadline(time.Now().Add(patience)))
	e.t.Cleanup(func() { conn.Close() })
	return &caller{conn, e.t, bufio.NewReader(conn)}
}

func (c *caller) send(token string) {
	_, err := fmt.Fprintf(c, "POST /%s HTTP/1.1\r\nHost: ferry\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", orders, token, len(wrapped), wrapped)
	rig.Must(c.t, err)
}

func (c *caller) expect(want int) {
	c.t.Helper()
	response, err := http.ReadResponse(c.answers, nil)
	rig.Must(c.t, err)
	rig.Must(c.t, response.Body.Close())
	if response.StatusCode != want {
		c.t.Fatalf("got status %d, want %d", response.StatusCode, want)
	}
}

func (c *caller) expectClosed() {
	c.t.Helper()
	if _, err := c.answers.ReadByte(); err != io.EOF {
		c.t.Fatalf("the connection was not closed: %v", err)
	}
}

func (e *endpoint) limitConnections(total, strangers int, grace time.Duration) {
	e.listener.mu.Lock()
	defer e.listener.mu.Unlock()
	e.listener.limits = limits{total, strangers, grace}
}

func (e *endpoint) openConnections() int {
	e.listener.mu.Lock()
	defer e.listener.mu.Unlock()
	return len(e.listener.open)
}

func (e *endpoint) await(what string, done func(open map[*connection]struct{}) bool) {
	e.t.Helper()
	holds := func() bool {
		e.listener.mu.Lock()
		defer e.listener.mu.Unlock()
		return done(e.listener.open)
	}
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			e.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestARefusalClosesOnlyAStrangersConnection(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	stranger := e.connect()
	stranger.send("wrong")
	stranger.expect(http.StatusUnauthorized)
	stranger.expectClosed()

	// A load balancer's connection carries everyone's requests.
	proxy := e.connect()
	for range 2 {
		proxy.send(e.token(nil))
		proxy.expect(http.StatusNoContent)
		proxy.send("wrong")
		proxy.expect(http.StatusUnauthorized)
	}
}

func TestARefusalClosesAnHTTP2Connection(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	var dials atomic.Int64
	e.client = &http.Client{Transport: &http.Transport{Protocols: &protocols, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}}}
	defer e.client.CloseIdleConnections()
	e.expect(http.StatusUnauthorized, "", wrapped)
	e.await("the connection is closed", func(open map[*connection]struct{}) bool { return len(open) == 0 })
	for range 3 {
		e.expect(http.StatusNoContent, e.token(nil), wrapped)
	}
	if dials.Load() != 2 {
		t.Errorf("%d connections, want one for the refusal and one for the rest", dials.Load())
	}
}

func TestSilentConnectionsMakeWayForPushes(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	token, known := e.token(nil), e.connect()
	known.send(token)
	known.expect(http.StatusNoContent)
	e.limitConnections(8, 4, time.Millisecond)
	var silent []*caller
	for range 100 {
		silent = append(silent, e.connect())
		// After this greeting a connection counts as idle, and not as slow with its headers.
		_, err := io.WriteString(silent[len(silent)-1], "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00")
		rig.Must(t, err)
	}
	fresh := e.connect()
	fresh.send(token)
	fresh.expect(http.StatusNoContent)
	known.send(token)
	known.expect(http.StatusNoContent)
	if open := e.openConnections(); open > 2+4 {
		t.Errorf("%d connections are open", open)
	}
	for _, c := range silent[:96] {
		if _, err := io.Copy(io.Discard, c); err != nil && !strings.Contains(err.Error(), "reset") {
			t.Fatalf("a silent connection was not closed: %v", err)
		}
	}
}

func TestARequestThatWaitsForKeysKeepsItsConnection(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	token, first := e.token(nil), e.connect()
	e.gate.fetching.Lock()
	fetched := sync.OnceFunc(e.gate.fetching.Unlock)
	defer fetched()
	first.send(token)
	e.await("the request is being handled", func(c map[*connection]struct{}) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(c)), func(c *connection) bool { return c.requests > 0 })
	})
	e.limitConnections(8, 2, 0)
	silent := e.connect()
	e.connect()
	silent.expectClosed()
	fetched()
	first.expect(http.StatusNoContent)
}

// A slowDesk answers no request until it is released.
type slowDesk struct {
	*desk
	entered, release chan struct{}
}

func (d slowDesk) Admit(int64) Ticket { return d }

func (d slowDesk) Deliver(context.Context, []byte, time.Time) bool {
	d.entered <- struct{}{}
	<-d.release
	return true
}

func TestAtTheLimitOnlyIdleConnectionsAreClosed(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	e.limitConnections(3, 1, grace)
	token, idle := e.token(nil), e.connect()
	idle.send(token)
	idle.expect(http.StatusNoContent)

	slow := slowDesk{e.desk, make(chan struct{}, 4), make(chan struct{})}
	release := sync.OnceFunc(func() { close(slow.release) })
	defer release()
	e.Register(orders, slow)
	var busy []*caller
	for i := range 4 {
		busy = append(busy, e.connect())
		busy[i].send(token)
		if i < 3 {
			<-slow.entered
		}
	}
	idle.expectClosed()
	if open := e.openConnections(); open != 3 || len(slow.entered) > 0 {
		t.Errorf("%d connections are open, and %d further requests came in", open, len(slow.entered))
	}
	release()
	for _, c := range busy {
		c.expect(http.StatusNoContent)
	}
}

func TestConnectionsLeaveHalfOfTheDescriptors(t *testing.T) {
	for descriptors, want := range map[uint64]limits{
		2: {2, 1, grace}, 256: {128, 64, grace}, 1024: {512, 256, grace}, 1 << 63: {maxConnections, maxStrangers, grace},
	} {
		if got := limitsFor(descriptors); got != want {
			t.Errorf("with %d descriptors: got %v, want %v", descriptors, got, want)
		}
	}
}
