package route

import (
	"math"
	"sync"
	"time"

	"github.com/topicferry/topicferry/config"
)

// burst is how much of its rate a route may spend at once.
const burst = 100 * time.Millisecond

// A Size is an amount of records, or a limit on one. A request that is allowed at all may hold one record of any size.
type Size struct{ Records, Bytes int }

// Within lowers each part of q to at most other's.
func (q Size) Within(other Size) Size {
	return Size{min(q.Records, other.Records), min(q.Bytes, other.Bytes)}
}

// A RateLimit is a pair of token buckets that can go into debt, since a record cannot be cut to fit.
// A nil one allows everything.
type RateLimit struct {
	mu             sync.Mutex
	records, bytes bucket
	filled         time.Time
}

type bucket struct{ perSecond, tokens float64 }

func newRateLimit(cfg config.RateLimit) *RateLimit {
	if cfg == (config.RateLimit{}) {
		return nil
	}
	return &RateLimit{records: bucket{perSecond: float64(cfg.RecordsPerSecond)}, bytes: bucket{perSecond: float64(cfg.BytesPerSecond)}}
}

// Spend calls use with as much of want as may go now, and charges what use returns.
// If nothing may go, it returns how long to wait instead.
func (l *RateLimit) Spend(want Size, use func(Size) Size) (wait time.Duration) {
	if l == nil {
		use(want)
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	records, recordsWait := l.records.fill(now.Sub(l.filled))
	bytes, bytesWait := l.bytes.fill(now.Sub(l.filled))
	l.filled = now
	wait = max(recordsWait, bytesWait)
	if wait == 0 {
		used := use(want.Within(Size{records, bytes}))
		l.records.tokens -= float64(used.Records)
		l.bytes.tokens -= float64(used.Bytes)
	}
	return wait
}

// Backlog is what the rate lets through in two seconds. Reading further ahead would only take memory from other routes.
func (l *RateLimit) Backlog() Size {
	if l == nil {
		return Size{math.MaxInt, math.MaxInt}
	}
	return Size{unlimitedIfZero(2 * int(l.records.perSecond)), unlimitedIfZero(2 * int(l.bytes.perSecond))}
}

func (b *bucket) fill(elapsed time.Duration) (available int, wait time.Duration) {
	if b.perSecond == 0 {
		return math.MaxInt, 0
	}
	b.tokens = min(b.tokens+b.perSecond*elapsed.Seconds(), max(b.perSecond*burst.Seconds(), 1))
	if b.tokens < 1 {
		return 0, max(time.Duration((1-b.tokens)/b.perSecond*float64(time.Second)), burst/10)
	}
	return int(b.tokens), 0
}

func unlimitedIfZero(limit int) int {
	if limit == 0 {
		return math.MaxInt
	}
	return limit
}

// FlowLimit is what a route's flow settings let it have in flight.
func FlowLimit(flow config.Flow) Size {
	return Size{unlimitedIfZero(flow.MaxMessages), unlimitedIfZero(int(flow.MaxBytes))}
}
