package suggest

import "testing"

func TestClosest(t *testing.T) {
	choices := []string{"topic", "topics", "group", "dead_letter", "id"}
	for typed, want := range map[string]string{
		"topci": "topic", "topicss": "topics", "GROUP": "group", "deadletter": "dead_letter", "grp": "", "x": "", "": "", "partitioner": "",
	} {
		if got, found := Closest(typed, choices); got != want || found != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", typed, got, found, want)
		}
	}
}
