package rig

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// TopicPath is the full name of a topic in the rig's project.
func TopicPath(topic string) string { return "projects/" + Project + "/topics/" + topic }

// SubscriptionPath is the full name of a subscription in the rig's project.
func SubscriptionPath(subscription string) string {
	return "projects/" + Project + "/subscriptions/" + subscription
}

// PubSubTopic creates a topic and an ordered subscription for each further name. Each rig
// has a Pub/Sub of its own, so these names need no prefix.
func (r *Rig) PubSubTopic(topic string, subscriptions ...string) {
	r.t.Helper()
	_, err := r.PubSub.TopicAdminClient.CreateTopic(r.t.Context(), &pubsubpb.Topic{Name: TopicPath(topic)})
	must(r.t, err, "create topic "+topic)
	for _, subscription := range subscriptions {
		_, err := r.PubSub.SubscriptionAdminClient.CreateSubscription(r.t.Context(), &pubsubpb.Subscription{
			Name:                  SubscriptionPath(subscription),
			Topic:                 TopicPath(topic),
			EnableMessageOrdering: true,
		})
		must(r.t, err, "create subscription "+subscription)
	}
}

// Publish publishes messages in order, and waits until Pub/Sub has them.
func (r *Rig) Publish(topic string, messages ...*pubsub.Message) {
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

func (r *Rig) publisher(topic string) *pubsub.Publisher {
	publisher := r.PubSub.Publisher(topic)
	publisher.EnableMessageOrdering = true
	publisher.PublishSettings.Timeout = Patience
	return publisher
}

// ReadSubscription calls each with every message, one call at a time and in order per ordering key,
// until the test ends. Redeliveries to the test itself are left out, so a repeat was published twice.
func (r *Rig) ReadSubscription(subscription string, each func(*pubsub.Message)) {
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
func (r *Rig) Acked(subscription string) error {
	if backlog := r.Server.Backlog(SubscriptionPath(subscription)); backlog != 0 {
		return fmt.Errorf("subscription %s has %d unacknowledged messages", subscription, backlog)
	}
	return nil
}

// An Inbox collects the messages of a subscription.
type Inbox struct {
	rig          *Rig
	subscription string

	mu       sync.Mutex
	messages []*pubsub.Message
}

// Inbox starts to read a subscription.
func (r *Rig) Inbox(subscription string) *Inbox {
	inbox := &Inbox{rig: r, subscription: subscription}
	r.ReadSubscription(subscription, func(message *pubsub.Message) {
		inbox.mu.Lock()
		defer inbox.mu.Unlock()
		inbox.messages = append(inbox.messages, message)
	})
	return inbox
}

// Await waits for at least count messages and an empty subscription, and returns all that arrived.
func (inbox *Inbox) Await(count int) (messages []*pubsub.Message) {
	inbox.rig.t.Helper()
	Eventually(inbox.rig.t, func() error {
		err := inbox.rig.Acked(inbox.subscription)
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
