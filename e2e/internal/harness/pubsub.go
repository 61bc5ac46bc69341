package harness

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/internal/sandbox"
)

// PubSubTopic creates a topic and an ordered subscription for each further name. Each runner
// has a Pub/Sub of its own, so these names need no prefix.
func (r *Runner) PubSubTopic(topic string, subscriptions ...string) {
	r.t.Helper()
	must(r.t, r.Server.CreateTopic(&pubsubpb.Topic{Name: sandbox.TopicName(topic)}), "create topic "+topic)
	for _, name := range subscriptions {
		r.subscribe(name, topic, &pubsubpb.Subscription{})
	}
}

// subscribe creates an ordered subscription that is otherwise as given.
func (r *Runner) subscribe(name, topic string, subscription *pubsubpb.Subscription) {
	r.t.Helper()
	subscription.Name, subscription.Topic = sandbox.SubscriptionName(name), sandbox.TopicName(topic)
	subscription.EnableMessageOrdering = true
	must(r.t, r.Server.CreateSubscription(subscription), "create subscription "+name)
}

// Publish publishes messages in order, and waits until Pub/Sub has them.
func (r *Runner) Publish(topic string, messages ...*pubsub.Message) {
	r.t.Helper()
	publisher := r.publisher(topic)
	defer publisher.Stop()
	results := make([]*pubsub.PublishResult, len(messages))
	for i, message := range messages {
		results[i] = publisher.Publish(r.t.Context(), message)
	}
	for _, result := range results {
		_, err := result.Get(r.t.Context())
		must(r.t, err, "publish to "+topic)
	}
}

func (r *Runner) publisher(topic string) *pubsub.Publisher {
	publisher := r.PubSub.Publisher(topic)
	publisher.EnableMessageOrdering = true
	publisher.PublishSettings.Timeout = Timeout
	return publisher
}

// ReadSubscription calls each with every message, one call at a time and in order per ordering key,
// until the test ends. Redeliveries to the test itself are left out, so a repeat was published twice.
func (r *Runner) ReadSubscription(subscription string, each func(*pubsub.Message)) {
	subscriber := r.PubSub.Subscriber(subscription)
	subscriber.ReceiveSettings.MaxOutstandingMessages = 20000
	var mu sync.Mutex
	seen, seed := map[uint64]struct{}{}, maphash.MakeSeed()
	r.background(func(ctx context.Context) {
		err := subscriber.Receive(ctx, func(_ context.Context, message *pubsub.Message) {
			defer message.Ack()
			mu.Lock()
			defer mu.Unlock()
			id := maphash.String(seed, message.ID)
			if _, redelivered := seen[id]; !redelivered {
				seen[id] = struct{}{}
				each(message)
			}
		})
		if ctx.Err() == nil {
			r.t.Errorf("receive from %s: %v", subscription, err)
		}
	})
}

// Acked is nil once the subscription has no unacknowledged message.
func (r *Runner) Acked(subscription string) error {
	if backlog := r.Server.Backlog(sandbox.SubscriptionName(subscription)); backlog != 0 {
		return fmt.Errorf("subscription %s has %d unacknowledged messages", subscription, backlog)
	}
	return nil
}

// An Inbox collects the messages of a subscription.
type Inbox struct {
	runner       *Runner
	subscription string

	mu       sync.Mutex
	messages []*pubsub.Message
}

// Inbox starts to read a subscription.
func (r *Runner) Inbox(subscription string) *Inbox {
	inbox := &Inbox{runner: r, subscription: subscription}
	r.ReadSubscription(subscription, func(message *pubsub.Message) {
		inbox.mu.Lock()
		defer inbox.mu.Unlock()
		inbox.messages = append(inbox.messages, message)
	})
	return inbox
}

// Await waits for at least count messages and an empty subscription, and returns all that arrived.
func (inbox *Inbox) Await(count int) (messages []*pubsub.Message) {
	inbox.runner.t.Helper()
	Eventually(inbox.runner.t, func() error {
		err := inbox.runner.Acked(inbox.subscription)
		inbox.mu.Lock()
		defer inbox.mu.Unlock()
		messages = slices.Clone(inbox.messages)
		if len(messages) < count {
			return fmt.Errorf("subscription %s has delivered %d messages, want %d", inbox.subscription, len(messages), count)
		}
		return err
	})
	return messages
}
