// Package token fetches and caches short-lived credentials from OAuth servers, Google and AWS.
package token

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	fetchTimeout = 20 * time.Second
	// retryPause keeps hundreds of clients from hammering an issuer that has just failed.
	retryPause = 2 * time.Second
	// recheckInterval is how long a credential that never expires, or that a broker refused, is reused.
	recheckInterval = 30 * time.Second
)

// A Cache shares one credential between many callers, and renews it before it expires.
type Cache[T any] struct {
	// fetch runs once at a time. A zero expiry means none.
	fetch   func(context.Context) (value T, expiry time.Time, err error)
	current atomic.Pointer[entry[T]]

	mu       sync.Mutex
	fetching chan struct{}
	failure  error
	failedAt time.Time
}

type entry[T any] struct {
	value T
	// From renewAt a new value is fetched in the background. From waitAt callers wait for it,
	// since a Kafka session ends when its token does.
	fetchedAt, renewAt, waitAt, expiry time.Time
}

func newEntry[T any](value T, expiry time.Time) *entry[T] {
	// Wall-clock time, because tokens also age while a machine sleeps.
	now := time.Now().Round(0)
	if expiry.IsZero() {
		recheck := now.Add(recheckInterval)
		return &entry[T]{value: value, fetchedAt: now, renewAt: recheck, waitAt: recheck}
	}
	life := max(expiry.Sub(now), retryPause)
	return &entry[T]{value: value, fetchedAt: now, renewAt: now.Add(life / 4 * 3), waitAt: now.Add(life / 10 * 9), expiry: expiry.Round(0)}
}

func (e *entry[T]) usable() bool {
	return e != nil && (e.expiry.IsZero() || time.Now().Before(e.expiry))
}

// Get returns the credential. While that is fresh, it takes no lock and allocates nothing.
// While renewals fail, it returns the old one until that expires.
func (c *Cache[T]) Get(ctx context.Context) (T, error) {
	cached := c.current.Load()
	if cached != nil && time.Now().Before(cached.renewAt) {
		return cached.value, nil
	}
	done, failure := c.renew(cached)
	if cached.usable() && (failure != nil || time.Now().Before(cached.waitAt)) {
		return cached.value, nil
	}
	var none T
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	cached = c.current.Load()
	if c.failure != nil && !cached.usable() {
		return none, c.failure
	}
	return cached.value, nil
}

// renew starts a fetch to replace an old entry, unless one is under way, has replaced it, or has just failed.
// It returns a channel that closes when the fetch ends, if there is one, and the previous fetch's error.
func (c *Cache[T]) renew(old *entry[T]) (<-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	paused := c.failure != nil && time.Since(c.failedAt) < retryPause
	if c.fetching == nil && !paused && c.current.Load() == old {
		c.fetching = make(chan struct{})
		go c.replace()
	}
	return c.fetching, c.failure
}

// replace has a context of its own, so that one caller giving up does not fail the others.
func (c *Cache[T]) replace() {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	value, expiry, err := c.fetch(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure, c.failedAt = err, time.Now()
	if err == nil {
		c.current.Store(newEntry(value, expiry))
	}
	close(c.fetching)
	c.fetching = nil
}

// RenewSoon brings the renewal forward after a server has refused the credential,
// so that a mended role or scope counts without waiting out the token's hour.
func (c *Cache[T]) RenewSoon() {
	cached := c.current.Load()
	if cached == nil {
		return
	}
	if recheck := cached.fetchedAt.Add(recheckInterval); recheck.Before(cached.renewAt) {
		sooner := *cached
		sooner.renewAt, sooner.waitAt = recheck, recheck
		c.current.CompareAndSwap(cached, &sooner)
	}
}
