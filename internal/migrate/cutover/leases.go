package cutover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/retry"
)

const (
	// lease is also how long a killed run keeps messages from the next.
	lease = 30 * time.Second
	// ackIDsPerRequest stays under Pub/Sub's 512 kB.
	ackIDsPerRequest = 1000
	// drainTimeout is how long a stream gets to hand over what is on its way. The rest waits out its lease.
	drainTimeout   = 5 * time.Second
	streamAttempts = 8
)

var streamRetry = retry.Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second}

// leases settles one subscription's messages with unary calls, whose replies say that they have landed.
type leases struct {
	client       pubsubpb.SubscriberClient
	subscription string
	held         []string
	// limit is the most that are held.
	limit int
}

func (l *leases) full() bool { return len(l.held) >= l.limit }

// ack reports false if some came too late, which only a subscription with exactly-once delivery tells.
func (l *leases) ack(ctx context.Context, ackIDs []string) (taken bool, err error) {
	taken = true
	for chunk := range slices.Chunk(ackIDs, ackIDsPerRequest) {
		_, err := l.client.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: l.subscription, AckIds: chunk})
		if status.Code(err) == codes.InvalidArgument {
			taken = false
		} else if err != nil {
			l.held = append(l.held, ackIDs...)
			return false, fmt.Errorf("ack in %s: %w", l.subscription, err)
		}
	}
	return taken, nil
}

func (l *leases) extend(ctx context.Context) error { return l.setDeadline(ctx, lease) }

// release gives the held messages back, even if ctx has ended.
func (l *leases) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease)
	defer cancel()
	return l.setDeadline(ctx, 0)
}

func (l *leases) setDeadline(ctx context.Context, deadline time.Duration) error {
	for chunk := range slices.Chunk(l.held, ackIDsPerRequest) {
		_, err := l.client.ModifyAckDeadline(ctx, &pubsubpb.ModifyAckDeadlineRequest{
			Subscription: l.subscription, AckIds: chunk, AckDeadlineSeconds: int32(deadline / time.Second),
		})
		if err != nil && status.Code(err) != codes.InvalidArgument {
			return fmt.Errorf("change the leases in %s: %w", l.subscription, err)
		}
	}
	return nil
}
