// Package cost estimates a Pub/Sub bill from measured traffic. It does no I/O.
package cost

import (
	"fmt"
	"time"
)

const (
	gib, tib = 1 << 30, 1 << 40
	month    = 730 * time.Hour
	// messageOverhead is the timestamp, billed at 20 bytes, and a message ID of 16 digits.
	messageOverhead = 36
)

// Prices are in US dollars.
type Prices struct {
	// ThroughputPerTiB is charged for publishing, and again for each subscription.
	ThroughputPerTiB float64 `json:"throughput_per_tib"`
	// ExportPerTiB takes its place for a BigQuery or Cloud Storage subscription.
	ExportPerTiB       float64 `json:"export_per_tib"`
	StoragePerGiBMonth float64 `json:"storage_per_gib_month"`
	// FreeGiB is the throughput that costs nothing each month.
	FreeGiB float64 `json:"free_gib"`
}

// ListPrices returns the prices on an undated copy of Google's pricing page.
func ListPrices() Prices {
	return Prices{ThroughputPerTiB: 40, ExportPerTiB: 50, StoragePerGiBMonth: 0.27, FreeGiB: 10}
}

// Usage is one topic's traffic.
type Usage struct {
	PerSecond float64
	// MessageBytes is the mean of data, attributes and ordering key. RecordBytes is the part that was in Kafka.
	MessageBytes, RecordBytes float64
	// Streams is the number of ordering keys in use, and Unordered the share of messages without one.
	// A request carries one ordering key, or none, of one of the Partitions.
	Streams, Unordered, Partitions float64
	// Linger is the route's.
	Linger time.Duration
	// Backlog is the records that the bridge copies when it starts.
	Backlog                float64
	Subscriptions, Exports int
	Retention              time.Duration
}

// Bill is dollars a month, but for Backfill.
type Bill struct {
	Publish  float64 `json:"publish"`
	Delivery float64 `json:"delivery"`
	Exports  float64 `json:"exports"`
	Storage  float64 `json:"storage"`
	// Free is taken off the four above, to give Monthly.
	Free    float64 `json:"free_tier"`
	Monthly float64 `json:"monthly"`

	// Attributes and Minimum are the parts of the four that go on what the bridge adds, and on rounding requests up.
	Attributes float64 `json:"of_which_attributes"`
	Minimum    float64 `json:"of_which_request_minimum"`
	// Unbatched is Monthly if every message had a request of its own.
	Unbatched float64 `json:"monthly_unbatched"`
	// OneMoreExport is what an export subscription on every topic would add.
	OneMoreExport float64 `json:"one_more_export"`
	// Backfill is paid once, for copying, delivering and keeping what Kafka holds now.
	Backfill float64 `json:"backfill"`
}

// Estimate prices the topics together, so that they share the free tier.
func Estimate(prices Prices, topics ...Usage) Bill {
	var bill Bill
	var unbatched float64
	throughput, export := prices.ThroughputPerTiB/tib, prices.ExportPerTiB/tib
	for _, u := range topics {
		if u.MessageBytes == 0 {
			continue
		}
		size, count := u.MessageBytes+messageOverhead, u.PerSecond*month.Seconds()
		subscriptions := float64(u.Subscriptions)
		published, delivered := u.publishedBytes(size), billedBytes(size, u.PerSecond*roundTrip.Seconds())
		// A byte that passes through is kept for Retention.
		storage := prices.StoragePerGiBMonth / gib * u.Retention.Seconds() / month.Seconds()
		perByte := throughput*(1+subscriptions) + export*float64(u.Exports) + storage

		bill.Publish += count * published * throughput
		bill.Delivery += count * delivered * throughput * subscriptions
		bill.Exports += count * size * export * float64(u.Exports)
		bill.Storage += count * size * storage
		bill.Attributes += count * max(u.MessageBytes-u.RecordBytes, 0) * perByte
		bill.Minimum += count * (published - size + (delivered-size)*subscriptions) * throughput
		bill.OneMoreExport += count * size * export
		unbatched += count * billedBytes(size, 1) * throughput * (1 + subscriptions)
		bill.Backfill += u.Backlog * (size*perByte + (u.backfilledBytes(size)-size)*throughput)
	}
	allowance := prices.FreeGiB * gib * throughput
	bill.Free = min(allowance, bill.Publish+bill.Delivery)
	bill.Monthly = bill.Publish + bill.Delivery - bill.Free + bill.Exports + bill.Storage
	bill.Unbatched = max(unbatched-allowance, 0) + bill.Exports + bill.Storage
	return bill
}

// Assumptions says what Estimate takes for granted.
func (p Prices) Assumptions() []string {
	return []string{
		fmt.Sprintf("$%g a TiB published or delivered, $%g a TiB exported, $%g a GiB-month stored, %g GiB a month free.",
			p.ThroughputPerTiB, p.ExportPerTiB, p.StoragePerGiBMonth, p.FreeGiB),
		fmt.Sprintf("A message is billed uncompressed, with its attributes, ordering key, and %d bytes of ID and time.", messageOverhead),
		fmt.Sprintf("A request counts as at least 1 kB. A delivery holds what arrives in %v.", roundTrip),
		"Subscribers keep up and get each message once. Network transfer and discounts are left out.",
	}
}

// Pub/Sub Lite's prices in North America, in dollars a month. They reproduce the examples on Google's pricing page.
const (
	litePerUnit, litePerGiB = 4.5, 0.04
	// A regional topic takes this many times the units and the storage of a zonal one.
	liteRegionalUnits, liteRegionalStorage = 4, 2
)

// LiteUnits is the capacity that a Pub/Sub Lite topic needs for so many MiB a second.
func LiteUnits(publishMiB, subscribeMiB float64, regional bool) float64 {
	units := publishMiB + subscribeMiB/2
	if regional {
		units *= liteRegionalUnits
	}
	return units
}

// LiteThroughput is the dollars a month that capacity units cost, used or not.
func LiteThroughput(units float64) float64 { return units * litePerUnit }

// LiteStorage is the dollars a month that a topic's provisioned bytes cost.
func LiteStorage(bytes float64, regional bool) float64 {
	if regional {
		bytes *= liteRegionalStorage
	}
	return bytes / gib * litePerGiB
}

// LiteAssumption says what the prices of Lite take for granted.
func LiteAssumption() string {
	return fmt.Sprintf("Lite costs $%.2f a month for a unit (1 MiB/s in or 2 out) and $%.2f for a GiB, as in North America. "+
		"A regional topic takes %d times the units and %d times the storage.", litePerUnit, litePerGiB, liteRegionalUnits, liteRegionalStorage)
}
