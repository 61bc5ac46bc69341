package cost

import "fmt"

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
