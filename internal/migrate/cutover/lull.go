package cutover

import "time"

const lullTick = 10 * time.Millisecond

// A lull measures silence in ticks, so that time in which this process did not run is not taken for it.
type lull struct{ silence time.Duration }

func (l *lull) tick() { l.silence += lullTick }

func (l *lull) interrupt() { l.silence = 0 }

// ends reports whether a read is over. Pub/Sub never says so.
func (l *lull) ends(timing Timing, complete bool) bool {
	return complete && l.silence >= timing.Quiet || l.silence >= timing.Patience
}
