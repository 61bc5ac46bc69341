package replay

import (
	"context"
	"time"

	"github.com/topicferry/topicferry/internal/retry"
)

// A pace holds sending to so many records and bytes a second. Zero is no limit.
type pace struct {
	records, bytes float64
	due            time.Time
}

// paceBurst is how much lost time may be made up, which is what lets a fast pace sleep seldom.
const paceBurst = 50 * time.Millisecond

func (p *pace) wait(ctx context.Context, size int) {
	var seconds float64
	if p.records > 0 {
		seconds = 1 / p.records
	}
	if p.bytes > 0 {
		seconds = max(seconds, float64(size)/p.bytes)
	}
	if seconds == 0 {
		return
	}
	if wait := time.Until(p.due); wait > 0 {
		retry.Sleep(ctx, wait)
	} else if wait < -paceBurst {
		p.due = time.Now().Add(-paceBurst)
	}
	const longestWait = 24 * 60 * 60 // seconds; keeps a tiny rate from overflowing
	p.due = p.due.Add(time.Duration(min(seconds, longestWait) * float64(time.Second)))
}
