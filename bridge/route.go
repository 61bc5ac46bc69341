package bridge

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

// latencyBounds are the upper ends of the latency buckets, in seconds.
var latencyBounds = [...]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// A route is one direction of a configured route: what its workers share, and its accounts.
type route struct {
	config    *config.Route
	direction config.Direction
	log       *zap.Logger
	retry     retry.Policy
	rate      *rateLimit
	problems  *problems
	began     time.Time
	// topicsAtStart is set before the first worker starts. A topic that appears later is read from its beginning.
	topicsAtStart []string

	mu      sync.Mutex
	started bool
	counts  counts
	workers map[progressReporter]struct{}
}

type counts struct {
	delivered, deadLettered, echoes, dropped health.Count
	promptEchoes, retries, ackFailures       int64
	latency                                  [len(latencyBounds) + 1]uint64
	latencySum                               float64
}

// progress is how far behind some workers are.
type progress struct {
	partitions, streams int
	held, lag           int64
	// The source timestamp of the oldest unsettled record, and the earliest time at which one was read. Zero if there is none.
	oldestBorn, oldestRead time.Time
}

type progressReporter interface{ addProgress(*progress) }

func newRoute(cfg *config.Route, direction config.Direction, log *zap.Logger) *route {
	log = log.With(zap.String("route", cfg.Name), zap.String("direction", string(direction)))
	return &route{
		config: cfg, direction: direction, log: log, began: time.Now(),
		retry:    retry.Policy{Initial: cfg.Retry.InitialBackoff, Max: cfg.Retry.MaxBackoff},
		rate:     newRateLimit(cfg.RateLimit),
		problems: &problems{log: log, open: map[string]health.Problem{}},
		workers:  map[progressReporter]struct{}{},
	}
}

func (r *route) markStarted() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started = true
}

// enlist includes a worker in the route's status until the returned function is called.
func (r *route) enlist(w progressReporter) (dismiss func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.workers[w] = struct{}{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.workers, w)
	}
}

func (r *route) count(update func(*counts)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	update(&r.counts)
}

func (c *counts) deliver(bytes int, latency time.Duration) {
	c.delivered.Add(bytes)
	seconds, bucket := float64(latency)/float64(time.Second), 0
	for bucket < len(latencyBounds) && seconds > latencyBounds[bucket] {
		bucket++
	}
	c.latency[bucket]++
	c.latencySum += seconds
}

func (p *progress) sawBorn(born time.Time) {
	if p.oldestBorn.IsZero() || born.Before(p.oldestBorn) {
		p.oldestBorn = born
	}
}

func (p *progress) sawUnsettled(born, read time.Time) {
	p.sawBorn(born)
	if p.oldestRead.IsZero() || read.Before(p.oldestRead) {
		p.oldestRead = read
	}
}

func (r *route) progress() (total progress) {
	r.mu.Lock()
	workers := slices.Collect(maps.Keys(r.workers))
	r.mu.Unlock()
	for _, w := range workers {
		w.addProgress(&total)
	}
	return total
}

func (r *route) status(p progress) health.RouteStatus {
	r.mu.Lock()
	c, started := r.counts, r.started
	r.mu.Unlock()
	status := health.RouteStatus{
		Name: r.config.Name, Direction: r.direction, State: health.Starting, Problems: r.problems.list(),
		Delivered: c.delivered, DeadLettered: c.deadLettered, Echoes: c.echoes, Dropped: c.dropped,
		PromptEchoes: c.promptEchoes, Retries: c.retries, AckFailures: c.ackFailures,
		Partitions: p.partitions, Streams: p.streams, LagRecords: p.lag,
		LagSeconds: secondsSince(p.oldestBorn), OldestUnsettledSeconds: secondsSince(p.oldestRead),
		Latency: health.Histogram{SumSeconds: c.latencySum},
	}
	if len(status.Problems) > 0 && status.Problems[0].State != health.Running {
		status.State = status.Problems[0].State
	} else if started {
		status.State = health.Running
	}
	for i, count := range c.latency {
		status.Latency.Count += count
		if i < len(latencyBounds) {
			status.Latency.Buckets = append(status.Latency.Buckets, health.Bucket{UpToSeconds: latencyBounds[i], Count: status.Latency.Count})
		}
	}
	return status
}

func secondsSince(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return max(0, time.Since(t).Seconds())
}
