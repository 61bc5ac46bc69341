package provision

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// A project may make 6,000 admin calls a minute. These allow 4,000 in any minute, and leave the rest to others.
	callBurst      = 1000
	callsPerSecond = 50

	commitMethod = "/google.pubsub.v1.SchemaService/CommitSchema"

	outageAttempts = 6
	// quotaPatience outlasts the minute over which the quota is counted.
	quotaPatience = 150 * time.Second
)

var callRetry = retry.Policy{Initial: 100 * time.Millisecond, Max: 10 * time.Second}

// A pacedConn rations unary calls and repeats those that may pass later. Every call of this package but a commit is safe to repeat.
type pacedConn struct {
	grpc.ClientConnInterface
	budget  *rate.Limiter
	timeout time.Duration
	log     *zap.Logger
	warning rate.Sometimes
}

func newPacedConn(conn grpc.ClientConnInterface, timeout time.Duration, log *zap.Logger) *pacedConn {
	return &pacedConn{
		ClientConnInterface: conn, budget: rate.NewLimiter(callsPerSecond, callBurst), timeout: timeout,
		log: log, warning: rate.Sometimes{Interval: 30 * time.Second},
	}
}

func isOutage(err error) bool {
	return slices.Contains([]codes.Code{codes.Unavailable, codes.Internal, codes.Unknown, codes.DeadlineExceeded}, status.Code(err))
}

func (c *pacedConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	began := time.Now()
	for attempt := 1; ; attempt++ {
		if err := c.budget.Wait(ctx); err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, c.timeout)
		err := c.ClientConnInterface.Invoke(limited, method, request, reply, options...)
		cancel()

		again := false
		switch {
		case status.Code(err) == codes.ResourceExhausted:
			c.warning.Do(func() { c.log.Warn("Pub/Sub reports an exhausted quota; waiting for it to recover", zap.Error(err)) })
			again = time.Since(began) < quotaPatience
		case isOutage(err) && method != commitMethod:
			again = attempt < outageAttempts && time.Since(began) < c.timeout
		}
		if !again || !retry.Sleep(ctx, callRetry.Delay(attempt)) {
			return err
		}
	}
}
