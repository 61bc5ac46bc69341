// Package retry says which failures are worth another try, and spaces the tries out.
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

// Do calls try until it succeeds, again rejects its error, the policy is used up, or ctx ends.
// It always tries once, and returns the error of the last try. For Pub/Sub, again is Transient.
func (p Policy) Do(ctx context.Context, again func(error) bool, try func() error) error {
	began := time.Now()
	for attempt := 1; ; attempt++ {
		err := try()
		if err == nil || ctx.Err() != nil || !again(err) || attempt == p.Attempts {
			return err
		}
		wait := p.Delay(attempt)
		if p.Limit > 0 {
			wait = min(wait, p.Limit-time.Since(began))
		}
		if p.Limit > 0 && wait <= 0 || !Sleep(ctx, wait) {
			return err
		}
	}
}

// Sleep reports false if ctx ended before the time was up.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
