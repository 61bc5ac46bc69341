package redrive

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/topicferry/topicferry/internal/pubsub"
)

// ackTimeout keeps a silent server from delaying every letter for long.
const ackTimeout = 10 * time.Second

// leases keeps the messages of one subscription from being handed out again, and knows which letter each belongs to.
// A call that fails here loses nothing: the message comes again, and its ID or its receipt is known.
type leases struct {
	*pubsub.Leases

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
		_, _ = l.Ack(acking, chunk)
		cancel()
	}
}
