package fetch

import "time"

// throttleMemory is how long past its end a throttle still counts as recent.
const throttleMemory = 10 * time.Second

// A throttle is a pause that a broker imposed because of a quota.
type throttle struct {
	length time.Duration
	end    time.Time
}

// Throttled returns the pause that the partition's leader last imposed on our fetches, or 0 if it has
// imposed none lately. It takes no lock that is held while readers are called.
func (f *Fetcher) Throttled(p Partition) time.Duration {
	leader, _ := f.topology.View().Leader(p.Topic, p.Number)
	last, ok := f.throttles.Load(leader.Broker)
	if !ok || time.Since(last.(throttle).end) > throttleMemory {
		return 0
	}
	return last.(throttle).length
}

func (f *Fetcher) noteThrottle(broker, millis int32) {
	if millis > 0 {
		length := time.Duration(millis) * time.Millisecond
		f.throttles.Store(broker, throttle{length: length, end: time.Now().Add(length)})
	}
}
