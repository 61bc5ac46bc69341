package bridge

import (
	"time"
)

// AgePushTrouble makes the first route, which is pushed, forget what it would have after so long.
func (b *Bridge) AgePushTrouble(by time.Duration) {
	source := b.push.Receiver(b.services.Config.Links(nil)[0].Subscription)
	source.(interface{ ForgetOldFailures(now time.Time) }).ForgetOldFailures(time.Now().Add(by))
}

// LookEvery shortens the time between looks at Pub/Sub's settings, from the next look on.
func (b *Bridge) LookEvery(interval time.Duration) { b.services.InspectEvery.Store(int64(interval)) }

// GiveUpStreamsAfter shortens the silence after which a stream is taken for dead, from the next stream on.
func (b *Bridge) GiveUpStreamsAfter(silence time.Duration) { b.services.Streams.Hurry(silence) }
