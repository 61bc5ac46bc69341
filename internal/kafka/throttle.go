package kafka

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// writeThrottleMemory is how long past its end a throttle of writes still counts as recent.
const writeThrottleMemory = 20 * time.Second

// Throttles remembers the last pause that each broker imposed because of a quota. It is safe for concurrent use.
type Throttles struct{ byBroker sync.Map }

type throttle struct {
	length time.Duration
	end    time.Time
}

// Note records a pause that begins now.
func (t *Throttles) Note(broker int32, length time.Duration) {
	t.byBroker.Store(broker, throttle{length: length, end: time.Now().Add(length)})
}

// Last returns the length of a broker's last pause, or 0 if that ended more than memory ago.
func (t *Throttles) Last(broker int32, memory time.Duration) time.Duration {
	last, ok := t.byBroker.Load(broker)
	if !ok || time.Since(last.(throttle).end) > memory {
		return 0
	}
	return last.(throttle).length
}

// WritesThrottled returns the pause that a broker last imposed on a client that writes, or 0 if it has not lately.
func (d *Dialer) WritesThrottled(broker int32) time.Duration {
	return d.throttles.Last(broker, writeThrottleMemory)
}

// A throttleWatch is one client's hook. franz-go waits a throttle out by itself, and does not say which request met it.
type throttleWatch struct {
	throttles *Throttles
	writes    atomic.Bool
}

func (w *throttleWatch) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		w.writes.Store(true)
	}
}

func (w *throttleWatch) OnBrokerThrottle(broker kgo.BrokerMetadata, length time.Duration, _ bool) {
	if w.writes.Load() {
		w.throttles.Note(broker.NodeID, length)
	}
}
