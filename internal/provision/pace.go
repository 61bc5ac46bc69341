package provision

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

// callBurst allows 4,000 calls in any minute, and leaves the rest of the quota to others.
const callBurst = 1000

// quotaRetry outlasts the minute over which the quota is counted.
var quotaRetry = retry.Policy{Initial: 100 * time.Millisecond, Max: 10 * time.Second, Limit: 150 * time.Second}

// A pacedConn rations unary calls. It repeats one through a short outage, and waits far longer for a quota.
type pacedConn struct {
	pubsub.RationedConn
	log     *zap.Logger
	warning rate.Sometimes
}

func newPacedConn(conn grpc.ClientConnInterface, timeout time.Duration, log *zap.Logger) *pacedConn {
	return &pacedConn{
		RationedConn: pubsub.RationedConn{ClientConnInterface: conn, Budget: pubsub.AdminBudget(callBurst), Timeout: timeout},
		log:          log, warning: rate.Sometimes{Interval: 30 * time.Second},
	}
}

func isOverQuota(err error) bool { return status.Code(err) == codes.ResourceExhausted }

func (c *pacedConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	try := func() error {
		err := c.RationedConn.Invoke(ctx, method, request, reply, options...)
		if isOverQuota(err) {
			c.warning.Do(func() {
				c.log.Warn("Pub/Sub reports an exhausted quota; waiting for it to recover", zap.Error(err))
			})
		}
		return err
	}
	outageRetry := retry.Calls
	outageRetry.Limit = c.Timeout
	isOutage := func(err error) bool { return retry.Repeatable(method, err) && !isOverQuota(err) }
	return quotaRetry.Do(ctx, isOverQuota, func() error { return outageRetry.Do(ctx, isOutage, try) })
}
