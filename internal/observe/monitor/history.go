package monitor

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
)

// Ten minutes of history take 5 kB for each direction of a route.
const (
	sampleInterval = 3 * time.Second
	historyLength  = 200
)

type routeKey struct {
	name      string
	direction config.Direction
}

// sample is one route over one interval.
type sample struct {
	recordsPerSecond, bytesPerSecond float32
	lagRecords, lagSeconds           float32
	latencySeconds                   float32 // the mean
	state                            uint8   // an index of states
}

// track is a route's samples, with the totals that the next one is measured from.
type track struct {
	samples        [historyLength]sample
	delivered      health.Count
	latencyCount   uint64
	latencySeconds float64
}

// history remembers the last samples of every route. Sample number n has slot n % historyLength.
type history struct {
	mu     sync.Mutex
	taken  int
	last   time.Time
	times  [historyLength]time.Time
	tracks map[routeKey]*track
}

func newHistory(start time.Time) *history {
	return &history{last: start, tracks: map[routeKey]*track{}}
}

// trackOf starts an empty track for a route that is new. The caller holds mu.
func (h *history) trackOf(route health.RouteStatus) *track {
	key := routeKey{route.Name, route.Direction}
	if h.tracks[key] == nil {
		h.tracks[key] = new(track)
	}
	return h.tracks[key]
}

// record allocates nothing once it knows the routes.
func (h *history) record(now time.Time, routes []health.RouteStatus) {
	h.mu.Lock()
	defer h.mu.Unlock()
	elapsed := now.Sub(h.last).Seconds()
	if elapsed <= 0 {
		return
	}
	slot := h.taken % historyLength
	for _, route := range routes {
		t := h.trackOf(route)
		t.samples[slot] = t.advance(route, elapsed)
	}
	h.times[slot], h.last = now, now
	h.taken++
}

func (t *track) advance(route health.RouteStatus, elapsedSeconds float64) sample {
	next := sample{
		recordsPerSecond: float32(float64(route.Delivered.Records-t.delivered.Records) / elapsedSeconds),
		bytesPerSecond:   float32(float64(route.Delivered.Bytes-t.delivered.Bytes) / elapsedSeconds),
		lagRecords:       float32(route.LagRecords),
		lagSeconds:       float32(route.LagSeconds),
		state:            uint8(max(0, slices.Index(states, route.State))),
	}
	if route.Latency.Count > t.latencyCount {
		next.latencySeconds = float32((route.Latency.SumSeconds - t.latencySeconds) / float64(route.Latency.Count-t.latencyCount))
	}
	t.delivered, t.latencyCount, t.latencySeconds = route.Delivered, route.Latency.Count, route.Latency.SumSeconds
	return next
}

// latest is the route's newest sample, or zeros before the first.
func (h *history) latest(route health.RouteStatus) sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.trackOf(route).samples[max(h.taken-1, 0)%historyLength]
}

// historyWindow is a stretch of history, by column.
type historyWindow struct {
	IntervalMillis int64 `json:"interval_ms"`
	Length         int   `json:"length"`
	// Next is the number of the sample that follows these.
	Next       int     `json:"next"`
	UnixMillis []int64 `json:"times"`
	// Routes is in the order of the report that the historyWindow comes with.
	Routes []columns `json:"routes"`
}

type columns struct {
	RecordsPerSecond []float32 `json:"rate"`
	LagRecords       []float32 `json:"lag"`
	LagSeconds       []float32 `json:"age"`
	LatencySeconds   []float32 `json:"latency"`
	// States has one digit for each sample, an index of states.
	States string `json:"states"`
}

// since returns the samples from number first on, as far as they are remembered.
func (h *history) since(first int, routes []health.RouteStatus) historyWindow {
	h.mu.Lock()
	defer h.mu.Unlock()
	first = min(max(first, h.taken-historyLength, 0), h.taken)
	out := historyWindow{Length: historyLength, Next: h.taken, UnixMillis: []int64{}, Routes: make([]columns, len(routes))}
	for n := first; n < h.taken; n++ {
		out.UnixMillis = append(out.UnixMillis, h.times[n%historyLength].UnixMilli())
	}
	for i, route := range routes {
		out.Routes[i] = h.trackOf(route).columns(first, h.taken-first)
	}
	return out
}

func (t *track) columns(first, count int) columns {
	out := columns{
		RecordsPerSecond: make([]float32, count),
		LagRecords:       make([]float32, count),
		LagSeconds:       make([]float32, count),
		LatencySeconds:   make([]float32, count),
	}
	digits := make([]byte, count)
	for i := range count {
		s := t.samples[(first+i)%historyLength]
		out.RecordsPerSecond[i] = float32(round(s.recordsPerSecond, 1))
		out.LagRecords[i] = s.lagRecords
		out.LagSeconds[i] = float32(round(s.lagSeconds, 2))
		out.LatencySeconds[i] = float32(round(s.latencySeconds, 4))
		digits[i] = '0' + s.state
	}
	out.States = string(digits)
	return out
}

// round drops digits that mean nothing and would fill most of the JSON.
func round(value float32, decimals int) float64 {
	scale := math.Pow10(decimals)
	return math.Round(float64(value)*scale) / scale
}
