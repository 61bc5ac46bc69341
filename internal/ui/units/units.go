// Package units writes sizes, spans of time and counts for people to read.
package units

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours.
const Day = 24 * time.Hour

// Bytes writes a size in decimal units, as Pub/Sub states its limits.
func Bytes(n float64) string {
	for _, unit := range []string{"B", "kB", "MB", "GB", "TB"} {
		if n < 999.5 {
			return rounded(n) + " " + unit
		}
		n /= 1000
	}
	return rounded(n) + " PB"
}

// Span writes a duration for a sentence, rounded to its largest fitting unit: "1.8 days".
func Span(d time.Duration) string {
	size, unit := time.Second, "second"
	switch {
	case d >= Day:
		size, unit = Day, "day"
	case d >= time.Hour:
		size, unit = time.Hour, "hour"
	case d >= time.Minute:
		size, unit = time.Minute, "minute"
	}
	amount := rounded(float64(d) / float64(size))
	if amount != "1" {
		unit += "s"
	}
	return amount + " " + unit
}

// Duration writes a duration exactly, as a config or a flag takes it: "7d", "36h" or "1m30s".
func Duration(d time.Duration) string {
	switch {
	case d == 0 || d%time.Minute != 0:
		return d.String()
	case d%Day == 0:
		return fmt.Sprintf("%dd", d/Day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return strings.TrimSuffix(d.String(), "0s")
	}
}

func rounded(n float64) string {
	if n >= 10 {
		return fmt.Sprintf("%.0f", n)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0")
}

// Number writes a whole number with commas.
func Number[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// Count writes a number with a noun whose plural ends in s.
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Few lists the first names, and counts the rest.
func Few(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:most], ", ") + " and " + Number(len(names)-most) + " more"
}
