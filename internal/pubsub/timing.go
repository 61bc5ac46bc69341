package pubsub

import (
	"time"

	"github.com/topicferry/topicferry/internal/auth"
)

// Timing is how long the commands wait for what Pub/Sub does not tell.
type Timing struct {
	// SeekDelay is how long a seek that Pub/Sub has confirmed may take to reach all of a subscription.
	SeekDelay time.Duration
	// EmptySeekDelay is how long verify waits instead, as long as a seek has brought no message back.
	EmptySeekDelay time.Duration
	// Quiet is the silence that ends a cutover's read once all that was expected has come, and LongQuiet when it has not.
	// With Google's service, LongQuiet outlasts a lease that a killed run has left.
	Quiet, LongQuiet time.Duration
	// ClockMargin is how far the clocks of Pub/Sub's own servers may differ.
	ClockMargin time.Duration
	// ExpirySlack is how far the time that a snapshot's expiry tells may be off, either way.
	ExpirySlack time.Duration
}

// ServiceSeekDelay is how long Google says that a seek may take.
const ServiceSeekDelay = time.Minute

// RequestSpread is how far apart the publish times of one publish request's messages are taken to lie, at most.
const RequestSpread = 10 * time.Millisecond

// DefaultTiming suits Google's service or, while PUBSUB_EMULATOR_HOST is set, a local server with one clock.
func DefaultTiming() Timing {
	if auth.Emulated() {
		return Timing{
			SeekDelay: 500 * time.Millisecond, EmptySeekDelay: 5 * time.Second,
			Quiet: 300 * time.Millisecond, LongQuiet: 3 * time.Second, ClockMargin: 50 * time.Millisecond, ExpirySlack: 2 * time.Second,
		}
	}
	return Timing{
		SeekDelay: ServiceSeekDelay, EmptySeekDelay: ServiceSeekDelay,
		Quiet: 10 * time.Second, LongQuiet: 45 * time.Second, ClockMargin: 2 * time.Second, ExpirySlack: 10 * time.Second,
	}
}

// SilenceTick is the step in which a reader counts for how long no message has come. It adds up ticks instead of
// reading the clock, so that time in which this process did not run is not taken for silence.
const SilenceTick = 10 * time.Millisecond
