package monitor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
)

func TestStatusKeepsItsFields(t *testing.T) {
	b := newBoard(fullRoute(), health.RouteStatus{Name: "orders", Direction: config.ToKafka, State: health.Starting})
	server := serve(t, anyPort, b, never)
	server.history.record(server.started.Add(4*time.Second), b.read().Routes)

	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(ask(t, server, http.MethodGet, "/api/status").body), "", "  "); err != nil {
		t.Fatal(err)
	}
	varying := regexp.MustCompile(`"(host|started_at|time)": "[^"]+"`)
	requireGolden(t, "testdata/status.json", varying.ReplaceAllString(indented.String(), `"$1": "..."`))
}

func TestHistoryKeepsTheLastSamples(t *testing.T) {
	const taken = historyLength + 50
	b := newBoard(health.RouteStatus{Name: "orders", Direction: config.ToPubSub, State: health.Retrying})
	server := serve(t, anyPort, b, never)
	for n := range int64(taken) {
		b.change(func(s *health.Status) {
			route := &s.Routes[0]
			route.Delivered.Records += 2 * n
			route.LagRecords = 10 * n
			route.Latency.Count += 4
			route.Latency.SumSeconds += float64(n)
		})
		server.history.record(server.started.Add(time.Duration(n+1)*2*time.Second), b.read().Routes)
	}
	fetch := func(started time.Time, next int) historyWindow {
		var update pageUpdate
		path := fmt.Sprintf("/page/update?started_at=%s&next=%d", started.UTC().Format(time.RFC3339Nano), next)
		if err := json.Unmarshal([]byte(ask(t, server, http.MethodGet, path).body), &update); err != nil {
			t.Fatal(err)
		}
		return update.History
	}

	got := fetch(server.started, taken-2).Routes[0]
	if !slices.Equal(got.RecordsPerSecond, []float32{248, 249}) || !slices.Equal(got.LagRecords, []float32{2480, 2490}) ||
		!slices.Equal(got.LatencySeconds, []float32{62, 62.25}) || got.States != "22" {
		t.Errorf("the last two samples are %+v", got)
	}
	for name, whole := range map[string]historyWindow{
		"a page that slept":         fetch(server.started, 3),
		"a negative number":         fetch(server.started, -7),
		"a page of another process": fetch(server.started.Add(-time.Hour), taken),
	} {
		if rates := whole.Routes[0].RecordsPerSecond; len(rates) != historyLength || rates[0] != 50 || !slices.IsSorted(whole.UnixMillis) {
			t.Errorf("%s gets %v, want the last %d samples in order", name, rates, historyLength)
		}
	}
	if ahead := fetch(server.started, taken+9); len(ahead.UnixMillis) != 0 || ahead.Next != taken {
		t.Errorf("a page that is ahead gets %+v, want nothing", ahead)
	}
}

func TestSamplingAllocatesNothing(t *testing.T) {
	routes, now := manyRoutes(200), time.Now()
	h := newHistory(now)
	allocations := testing.AllocsPerRun(10, func() {
		now = now.Add(sampleInterval)
		h.record(now, routes)
	})
	if allocations != 0 {
		t.Errorf("a sample of 200 routes makes %v allocations", allocations)
	}
}

func manyRoutes(count int) []health.RouteStatus {
	routes := make([]health.RouteStatus, count)
	for i := range routes {
		routes[i] = health.RouteStatus{Name: fmt.Sprintf("team-%03d", i), Direction: config.ToPubSub, State: health.Running}
	}
	return routes
}
