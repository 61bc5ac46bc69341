package redrive

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

const (
	// ackIDsPerRequest stays under Pub/Sub's 512 kB.
	ackIDsPerRequest = 1000
	leaseCallTimeout = 10 * time.Second
)

// leases keeps the messages of one subscription from being handed out again while we look at them.
// A call that fails here loses nothing: the message comes again, and its ID or its receipt is known.
type leases struct {
	client       pubsubpb.SubscriberClient
	subscription string
	deadline     time.Duration
	// ctx survives an interrupt, which is when leases must be given back.
	ctx          context.Context
	stop, halted chan struct{}

	mu sync.Mutex
	// ackIDs are by message ID, and messages has the message IDs of each letter.
	ackIDs   map[string]string
	messages map[string][]string
}

func holdLeases(ctx context.Context, client pubsubpb.SubscriberClient, subscription string, deadline time.Duration) *leases {
	l := &leases{
		client: client, subscription: subscription, deadline: deadline, ctx: context.WithoutCancel(ctx),
		stop: make(chan struct{}), halted: make(chan struct{}),
		ackIDs: map[string]string{}, messages: map[string][]string{},
	}
	go l.keepExtending()
	return l
}

func (l *leases) keepExtending() {
	defer close(l.halted)
	ticker := time.NewTicker(l.deadline / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			l.setDeadline(l.all(), l.deadline)
		case <-l.stop:
			return
		}
	}
}

// take holds received messages, and returns those that it did not hold before.
func (l *leases) take(received []*pubsubpb.ReceivedMessage) (fresh []*pubsubpb.PubsubMessage) {
	var ackIDs []string
	l.mu.Lock()
	for _, r := range received {
		id := r.GetMessage().GetMessageId()
		if _, known := l.ackIDs[id]; !known {
			fresh = append(fresh, r.GetMessage())
		}
		l.ackIDs[id] = r.GetAckId()
		ackIDs = append(ackIDs, r.GetAckId())
	}
	l.mu.Unlock()
	l.setDeadline(ackIDs, l.deadline)
	return fresh
}

func (l *leases) label(messageID, letterID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages[letterID] = append(l.messages[letterID], messageID)
}

// ack removes every part and copy of the letters from the subscription.
func (l *leases) ack(letterIDs ...string) {
	var ackIDs []string
	l.mu.Lock()
	for _, letterID := range letterIDs {
		for _, messageID := range l.messages[letterID] {
			ackIDs = append(ackIDs, l.ackIDs[messageID])
			delete(l.ackIDs, messageID)
		}
		delete(l.messages, letterID)
	}
	l.mu.Unlock()
	for chunk := range slices.Chunk(ackIDs, ackIDsPerRequest) {
		ctx, cancel := context.WithTimeout(l.ctx, leaseCallTimeout)
		_, _ = l.client.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: l.subscription, AckIds: chunk})
		cancel()
	}
}

// release nacks all that is still held.
func (l *leases) release() {
	close(l.stop)
	<-l.halted
	l.setDeadline(l.all(), 0)
}

func (l *leases) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.ackIDs))
}

func (l *leases) setDeadline(ackIDs []string, deadline time.Duration) {
	for chunk := range slices.Chunk(ackIDs, ackIDsPerRequest) {
		ctx, cancel := context.WithTimeout(l.ctx, leaseCallTimeout)
		_, _ = l.client.ModifyAckDeadline(ctx, &pubsubpb.ModifyAckDeadlineRequest{
			Subscription: l.subscription, AckIds: chunk, AckDeadlineSeconds: int32(deadline.Seconds()),
		})
		silent := ctx.Err() != nil
		cancel()
		if silent {
			return
		}
	}
}
