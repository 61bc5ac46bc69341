package assess

import (
	"fmt"

	"github.com/topicferry/topicferry/internal/assess/cost"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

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
	byLanes.Streams = float64(t.Partitions * lanes)
	prices.FreeGiB = 0
	with, without := cost.Estimate(prices, byLanes), cost.Estimate(prices, byKey)
	return &LanesOffer{Lanes: lanes, MonthlySaving: max(without.Monthly-with.Monthly, 0), BackfillSaving: max(without.Backfill-with.Backfill, 0)}
}
