package bridge

import (
	"math"
	"sync"
	"time"

	"github.com/topicferry/topicferry/config"
)

// burst is how much of its rate a route may spend at once.
const burst = 100 * time.Millisecond

// A quota is what one request may carry. A request that is allowed at all may hold one record of any size.
type quota struct{ records, bytes int }

func (q quota) within(other quota) quota {
	return quota{min(q.records, other.records), min(q.bytes, other.bytes)}
}

// A rateLimit is a pair of token buckets that can go into debt, since a record cannot be cut to fit.
// A nil one allows everything.
type rateLimit struct {
	mu             sync.Mutex
	records, bytes bucket
	filled         time.Time
}

type bucket struct{ perSecond, tokens float64 }

func newRateLimit(cfg config.RateLimit) *rateLimit {
	if cfg == (config.RateLimit{}) {
		return nil
	}
	return &rateLimit{records: bucket{perSecond: float64(cfg.RecordsPerSecond)}, bytes: bucket{perSecond: float64(cfg.BytesPerSecond)}}
}

// spend calls use with as much of want as may go now, and charges what use returns.
// If nothing may go, it returns how long to wait instead.
func (l *rateLimit) spend(want quota, use func(quota) quota) (wait time.Duration) {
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
		used := use(want.within(quota{records, bytes}))
		l.records.tokens -= float64(used.records)
		l.bytes.tokens -= float64(used.bytes)
	}
	return wait
}

// backlog is what takes a couple of seconds to send. Reading further ahead would only take memory from other routes.
func (l *rateLimit) backlog() quota {
	if l == nil {
		return quota{math.MaxInt, math.MaxInt}
	}
	return quota{unlimitedIfZero(2 * int(l.records.perSecond)), unlimitedIfZero(2 * int(l.bytes.perSecond))}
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

func flowLimit(flow config.Flow) quota {
	return quota{unlimitedIfZero(flow.MaxMessages), unlimitedIfZero(int(flow.MaxBytes))}
}
