package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/topicferry/topicferry/internal/ui/units"
)

const mebibyte = 1 << 20

// sample is what one run measured.
type sample struct {
	Records int `json:"records"`
	// Surplus counts deliveries beyond the backlog.
	Surplus int `json:"surplus"`
	// StartupSeconds runs from the launch to the first record, and Seconds from there to the last.
	StartupSeconds float64 `json:"startup_seconds"`
	Seconds        float64 `json:"seconds"`
	// CPUSeconds covers the bridge's whole life.
	CPUSeconds       float64 `json:"cpu_seconds"`
	ServerCPUSeconds float64 `json:"server_cpu_seconds"`
	PeakRSS          int64   `json:"peak_rss_bytes"`
	PublishCalls     int     `json:"publish_calls"`
	BilledBytes      int64   `json:"billed_bytes,omitempty"`
	Streams          int     `json:"streams"`

	steady steadySample
}

func (s sample) rate() float64         { return float64(s.Records) / s.Seconds }
func (s sample) perCPUSecond() float64 { return float64(s.Records) / s.CPUSeconds }
func (s sample) peakMiB() float64      { return float64(s.PeakRSS) / mebibyte }

// The cores in use are averages over the run, start-up included.
func (s sample) cores() float64       { return s.CPUSeconds / (s.StartupSeconds + s.Seconds) }
func (s sample) serverCores() float64 { return s.ServerCPUSeconds / (s.StartupSeconds + s.Seconds) }

func (s sample) String() string {
	text := fmt.Sprintf("%s records in %.2f s after %.2f s of start-up: %s/s, %s/CPU-s, %.0f MiB; servers %.2f cores",
		grouped(float64(s.Records)), s.Seconds, s.StartupSeconds, grouped(s.rate()), grouped(s.perCPUSecond()), s.peakMiB(), s.serverCores())
	if s.Surplus > 0 {
		text += fmt.Sprintf("; %d too many", s.Surplus)
	}
	return text
}

// summary has the median of each figure over a bridge's runs.
type summary struct {
	Rate         float64 `json:"records_per_second"`
	PerCPUSecond float64 `json:"records_per_cpu_second"`
	PeakMiB      float64 `json:"peak_rss_mib"`
	Cores        float64 `json:"cores"`
	ServerCores  float64 `json:"server_cores"`
	// Surplus is the sum, since a median would hide one bad run.
	Surplus int      `json:"surplus"`
	Runs    []sample `json:"runs"`
}

func summarize(runs []sample) summary {
	medianOf := func(figure func(sample) float64) float64 {
		values := make([]float64, len(runs))
		for i, run := range runs {
			values[i] = figure(run)
		}
		return median(values)
	}
	s := summary{
		Rate: medianOf(sample.rate), PerCPUSecond: medianOf(sample.perCPUSecond), PeakMiB: medianOf(sample.peakMiB),
		Cores: medianOf(sample.cores), ServerCores: medianOf(sample.serverCores), Runs: runs,
	}
	for _, run := range runs {
		s.Surplus += run.Surplus
	}
	return s
}

// withHighestPeak is the run with the highest peak, since a limit on memory has to hold in every run.
func withHighestPeak(runs []sample) sample {
	return slices.MaxFunc(runs, func(a, b sample) int { return cmp.Compare(a.PeakRSS, b.PeakRSS) })
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// percentile is the smallest value that at least percent of the values do not exceed.
func percentile(values []float64, percent int) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[max(0, (len(sorted)*percent+99)/100-1)]
}

// grouped writes a whole number with commas.
func grouped(value float64) string {
	return units.Number(int64(math.RoundToEven(value)))
}
