package cost

import (
	"fmt"
	"math"
	"time"
)

const (
	minRequestBytes = 1000
	// roundTrip is how long records queue behind a request, and so how many share the next one.
	roundTrip = 20 * time.Millisecond
	// readAtOnce is how many records of a backlog the bridge has to make its requests of.
	readAtOnce = 1000
)

// orderedWait is the time between an ordering key's requests. It has one out at a time, and lingers half as long.
func orderedWait(linger time.Duration) time.Duration { return max(roundTrip, linger/2) }

// publishedBytes is what publishing a message of steady traffic is billed as.
func (u Usage) publishedBytes(size float64) float64 {
	ordered := 1 - u.Unordered
	perKey, perPartition := u.PerSecond*ordered/max(u.Streams, 1), u.PerSecond*u.Unordered/max(u.Partitions, 1)
	return ordered*billedAtRandom(size, perKey*orderedWait(u.Linger).Seconds()) + u.Unordered*billedAtRandom(size, perPartition*u.Linger.Seconds())
}

// backfilledBytes is the same for a backlog. That fills its requests, unless it is spread over more keys than are read at once.
func (u Usage) backfilledBytes(size float64) float64 {
	ordered := 1 - u.Unordered
	return ordered*billedBytes(size, readAtOnce*ordered/max(u.Streams, 1)) + u.Unordered*size
}

// billedBytes is one message's share of a request that holds batch of them.
func billedBytes(size, batch float64) float64 {
	return max(size, minRequestBytes/max(batch, 1))
}

// billedAtRandom is that share if messages come at random (Poisson), and a mean of arrivals come between two requests.
// If none has come, the next goes alone. Small requests are rounded up and large ones are not, so the mean batch would give too little.
func billedAtRandom(size, arrivals float64) float64 {
	none := math.Exp(-arrivals)
	padding := none * max(minRequestBytes-size, 0)
	for batch, chance := 1.0, none; batch*size < minRequestBytes; batch++ {
		chance *= arrivals / batch
		padding += chance * (minRequestBytes - batch*size)
	}
	return size + padding/(arrivals+none)
}

// BatchingAssumption says how Estimate takes the bridge to fill its requests.
func BatchingAssumption(linger time.Duration) string {
	return fmt.Sprintf("Records come at random. The bridge publishes together what one ordering key gets in %v, "+
		"or one partition without a key in %v (linger).", orderedWait(linger), linger)
}
