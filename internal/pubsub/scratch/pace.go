package scratch

import (
	"context"
	"errors"
	"path"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// callsPerMinute is nine tenths of a project's admin quota.
	callsPerMinute = 5400
	// callsPerRead are to create, seek and delete a subscription, and to take and delete the snapshot that shows its end.
	callsPerRead = 5
	// admissionStep spreads out the reads that could start at once.
	admissionStep = 10 * time.Millisecond
)

// quotaRetry outlasts the minute over which the quota is counted.
var quotaRetry = retry.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second, Limit: 150 * time.Second}

// errHeldBack is answered like Pub/Sub's own refusal, so that a call waits for both in one place, and outside its timeout.
var errHeldBack = status.Error(codes.ResourceExhausted, "the project's quota of administrator operations is used up")

// A pace counts every try of a unary call, and holds back those beyond its limit for a window.
type pace struct {
	grpc.ClientConnInterface
	limit int
	// hold is how long a refusal by Pub/Sub, which shows that others use the quota too, holds back further calls.
	window, hold time.Duration

	mu      sync.Mutex
	calls   []time.Time
	reads   int
	refused time.Time
}

// Invoke never holds a delete back, so that an interrupt is not kept waiting. admit has left room for it.
func (p *pace) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	p.mu.Lock()
	held := p.room() <= 0 && !strings.HasPrefix(path.Base(method), "Delete")
	if !held {
		p.calls = append(p.calls, time.Now())
	}
	p.mu.Unlock()
	if held {
		return errHeldBack
	}
	err := p.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	if pubsub.OverQuota(err) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.refused = time.Now()
	}
	return err
}

// room is how many calls may be made now. The caller holds mu.
func (p *pace) room() int {
	for len(p.calls) > 0 && time.Since(p.calls[0]) > p.window {
		p.calls = p.calls[1:]
	}
	if time.Since(p.refused) < p.hold {
		return 0
	}
	return p.limit - len(p.calls)
}

// admit waits until there is room for all the calls of one more read, and of those under way.
// So it is the start of a read that waits, while nothing exists and no timeout runs.
func (p *pace) admit(ctx context.Context) (done func(), err error) {
	for admitted := false; !admitted; {
		if !retry.Sleep(ctx, admissionStep) {
			return nil, ctx.Err()
		}
		p.mu.Lock()
		admitted = p.room() >= (p.reads+1)*callsPerRead
		if admitted {
			p.reads++
		}
		p.mu.Unlock()
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.reads--
	}, nil
}

// quotaConn repeats a unary call for as long as the quota may take to recover.
type quotaConn struct{ grpc.ClientConnInterface }

func (c quotaConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	err := quotaRetry.Do(ctx, pubsub.OverQuota, func() error {
		return c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	})
	if pubsub.OverQuota(err) && errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return err
}
