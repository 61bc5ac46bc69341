package token

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// counter issues 1, 2, 3..., taking a second for each.
type counter struct {
	lifetime time.Duration
	fetches  atomic.Int32
	down     atomic.Bool
}

var errDown = errors.New("the issuer is down")

func (c *counter) cache() *Cache[int32] {
	return &Cache[int32]{fetch: func(context.Context) (int32, time.Time, error) {
		time.Sleep(time.Second)
		serial := c.fetches.Add(1)
		switch {
		case c.down.Load():
			return 0, time.Time{}, errDown
		case c.lifetime == 0:
			return serial, time.Time{}, nil
		}
		return serial, time.Now().Add(c.lifetime), nil
	}}
}

func expect(t *testing.T, cache *Cache[int32], want int32, wantErr error) {
	t.Helper()
	if got, err := cache.Get(t.Context()); got != want || !errors.Is(err, wantErr) {
		t.Errorf("got %d, %v; want %d, %v", got, err, want, wantErr)
	}
}

func TestCacheRenewsOnceForAllCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := (&counter{lifetime: time.Hour}).cache()
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() { expect(t, cache, 1, nil) })
		}
		callers.Wait()

		time.Sleep(46 * time.Minute)
		expect(t, cache, 1, nil) // does not wait for the renewal
		time.Sleep(2 * time.Second)
		expect(t, cache, 2, nil)

		time.Sleep(59 * time.Minute)
		expect(t, cache, 3, nil) // does not hand out a token that is nearly spent
	})
}

func TestCacheRidesOutAnOutageUntilExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer := &counter{lifetime: time.Hour}
		cache := issuer.cache()
		expect(t, cache, 1, nil)
		issuer.down.Store(true)
		time.Sleep(59 * time.Minute)
		expect(t, cache, 1, nil)

		time.Sleep(2 * time.Minute)
		for range 200 {
			expect(t, cache, 0, errDown)
		}
		issuer.down.Store(false)
		time.Sleep(retryPause)
		expect(t, cache, 4, nil) // so the 200 calls shared one attempt
	})
}

func TestCacheRechecksDoubtedAndEverlastingCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		doubted, everlasting := (&counter{lifetime: time.Hour}).cache(), new(counter).cache()
		expect(t, doubted, 1, nil)
		expect(t, everlasting, 1, nil)
		doubted.RenewSoon()
		expect(t, doubted, 1, nil)
		time.Sleep(recheckInterval)
		expect(t, doubted, 2, nil)
		expect(t, everlasting, 2, nil)
	})
}

func TestCallerGivingUpDoesNotFailTheFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := (&counter{lifetime: time.Hour}).cache()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := cache.Get(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		expect(t, cache, 1, nil)
	})
}
