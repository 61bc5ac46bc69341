package probe

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

// A ledger is a connection that sees each try of each call. It notes what may have been made, and what was called missing.
type ledger struct {
	grpc.ClientConnInterface

	mu       sync.Mutex
	made     []resource
	everMade int
	// refusals counts the answers that a new resource is not there yet.
	refusals    int
	lastRefusal time.Time
}

type resource struct {
	name string
	// failure is that of the last attempt to delete it.
	failure error
}

func (r resource) isTopic() bool { return strings.Contains(r.name, "/topics/") }

func (l *ledger) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	named, isNamed := request.(interface{ GetName() string })
	creates := isNamed && strings.HasPrefix(path.Base(method), "Create")
	if creates && ctx.Err() == nil { // An interrupt waits for the answer, or the resource could appear after the clean-up.
		var cancel context.CancelFunc
		ctx, cancel = pubsub.Uninterrupted(ctx)
		defer cancel()
	}
	err := l.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	switch code := status.Code(err); {
	case code == codes.NotFound, code == codes.FailedPrecondition && path.Base(method) == "CreateSnapshot":
		l.noteRefusal()
	case creates && (code == codes.OK || code == codes.AlreadyExists || retry.Transient(err)):
		l.noteMade(named.GetName())
	}
	return err
}

func (l *ledger) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := l.ClientConnInterface.NewStream(ctx, desc, method, options...)
	return watchedStream{stream, l}, err
}

type watchedStream struct {
	grpc.ClientStream
	ledger *ledger
}

func (s watchedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if status.Code(err) == codes.NotFound {
		s.ledger.noteRefusal()
	}
	return err
}

func (l *ledger) noteRefusal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusals, l.lastRefusal = l.refusals+1, time.Now()
}

// takeRefusals returns those since the last call, and how long after a time the last of them came.
func (l *ledger) takeRefusals(since time.Time) (count int, last time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	count, l.refusals = l.refusals, 0
	return count, max(l.lastRefusal.Sub(since), 0)
}

func (l *ledger) noteMade(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.ContainsFunc(l.made, func(r resource) bool { return r.name == name }) {
		l.made = append(l.made, resource{name: name})
		l.everMade++
	}
}
