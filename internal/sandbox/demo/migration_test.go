package demo

import (
	"slices"
	"testing"
)

func TestTheCheckNoticesEachKindOfDamage(t *testing.T) {
	written := orders("shop")
	altered := slices.Clone(written)
	altered[5].Value += " "
	swapped := slices.Clone(written)
	swapped[0], swapped[customers] = swapped[customers], swapped[0]

	for name, c := range map[string]struct {
		arrived                         []Order
		missing, unexpected, outOfOrder int
	}{
		"intact":     {arrived: written},
		"lost":       {arrived: written[1:], missing: 1},
		"duplicated": {arrived: append(slices.Clone(written), written[3]), unexpected: 1},
		"altered":    {arrived: altered, missing: 1, unexpected: 1},
		"swapped":    {arrived: swapped, outOfOrder: 1},
	} {
		got := compare(written, c.arrived, "shop")
		if got.Missing != c.missing || got.Unexpected != c.unexpected || got.OutOfOrder != c.outOfOrder || got.intact() != (name == "intact") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
