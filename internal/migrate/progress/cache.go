package progress

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/topicferry/topicferry/config"
)

// Cache looks only when it is asked, so a report that nobody reads costs nothing. It is safe for concurrent use.
type Cache struct {
	cfg     *config.Config
	options Options
	maxAge  time.Duration
	closing context.Context
	cancel  context.CancelFunc

	// looks runs refresh once at a time, which guards expires.
	looks   singleflight.Group
	expires time.Time
	latest  atomic.Pointer[Report]
}

// NewCache returns a cache that reuses each report for maxAge.
func NewCache(cfg *config.Config, options Options, maxAge time.Duration) *Cache {
	c := &Cache{cfg: cfg, options: options, maxAge: maxAge}
	c.closing, c.cancel = context.WithCancel(context.Background())
	c.latest.Store(&Report{})
	return c
}

// Get returns a report, waiting for a new one if the last is too old. Callers share a look, which
// outlasts their contexts. If ctx ends first, the report is the old one, or has a zero Time.
func (c *Cache) Get(ctx context.Context) Report {
	select {
	case <-c.looks.DoChan("", c.refresh):
	case <-ctx.Done():
	}
	return *c.latest.Load()
}

func (c *Cache) refresh() (any, error) {
	if !time.Now().Before(c.expires) && c.closing.Err() == nil {
		c.latest.Store(new(lookAt(c.closing, c.cfg, c.options, time.Now())))
		c.expires = time.Now().Add(c.maxAge)
	}
	return nil, nil
}

// Close ends a look that is under way, and waits for it.
func (c *Cache) Close() {
	c.cancel()
	<-c.looks.DoChan("", c.refresh)
}
