package sample

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

// candidates are in the order in which a tie is settled.
var candidates = []mapping.Partitioner{mapping.Murmur2, mapping.CRC32, mapping.FNV1a, mapping.JavaHash, mapping.LiteSHA256}

const (
	// Evidence is in bits: luck gives that many once in 2^bits tries.
	highEvidence, mediumEvidence = 20, 10
	// maxEarlierCounts is how many times partitions may have been added.
	maxEarlierCounts = 3
	// maxKeys are judged. Fewer are enough for the search, which hashes each for every earlier count.
	maxKeys, maxSearchKeys = 400, 100
	// One key in keysPerStray may have been placed by hand, such as with a console producer.
	keysPerStray = 50
	maxExamples  = 3
)

// Outcome is how the search for a topic's partitioner ended.
type Outcome string

// The outcomes.
const (
	Fits         Outcome = "fits"
	SeveralFit   Outcome = "several-fit"
	Mixed        Outcome = "mixed"
	NoneFits     Outcome = "none-fits"
	NoKeys       Outcome = "no-keys"
	OnePartition Outcome = "one-partition"
)

// Confidence says how unlikely it is that a partitioner fits by luck.
type Confidence string

// The confidences.
const (
	High   Confidence = "high"
	Medium Confidence = "medium"
	Low    Confidence = "low"
)

// Placement is what a sample says about the producers' partitioner.
type Placement struct {
	Outcome Outcome `json:"outcome"`
	// Partitioners has the one that Fits, all that do, or the two that are Mixed, that of the newest records first.
	Partitioners []mapping.Partitioner `json:"partitioners,omitempty"`
	Confidence   Confidence            `json:"confidence,omitempty"`
	// Keys counts distinct pairs of key and partition, and Explained those that the outcome accounts for.
	Keys      int `json:"keys"`
	Explained int `json:"explained"`
	// EarlierPartitions are the counts that the topic had when some of the keys were placed.
	EarlierPartitions []int `json:"earlier_partitions,omitempty"`
	// Examples are records that the best partitioner would place elsewhere today.
	Examples []Position `json:"examples,omitempty"`
}

// A hypothesis is a partitioner, and the partition counts under which it was used.
type hypothesis struct {
	partitioner mapping.Partitioner
	counts      []int // today's first
	strays      []placedKey
	evidence    float64
}

// Placement infers the partitioner of the topic's producers.
func (s *Sample) Placement() Placement { return inferPlacement(s.keys, len(s.Partitions)) }

func inferPlacement(sampled []placedKey, partitions int) Placement {
	keys := distinctKeys(sampled)
	result := Placement{Keys: len(keys)}
	switch {
	case partitions == 1:
		return Placement{Outcome: OnePartition}
	case len(keys) == 0:
		return Placement{Outcome: NoKeys}
	}
	today := lists.Map(candidates, func(partitioner mapping.Partitioner) hypothesis {
		return hypothesis{partitioner: partitioner, strays: keys}.with(partitions, keys)
	})
	fitting := lists.Filter(today, func(h hypothesis) bool { return h.explains(keys) })
	if len(fitting) == 0 {
		fitting = withEarlierCounts(today, keys)
	}
	if len(fitting) == 0 {
		return unexplained(today, keys)
	}
	best := fitting[0]
	result.Outcome, result.Confidence = Fits, confidenceOf(best.evidence)
	if len(fitting) > 1 {
		result.Outcome, result.Confidence = SeveralFit, Low
	}
	result.Partitioners = lists.Map(fitting, func(h hypothesis) mapping.Partitioner { return h.partitioner })
	result.Explained = len(keys) - len(best.strays)
	result.EarlierPartitions = slices.Sorted(slices.Values(best.counts[1:]))
	result.Examples = examples(misplaced(keys, best.partitioner, partitions))
	return result
}

// distinctKeys keeps the newest sighting of each key in each partition.
func distinctKeys(sampled []placedKey) []placedKey {
	type sighting struct {
		key       string
		partition int32
	}
	seen := map[sighting]bool{}
	var keys []placedKey
	for _, key := range slices.Backward(sampled) {
		if at := (sighting{string(key.key), key.Partition}); !seen[at] {
			seen[at], keys = true, append(keys, key)
		}
	}
	slices.Reverse(keys)
	return thin(keys, maxKeys)
}

// thin keeps at most so many keys, evenly spread.
func thin(keys []placedKey, most int) []placedKey {
	thinned := make([]placedKey, min(len(keys), most))
	for i := range thinned {
		thinned[i] = keys[i*len(keys)/len(thinned)]
	}
	return thinned
}

func misplaced(keys []placedKey, partitioner mapping.Partitioner, partitions int) []placedKey {
	return lists.Filter(keys, func(key placedKey) bool {
		return int(key.Partition) >= partitions || place(key, partitioner, partitions) != key.Partition
	})
}

func place(key placedKey, partitioner mapping.Partitioner, partitions int) int32 {
	partition, _ := mapping.Placement{Partitioner: partitioner}.Partition(&mapping.Decoded{Record: kgo.Record{Key: key.key}}, partitions)
	return partition
}

