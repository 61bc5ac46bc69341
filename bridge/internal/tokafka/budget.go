package tokafka

import (
	"sync"

	"github.com/topicferry/topicferry/bridge/internal/route"
)

const (
	// A stream takes this much of the budget, which is enough for its 10 MB/s at a round trip of 200 ms.
	streamMemory    = 3 << 20
	minStreamMemory = 64 << 10
	// inboundOverhead is what a message takes beyond its bytes: its ack ID and its record.
	inboundOverhead = 600
)

// A Budget shares out the memory for this direction among streams. Each stream tells Pub/Sub its share
// as its flow control, so a route that is stuck keeps what it was given, and takes nobody else's.
type Budget struct {
	total int64

	mu            sync.Mutex
	subscriptions int
	extra         int64 // given to streams other than a subscription's first
}

// NewBudget leaves a quarter of bytes for the batches that are made of the messages.
func NewBudget(bytes int64) *Budget { return &Budget{total: bytes * 3 / 4} }

// DivideAmong says how many subscriptions need a first stream.
func (b *Budget) DivideAmong(subscriptions int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.subscriptions = subscriptions
}

// first is the memory of a subscription's first stream, which is always granted.
func (b *Budget) first() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.firstLocked()
}

func (b *Budget) firstLocked() int64 {
	return min(max(b.total/2/int64(max(b.subscriptions, 1)), minStreamMemory), streamMemory)
}

// borrow grants memory for one more stream, if that much is spare.
func (b *Budget) borrow(memory int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.firstLocked()*int64(b.subscriptions)+b.extra+memory > b.total {
		return false
	}
	b.extra += memory
	return true
}

func (b *Budget) giveBack(memory int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.extra -= memory
}

// flowControl divides a stream's memory between messages' bytes and their overhead.
func flowControl(memory int64) route.Size {
	return route.Size{Records: int(memory / 3 / inboundOverhead), Bytes: int(memory * 2 / 3)}
}
