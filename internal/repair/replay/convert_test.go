package replay

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALimiterKeepsToItsRateWhateverTheAmounts(t *testing.T) {
	for _, c := range []struct {
		perSecond     float64
		amount, times int
		want          time.Duration
	}{
		{0, 10 << 20, 100, 0},
		{0.5, 1, 11, 20 * time.Second},
		{1000, 1, 2050, 2 * time.Second},
		{1000, 1025, 2, 2 * time.Second}, // each amount is more than a burst
	} {
		synctest.Test(t, func(t *testing.T) {
			conv, limiter, began := &converter{publisher: &publisher{ctx: t.Context()}}, newLimiter(c.perSecond), time.Now()
			for range c.times {
				if err := conv.wait(limiter, c.amount); err != nil {
					t.Fatal(err)
				}
			}
			if took := time.Since(began).Round(time.Millisecond); took != c.want {
				t.Errorf("%+v: took %s", c, took)
			}
		})
	}
}
