package pubsub

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// AckIDsPerRequest keeps a request under Pub/Sub's 512 kB.
	AckIDsPerRequest = 1000
	// leaseCallTimeout bounds one change of deadlines, with its retries.
	leaseCallTimeout = 10 * time.Second
	// leaseCalls change deadlines at once, so that many leases are renewed well before they lapse.
	leaseCalls = 8
)

// Leases keeps pulled messages from being handed out again, until they are acked or released.
// It uses unary calls, whose replies say that they have landed. It is safe for concurrent use.
type Leases struct {
	client       pubsubpb.SubscriberClient
	subscription string
	deadline     time.Duration
	stop         context.CancelFunc
	renewing     sync.WaitGroup

	mu sync.Mutex
	// ackIDs has the latest ack ID of each leased message, by message ID.
	ackIDs map[string]string
	err    error
}

// KeepLeases renews leases in the background until Release, even if ctx ends.
// The deadline is also how long a killed process keeps its messages from the next reader.
func KeepLeases(ctx context.Context, client pubsubpb.SubscriberClient, subscription string, deadline time.Duration) *Leases {
	l := &Leases{client: client, subscription: subscription, deadline: deadline, ackIDs: map[string]string{}}
	ctx = context.WithoutCancel(ctx)
	running, stop := context.WithCancel(ctx)
	l.stop = stop
	l.renewing.Go(func() {
		ticks := time.Tick(deadline / 3)
		for running.Err() == nil {
			select {
			case <-running.Done():
			case <-ticks:
				// Release lets this call finish. If it landed later, it would take the messages back.
				l.noteFailure(l.setDeadline(ctx, l.all(), deadline))
			}
		}
	})
	return l
}

// Add takes on the leases of received messages, and returns the messages that it did not have before.
func (l *Leases) Add(received []*pubsubpb.ReceivedMessage) (fresh []*pubsubpb.PubsubMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range received {
		id := r.GetMessage().GetMessageId()
		if _, known := l.ackIDs[id]; !known {
			fresh = append(fresh, r.GetMessage())
		}
		l.ackIDs[id] = r.GetAckId()
	}
	return fresh
}

// Extend renews leases at once. Messages from a unary Pull need it, as they come with the subscription's own deadline.
func (l *Leases) Extend(ctx context.Context, received []*pubsubpb.ReceivedMessage) {
	l.noteFailure(l.setDeadline(ctx, AckIDs(received), l.deadline))
}

// AckIDs returns those of received messages.
func AckIDs(received []*pubsubpb.ReceivedMessage) []string {
	ackIDs := make([]string, len(received))
	for i, r := range received {
		ackIDs[i] = r.GetAckId()
	}
	return ackIDs
}

// Len returns how many messages are leased.
func (l *Leases) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.ackIDs)
}

// Err returns the first failure to renew. After one, messages may be handed out again.
func (l *Leases) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Ack acks leased messages by their message IDs. After an error, those that may not be acked stay leased.
// inTime is false if an ack came too late, which only a subscription with exactly-once delivery tells.
func (l *Leases) Ack(ctx context.Context, messageIDs []string) (inTime bool, err error) {
	inTime = true
	for chunk := range slices.Chunk(messageIDs, AckIDsPerRequest) {
		request := &pubsubpb.AcknowledgeRequest{Subscription: l.subscription, AckIds: l.ackIDsOf(chunk)}
		if len(request.AckIds) == 0 {
			continue
		}
		_, err := l.client.Acknowledge(ctx, request)
		if err != nil && status.Code(err) != codes.InvalidArgument {
			return false, fmt.Errorf("ack in %s: %w", l.subscription, err)
		}
		inTime = inTime && err == nil
		l.mu.Lock()
		for _, id := range chunk {
			delete(l.ackIDs, id)
		}
		l.mu.Unlock()
	}
	return inTime, nil
}

// Release gives back every message that is still leased, even if ctx has ended.
func (l *Leases) Release(ctx context.Context) error {
	l.stop()
	l.renewing.Wait()
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	return l.setDeadline(ctx, l.all(), 0)
}

func (l *Leases) ackIDsOf(messageIDs []string) (ackIDs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range messageIDs {
		if ackID, leased := l.ackIDs[id]; leased {
			ackIDs = append(ackIDs, ackID)
		}
	}
	return ackIDs
}

func (l *Leases) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.ackIDs))
}

func (l *Leases) noteFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = cmp.Or(l.err, err)
}

func (l *Leases) setDeadline(ctx context.Context, ackIDs []string, deadline time.Duration) error {
	var calls errgroup.Group
	calls.SetLimit(leaseCalls)
	for chunk := range slices.Chunk(ackIDs, AckIDsPerRequest) {
		calls.Go(func() error {
			limited, cancel := context.WithTimeout(ctx, leaseCallTimeout)
			defer cancel()
			_, err := l.client.ModifyAckDeadline(limited, &pubsubpb.ModifyAckDeadlineRequest{
				Subscription: l.subscription, AckIds: chunk, AckDeadlineSeconds: int32(deadline / time.Second),
			})
			// InvalidArgument says that a lease has ended already.
			if err != nil && status.Code(err) != codes.InvalidArgument {
				return fmt.Errorf("change the leases in %s: %w", l.subscription, err)
			}
			return nil
		})
	}
	return calls.Wait()
}
