package pullstream

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
)

// reopening gives up once calls have kept failing for its Limit. A call that lasts half as long ends the outage.
var reopening = retry.Policy{Initial: 50 * time.Millisecond, Max: 3 * time.Second, Limit: 30 * time.Second}

// A Stream is how a command pulls messages: it opens one call after another, through short outages.
type Stream struct {
	Monitor *Monitor
	Client  pubsubpb.SubscriberClient
	Request *pubsubpb.StreamingPullRequest
	// AutoAck acks each batch once it has been taken, and asks for no confirmation.
	AutoAck bool
	// Linger is how long Pub/Sub gets at the end to hand over what is on its way. The rest waits out its lease.
	Linger time.Duration
	// Poll uses single pulls, for an ordered subscription of Google's emulator. That shares the keys among the
	// streams that it has seen, and one whose process is killed keeps its share for ever.
	Poll bool
	// Made is when the subscription was made, if this process did that. Pub/Sub may not find a new one at first.
	Made time.Time

	open atomic.Bool
}

// IsOpen reports whether a call is open, or the last single pull was answered. Silence means nothing at other times.
func (s *Stream) IsOpen() bool { return s.open.Load() }

// Run hands each batch to take until ctx ends, and then returns nil. It fails if Pub/Sub refuses or stays away.
func (s *Stream) Run(ctx context.Context, take func([]*pubsubpb.ReceivedMessage)) error {
	for ctx.Err() == nil {
		err := reopening.Do(ctx, retry.Transient, func() error {
			opened := time.Now()
			notYet := func(err error) bool {
				return retry.NotYet(err, s.Made) || retry.SubscriptionLags(ctx, s.Client, s.Request.GetSubscription(), err)
			}
			err := retry.Propagation.Do(ctx, notYet, func() error { return s.receive(ctx, take) })
			if retry.Transient(err) && time.Since(opened) > reopening.Limit/2 {
				return nil
			}
			return err
		})
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("read %s: %w", s.Request.GetSubscription(), err)
		}
	}
	return nil
}

func (s *Stream) poll(ctx context.Context, take func([]*pubsubpb.ReceivedMessage)) error {
	const most, pause = 1000, 50 * time.Millisecond
	name := s.Request.GetSubscription()
	defer s.open.Store(false)
	for ctx.Err() == nil {
		// The emulator does not notice a call that is cancelled, so each must be short and run to its end.
		calling, cancel := pubsub.Uninterrupted(ctx)
		//nolint:staticcheck // It answers such a pull with all that it can hand out.
		reply, err := s.Client.Pull(calling, &pubsubpb.PullRequest{Subscription: name, MaxMessages: most, ReturnImmediately: true})
		s.open.Store(err == nil)
		received := reply.GetReceivedMessages()
		if len(received) > 0 {
			_, err = s.Client.ModifyAckDeadline(calling, &pubsubpb.ModifyAckDeadlineRequest{
				Subscription: name, AckIds: pubsub.AckIDs(received), AckDeadlineSeconds: s.Request.GetStreamAckDeadlineSeconds(),
			})
			take(received)
		}
		cancel()
		if err != nil {
			return err
		} else if len(received) == 0 {
			retry.Sleep(ctx, pause)
		}
	}
	return nil
}

func (s *Stream) receive(ctx context.Context, take func([]*pubsubpb.ReceivedMessage)) error {
	if s.Poll {
		return s.poll(ctx, take)
	}
	lingering, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(s.Linger, hangUp) })()
	call, err := s.Monitor.Open(lingering, s.Client, s.Request)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, call.CloseSend)()
	s.open.Store(true)
	defer s.open.Store(false)
	for {
		received, err := call.Recv()
		if err != nil {
			return err
		}
		take(received)
		if s.AutoAck {
			for ackIDs := range slices.Chunk(pubsub.AckIDs(received), pubsub.AckIDsPerRequest) {
				call.Send(&pubsubpb.StreamingPullRequest{AckIds: ackIDs})
			}
		}
	}
}
