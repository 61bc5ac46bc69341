package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestDoStopsAtEachOfItsBounds(t *testing.T) {
	passing, final := errors.New("passing"), errors.New("final")
	for name, c := range map[string]struct {
		attempts        int
		limit, deadline time.Duration
		third           error
		tries           int
	}{
		"a success":          {deadline: time.Hour, third: nil, tries: 3},
		"a final error":      {deadline: time.Hour, third: final, tries: 3},
		"the attempts":       {attempts: 5, deadline: time.Hour, third: passing, tries: 5},
		"a last try at once": {limit: 1200 * time.Millisecond, deadline: time.Hour, third: passing, tries: 3},
		"the context":        {deadline: 1200 * time.Millisecond, third: passing, tries: 2},
		"an ended context":   {deadline: -1, third: passing, tries: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			policy, tries := Policy{Initial: time.Second, Max: time.Second, Attempts: c.attempts, Limit: c.limit}, 0
			err := policy.Do(ctx, func(err error) bool { return errors.Is(err, passing) }, func() error {
				tries++
				if tries == 3 {
					return c.third
				}
				return passing
			})
			if !errors.Is(err, c.third) || tries != c.tries {
				t.Errorf("%s: %v after %d tries, want %v after %d", name, err, tries, c.third, c.tries)
			}
		})
	}
}
