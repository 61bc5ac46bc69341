package cost

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// The figures are those of go run ./bench --jobs steady. Its records are evenly spaced, which fills
// requests better than chance does, so the estimate may be somewhat higher but hardly lower.
func TestPublishingIsPricedAsTheBenchmarkIsBilled(t *testing.T) {
	const linger = 10 * time.Millisecond
	for job, c := range map[string]struct {
		usage        Usage
		size, billed float64
	}{
		"steady-none":       {Usage{Unordered: 1, Partitions: 8, Linger: linger}, 429, 450},
		"steady-no-linger":  {Usage{Unordered: 1, Partitions: 8}, 429, 1000},
		"steady-lanes":      {Usage{Streams: 128, Linger: linger}, 452, 960},
		"steady-lanes-busy": {Usage{Streams: 16, Linger: linger}, 452, 515},
		"steady-key":        {Usage{Streams: 1000, Linger: linger}, 443, 1000},
	} {
		c.usage.PerSecond = 2000
		if got := c.usage.publishedBytes(c.size); got < 0.99*c.billed || got > 1.15*c.billed {
			t.Errorf("%s: estimated %.0f bytes a record, and measured %.0f", job, got, c.billed)
		}
	}
}

func TestBilledAtRandomAgreesWithASimulation(t *testing.T) {
	const messages = 100_000
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []float64{60, 430, 1500} {
		for _, arrivals := range []float64{0.1, 1, 3, 20} {
			// Time is counted in waits between requests.
			var now, sendAt, batch, billed float64
			for range messages {
				now += random.ExpFloat64() / arrivals
				if now > sendAt {
					billed += max(batch*size, minRequestBytes)
					sendAt, batch = max(sendAt+1, now), 0
				}
				batch++
			}
			if got, want := billedAtRandom(size, arrivals), billed/messages; math.Abs(got/want-1) > 0.02 {
				t.Errorf("%g arrivals of %g bytes: got %.1f, and simulated %.1f", arrivals, size, got, want)
			}
		}
	}
}
