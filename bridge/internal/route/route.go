// Package route is what the engine's two directions share: a route's counts, problems, rate limit and
// dead-letter breaker, and the connections and stores that all routes use.
package route

import (
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/retry"
)

// A Route is one direction of a configured route. All its workers share it.
type Route struct {
	Config    *config.Route
	Direction config.Direction
	Log       *zap.Logger
	Backoff   retry.Policy
	Rate      *RateLimit
	// Problems are those of the route as a whole. Each worker has its own, from NewProblems.
	Problems *Problems
	Began    time.Time
	// TopicsAtStart is set before the first worker starts. A topic that appears later is read from its beginning.
	TopicsAtStart []string

	board board

	mu      sync.Mutex
	started bool
	retired bool
	counts  Counts
	workers map[Worker]struct{}
	// delays counts the calls of DelayStart that are not done.
	delays int
	// lastBusy is when busy found that more than deliveredBefore had been delivered.
	lastBusy        time.Time
	deliveredBefore int64
}

// A Worker moves some of a route's records, and can say how far behind it is.
type Worker interface{ AddProgress(*Progress) }

// New returns a route that has not started.
func New(cfg *config.Route, direction config.Direction, log *zap.Logger) *Route {
	log = log.WithLazy(zap.String("route", cfg.Name), zap.String("direction", string(direction)))
	r := &Route{
		Config: cfg, Direction: direction, Log: log, Began: time.Now(),
		Backoff: retry.Policy{Initial: cfg.Retry.InitialBackoff, Max: cfg.Retry.MaxBackoff},
		Rate:    newRateLimit(cfg.RateLimit),
		board:   board{log: log, open: map[problemKey]health.Problem{}},
		workers: map[Worker]struct{}{},
	}
	r.Problems = r.NewProblems()
	return r
}

// MarkStarted moves the route from starting to running.
func (r *Route) MarkStarted() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started = true
}

// DelayStart keeps a route that is starting in that state until done is called, which it may be more than once.
func (r *Route) DelayStart() (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started && r.delays == 0 {
		return func() {}
	}
	r.delays++
	return sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.delays--
	})
}

// SetRetired says whether all of the route's links have ended, and reports whether that is news.
func (r *Route) SetRetired(retired bool) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed, r.retired = r.retired != retired, retired
	return changed
}

// Retired reports what SetRetired last said.
func (r *Route) Retired() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.retired
}

// Register includes a worker in the route's status until the returned function is called.
func (r *Route) Register(w Worker) (unregister func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.workers[w] = struct{}{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.workers, w)
	}
}

// Count runs update under the route's lock, so update must take no other.
func (r *Route) Count(update func(*Counts)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	update(&r.counts)
}

// CountRetry counts an attempt that has to be made again.
func (r *Route) CountRetry() { r.Count(func(c *Counts) { c.retries++ }) }

// CountAckFailure counts a commit, an ack or a lease extension that failed.
func (r *Route) CountAckFailure() { r.Count(func(c *Counts) { c.ackFailures++ }) }

func (r *Route) progress() (p Progress) {
	r.mu.Lock()
	workers := slices.Collect(maps.Keys(r.workers))
	r.mu.Unlock()
	// Workers count while they hold their own locks, so they must be asked without ours.
	for _, w := range workers {
		w.AddProgress(&p)
	}
	return p
}

// busy reports whether the route has records waiting on this replica, or has lately delivered some.
func (r *Route) busy() bool {
	waiting := r.progress().Lag > 0
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts.delivered.Records != r.deliveredBefore {
		r.deliveredBefore, r.lastBusy = r.counts.delivered.Records, time.Now()
	}
	return waiting || time.Since(r.lastBusy) < inspectInterval
}

// Status returns the route's status, and the bytes that its workers have in memory.
func (r *Route) Status() (status health.RouteStatus, bytes int64) {
	p := r.progress()
	r.mu.Lock()
	c, started, retired := r.counts, r.started && r.delays == 0, r.retired
	r.mu.Unlock()

	status = health.RouteStatus{
		Name: r.Config.Name, Direction: r.Direction, State: health.Starting, Problems: r.board.list(),
		Delivered: c.delivered, DeadLettered: c.DeadLettered, Echoes: c.Echoes, Dropped: c.Dropped,
		PromptEchoes: c.PromptEchoes, Retries: c.retries, AckFailures: c.ackFailures,
		Partitions: p.Partitions, Streams: p.Streams, LagRecords: p.Lag, Latency: c.histogram(),
		LagSeconds: secondsSince(p.oldestTimestamp), OldestUnsettledSeconds: secondsSince(p.oldestRead),
	}
	switch {
	case retired:
		status.State, status.Problems = health.Retired, []health.Problem{}
	case len(status.Problems) > 0 && status.Problems[0].State != health.Running:
		status.State = status.Problems[0].State
	case started:
		status.State = health.Running
	}
	return status, p.Bytes
}

func secondsSince(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return max(0, time.Since(t).Seconds())
}
