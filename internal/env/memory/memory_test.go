package memory

import (
	"math"
	"strings"
	"testing"
)

func TestPlanRespectsTheContainer(t *testing.T) {
	const fallback = 64 * mebibyte
	for _, c := range []struct{ configured, container, budget, mostSoft int64 }{
		{0, math.MaxInt64, fallback, 200 * mebibyte},
		{0, 128 * mebibyte, 32 * mebibyte, 100 * mebibyte},
		{512 * mebibyte, 2048 * mebibyte, 512 * mebibyte, 1800 * mebibyte},
	} {
		budget, soft, err := plan(c.configured, c.container)
		if err != nil || budget != c.budget || soft > c.mostSoft || soft < budget*3/2 {
			t.Errorf("%+v: budget %d, soft limit %d, %v", c, budget, soft, err)
		}
	}
	if _, _, err := plan(200*mebibyte, 256*mebibyte); err == nil || !strings.Contains(err.Error(), "256 MiB") {
		t.Errorf("a budget that cannot fit: %v", err)
	}
}
