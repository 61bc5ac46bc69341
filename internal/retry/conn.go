package retry

import (
	"context"
	"time"

	"google.golang.org/grpc"
)

// CallTimeout is how long one try of a call may go unanswered.
const CallTimeout = 30 * time.Second

// Calls is the policy of a command's calls. It rides out about three seconds of errors, or one try that hangs.
var Calls = Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second, Attempts: 6, Limit: 2 * CallTimeout}

// Conn returns a connection that gives each try of a unary call CallTimeout, and repeats by Calls what is Repeatable.
// It is also Patient. Streams pass through. A connection that already retries is returned as it is.
func Conn(next grpc.ClientConnInterface) grpc.ClientConnInterface {
	if c, ok := next.(*conn); ok && c.repeats {
		return next
	}
	return &conn{ClientConnInterface: next, repeats: true}
}

// Patient returns a connection that waits by Propagation for a resource that was made through it, or that a Get finds.
// It repeats nothing else, for a caller that has its own rule for outages.
func Patient(next grpc.ClientConnInterface) grpc.ClientConnInterface {
	return &conn{ClientConnInterface: next}
}

type conn struct {
	grpc.ClientConnInterface
	repeats bool
	made    newResources
}

func (c *conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	try := func(ctx context.Context) error {
		err := c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
		c.made.note(method, request, reply, err)
		return err
	}
	began := time.Now()
	tooNew := func(err error) bool { return c.made.explain(method, request, began, err) || lags(ctx, c, request, err) }
	return Propagation.Do(ctx, tooNew, func() error {
		if !c.repeats {
			return try(ctx)
		}
		return Calls.Do(ctx, func(err error) bool { return Repeatable(method, err) }, func() error {
			ctx, cancel := context.WithTimeout(ctx, CallTimeout)
			defer cancel()
			return try(ctx)
		})
	})
}
