package verify

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/retry"
)

// A weight is a pairing's part of the memory. Its buffers are sized by it, so a topic that is larger than it looked
// is read more slowly, and takes no more memory.
type weight int64

const (
	fullWeight weight = 32
	// leastWork is what a fetch or an analysis weighs at least, since a broker sends a whole batch whatever was asked.
	leastWork weight = 4
	// recordsPerWeight makes a topic of 131,072 records a large one.
	recordsPerWeight = 4096

	// largeAtOnce is how many pairings of full weight are read side by side.
	largeAtOnce = 16
	// workingAtOnce is how many of them may fetch from Kafka or analyse, since those two use the most memory.
	workingAtOnce = 4
	// capacity is the weight of all pairings under way.
	capacity = largeAtOnce * fullWeight

	// responseBytes bounds a fetch at full weight.
	responseBytes = 4 << 20
)

// of returns the part of a buffer that has this size at full weight.
func (w weight) of(size int64) int64 { return size * int64(w) / int64(fullWeight) }

func weightOf(records int64) weight {
	return min(weight(1+records/recordsPerWeight), fullWeight)
}

// work needs no context, because those who work stop when the run is interrupted.
func (v *verifier) work(w weight) (done func()) {
	w = max(w, leastWork)
	_ = v.working.Acquire(context.Background(), int64(w)) // it fails only with its context
	return func() { v.working.Release(int64(w)) }
}

// weigh gives each pairing a weight by its records in Kafka, or more if there is memory to spare.
func (v *verifier) weigh(ctx context.Context, pairings []*pairing) {
	least := fullWeight
	var extents map[string][]kafka.Extent
	if len(pairings) > largeAtOnce {
		// Half of the subscriptions that the project may still have are left to others.
		allowed := weight(max(v.workspace.Vacancies(ctx)/2, largeAtOnce))
		least = max(capacity/weight(len(pairings)), (capacity+allowed-1)/allowed)
		extents = v.measure(ctx)
	}
	for _, p := range pairings {
		p.weight = max(least, p.weightBy(extents))
	}
}

// measure asks about all chosen topics at once. A pairing fixes its end point later, when its turn has come.
func (v *verifier) measure(ctx context.Context) map[string][]kafka.Extent {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	counts := map[string]int{}
	for _, link := range v.links {
		if v.takes(link.Route) {
			counts[link.KafkaTopic] = int(link.Partitions)
		}
	}
	var times []time.Time
	if !v.Since.IsZero() {
		times = append(times, v.Since.Add(-windowMargin))
	}
	return kafka.Extents(ctx, v.env.Kafka, counts, times...)
}

// weightBy takes a topic of unknown size for a large one.
func (p *pairing) weightBy(extents map[string][]kafka.Extent) weight {
	var records int64
	for _, link := range p.links {
		partitions, measured := extents[link.KafkaTopic]
		if !measured || kafka.FirstErr(partitions) != nil {
			return fullWeight
		}
		for _, extent := range partitions {
			from := extent.Start
			if len(extent.Firsts) > 0 && !p.readsPubSubAsSource() {
				from = extent.Firsts[0].Offset
			}
			records += max(extent.HighWatermark-from, 0)
		}
	}
	return weightOf(records)
}

// compareSideBySide starts each pairing, in their order, once memory and the admin quota have room for it.
// It returns what it could not clean up.
func (v *verifier) compareSideBySide(ctx context.Context, pairings []*pairing) ([]Comparison, error) {
	v.weigh(ctx, pairings)
	// Asked here, it is asked once. After a failure, each pairing asks again and has that as its doubt.
	emulator, _ := v.workspace.OnEmulator(ctx)
	found, cleaning := make([][]Comparison, len(pairings)), make([]error, len(pairings))
	memory := semaphore.NewWeighted(int64(capacity))
	var comparing sync.WaitGroup
	for i, p := range pairings {
		pairings[i] = nil // so that its buffers go when it is done
		var done func()
		err := memory.Acquire(ctx, int64(p.weight))
		if err == nil {
			done, err = v.workspace.Admit(ctx)
		}
		if err != nil { // an interrupt, after which nothing else is started
			found[i] = p.failed(err)
			continue
		}
		comparing.Go(func() {
			defer memory.Release(int64(p.weight))
			defer done()
			if emulator {
				found[i], cleaning[i] = p.compareTwice(ctx)
			} else {
				found[i], cleaning[i] = p.compare(ctx)
			}
		})
	}
	comparing.Wait()
	return slices.Concat(found...), errors.Join(cleaning...)
}
