package env

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/retry"
)

type retryingConn struct{ grpc.ClientConnInterface }

func (c retryingConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	policy := retry.Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second}
	outage := []codes.Code{codes.Unavailable, codes.Internal, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted}
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, 30*time.Second)
		err := c.ClientConnInterface.Invoke(limited, method, request, reply, options...)
		cancel()
		if !slices.Contains(outage, status.Code(err)) || attempt == 6 || !retry.Sleep(ctx, policy.Delay(attempt)) {
			return err
		}
	}
}
