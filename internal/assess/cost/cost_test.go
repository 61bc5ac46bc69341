package cost

import (
	"math"
	"testing"
)

// perMonth is the rate at which messages of a billed size come to so many bytes a month.
func perMonth(bytes, size float64) float64 { return bytes / size / month.Seconds() }

func TestEstimate(t *testing.T) {
	noFreeTier := ListPrices()
	noFreeTier.FreeGiB = 0
	large := Usage{PerSecond: perMonth(tib, 2000), MessageBytes: 2000 - messageOverhead, RecordBytes: 1800 - messageOverhead, Streams: 1}
	small := Usage{PerSecond: perMonth(tib, 100), MessageBytes: 100 - messageOverhead, RecordBytes: 100 - messageOverhead, Streams: 1}
	with := func(u Usage, change func(*Usage)) Usage { change(&u); return u }

	for _, c := range []struct {
		name   string
		prices Prices
		usage  Usage
		want   Bill
	}{
		{"each subscription and export pays again", noFreeTier, with(large, func(u *Usage) { u.Subscriptions, u.Exports = 2, 1 }),
			Bill{Publish: 40, Delivery: 80, Exports: 50, Monthly: 170, Unbatched: 170, Attributes: 17, OneMoreExport: 50}},
		{"retention", noFreeTier, with(large, func(u *Usage) { u.Retention = month / 2 }),
			Bill{Publish: 40, Storage: 138.24, Monthly: 178.24, Unbatched: 178.24, Attributes: 17.824, OneMoreExport: 50}},
		{"small messages share requests", noFreeTier, small,
			Bill{Publish: 40, Monthly: 40, Unbatched: 400, OneMoreExport: 50}},
		{"but not across ordering keys", noFreeTier, with(small, func(u *Usage) { u.Streams, u.Subscriptions = 1e6, 1 }),
			Bill{Publish: 400, Delivery: 40, Monthly: 440, Minimum: 360, Unbatched: 800, OneMoreExport: 50}},
		{"other prices", Prices{ThroughputPerTiB: 10, FreeGiB: 512}, large,
			Bill{Publish: 10, Free: 5, Monthly: 5, Unbatched: 5, Attributes: 1}},
		{"the free tier pays nothing out", Prices{ThroughputPerTiB: 10, FreeGiB: 5000}, large,
			Bill{Publish: 10, Free: 10, Attributes: 1}},
		{"backfill", noFreeTier, with(large, func(u *Usage) { u.PerSecond, u.Backlog, u.Subscriptions = 0, tib/2000.0, 1 }),
			Bill{Backfill: 80}},
		{"nothing sampled", noFreeTier, Usage{PerSecond: 100, Backlog: 100}, Bill{}},
	} {
		got := Estimate(c.prices, c.usage)
		for _, amount := range []*float64{
			&got.Publish, &got.Delivery, &got.Exports, &got.Storage, &got.Free, &got.Monthly,
			&got.Attributes, &got.Minimum, &got.Unbatched, &got.OneMoreExport, &got.Backfill,
		} {
			*amount = math.Round(*amount*1000) / 1000
		}
		if got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", c.name, got, c.want)
		}
	}
}
