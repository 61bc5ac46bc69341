package fetch

import (
	"context"
	"slices"
	"time"

	"github.com/topicferry/topicferry/internal/retry"
)

// A pace spaces the live loop's polls. A broker answers at the first record, so steady traffic would otherwise come one record at a time.
// The time that a poll was out counts towards the linger, so a quiet or distant broker is polled again at once.
type pace struct{ polled time.Time }

// rest follows a poll that was answered. It returns once the next may be sent.
func (c *pace) rest(ctx context.Context, l *loop, p plan) {
	// A plan waits less than a long poll if any partition is behind.
	if l.role == liveRole && p.wait == longPoll && len(p.slots) > 0 {
		linger := p.slots[0].demand.Linger
		for _, s := range p.slots {
			linger = min(linger, s.demand.Linger)
		}
		if wait := time.Until(c.polled.Add(linger)); wait > 0 && !slices.ContainsFunc(p.slots, (*slot).leftBehind) {
			retry.Sleep(ctx, wait)
		}
	}
	c.polled = time.Now()
}

// leftBehind reports whether the last answer brought only some of what the broker has.
func (s *slot) leftBehind() bool { return s.behind() && s.reader.Demand().From.Offset < s.end }
