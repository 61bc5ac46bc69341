package schema

import (
	"testing"
	"time"
)

func TestADenialCountsOnlyOnceTheRegistryHasHadTime(t *testing.T) {
	for name, c := range map[string]struct {
		first, last, written time.Duration
		counts               bool
	}{
		"an old record":                     {0, 0, -time.Hour, true},
		"a fresh record":                    {0, 0, -time.Second, false},
		"a fresh record, of an old denial":  {-time.Hour, -time.Second, 0, false},
		"a record that has waited":          {-registryLag, 0, -registryLag, true},
		"a record from the future":          {0, 0, time.Hour, false},
		"one from there that has waited":    {-registryLag, 0, time.Hour, true},
		"a denial that is no longer recent": {-time.Minute, -time.Minute, -time.Hour, false},
	} {
		now := time.Now()
		if got := (denial{first: now.Add(c.first), last: now.Add(c.last)}).countsAgainst(now.Add(c.written)); got != c.counts {
			t.Errorf("%s: got %t", name, got)
		}
	}
	lasting := denial{first: time.Now().Add(-time.Minute), last: time.Now()}
	if !lasting.renewed(nil).first.Equal(lasting.first) || (denial{}).renewed(nil).first.IsZero() {
		t.Error("a run of denials does not begin with its first")
	}
}
