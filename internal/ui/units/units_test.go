package units

import (
	"testing"
	"time"
)

func TestWording(t *testing.T) {
	for _, c := range [][2]string{
		{Bytes(0), "0 B"}, {Bytes(999.7), "1 kB"}, {Bytes(1_048_588), "1 MB"}, {Bytes(12.6e9), "13 GB"},
		{Span(time.Hour), "1 hour"}, {Span(42 * time.Hour), "1.8 days"}, {Span(0), "0 seconds"},
		{Duration(0), "0s"}, {Duration(7 * Day), "7d"}, {Duration(36 * time.Hour), "36h"},
		{Duration(90 * time.Minute), "1h30m"}, {Duration(90 * time.Second), "1m30s"},
		{Number(-123456), "-123,456"}, {Number(1234567), "1,234,567"}, {Count(1, "key"), "1 key"},
		{Few([]string{"a", "b", "c"}, 2), "a, b and 1 more"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
