package redrive

import (
	"cmp"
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
	"github.com/topicferry/topicferry/internal/pubsub/pullstream"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

const (
	// DefaultWait is a Query's Wait.
	DefaultWait = 5 * time.Second

	maxPull = 1000
	// linger is how long a stream gets to hand over what is on its way, so that those messages can be given back too.
	linger = time.Second
)

// isSubscription tells the name of a dead-letter queue: that of a Kafka topic has no slash.
func isSubscription(name string) bool { return strings.Contains(name, "/") }

// readPubSub streams until the subscription has handed out nothing new for the query's wait. A single pull may return
// nothing despite a backlog. But a silent stream may be a dead one, so the read starts and ends with a pull that
// Pub/Sub must answer.
func (c *collector) readPubSub(ctx context.Context, from *deadLetterQueue, leased *leases) error {
	take := func(received []*pubsubpb.ReceivedMessage) (anyFresh bool) {
		fresh := leased.kept.Add(received)
		for _, message := range fresh {
			leased.label(message.GetMessageId(), c.takeMessage(ctx, from, message))
		}
		return len(fresh) > 0
	}
	for streamed := false; ; streamed = true {
		received, err := c.client.pull(ctx, from.name)
		if err != nil {
			return err
		}
		leased.kept.Extend(context.WithoutCancel(ctx), received)
		if !take(received) && streamed {
			return nil
		}
		if err := c.client.stream(ctx, from.name, cmp.Or(c.query.Wait, DefaultWait), take); err != nil {
			return err
		}
	}
}

// pull does not repeat a try that timed out, since it has already waited for long.
func (c *Client) pull(ctx context.Context, subscription string) ([]*pubsubpb.ReceivedMessage, error) {
	//nolint:staticcheck // ReturnImmediately is discouraged as the only way to pull.
	request := &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: maxPull, ReturnImmediately: true}
	var reply *pubsubpb.PullResponse
	again := func(err error) bool { return env.IsOutage(err) && status.Code(err) != codes.DeadlineExceeded }
	err := retry.Calls.Do(ctx, again, func() (err error) {
		reply, err = c.Subscriptions.Pull(ctx, request)
		return err
	})
	return reply.GetReceivedMessages(), err
}

// stream hands out messages until an open stream has brought nothing fresh for so long.
func (c *Client) stream(ctx context.Context, subscription string, wait time.Duration, take func([]*pubsubpb.ReceivedMessage) (anyFresh bool)) error {
	emulator, err := pubsub.IsEmulator(ctx, pubsubpb.NewSchemaServiceClient(c.PubSub), c.Config.PubSub.Project)
	if err != nil {
		return err
	}
	stream := &pullstream.Stream{Monitor: new(pullstream.Monitor), Client: c.Subscriptions, Linger: linger, Poll: emulator, Request: &pubsubpb.StreamingPullRequest{
		Subscription: subscription, StreamAckDeadlineSeconds: int32(max(c.Config.PubSub.AckDeadline, 10*time.Second) / time.Second),
	}}
	// mu is locked while messages are taken, so that time is no silence.
	var mu sync.Mutex
	var silence time.Duration
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for retry.Sleep(ctx, pubsub.SilenceTick) {
			mu.Lock()
			if stream.IsOpen() {
				silence += pubsub.SilenceTick
			}
			if silence >= wait {
				stop()
			}
			mu.Unlock()
		}
	}()
	return stream.Run(ctx, func(received []*pubsubpb.ReceivedMessage) {
		mu.Lock()
		defer mu.Unlock()
		if take(received) {
			silence = 0
		}
	})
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
