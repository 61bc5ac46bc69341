package redrive

import (
	"slices"
	"time"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/deadletter"
)

// A Filter chooses letters. A letter must pass every field that is set, and any value of a list.
type Filter struct {
	IDs     []string
	Reasons []deadletter.Reason
	// Since is inclusive and Until is not. They apply to the time of dead-lettering.
	Since, Until time.Time

	// The rest describe the source.
	Topics     []string
	Partitions []int32
	Offsets    []Range
	// Subscriptions are short or full names.
	Subscriptions []string
}

// Range is the offsets from First to Last, both included.
type Range struct{ First, Last int64 }

func (f *Filter) takes(l *deadletter.Letter) bool {
	from := l.Source
	if from.Subscription != "" && len(f.Partitions)+len(f.Offsets) > 0 {
		return false
	}
	holdsOffset := func(r Range) bool { return r.First <= from.Offset && from.Offset <= r.Last }
	return allows(f.Reasons, l.Reason) &&
		(f.Since.IsZero() || !l.Time.Before(f.Since)) &&
		(f.Until.IsZero() || l.Time.Before(f.Until)) &&
		allows(f.Topics, from.Topic) &&
		allows(f.Partitions, from.Partition) &&
		(len(f.Offsets) == 0 || slices.ContainsFunc(f.Offsets, holdsOffset)) &&
		(allows(f.Subscriptions, from.Subscription) || allows(f.Subscriptions, pubsub.ShortName(from.Subscription)))
}

func allows[T comparable](choices []T, value T) bool {
	return len(choices) == 0 || slices.Contains(choices, value)
}
