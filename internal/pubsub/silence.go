package pubsub

import "time"

// SilenceTick is how often the owner of a Silence calls Tick.
const SilenceTick = 10 * time.Millisecond

// Silence is for how long no message has come. It counts ticks instead of reading the clock,
// so that time in which this process did not run is not taken for silence.
type Silence struct{ time.Duration }

// Tick adds one SilenceTick.
func (s *Silence) Tick() { s.Duration += SilenceTick }

// Break starts the count again.
func (s *Silence) Break() { s.Duration = 0 }
