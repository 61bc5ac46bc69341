package redrive

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

const (
	maxPull        = 1000
	emptyPullPause = 50 * time.Millisecond
)

// isSubscription tells the name of a dead-letter queue: that of a Kafka topic has no slash.
func isSubscription(name string) bool { return strings.Contains(name, "/") }

// readPubSub pulls until the subscription has handed out nothing new for the query's wait.
func (c *collector) readPubSub(ctx context.Context, from *deadLetterQueue, leased *leases) error {
	// Silence could also be a slow or dead network, so the first pull is one that Pub/Sub must
	// answer, and so is each pull after a fruitful one.
	var lastNew time.Time
	for immediately := true; immediately || time.Since(lastNew) < c.query.Wait; {
		timeout := c.query.Wait
		if immediately {
			timeout = callTimeout
		}
		//nolint:staticcheck // ReturnImmediately is discouraged as the only way to pull; a waiting pull follows it here.
		request := &pubsubpb.PullRequest{Subscription: from.name, MaxMessages: maxPull, ReturnImmediately: immediately}
		reply, err := c.client.pull(ctx, request, timeout)
		if !immediately && status.Code(err) == codes.DeadlineExceeded {
			return nil
		} else if err != nil {
			return err
		}
		fresh := leased.kept.Add(reply.GetReceivedMessages())
		leased.kept.Extend(context.WithoutCancel(ctx), reply.GetReceivedMessages())
		for _, message := range fresh {
			leased.label(message.GetMessageId(), c.takeMessage(ctx, from, message))
		}
		if immediately {
			lastNew = time.Now()
		} else if len(fresh) == 0 {
			time.Sleep(emptyPullPause)
		}
		immediately = len(fresh) > 0
	}
	return nil
}

// pull does not repeat a try that timed out, since that is how a waiting pull reports silence.
func (c *Client) pull(ctx context.Context, request *pubsubpb.PullRequest, timeout time.Duration) (reply *pubsubpb.PullResponse, err error) {
	again := func(err error) bool { return env.IsOutage(err) && status.Code(err) != codes.DeadlineExceeded }
	err = retry.Calls.Do(ctx, again, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		reply, err = pubsubpb.NewSubscriberClient(c.Pool).Pull(ctx, request)
		return err
	})
	return reply, err
}

// takeMessage returns the ID of the letter that the message belongs to.
func (c *collector) takeMessage(ctx context.Context, from *deadLetterQueue, m *pubsubpb.PubsubMessage) string {
	// Forwarding comes first: any publisher of the source topic can set attributes named like ours.
	if forward, ok := deadletter.ReadForward(m); ok {
		return c.other(c.client.readForward(ctx, from, forward, m.GetPublishTime().AsTime()))
	}
	piece, err := deadletter.ReadMessage(m)
	if err == nil {
		c.piece(from, piece)
		return piece.ID
	}
	return c.other(&Entry{State: Unreadable, Problem: err.Error(), FoundIn: from.name}, rawLetter(m, from.name))
}

// rawLetter makes a letter of a message that no route translates, so that it can be listed and shown.
func rawLetter(m *pubsubpb.PubsubMessage, subscription string) *deadletter.Letter {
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

// ackTimeout keeps a silent server from delaying every letter for long.
const ackTimeout = 10 * time.Second

// leases keeps the messages of one subscription from being handed out again, and knows which letter each belongs to.
// A call that fails here loses nothing: the message comes again, and its ID or its receipt is known.
type leases struct {
	kept *pubsub.Leases

	mu sync.Mutex
	// messages has the message IDs of each letter.
	messages map[string][]string
}

func (l *leases) label(messageID, letterID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages[letterID] = append(l.messages[letterID], messageID)
}

// ack removes every part and copy of the letters from the subscription, even after an interrupt.
func (l *leases) ack(ctx context.Context, letterIDs ...string) {
	var messageIDs []string
	l.mu.Lock()
	for _, letterID := range letterIDs {
		messageIDs = append(messageIDs, l.messages[letterID]...)
		delete(l.messages, letterID)
	}
	l.mu.Unlock()
	for chunk := range slices.Chunk(messageIDs, pubsub.AckIDsPerRequest) {
		acking, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackTimeout)
		_, _ = l.kept.Ack(acking, chunk)
		cancel()
	}
}
