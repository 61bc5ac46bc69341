package bridge

import "time"

// LookEvery shortens the time between looks at Pub/Sub's settings, from the next look on.
func (b *Bridge) LookEvery(interval time.Duration) { b.inspections.interval.Store(int64(interval)) }
