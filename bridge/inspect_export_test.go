package bridge

import "time"

// LookEvery shortens the time between looks at Pub/Sub's settings, from the next look on.
func (b *Bridge) LookEvery(interval time.Duration) { b.inspections.interval.Store(int64(interval)) }

// GiveUpStreamsAfter shortens the silence after which a stream is taken for dead, from the next stream on.
func (b *Bridge) GiveUpStreamsAfter(silence time.Duration) { b.inspections.streams.Hurry(silence) }
