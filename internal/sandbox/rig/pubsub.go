package rig

import (
	"context"
	"slices"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topicferry/topicferry/internal/sandbox"
)

// Dial connects to a Pub/Sub server without TLS or credentials.
func Dial(t T, address string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(32<<20)))
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// PubSubTopic creates a Pub/Sub topic, which the edits may change first. Like every method here, it takes
// a short name or a full one.
func (r *Rig) PubSubTopic(name string, edits ...func(*pubsubpb.Topic)) {
	r.t.Helper()
	topic := &pubsubpb.Topic{Name: sandbox.TopicName(name)}
	for _, edit := range edits {
		edit(topic)
	}
	Must(r.t, r.PubSub.CreateTopic(topic))
}

// Subscription creates a pull subscription with message ordering, which the edits may change first.
func (r *Rig) Subscription(name, topic string, edits ...func(*pubsubpb.Subscription)) {
	r.t.Helper()
	subscription := &pubsubpb.Subscription{
		Name: sandbox.SubscriptionName(name), Topic: sandbox.TopicName(topic), EnableMessageOrdering: true,
	}
	for _, edit := range edits {
		edit(subscription)
	}
	Must(r.t, r.PubSub.CreateSubscription(subscription))
}

// Publish publishes each message by itself, inside the server, so no injected fault meets it.
func (r *Rig) Publish(topic string, messages ...*pubsubpb.PubsubMessage) {
	r.t.Helper()
	for _, message := range messages {
		Must(r.t, r.PubSub.Publish(sandbox.TopicName(topic), message))
	}
}

// Published returns every message that a topic has accepted from anyone, in order, with its ID and publish time.
func (r *Rig) Published(topic string) []*pubsubpb.PubsubMessage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.published[sandbox.TopicName(topic)])
}

func (r *Rig) notePublished(topic string, message *pubsubpb.PubsubMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.published[topic] = append(r.published[topic], message)
}

// Pull waits for count messages, and leaves them leased.
func (r *Rig) Pull(subscription string, count int) (received []*pubsubpb.ReceivedMessage) {
	r.t.Helper()
	for len(received) < count {
		received = append(received, r.pullOnce(subscription, count-len(received))...)
	}
	return received
}

func (r *Rig) pullOnce(subscription string, most int) (received []*pubsubpb.ReceivedMessage) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), Timeout)
	defer cancel()
	request := &pubsubpb.PullRequest{Subscription: sandbox.SubscriptionName(subscription), MaxMessages: int32(most)}
	for len(received) == 0 {
		response, err := r.Subscriptions.Pull(ctx, request)
		Must(r.t, err)
		received = response.GetReceivedMessages()
	}
	return received
}

// Ack acknowledges messages that Pull returned.
func (r *Rig) Ack(subscription string, received ...*pubsubpb.ReceivedMessage) {
	r.t.Helper()
	for batch := range slices.Chunk(received, 1000) {
		request := &pubsubpb.AcknowledgeRequest{Subscription: sandbox.SubscriptionName(subscription)}
		for _, one := range batch {
			request.AckIds = append(request.AckIds, one.GetAckId())
		}
		_, err := r.Subscriptions.Acknowledge(r.t.Context(), request)
		Must(r.t, err)
	}
}

// Drain ends a subscription's leases, then pulls and acknowledges its whole backlog, and returns that in order.
func (r *Rig) Drain(subscription string) (messages []*pubsubpb.PubsubMessage) {
	r.t.Helper()
	subscription = sandbox.SubscriptionName(subscription)
	r.PubSub.ExpireLeases(subscription)
	for r.PubSub.Backlog(subscription) > 0 {
		received := r.pullOnce(subscription, 1000)
		r.Ack(subscription, received...)
		for _, one := range received {
			messages = append(messages, one.GetMessage())
		}
	}
	return messages
}
