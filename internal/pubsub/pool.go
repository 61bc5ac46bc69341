package pubsub

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
)

const (
	// streamsPerConnection is Pub/Sub's limit. gRPC would queue further calls in silence.
	streamsPerConnection = 100
	// maxReply leaves room for the framing around a pull response of 10 MB.
	maxReply = 16 << 20
)

// Pool spreads calls over as few connections as Pub/Sub's stream limit allows, since a busy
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
		grpc.WithWriteBufferSize(256<<10),
		// Fixed windows spare the pings that would size them, and bound what waits unread.
		grpc.WithStaticStreamWindowSize(2<<20),
		grpc.WithStaticConnWindowSize(16<<20),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)),
	)}
}

// Invoke makes a unary call.
func (p *Pool) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	conn, err := p.acquire()
	if err != nil {
		return err
	}
	defer p.release(conn)
	return markMisconfigured(conn.Invoke(ctx, method, request, reply, options...))
}

// NewStream opens a stream, which takes up a place on its connection until ctx ends.
func (p *Pool) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, err := p.acquire()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { p.release(conn) })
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

func (p *Pool) acquire() (*pooledConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errors.New("the connections to Pub/Sub are closed")
	}
	for _, conn := range p.conns {
		if conn.streams < streamsPerConnection {
			conn.streams++
			return conn, nil
		}
	}
	client, err := grpc.NewClient(p.target, p.options...)
	if err != nil {
		return nil, err
	}
	conn := &pooledConn{ClientConn: client, streams: 1}
	p.conns = append(p.conns, conn)
	return conn, nil
}

func (p *Pool) release(conn *pooledConn) {
	p.mu.Lock()
	conn.streams--
	p.mu.Unlock()
}
