package retry

import (
	"context"
	"time"
)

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
