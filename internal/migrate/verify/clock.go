package verify

import (
	"time"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// A clock is what is known of Pub/Sub's time at the start of a read.
type clock struct {
	// opened precedes every message that came without a seek, so an older one shows that the seek has begun.
	opened time.Time
	// end is the fixed end point. Nothing that was published before the read has a later time.
	end time.Time
	// skew is how far Pub/Sub's clock is ahead of ours, give or take blur.
	skew, blur time.Duration
	// endShown is when, by our clock, a snapshot of a subscription with no backlog is sure to show the end point as passed.
	endShown time.Time
}

// ownClock takes Pub/Sub's clock to be ours. The scratch subscription was made between the two times.
func ownClock(before, after time.Time, timing pubsub.Timing) clock {
	margin := timing.ClockMargin
	return clock{opened: before.Add(-margin), end: after.Add(margin), endShown: after.Add(margin + 2*timing.ExpirySlack)}
}

// readClock allows for the error in a time that a snapshot has told between two of ours.
func readClock(before, told, after time.Time, timing pubsub.Timing) clock {
	slack := timing.ExpirySlack + timing.ClockMargin
	agrees := !told.Before(before.Add(-slack)) && !told.After(after.Add(slack))
	if agrees && auth.Emulated() {
		return ownClock(before, after, timing) // A local server has our clock, and this halves the wait.
	}
	c := clock{opened: told.Add(-slack), end: told.Add(slack), endShown: after.Add(4 * slack)}
	if !agrees {
		half := after.Sub(before) / 2
		c.skew, c.blur = told.Sub(before.Add(half)), slack+half
	}
	return c
}
