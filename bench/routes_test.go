package main

import (
	"testing"

	"github.com/topicferry/topicferry/bench/internal/workload"
)

func TestOrderCheck(t *testing.T) {
	for name, test := range map[string]struct {
		serials []int
		passes  bool
	}{
		"keys that overtake each other": {[]int{1, 3, 0, 2}, true},
		"a repeat":                      {[]int{0, 2, 0, 2, 1, 3}, true},
		"a swap within a key":           {[]int{2, 0, 1, 3}, false},
		"a repeat beside a loss":        {[]int{0, 0, 1, 3}, false},
		"a damaged record":              {[]int{0, 1, 2, 3, -1}, false},
	} {
		check := newOrderCheck(workload.Backlog{Records: 4, Keys: 2})
		for _, serial := range test.serials {
			check.add(serial)
		}
		if err := check.err(); (err == nil) != test.passes {
			t.Errorf("%s: %v", name, err)
		}
	}
}
