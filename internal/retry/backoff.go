// Package retry says which failures are worth another try, and spaces the tries out.
//
// transient.go has the rule for Pub/Sub's errors, backoff.go the waits, loop.go the loop,
// and conn.go the connection that applies all three to every call of a command.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy is an exponential backoff with jitter.
type Policy struct {
	Initial, Max time.Duration
	// Attempts is the most tries that Do makes, and Limit how long after the first it may begin another.
	// Zero means no bound.
	Attempts int
	Limit    time.Duration
}

// Delay is the wait after so many failures in a row: Initial doubled for each but the first,
// at most Max, and then shortened by up to a quarter so that replicas drift apart.
func (p Policy) Delay(failures int) time.Duration {
	delay := p.Initial
	for ; failures > 1 && delay < p.Max; failures-- {
		delay *= 2
	}
	delay = min(delay, p.Max)
	return delay - rand.N(delay/4+1)
}

// Sleep reports false if ctx ended before the time was up.
func Sleep(ctx context.Context, duration time.Duration) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
