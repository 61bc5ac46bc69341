package assess

import (
	"fmt"

	"github.com/topicferry/topicferry/internal/ui/units"
)

// Words is the verdict as a person would say it.
func (v Verdict) Words() string {
	if v == Unknown {
		return "could not tell"
	}
	return string(v)
}

// String is the message with its examples.
func (f Finding) String() string {
	if len(f.Examples) == 0 {
		return f.Message
	}
	examples := make([]string, len(f.Examples))
	for i, position := range f.Examples {
		examples[i] = position.String()
	}
	return fmt.Sprintf("%s (at %s)", f.Message, units.Few(examples, len(examples)))
}

// Unread reports whether none of the topic's records could be read.
func (t Topic) Unread() bool { return t.SampledRecords == 0 && (t.has(NotSampled) || t.has(Expired)) }

// Summary gives the topic's size in one line.
func (t Topic) Summary() string {
	summary := units.Count(t.Partitions, "partition")
	switch {
	case t.SampledRecords > 0:
		return fmt.Sprintf("%s, about %s of %s, $%.2f a month", summary, units.Count(t.Records, "record"), units.Bytes(t.RecordBytes), t.MonthlyCost)
	case t.Unread():
		return summary
	default:
		return summary + ", empty"
	}
}

// Summarize gives a line for each reason, with at most so many names.
func Summarize(omissions []Omission, most int) []string {
	var order []Omission
	names := map[Omission][]string{}
	for _, omission := range omissions {
		heading := Omission{Kind: omission.Kind, Reason: omission.Reason}
		if names[heading] == nil {
			order = append(order, heading)
		}
		names[heading] = append(names[heading], omission.Name)
	}
	lines := make([]string, len(order))
	for i, heading := range order {
		lines[i] = fmt.Sprintf("%s (%s): %s", units.Count(len(names[heading]), heading.Kind), heading.Reason, units.Few(names[heading], most))
	}
	return lines
}
