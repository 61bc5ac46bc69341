package verify

import (
	"cmp"
	"slices"
)

// A place is an Example in a fixed size.
type place struct {
	// offset is -1 for a record that is not in Kafka, and published, in microseconds, 0 for one that is not in Pub/Sub.
	offset, published int64
	message           uint64
	partition         int32
	log               int32
}

func comparePlaces(a, b place) int {
	return cmp.Or(cmp.Compare(a.log, b.log), cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset),
		cmp.Compare(a.published, b.published), cmp.Compare(a.message, b.message))
}

// A tally counts findings, and keeps the earliest places of each.
type tally struct {
	Counts
	places [findings][]place
}

func (t *tally) add(f finding, count int64, at place) {
	if count > 0 {
		*t.of(f) += count
		t.keep(f, at)
	}
}

func (t *tally) keep(f finding, at place) {
	kept := t.places[f]
	if len(kept) < mostExamples || comparePlaces(at, kept[len(kept)-1]) < 0 {
		i, _ := slices.BinarySearchFunc(kept, at, comparePlaces)
		t.places[f] = slices.Insert(kept, i, at)[:min(len(kept)+1, mostExamples)]
	}
}

// absorb moves the count and the examples of the finding from in another tally to the finding to in this one.
func (t *tally) absorb(other *tally, from, to finding) {
	count, places := *other.of(from), other.places[from]
	*other.of(from), other.places[from] = 0, nil
	*t.of(to) += count
	for _, at := range places {
		t.keep(to, at)
	}
}
