// Package pubsubd is a strict, in-memory Pub/Sub gRPC server for the demo and for tests.
//
// Where the real service leaves room, it takes the choice that is harder on clients.
// What it does not model, it refuses with Unimplemented. All methods of Server are safe
// for concurrent use, and take full resource names such as projects/P/topics/T.
package pubsubd

import (
	"fmt"
	"net"
	"net/url"
	"sync"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // clients may compress requests
	"google.golang.org/grpc/keepalive"
)

const (
	anyLoopbackPort         = "127.0.0.1:0"
	maxStreamsPerConnection = 100
	// Far above the service's limits, so that our checks answer rather than gRPC's.
	maxTransportBytes = 64 << 20
	sweepInterval     = 50 * time.Millisecond
)

// Options configures a Server. The zero value is ready to use.
type Options struct {
	// Latency is the first value for SetLatency.
	Latency time.Duration
	// LimitKeyRate answers ResourceExhausted above 1 MB/s for one ordering key.
	LimitKeyRate bool
	// LimitStreamRate holds each StreamingPull stream to 10 MB/s.
	LimitStreamRate bool
	// AdminQuota is how many administrative calls are answered in any minute; 0 is the real 6,000.
	AdminQuota int
	// Rough adds what the service does and a simple server would not. A new resource answers NotFound for a while,
	// an ordered publish request is redelivered whole, a response holds messages of one publish request,
	// and a snapshot's expiry time is off by up to RoughExpiryError.
	Rough bool
	// Port is the loopback port to listen on; 0 picks a free one.
	Port int
}

// Server is a running Pub/Sub server.
type Server struct {
	options    Options
	address    string
	members    sync.Map // the IAM member of each address that ListenAs has opened
	grpc       *grpc.Server
	closing    chan struct{}
	closeOnce  sync.Once
	background sync.WaitGroup

	faults faults
	// observing is held, before mu, while observers run, which keeps them in arrival order.
	observing sync.Mutex

	// mu guards what follows and all that it points to. Parsing and encoding happen outside it.
	mu             sync.Mutex
	topics         map[string]*topic
	subscriptions  map[string]*subscription
	snapshots      map[string]*snapshot
	schemas        map[string]*schema
	resourceCount  map[string]int // by collection, such as projects/P/topics
	observers      []*observer
	unobserved     []observation
	clockOffset    time.Duration
	lastMessageID  int64
	adminCalls     queue[time.Time]
	adminStats     AdminStats
	violations     []string
	violationCount int

	clockSkew, seekDelay, seekImprecision time.Duration

	rough         roughness
	snapshotStats SnapshotStats

	push            pushSettings
	projectPolicies map[string]*policy
}

// service answers the RPCs of all four gRPC services. It is a type of its own to keep them out of Server's API.
type service struct {
	*Server
	pubsubpb.UnimplementedPublisherServer
	pubsubpb.UnimplementedSubscriberServer
	pubsubpb.UnimplementedSchemaServiceServer
	iampb.UnimplementedIAMPolicyServer
}

// Start listens on loopback and serves until Close.
func Start(options Options) (*Server, error) {
	s := &Server{
		options:         options,
		closing:         make(chan struct{}),
		topics:          map[string]*topic{},
		subscriptions:   map[string]*subscription{},
		snapshots:       map[string]*snapshot{},
		schemas:         map[string]*schema{},
		resourceCount:   map[string]int{},
		faults:          faults{denials: map[denial]bool{}},
		push:            pushSettings{backends: map[string][]*url.URL{}},
		projectPolicies: map[string]*policy{},
		rough:           roughness{made: map[string]time.Time{}},
		// Message IDs have as many digits as real ones, and a restarted server does not reuse them.
		lastMessageID: time.Now().UnixMicro() * 10,
	}
	s.SetLatency(options.Latency)
	s.SetPushPace(PushPace{})
	if options.Rough {
		s.SetCreationDelay(RoughCreationDelay)
		s.SetExpiryError(-RoughExpiryError, RoughExpiryError)
	}
	s.grpc = grpc.NewServer(
		grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		grpc.MaxRecvMsgSize(maxTransportBytes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.WaitForHandlers(true),
	)
	s.grpc.RegisterService(s.publisherServiceDesc(), service{Server: s})
	pubsubpb.RegisterSubscriberServer(s.grpc, service{Server: s})
	pubsubpb.RegisterSchemaServiceServer(s.grpc, service{Server: s})
	iampb.RegisterIAMPolicyServer(s.grpc, service{Server: s})

	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", options.Port))
	if err != nil {
		return nil, fmt.Errorf("start the sandbox's Pub/Sub: %w", err)
	}
	s.address = listener.Addr().String()
	s.serve(listener)
	s.background.Go(func() {
		for pause(sweepInterval, s.closing) {
			s.sweep()
		}
	})
	return s, nil
}

func (s *Server) serve(listener net.Listener) {
	s.background.Go(func() { _ = s.grpc.Serve(listener) }) // returns once Close has stopped it
}

// Addr returns the value for PUBSUB_EMULATOR_HOST.
func (s *Server) Addr() string { return s.address }

// Close ends all calls and connections and waits for them. It may be called again.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		close(s.closing)
		s.grpc.Stop()
		s.background.Wait()
	})
}

// AdvanceClock moves the server's clock forward. Leases, retry delays, retention,
// expiry, key rates, seek delays and publish times follow it.
func (s *Server) AdvanceClock(by time.Duration) {
	s.mu.Lock()
	s.clockOffset += by
	s.mu.Unlock()
	s.sweep()
}

// now reads the server's clock. The caller holds mu.
func (s *Server) now() time.Time { return time.Now().Add(s.clockOffset) }

// sweep does whatever has fallen due. Unless that is a seek, its cost does not depend on the backlog.
func (s *Server) sweep() {
	defer s.notifyObservers() // lapsed leases may have made dead letters
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for _, topic := range s.topics {
		topic.sweep(now)
	}
	for _, snapshot := range s.snapshots {
		if !now.Before(snapshot.expires) {
			s.removeSnapshot(snapshot)
		}
	}
	for _, sub := range s.subscriptions {
		if sub.idleTooLong(now) {
			s.removeSubscription(sub)
			continue
		}
		sub.sweep(now)
	}
}
