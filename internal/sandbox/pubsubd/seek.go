package pubsubd

import (
	"cmp"
	"context"
	"slices"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errOtherTopic = status.Error(codes.FailedPrecondition, "The subscription's topic is not the snapshot's topic.")

// seek is a Seek that has been accepted and is yet to take effect.
type seek struct {
	due time.Time
	// messages is what the backlog will be, less those that show a publish time before from.
	// It grows with the topic, so that acks made in the meantime are undone.
	messages []*message
	from     time.Time
}

// SetSeekDelay makes later seeks take effect this long after their call has returned, by the server's clock.
// Until then the subscription goes on as before, and the seek then undoes the acks that it covers.
func (s *Server) SetSeekDelay(delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seekDelay = delay
}

// SetSeekImprecision makes later seeks to a time land this far from it. A positive value skips messages
// that the caller wanted; a negative one brings back more. Seeks to a snapshot stay exact.
func (s *Server) SetSeekImprecision(miss time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seekImprecision = miss
}

// SetClockSkew puts the times that the server shows ahead of its clock, or behind it if negative. That moves
// the publish times of later messages, by which a seek goes, and not leases or retention.
func (s *Server) SetClockSkew(skew time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clockSkew = skew
}

// PendingSeeks returns how many of a subscription's seeks are yet to take effect, or -1 if there is no such subscription.
func (s *Server) PendingSeeks(name string) int {
	return s.measure(name, func(sub *subscription) int { return len(sub.seeks) })
}

func (s service) Seek(_ context.Context, request *pubsubpb.SeekRequest) (*pubsubpb.SeekResponse, error) {
	return withResource(&s.mu, s.subscription, request.GetSubscription(), func(sub *subscription) (*pubsubpb.SeekResponse, error) {
		now := s.now()
		accepted := &seek{due: now.Add(s.seekDelay)}
		switch target := request.GetTarget().(type) {
		case *pubsubpb.SeekRequest_Time:
			if err := target.Time.CheckValid(); err != nil {
				return nil, invalid("Invalid seek time: %v.", err)
			}
			accepted.messages, accepted.from = sub.replayable(), target.Time.AsTime().Add(s.seekImprecision)
		case *pubsubpb.SeekRequest_Snapshot:
			source, err := s.snapshot(target.Snapshot)
			if err != nil {
				return nil, err
			}
			if source.topic == nil || source.topic != sub.topic {
				return nil, errOtherTopic
			}
			accepted.messages = slices.Clone(source.messages)
		default:
			return nil, invalid("No target was specified in the SeekRequest. Must specify either a time or a snapshot.")
		}
		sub.lastActive = now
		sub.seeks.push(accepted)
		sub.finishSeeks(now)
		return &pubsubpb.SeekResponse{}, nil
	})
}

// replayable lists what a seek to a time can reach.
func (sub *subscription) replayable() []*message {
	var retained []*message
	if sub.topic != nil {
		retained = sub.topic.retained
	}
	return inPublishOrder(sub.backlog.messages(), sub.history, retained)
}

func inPublishOrder(lists ...[]*message) []*message {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b *message) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(all)
}

// finishSeeks applies the seeks that are due, in the order of their calls.
func (sub *subscription) finishSeeks(now time.Time) {
	for len(sub.seeks) > 0 && !sub.seeks[0].due.After(now) {
		due := sub.seeks.pop()
		sub.endAllLeases()
		sub.backlog = newBacklog(sub)
		for _, m := range due.messages {
			if !m.shownTime().Before(due.from) && sub.wants(m) {
				sub.backlog.add(m, sub.config.GetEnableMessageOrdering())
			}
		}
		sub.updateHistory()
		sub.dropExpired(now)
		sub.wakeConsumers()
	}
}

// endAllLeases ends every lease and retry delay, so that an ack ID from before a seek settles nothing.
func (sub *subscription) endAllLeases() {
	for _, out := range sub.leases {
		sub.release(out)
		if sub.config.GetEnableExactlyOnceDelivery() {
			sub.lost[out.id] = true
		}
	}
	sub.delayed = nil
	for c := range sub.consumers {
		c.ownKeys = nil
	}
}

// updateHistory follows a change of the backlog or of retain_acked_messages. What was acked while that was off is gone.
func (sub *subscription) updateHistory() {
	if sub.config.GetRetainAckedMessages() {
		sub.history = inPublishOrder(sub.history, sub.backlog.messages())
	} else {
		sub.history = nil
	}
}
