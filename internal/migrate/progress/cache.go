package progress

import (
	"context"
	"sync"
	"time"

	"github.com/topicferry/topicferry/config"
)

// Cache looks only when it is asked, so a report that nobody reads costs nothing. It is safe for concurrent use.
type Cache struct {
	cfg     *config.Config
	options Options
	maxAge  time.Duration
	closing context.Context
	cancel  context.CancelFunc
	looks   sync.WaitGroup

	mu      sync.Mutex
	latest  Report
	expires time.Time
	// looking is closed when the look under way ends, and nil if there is none.
	looking chan struct{}
}

// NewCache returns a cache that reuses each report for maxAge.
func NewCache(cfg *config.Config, options Options, maxAge time.Duration) *Cache {
	c := &Cache{cfg: cfg, options: options, maxAge: maxAge}
	c.closing, c.cancel = context.WithCancel(context.Background())
	return c
}

// Get returns a report, waiting for a new one if the last is too old. Callers share a look, which
// outlasts their contexts. If ctx ends first, the report is the old one, or has a zero Time.
func (c *Cache) Get(ctx context.Context) Report {
	if looking := c.refresh(); looking != nil {
		select {
		case <-looking:
		case <-ctx.Done():
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest
}

func (c *Cache) refresh() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.looking == nil && !time.Now().Before(c.expires) && c.closing.Err() == nil {
		c.looking = make(chan struct{})
		c.looks.Go(func() {
			report := lookAt(c.closing, c.cfg, c.options, time.Now())
			c.mu.Lock()
			defer c.mu.Unlock()
			close(c.looking)
			c.latest, c.expires, c.looking = report, time.Now().Add(c.maxAge), nil
		})
	}
	return c.looking
}

// Close ends a look that is under way.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.looks.Wait()
}