// with adds a partition count. Each one makes a lucky fit likelier, and was itself picked from many.
func (h hypothesis) with(count int, keys []placedKey) hypothesis {
	next := hypothesis{partitioner: h.partitioner, counts: append(slices.Clone(h.counts), count), strays: misplaced(h.strays, h.partitioner, count)}
	evidenceOf := func(keys []placedKey) (bits float64) {
		for _, key := range keys {
			luck := 0.0
			for _, count := range next.counts {
				if int(key.Partition) < count {
					luck += 1 / float64(count)
				}
			}
			bits -= math.Log2(min(luck, 1))
		}
		return bits
	}
	next.evidence = evidenceOf(keys) - evidenceOf(next.strays) -
		float64(len(next.counts)-1)*math.Log2(float64(next.counts[0])) - float64(len(next.strays))*math.Log2(float64(len(keys)))
	return next
}

func (h hypothesis) explains(keys []placedKey) bool { return len(h.strays) <= len(keys)/keysPerStray }

// withEarlierCounts returns the hypotheses that fit once the topic is taken to have grown.
func withEarlierCounts(today []hypothesis, keys []placedKey) (fitting []hypothesis) {
	for _, h := range today {
		for range maxEarlierCounts {
			search := thin(h.strays, maxSearchKeys)
			best, fewest := 1, len(search)
			for count := 2; count < h.counts[0]; count++ {
				if strays := len(misplaced(search, h.partitioner, count)); strays < fewest {
					best, fewest = count, strays
				}
			}
			// Under a count of 1, any key in partition 0 fits, so that is the last resort.
			if !h.with(best, keys).explains(keys) && h.with(1, keys).explains(keys) {
				best = 1
			}
			h = h.with(best, keys)
			if h.explains(keys) || best == 1 {
				break
			}
		}
		if h.explains(keys) && h.evidence >= mediumEvidence {
			fitting = append(fitting, h)
		}
	}
	return fitting
}

// unexplained tries pairs of partitioners, as when two teams' producers write to one topic.
func unexplained(today []hypothesis, keys []placedKey) Placement {
	partitions := today[0].counts[0]
	slices.SortStableFunc(today, func(a, b hypothesis) int { return cmp.Compare(len(a.strays), len(b.strays)) })
	best := today[0]
	result := Placement{Outcome: NoneFits, Keys: len(keys), Explained: len(keys) - len(best.strays), Examples: examples(best.strays)}
	for _, other := range today[1:] {
		rest := hypothesis{strays: misplaced(best.strays, other.partitioner, partitions)}
		// Two partitioners that disagree on a key have two chances. On two partitions, some always disagree.
		rest.evidence = -float64(len(rest.strays)+1) * math.Log2(float64(len(keys)*partitions))
		for _, key := range keys {
			chances := 2.0
			if place(key, best.partitioner, partitions) == place(key, other.partitioner, partitions) {
				chances = 1
			}
			rest.evidence += math.Log2(float64(partitions) / chances)
		}
		if !rest.explains(keys) || rest.evidence < mediumEvidence {
			continue
		}
		newest := lists.Filter(keys, func(key placedKey) bool { return key.window == End })
		if len(misplaced(newest, other.partitioner, partitions)) < len(misplaced(newest, best.partitioner, partitions)) {
			best, other = other, best
		}
		result.Outcome, result.Confidence = Mixed, confidenceOf(rest.evidence)
		result.Partitioners = []mapping.Partitioner{best.partitioner, other.partitioner}
		result.Explained, result.Examples = len(keys)-len(rest.strays), examples(best.strays)
		break
	}
	return result
}

func confidenceOf(evidence float64) Confidence {
	switch {
	case evidence >= highEvidence:
		return High
	case evidence >= mediumEvidence:
		return Medium
	default:
		return Low
	}
}

func examples(keys []placedKey) []Position {
	return lists.Map(keys[:min(len(keys), maxExamples)], func(key placedKey) Position { return key.Position })
}

// Misplaced returns sampled records that a partitioner would put in another partition.
func (s *Sample) Misplaced(partitioner mapping.Partitioner) []Position {
	return examples(misplaced(s.keys, partitioner, len(s.Partitions)))
}

// String says what was found, and on what grounds.
func (p Placement) String() string {
	names := lists.Map(p.Partitioners, func(partitioner mapping.Partitioner) string { return string(partitioner) })
	share := fmt.Sprintf("%d of %s", p.Explained, units.Count(p.Keys, "sampled key"))
	switch p.Outcome {
	case Fits:
		return fmt.Sprintf("%s places %s (%s confidence)", names[0], share, p.Confidence)
	case SeveralFit:
		return fmt.Sprintf("several partitioners place %s: %s", share, strings.Join(names, ", "))
	case Mixed:
		return fmt.Sprintf("%s and %s place %s between them, and neither alone does", names[0], names[1], share)
	case NoneFits:
		return "no known partitioner fits; the best places " + share
	case OnePartition:
		return "with one partition, any partitioner fits"
	default:
		return "no sampled key shows the partitioner"
	}
}
