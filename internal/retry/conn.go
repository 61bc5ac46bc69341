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
// It also waits by Propagation for the resources that were made through it.
// Streams pass through. A connection that already retries is returned as it is.
func Conn(next grpc.ClientConnInterface) grpc.ClientConnInterface {
	if _, retries := next.(conn); retries {
		return next
	}
	return conn{next, &newResources{names: map[string]newResource{}}}
}

type conn struct {
	grpc.ClientConnInterface
	made *newResources
}

func (c conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	try := func() error {
		ctx, cancel := context.WithTimeout(ctx, CallTimeout)
		defer cancel()
		err := c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
		c.made.note(method, request, reply, err)
		return err
	}
	return Propagation.Do(ctx, func(err error) bool { return c.made.explain(method, request, err) }, func() error {
		return Calls.Do(ctx, func(err error) bool { return Repeatable(method, err) }, try)
	})
}
