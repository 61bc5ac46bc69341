package pubsub

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
)

// AdminBudget allows a burst of admin calls, and 3,000 more in any minute. A project's quota is 6,000 a minute.
func AdminBudget(burst int) *rate.Limiter { return rate.NewLimiter(50, burst) }

// A RationedConn makes each unary call wait for its Budget, and then gives it Timeout to be answered.
type RationedConn struct {
	grpc.ClientConnInterface
	Budget  *rate.Limiter
	Timeout time.Duration
}

// Invoke makes a unary call.
func (c RationedConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if err := c.Budget.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
}

// PageSize is the most resources that one call lists.
const PageSize = 1000

// ManyResources is how many topics, or subscriptions, the bridge can look at in one project and not miss the right to list them.
const ManyResources = 100

// List collects every page of a listing. page returns the token of the next. Without an error, the result is not nil.
func List[Resource any](page func(token string) ([]Resource, string, error)) ([]Resource, error) {
	all := []Resource{}
	for token := ""; ; {
		resources, next, err := page(token)
		if err != nil {
			return nil, err
		}
		all, token = append(all, resources...), next
		if token == "" {
			return all, nil
		}
	}
}
