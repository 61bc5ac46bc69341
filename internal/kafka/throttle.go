package kafka

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// throttleMemory is how long past its end a throttle still counts as recent.
const throttleMemory = 20 * time.Second

// A throttle is a pause that a broker imposed because of a quota.
type throttle struct {
	length time.Duration
	end    time.Time
}

// WritesThrottled returns the pause that a broker last imposed on a client that writes, or 0 if it has not lately.
func (k *Dialer) WritesThrottled(broker int32) time.Duration {
	last, ok := k.throttles.Load(broker)
	if !ok || time.Since(last.(throttle).end) > throttleMemory {
		return 0
	}
	return last.(throttle).length
}

// A throttleWatch is one client's hook. franz-go waits a throttle out by itself, and does not say which request met it.
type throttleWatch struct {
	byBroker *sync.Map
	writes   atomic.Bool
}

func (w *throttleWatch) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		w.writes.Store(true)
	}
}

func (w *throttleWatch) OnBrokerThrottle(broker kgo.BrokerMetadata, length time.Duration, _ bool) {
	if w.writes.Load() {
		w.byBroker.Store(broker.NodeID, throttle{length: length, end: time.Now().Add(length)})
	}
}
