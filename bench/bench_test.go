package main

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/bench/internal/workload"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestMedianAndPercentile(t *testing.T) {
	var descending []float64
	for value := 200.0; value > 0; value-- {
		descending = append(descending, value)
	}
	for name, test := range map[string]struct{ got, want float64 }{
		"median of three": {median([]float64{9, 1, 4}), 4},
		"median of four":  {median([]float64{9, 1, 4, 2}), 3},
		"p50":             {percentile(descending, 50), 100},
		"p99":             {percentile(descending, 99), 198},
		"p99 of two":      {percentile([]float64{7, 3}, 99), 7},
	} {
		if test.got != test.want {
			t.Errorf("%s is %v, want %v", name, test.got, test.want)
		}
	}
}

func TestGrouped(t *testing.T) {
	for value, want := range map[float64]string{0: "0", 999: "999", 999.6: "1,000", 1234567: "1,234,567", -123456: "-123,456"} {
		if got := grouped(value); got != want {
			t.Errorf("grouped(%v) = %q, want %q", value, got, want)
		}
	}
}

func exampleComparison() comparison {
	job := tableJob{name: "example", title: "a & b", rateTarget: 2, cpuTarget: 3}
	ours := []sample{
		{Records: 1000, Seconds: 1, CPUSeconds: 2, PeakRSS: 100 * mebibyte},
		{Records: 1000, Seconds: 2, CPUSeconds: 5, PeakRSS: 300 * mebibyte, Surplus: 7},
		{Records: 1000, Seconds: 10, CPUSeconds: 4, PeakRSS: 110 * mebibyte},
	}
	return newComparison(job, ours, []sample{{Records: 1000, Seconds: 4, CPUSeconds: 10, PeakRSS: mebibyte}})
}

func TestComparisonJudgesMediansAndTheWorstMemory(t *testing.T) {
	c := exampleComparison()
	if got := c.Topicferry; got.Rate != 500 || got.PerCPUSecond != 250 || got.PeakMiB != 110 || got.Surplus != 7 {
		t.Errorf("summary = %+v", got)
	}
	for i, want := range []struct {
		value  float64
		missed bool
	}{{2, false}, {2.5, true}, {300, true}} {
		if got := c.Figures[i]; got.Value != want.value || got.missed() != want.missed {
			t.Errorf("%s = %v, missed %v; want %+v", got.Name, got.Value, got.missed(), want)
		}
	}
	all := results{Table: []comparison{c}}
	var text strings.Builder
	all.writeText(&text)
	if all.missed() != 3 || strings.Count(text.String(), "MISSED") != 3 {
		t.Errorf("want three misses, counted %d in:\n%s", all.missed(), &text)
	}
}

func TestChartScalesItsBars(t *testing.T) {
	var chart struct {
		Bars []struct {
			Width int `xml:"width,attr"`
		} `xml:"rect"`
	}
	rig.Must(t, xml.Unmarshal([]byte(drawChart(results{Table: []comparison{exampleComparison()}})), &chart))
	if ours, theirs := chart.Bars[0].Width, chart.Bars[1].Width; ours != longestBar || theirs != longestBar*2/5 {
		t.Errorf("2.5 times the records per CPU-second is drawn as %d against %d", ours, theirs)
	}
}

func TestCountSurplus(t *testing.T) {
	for name, test := range map[string]struct {
		published         workload.Count
		toKafka, produced int
		surplus           int
		fails             bool
	}{
		"exact":                     {published: workload.Count{Expected: 5, Distinct: 5}, toKafka: 3, produced: 3},
		"too many on both sides":    {published: workload.Count{Expected: 5, Distinct: 5, Repeated: 2}, toKafka: 3, produced: 4, surplus: 3},
		"a duplicate beside a loss": {published: workload.Count{Expected: 5, Distinct: 4, Repeated: 1}, fails: true},
		"a foreign message":         {published: workload.Count{Expected: 5, Distinct: 5, Foreign: 1}, fails: true},
		"too few in Kafka":          {published: workload.Count{Expected: 5, Distinct: 5, Repeated: 1}, toKafka: 3, produced: 2, fails: true},
	} {
		surplus, err := countSurplus(test.published, test.toKafka, test.produced)
		if surplus != test.surplus || (err != nil) != test.fails {
			t.Errorf("%s: got %d, %v", name, surplus, err)
		}
	}
}

func TestSelectJobs(t *testing.T) {
	selected, err := selectJobs([]string{groupTable, "key", "hot-key"})
	if err != nil || len(selected.table) != len(tableJobs) || len(selected.limits) != 1 {
		t.Errorf("got %d and %d jobs, %v", len(selected.table), len(selected.limits), err)
	}
	if _, err := selectJobs([]string{"keys"}); err == nil {
		t.Error("an unknown job is accepted")
	}
}
