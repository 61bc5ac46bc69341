package route

import (
	"time"

	"github.com/topicferry/topicferry/bridge/health"
)

// latencyBounds are the upper ends of the latency buckets, in seconds.
var latencyBounds = [...]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// Counts are what a route has done since the bridge started. health.RouteStatus says what each means.
type Counts struct {
	DeadLettered, Echoes, Dropped health.Count
	PromptEchoes                  int64

	delivered            health.Count
	retries, ackFailures int64
	latency              [len(latencyBounds) + 1]uint64
	latencySum           float64
}

// Deliver counts a record that its destination has confirmed.
func (c *Counts) Deliver(bytes int, latency time.Duration) {
	c.delivered.Add(bytes)
	seconds, bucket := float64(latency)/float64(time.Second), 0
	for bucket < len(latencyBounds) && seconds > latencyBounds[bucket] {
		bucket++
	}
	c.latency[bucket]++
	c.latencySum += seconds
}

func (c *Counts) histogram() health.Histogram {
	h := health.Histogram{SumSeconds: c.latencySum, Buckets: make([]health.Bucket, 0, len(latencyBounds))}
	for i, count := range c.latency {
		h.Count += count
		if i < len(latencyBounds) {
			h.Buckets = append(h.Buckets, health.Bucket{UpToSeconds: latencyBounds[i], Count: h.Count})
		}
	}
	return h
}

// Progress adds up how far behind a route's workers are.
type Progress struct {
	Partitions, Streams int
	// Bytes is the memory that unsettled records take. Lag counts the unsettled records, read or not.
	Bytes, Lag int64
	// These are zero while nothing is unsettled.
	oldestTimestamp, oldestRead time.Time
}

// SawUnread notes the timestamp of a record that has yet to be read.
func (p *Progress) SawUnread(timestamp time.Time) {
	if p.oldestTimestamp.IsZero() || timestamp.Before(p.oldestTimestamp) {
		p.oldestTimestamp = timestamp
	}
}

// SawUnsettled notes the timestamp of an unsettled record, and when the bridge first read it.
func (p *Progress) SawUnsettled(timestamp, read time.Time) {
	p.SawUnread(timestamp)
	if p.oldestRead.IsZero() || read.Before(p.oldestRead) {
		p.oldestRead = read
	}
}
