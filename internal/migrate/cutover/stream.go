package cutover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/retry"
)

// A stream delivers messages, through short outages, until it has drained.
type stream struct {
	// deliveries is closed at the end, and err is then set.
	deliveries chan []*pubsubpb.ReceivedMessage
	err        error
	listening  atomic.Bool
	monitor    pullstream.Monitor
	// drain asks for the end. close also waits for it, and holds what still comes.
	drain, close func()
}

func (l *leases) open(ctx context.Context) *stream {
	wanted, drain := context.WithCancel(ctx)
	room := int64(l.limit - len(l.held))
	s := &stream{deliveries: make(chan []*pubsubpb.ReceivedMessage), drain: drain}
	s.close = func() {
		drain()
		for received := range s.deliveries {
			for _, delivery := range received {
				l.held = append(l.held, delivery.GetAckId())
			}
		}
	}
	go func() {
		defer close(s.deliveries)
		for attempt := 1; ; attempt++ {
			opened := time.Now()
			err := l.receive(wanted, s, room)
			if time.Since(opened) > lease {
				attempt = 1
			}
			passing := handover.IsOutage(err) || errors.Is(err, io.EOF)
			if wanted.Err() == nil && (!passing || attempt == streamAttempts) {
				s.err = fmt.Errorf("read %s: %w", l.subscription, err)
				return
			}
			if wanted.Err() != nil || !retry.Sleep(wanted, streamRetry.Delay(attempt)) {
				s.err = ctx.Err()
				return
			}
		}
	}()
	return s
}

func (l *leases) receive(wanted context.Context, s *stream, room int64) error {
	// An interrupt drains the stream too, so that the next run finds no message on lease.
	call, hangUp := context.WithCancel(context.WithoutCancel(wanted))
	defer hangUp()
	defer context.AfterFunc(wanted, func() { time.AfterFunc(drainTimeout, hangUp) })()
	rpc, err := s.monitor.Open(call, l.client, &pubsubpb.StreamingPullRequest{
		Subscription: l.subscription, StreamAckDeadlineSeconds: int32(lease / time.Second), MaxOutstandingMessages: room,
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(wanted, rpc.CloseSend)()
	s.listening.Store(true)
	defer s.listening.Store(false)
	for {
		received, err := rpc.Recv()
		if err != nil {
			return err
		}
		s.deliveries <- received
	}
}
