package cost

import (
	"math"
	"testing"
)

// Google's examples use half of their capacity, and keep a day of messages.
func TestLitePricesGiveGooglesExamples(t *testing.T) {
	for _, c := range []struct{ mib, subscriptions, zonal, regional float64 }{
		{10, 1, 169, 608}, {10, 2, 214, 788}, {100, 1, 1688, 6075}, {100, 2, 2138, 7875},
	} {
		for regional, want := range map[bool]float64{false: c.zonal, true: c.regional} {
			got := LiteThroughput(LiteUnits(2*c.mib, 2*c.mib*c.subscriptions, regional)) + LiteStorage(c.mib*(1<<20)*86400, regional)
			if math.Round(got) != want {
				t.Errorf("%+v, regional %v: got $%.2f", c, regional, got)
			}
		}
	}
}
