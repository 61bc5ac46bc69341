package fetch

import (
	"context"
	"time"

	"github.com/topicferry/topicferry/internal/retry"
)

// A pace spaces the live loop's polls. A broker answers at the first record, so steady traffic would otherwise come one record at a time.
type pace struct{ polled time.Time }

// rest follows a poll that was answered. It returns once the next may be sent.
func (c *pace) rest(ctx context.Context, l *loop, p plan) {
	if l.role != liveRole || len(p.slots) == 0 {
		return
	}
	linger := p.slots[0].demand.Linger
	for _, s := range p.slots {
		linger = min(linger, s.demand.Linger)
	}
	if wait := time.Until(c.polled.Add(linger)); wait > 0 && len(l.wanting) == 0 {
		retry.Sleep(ctx, wait)
	}
	c.polled = time.Now()
}
