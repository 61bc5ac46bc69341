package retry

import (
	"testing"
	"time"
)

func TestDelayDoublesUpToItsMaximumWithJitter(t *testing.T) {
	policy := Policy{Initial: 100 * time.Millisecond, Max: 30 * time.Second}
	for failures, full := range map[int]time.Duration{1: policy.Initial, 2: 200 * time.Millisecond, 5: 1600 * time.Millisecond, 10: policy.Max, 1 << 30: policy.Max} {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := policy.Delay(failures)
			seen[delay] = true
			if delay > full || delay < full*3/4 {
				t.Fatalf("after %d failures: %v", failures, delay)
			}
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures there is no jitter", failures)
		}
	}
}
