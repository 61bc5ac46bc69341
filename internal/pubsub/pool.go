package pubsub

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
)

const (
	// streamsPerConnection is Pub/Sub's limit. gRPC would queue further calls in silence.
	streamsPerConnection = 100
	// maxReply leaves room for the framing around a pull response of 10 MB.
	maxReply = 16 << 20
	// TCP carries a few megabytes in a round trip, as far as Linux lets a socket's buffer grow. So calls avoid
	// a connection that has busyBytes in flight, and up to spreadConnections are opened for that reason.
	busyBytes         = 2 << 20
	spreadConnections = 16
	// streamBytes is what a stream counts as: Pub/Sub's 10 MB/s for 50 ms.
	streamBytes = 500_000
)

// Pool spreads calls over as few connections as Pub/Sub's stream limit and TCP's window allow, since a busy
// connection needs fewer system calls for the same work. It serves the generated gRPC clients.
type Pool struct {
	target  string
	options []grpc.DialOption

	mu     sync.Mutex
	conns  []*pooledConn
	closed bool
}

type pooledConn struct {
	*grpc.ClientConn
	streams int
	// bytes is the size of the requests in flight.
	bytes int
}

func newPool(target string, options ...grpc.DialOption) *Pool {
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, 3*time.Second
	return &Pool{target: target, options: append(options,
		grpc.WithUserAgent("topicferry"),
		grpc.WithDisableServiceConfig(),
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 5 * time.Minute}),
		experimental.WithBufferPool(rawproto.Buffers),
		grpc.WithWriteBufferSize(256<<10),
		// Fixed windows spare the pings that would size them, and bound what waits unread.
		grpc.WithStaticStreamWindowSize(2<<20),
		grpc.WithStaticConnWindowSize(16<<20),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)),
	)}
}

// Invoke makes a unary call.
func (p *Pool) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	bytes := 0
	if frame, ok := request.(*rawproto.Frame); ok {
		bytes = frame.Pieces.Len()
	}
	conn, err := p.acquire(bytes)
	if err != nil {
		return err
	}
	defer p.release(conn, bytes)
	return markMisconfigured(conn.Invoke(ctx, method, request, reply, options...))
}

// NewStream opens a stream, which takes up a place on its connection until ctx ends.
func (p *Pool) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, err := p.acquire(streamBytes)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { p.release(conn, streamBytes) })
	stream, err := conn.NewStream(ctx, desc, method, options...)
	return stream, markMisconfigured(err)
}

// Close ends every call.
func (p *Pool) Close() {
	p.mu.Lock()
	conns := p.conns
	p.conns, p.closed = nil, true
	p.mu.Unlock()
	for _, conn := range conns {
		_ = conn.Close() // fails only when closed twice
	}
}

func (p *Pool) acquire(bytes int) (*pooledConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errors.New("the connections to Pub/Sub are closed")
	}
	conn := p.choose()
	if conn == nil {
		client, err := grpc.NewClient(p.target, p.options...)
		if err != nil {
			return nil, err
		}
		conn = &pooledConn{ClientConn: client}
		p.conns = append(p.conns, conn)
	}
	conn.streams++
	conn.bytes += bytes
	return conn, nil
}

// choose returns the first connection that is not busy, or else the least busy. It returns nil if a new one is called for.
func (p *Pool) choose() (chosen *pooledConn) {
	for _, conn := range p.conns {
		switch {
		case conn.streams >= streamsPerConnection:
		case conn.bytes < busyBytes:
			return conn
		case len(p.conns) >= spreadConnections && (chosen == nil || conn.bytes < chosen.bytes):
			chosen = conn
		}
	}
	return chosen
}

func (p *Pool) release(conn *pooledConn, bytes int) {
	p.mu.Lock()
	conn.streams--
	conn.bytes -= bytes
	p.mu.Unlock()
}
