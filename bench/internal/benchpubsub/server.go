// Package benchpubsub is the benchmark's Pub/Sub: a sink and a source that cost far less than any bridge,
// because they store nothing and, unless told otherwise, decode only what they count.
package benchpubsub

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // a bridge may compress what it publishes
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/bench/internal/workload"
)

// The limits of the real service.
const (
	StreamBytesPerSecond = 10_000_000
	keyBytesPerSecond    = 1_000_000

	streamsPerConnection = 100
	maxRequestBytes      = 10_000_000
	maxMessagesPerCall   = 1000
)

const (
	// window keeps HTTP/2 flow control out of the measurement.
	window = 64 << 20
	// workers outnumber the calls that a bridge has open, so that no call pays for growing a new stack.
	workers = 4096
)

// Options shape a server.
type Options struct {
	// Delay is how long a call takes.
	Delay time.Duration
	// Outage is how publishing fails until Recover is called.
	Outage Outage
	// ThrottleKeys holds back the calls of a key that publishes more than keyBytesPerSecond.
	ThrottleKeys bool
	// ThrottleStreams sends at most StreamBytesPerSecond on a stream.
	ThrottleStreams bool
	// Decode has every published message decoded with the protobuf library, as a real server must.
	Decode bool
	// Serial, if set, stands in for workload.Serial on the messages that are decoded.
	Serial func(data []byte) int
	// ExactlyOnce has the subscriptions refuse an ack while an earlier message of its key is unacked.
	ExactlyOnce bool
	// Methods serve further calls, by their full names. Requests and replies are protobuf messages.
	Methods map[string]func(grpc.ServerStream) error
	// Network, if set, wraps the server's listener.
	Network func(net.Listener) net.Listener
}

// Server counts what is published to any topic, and serves the backlogs of its subscriptions.
type Server struct {
	Addr string

	options Options
	grpc    *grpc.Server
	// subscriptions is fixed before serving starts, and keyed by full name.
	subscriptions map[string]*Subscription
	published     *workload.Tally
	publishCalls  atomic.Int64
	billedBytes   atomic.Int64
	firstRecord   atomic.Pointer[time.Time]
	recovered     chan struct{}

	throttleKeys atomic.Bool
	keysMu       sync.Mutex
	keys         map[string]*pacer
}

// Start serves on a free port of the loopback interface.
func Start(ctx context.Context, options Options, published *workload.Tally, subscriptions map[string]*Subscription) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{
		Addr: listener.Addr().String(), options: options, subscriptions: subscriptions, published: published,
		recovered: make(chan struct{}), keys: map[string]*pacer{},
	}
	if options.Serial == nil {
		s.options.Serial = workload.Serial
	}
	if options.Network != nil {
		listener = options.Network(listener)
	}
	s.throttleKeys.Store(options.ThrottleKeys)
	s.grpc = grpc.NewServer(
		grpc.ForceServerCodecV2(rawCodec{}),
		grpc.UnknownServiceHandler(s.serve),
		grpc.MaxConcurrentStreams(streamsPerConnection),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.NumStreamWorkers(workers),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.ReadBufferSize(256<<10),
		grpc.WriteBufferSize(256<<10),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	)
	go func() { _ = s.grpc.Serve(listener) }() // a server that dies shows as a run that delivers too little
	return s, nil
}

// Close ends every call.
func (s *Server) Close() { s.grpc.Stop() }

// FirstRecord is when a record first came in or went out, or nil if none has.
func (s *Server) FirstRecord() *time.Time { return s.firstRecord.Load() }

func (s *Server) noteRecord() {
	if s.firstRecord.Load() == nil {
		s.firstRecord.CompareAndSwap(nil, new(time.Now()))
	}
}

func (s *Server) serve(_ any, call grpc.ServerStream) error {
	switch method, _ := grpc.MethodFromServerStream(call); method {
	case "/google.pubsub.v1.Publisher/Publish":
		return s.publish(call)
	case "/google.pubsub.v1.Subscriber/StreamingPull":
		return s.streamingPull(call)
	case "/google.pubsub.v1.Subscriber/Pull":
		return s.pull(call)
	case "/google.pubsub.v1.Subscriber/Acknowledge":
		return s.settle(call, s.acknowledge)
	case "/google.pubsub.v1.Subscriber/ModifyAckDeadline":
		return s.settle(call, (*Subscription).modifyDeadline)
	default:
		if serve := s.options.Methods[method]; serve != nil {
			return serve(call)
		}
		return status.Errorf(codes.Unimplemented, "the benchmark's Pub/Sub does not serve %s", method)
	}
}

// pacer spreads bytes over time.
type pacer struct{ free time.Time }

// charge counts the bytes, and returns how long to wait so as to stay within the rate.
// A little idle time is credited, or every late timer would lower the rate.
func (p *pacer) charge(now time.Time, bytes, bytesPerSecond int) time.Duration {
	if earliest := now.Add(-50 * time.Millisecond); p.free.Before(earliest) {
		p.free = earliest
	}
	p.free = p.free.Add(time.Duration(bytes) * time.Second / time.Duration(bytesPerSecond))
	return max(0, p.free.Sub(now))
}
