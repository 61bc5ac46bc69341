package redrive

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/store/deadletter"
)

const (
	maxPull        = 1000
	emptyPullPause = 50 * time.Millisecond
)

// isSubscription tells the name of a box: that of a Kafka topic has no slash.
func isSubscription(name string) bool { return strings.Contains(name, "/") }

// readPubSub pulls until the subscription has handed out nothing new for the query's wait.
func (d *Desk) readPubSub(ctx context.Context, from *box, held *leases, s *sorter) error {
	forwards := newForwards(d, from)
	// Silence could also be a slow or dead network, so the first pull is one that Pub/Sub must
	// answer, and so is each pull after a fruitful one.
	var lastNew time.Time
	for answer := true; answer || time.Since(lastNew) < s.query.Wait; {
		timeout := s.query.Wait
		if answer {
			timeout = callTimeout
		}
		//nolint:staticcheck // ReturnImmediately is discouraged as the only way to pull; a waiting pull follows it here.
		request := &pubsubpb.PullRequest{Subscription: from.name, MaxMessages: maxPull, ReturnImmediately: answer}
		received, err := d.pull(ctx, request, timeout)
		if !answer && status.Code(err) == codes.DeadlineExceeded {
			return nil
		} else if err != nil {
			return err
		}
		fresh := held.take(received)
		for _, message := range fresh {
			held.label(message.GetMessageId(), takeMessage(ctx, message, from, forwards, s))
		}
		if answer {
			lastNew = time.Now()
		} else if len(fresh) == 0 {
			time.Sleep(emptyPullPause)
		}
		answer = len(fresh) > 0
	}
	return nil
}

func (d *Desk) pull(ctx context.Context, request *pubsubpb.PullRequest, timeout time.Duration) (received []*pubsubpb.ReceivedMessage, err error) {
	err = retryCall(ctx, mayPassInPubSub, func() error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		reply, err := d.subscriber.Pull(ctx, request)
		received = reply.GetReceivedMessages()
		return err
	})
	return received, err
}

func mayPassInPubSub(err error) bool {
	return slices.Contains([]codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.Aborted, codes.Internal}, status.Code(err))
}

// takeMessage returns the ID of the letter that the message belongs to.
func takeMessage(ctx context.Context, m *pubsubpb.PubsubMessage, from *box, forwards *forwards, s *sorter) string {
	// Forwarding comes first: any publisher of the source topic can set attributes named like ours.
	if forward, ok := deadletter.ReadForward(m); ok {
		e, letter := forwards.read(ctx, forward, m.GetPublishTime().AsTime())
		s.other(e, letter)
		return e.ID
	}
	piece, err := deadletter.ReadMessage(m)
	if err == nil {
		s.piece(from, piece)
		return piece.ID
	}
	e := &Entry{State: Unreadable, Problem: err.Error(), FoundIn: from.name}
	s.other(e, asItIs(m, from.name))
	return e.ID
}

// asItIs makes a letter of a message that no route translates, so that it can be listed and shown.
func asItIs(m *pubsubpb.PubsubMessage, subscription string) *deadletter.Letter {
	letter := &deadletter.Letter{
		Source: deadletter.Source{Subscription: subscription, MessageID: m.GetMessageId(), OrderingKey: m.GetOrderingKey()},
		Time:   m.GetPublishTime().AsTime(), Timestamp: m.GetPublishTime().AsTime(),
		Value: m.GetData(),
	}
	if letter.Value == nil {
		letter.Value = []byte{}
	}
	for _, name := range slices.Sorted(maps.Keys(m.GetAttributes())) {
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: name, Value: []byte(m.GetAttributes()[name])})
	}
	return letter
}
