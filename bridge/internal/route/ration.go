package route

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A replica's share of Pub/Sub's 6,000 admin calls a minute, for calls about one resource. Two replicas that start
// together stay within the quota, and afterwards each takes a tenth of it at most.
const (
	rationBurst      = 400
	startsPerSecond  = 40
	routinePerSecond = 10
)

// A need says how soon a call should have its turn.
type need int

const (
	// toStart is for a link that has yet to learn its settings, and moves nothing until then.
	toStart need = iota
	// toGuard is for every later look that can hold a link or let it go on.
	toGuard
	// toWarn is for what can only give a warning.
	toWarn
)

const (
	// idleHandicap lets routes that have records go first, and warnHandicap lets guards. Nothing waits for ever.
	idleHandicap = 2 * time.Minute
	warnHandicap = 5 * time.Minute
	// letterHeadStart is for a dead letter, which loses its place when its time runs out, and so cannot wait out a long queue.
	letterHeadStart = 10 * time.Minute
	// rankingLife is how long the order of waiting calls is kept. Ranking asks every route that waits.
	rankingLife = time.Second
)

// errRationed is worded so that pubsub.Cure knows it.
var errRationed = status.Error(codes.ResourceExhausted, "the bridge has used its share of the quota of administrator operations")

// A ration gives admin calls their turns. The zero value is ready.
type ration struct {
	mu sync.Mutex
	// all counts every call, and routine those that are not to start.
	all, routine *rate.Limiter
	waiting      []*claim
	ranked       time.Time
	timerSet     bool
}

// A claim is a call that waits for its turn.
type claim struct {
	need need
	// route is nil for a dead letter.
	route   *Route
	made    time.Time
	rank    time.Time
	gone    <-chan struct{}
	granted chan struct{}
}

// await returns once one call may be made.
func (r *ration) await(ctx context.Context, need need, route *Route) error {
	c := &claim{need: need, route: route, made: time.Now(), gone: ctx.Done(), granted: make(chan struct{})}
	r.mu.Lock()
	if r.all == nil {
		r.all, r.routine = rate.NewLimiter(startsPerSecond, rationBurst), rate.NewLimiter(routinePerSecond, rationBurst)
	}
	r.waiting = append(r.waiting, c)
	if !r.timerSet {
		r.grant()
	}
	r.mu.Unlock()
	select {
	case <-c.granted:
		return nil
	case <-ctx.Done():
		return errRationed // only a caller that has run out of time is still there to read it
	}
}

// grant gives out the turns that are due, in order. The caller holds mu.
func (r *ration) grant() {
	for len(r.waiting) > 0 {
		c := r.waiting[0]
		select {
		case <-c.gone:
		default:
			if c.need != toStart && r.routine.Tokens() < 1 || !r.all.Allow() {
				r.timerSet = true
				time.AfterFunc(time.Second/startsPerSecond, r.resume)
				return
			}
			if c.need != toStart {
				r.routine.Allow()
			}
			close(c.granted)
		}
		r.waiting[0], r.waiting = nil, r.waiting[1:]
	}
}

func (r *ration) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.ranked) >= rankingLife {
		r.rank()
	}
	r.timerSet = false
	r.grant()
}

func (r *ration) rank() {
	r.ranked = time.Now()
	busy := map[*Route]bool{nil: true}
	for _, c := range r.waiting {
		if _, known := busy[c.route]; !known {
			busy[c.route] = c.route.busy()
		}
		c.rank = c.made
		switch {
		case c.need == toWarn:
			c.rank = c.rank.Add(warnHandicap)
		case c.route == nil:
			c.rank = c.rank.Add(-letterHeadStart)
		case !busy[c.route]:
			c.rank = c.rank.Add(idleHandicap)
		}
	}
	slices.SortStableFunc(r.waiting, func(a, b *claim) int {
		return cmp.Or(cmp.Compare(min(a.need, toGuard), min(b.need, toGuard)), a.rank.Compare(b.rank))
	})
}

// A rationedConn makes each unary call wait for its turn, and then gives it inspectTimeout to be answered.
type rationedConn struct {
	grpc.ClientConnInterface
	ration *ration
	need   need
	route  *Route
}

// A turn is in the context of calls that have waited already.
type turn struct {
	need need
	used atomic.Bool
}

type turnKey struct{}

// Invoke makes a unary call.
func (c rationedConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if had, ok := ctx.Value(turnKey{}).(*turn); ok {
		if had.used.Swap(true) {
			c.ration.charge(had.need)
		}
	} else if err := c.ration.await(ctx, c.need, c.route); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	return c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
}

// charge counts a call that did not wait, so that later ones wait the longer.
func (r *ration) charge(need need) {
	r.all.Reserve()
	if need != toStart {
		r.routine.Reserve()
	}
}
