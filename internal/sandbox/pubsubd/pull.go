package pubsubd

import (
	"context"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

const (
	maxPullBytes = 10_000_000
	// pullWait is how long Pull waits for a message before it answers with none.
	pullWait = time.Second
)

// Pull attaches a consumer for one response. A key belongs to that consumer until its leases end, so the next
// Pull gets no more of that key before then.
func (s service) Pull(ctx context.Context, request *pubsubpb.PullRequest) (*pubsubpb.PullResponse, error) {
	if request.GetMaxMessages() <= 0 {
		return nil, invalid("The value for max_messages must be positive.")
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	c := &consumer{method: MethodPull, end: end}
	sub, err := s.attach(request.GetSubscription(), c)
	if err != nil {
		return nil, err
	}
	defer s.detach(sub, c)

	giveUp := time.After(pullWait)
	for ctx.Err() == nil {
		received, _ := s.deliver(sub, c, min(int(request.GetMaxMessages()), maxResponseMessages), maxPullBytes)
		if len(received) > 0 || request.GetReturnImmediately() { //nolint:staticcheck // deprecated, but clients send it
			return &pubsubpb.PullResponse{ReceivedMessages: received}, nil
		}
		select {
		case <-giveUp:
			return &pubsubpb.PullResponse{}, nil
		case <-c.wake:
		case <-ctx.Done():
		}
	}
	return nil, endOf(ctx)
}
