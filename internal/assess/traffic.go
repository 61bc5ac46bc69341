package assess

import (
	"fmt"
	"time"

	"github.com/topicferry/topicferry/internal/assess/cost"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

const (
	// keyLimit is the bytes a second that Pub/Sub takes for one ordering key, and keyBudget what we plan to use of them.
	keyLimit  = 1_000_000
	keyBudget = keyLimit / 2
	// shortestPeak keeps a burst that the bridge would soon work off from counting as a rate.
	shortestPeak = 10 * time.Second
	// A key seen fewer times than this says nothing about its share.
	minSightings = 3
)

// traffic is what a sample says about a topic's flow. Peaks are bytes a second, as Pub/Sub counts them.
type traffic struct {
	records, keyed, distinctKeys int
	// allKeys also counts those that the sample has missed.
	allKeys float64
	// The means are over the records that can be published.
	meanRecord, meanMessage, meanOrderingKey float64
	perSecond, retained                      float64
	partitionPeak, unkeyedPeak               float64
	hottest                                  hotKey
}

type hotKey struct {
	peak, share float64
	examples    []sample.Position
}

func measureTraffic(s *sample.Sample) traffic {
	t := traffic{records: len(s.Records)}
	byPartition := map[int32][]sample.Record{}
	keys, published := map[uint64]int{}, 0.0
	for _, r := range s.Records {
		byPartition[r.Partition] = append(byPartition[r.Partition], r)
		if r.Keyed {
			t.keyed++
			keys[r.KeyHash]++
		}
		if r.MessageBytes > 0 {
			published++
			t.meanRecord += (float64(r.Bytes) - t.meanRecord) / published
			t.meanMessage += (float64(r.MessageBytes) - t.meanMessage) / published
			t.meanOrderingKey += (float64(r.OrderingKeyBytes) - t.meanOrderingKey) / published
		}
	}
	t.distinctKeys, t.allKeys = len(keys), estimateKeys(keys)

	// Offsets also count markers and aborted records. Those that compaction has removed were records in their time.
	retainedPerOffset, writtenPerOffset := 1.0, 1.0
	if s.Offsets > 0 {
		retainedPerOffset = float64(t.records) / float64(s.Offsets)
	}
	if !s.Settings.Compacts() {
		writtenPerOffset = retainedPerOffset
	}
	for _, p := range s.Partitions {
		t.perSecond += p.PerSecond * writtenPerOffset
		t.retained += float64(p.StableEnd-p.Start) * retainedPerOffset
		if records := byPartition[p.Number]; len(records) > 0 {
			t.addPartition(records, max(p.PerSecond, peakOffsets(records))*writtenPerOffset)
		}
	}
	return t
}

// peakOffsets is the fastest that offsets grew between the edges of the sample's windows.
func peakOffsets(records []sample.Record) (peak float64) {
	var edges []sample.Record
	for i, r := range records {
		if i == 0 || i == len(records)-1 || r.Window != records[i-1].Window || r.Window != records[i+1].Window {
			edges = append(edges, r)
		}
	}
	for i, from := range edges {
		for _, to := range edges[i+1:] {
			if span := to.Time.Sub(from.Time); span >= 0 {
				peak = max(peak, float64(to.Offset-from.Offset)/max(span, shortestPeak).Seconds())
			}
		}
	}
	return peak
}

func (t *traffic) addPartition(records []sample.Record, perSecond float64) {
	type tally struct {
		bytes float64
		seen  []sample.Position
	}
	byKey := map[uint64]*tally{}
	var all, unkeyed float64
	top := new(tally)
	for _, r := range records {
		size := float64(r.MessageBytes)
		all += size
		if !r.Keyed {
			unkeyed += size
			continue
		}
		if byKey[r.KeyHash] == nil {
			byKey[r.KeyHash] = new(tally)
		}
		key := byKey[r.KeyHash]
		key.bytes, key.seen = key.bytes+size, append(key.seen, r.Position)
		if key.bytes > top.bytes && len(key.seen) >= minSightings {
			top = key
		}
	}
	rate := func(bytes float64) float64 { return perSecond * bytes / float64(len(records)) }
	t.partitionPeak, t.unkeyedPeak = max(t.partitionPeak, rate(all)), max(t.unkeyedPeak, rate(unkeyed))
	if rate(top.bytes) > t.hottest.peak {
		t.hottest = hotKey{peak: rate(top.bytes), share: top.bytes / all, examples: top.seen[:maxExamples]}
	}
}

// estimateKeys is the Chao1 estimate of how many keys a topic has. The more that were seen only once, the more went unseen.
func estimateKeys(sightings map[uint64]int) float64 {
	keysSeen := map[int]float64{} // by how often
	for _, count := range sightings {
		keysSeen[count]++
	}
	once, twice := keysSeen[1], keysSeen[2]
	return float64(len(sightings)) + once*(once-1)/(2*(twice+1))
}

const (
	// DefaultLanes is what a route has unless it says otherwise.
	DefaultLanes = 16
	maxLanes     = 1024
	// With fewer records to a key than this, requests are mostly overhead.
	worthwhileBatch = 8
)

// Ordering is the ordering mode that a topic is given, and why.
type Ordering struct {
	Mode   mapping.Ordering `json:"mode"`
	Reason string           `json:"reason"`
	// LanesOffer is set if keys seldom repeat.
	LanesOffer *LanesOffer `json:"lanes_offer,omitempty"`
}

// A LanesOffer is what ordering: lanes would save, in dollars before the free tier. It is never chosen,
// since a producer that moves and publishes under its key would overtake the bridge's copies.
type LanesOffer struct {
	// Lanes is enough that none nears Pub/Sub's limit.
	Lanes          int     `json:"lanes"`
	MonthlySaving  float64 `json:"monthly_saving"`
	BackfillSaving float64 `json:"backfill_saving"`
}

// ordering never gives none. A sample can miss a topic's keys, and key treats records without one as none does.
func (t traffic) ordering(s *sample.Sample) Ordering {
	o := Ordering{Mode: mapping.OrderByKey}
	switch {
	case t.records == 0:
		o.Reason = "the default, as no record was sampled"
	case t.keyed > 0:
		o.Reason = fmt.Sprintf("%s in %s", units.Count(t.distinctKeys, "key"), units.Count(t.records, "sampled record"))
	case len(s.Partitions) > 1:
		o.Reason = "no sampled record has a key; any that has one keeps its order"
	case t.partitionPeak > keyLimit:
		o.Reason = "no sampled record has a key, and the partition is too busy to keep its whole order"
	default:
		o.Mode, o.Reason = mapping.OrderByPartition, "no keys and one partition, whose whole order is kept"
	}
	return o
}

// suitsLanes reports whether keys seldom repeat, and neither the busiest nor the null keys would fill a lane.
func (t traffic) suitsLanes(s *sample.Sample) bool {
	return t.distinctKeys > DefaultLanes*s.Sampled && t.keyed < worthwhileBatch*t.distinctKeys && max(t.unkeyedPeak, t.hottest.peak) <= keyBudget
}

// offerLanes prices lanes against the topic's usage under ordering: key.
func (t *Topic) offerLanes(flow traffic, byKey cost.Usage, prices cost.Prices) *LanesOffer {
	lanes := DefaultLanes
	for flow.partitionPeak > float64(lanes)*keyBudget && lanes < maxLanes {
		lanes *= 2
	}
	byLanes := byKey
	byLanes.MessageBytes = flow.meanMessage + float64(len(fmt.Sprintf("%s/%d/%d", t.Name, t.Partitions/2, lanes/2)))
	byLanes.Streams, byLanes.Unordered = float64(t.Partitions*lanes), 0
	prices.FreeGiB = 0
	with, without := cost.Estimate(prices, byLanes), cost.Estimate(prices, byKey)
	return &LanesOffer{Lanes: lanes, MonthlySaving: max(without.Monthly-with.Monthly, 0), BackfillSaving: max(without.Backfill-with.Backfill, 0)}
}
