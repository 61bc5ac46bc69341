package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
)

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"pod-1:9464":                  "pod-1:9464",
		":9464":                       "127.0.0.1:9464",
		"0.0.0.0:9464":                "127.0.0.1:9464",
		"[::]:9464":                   "127.0.0.1:9464",
		"[::1]:9464":                  "[::1]:9464",
		"https://me:secret@ops/ferry": "https://me:xxxxx@ops/ferry",
		"":                            "",
		"9464":                        "",
		"pod-1":                       "",
		"pod-1:http":                  "",
		"127.0.0.1:0":                 "",
		"ftp://pod-1:9464":            "",
	} {
		address, err := ParseAddress(text)
		if (err != nil) != (want == "") || err == nil && address.String() != want {
			t.Errorf("%q gives %v, %v; want %q", text, address, err, want)
		}
	}
}

func TestResolveFindsEveryReplicaBehindAName(t *testing.T) {
	lookUp := func(_ context.Context, host string) ([]string, error) {
		if host != "ferry" {
			return nil, errors.New("no such host")
		}
		return []string{"::1", "127.0.0.2"}, nil
	}
	for text, want := range map[string]string{
		"ferry:9464":         "[127.0.0.2:9464 [::1]:9464]",
		"http://ferry/east":  "[127.0.0.2:80/east [::1]:80/east]",
		"https://ferry/east": "[https://ferry/east]",
		"absent:9464":        "[absent:9464]",
	} {
		address, err := ParseAddress(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(Resolve(t.Context(), []Address{address}, lookUp)); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func serveAt(t *testing.T, prefix string, handler http.HandlerFunc) Address {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle(prefix+Path, handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	address, err := ParseAddress(server.URL + prefix)
	if err != nil {
		t.Fatal(err)
	}
	return address
}

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func reporting(host string, routes ...Route) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(Report{Process: Process{Host: host, StartedAt: noon}, Routes: routes})
	}
}

// scaled has n times a different value in each figure, and the given age.
func scaled(n int64, age float64, state health.State, problems ...health.Problem) Route {
	return Route{RecordsPerSecond: float64(n), BytesPerSecond: float64(2 * n), RouteStatus: health.RouteStatus{
		Name: "orders", Direction: config.ToPubSub, State: state, Problems: problems,
		Delivered:    health.Count{Records: 3 * n, Bytes: 4 * n},
		DeadLettered: health.Count{Records: 5 * n, Bytes: 6 * n},
		Echoes:       health.Count{Records: 7 * n, Bytes: 8 * n},
		Dropped:      health.Count{Records: 2 * n, Bytes: 5 * n},
		Retries:      9 * n, AckFailures: 10 * n, Partitions: int(11 * n), Streams: int(12 * n), LagRecords: 13 * n,
		LagSeconds: age, OldestUnsettledSeconds: age / 2,
		Latency: health.Histogram{Count: uint64(15 * n), SumSeconds: float64(16 * n), Buckets: []health.Bucket{{UpToSeconds: 1, Count: uint64(14 * n)}}},
	}}
}

func TestGatherMergesReplicas(t *testing.T) {
	warning := health.Problem{State: health.Running, Cause: "no state topic", Since: noon.Add(time.Minute)}
	earlierWarning := health.Problem{State: health.Running, Cause: "no state topic", Since: noon}
	halt := health.Problem{State: health.Halted, Where: "orders/3", Cause: "a gap", Since: noon}
	back := Route{RouteStatus: health.RouteStatus{Name: "orders", Direction: config.ToKafka, State: health.Starting}}
	first := serveAt(t, "", reporting("a", scaled(1, 30, health.Running, warning)))
	second := serveAt(t, "/behind/a/proxy", reporting("b", scaled(2, 8, health.Halted, halt, earlierWarning), back))

	summary := Gather(t.Context(), []Address{first, second, first})
	if want := []Route{scaled(3, 30, health.Halted, halt, earlierWarning), back}; !reflect.DeepEqual(summary.Routes, want) {
		t.Errorf("got  %+v\nwant %+v", summary.Routes, want)
	}
	if len(summary.Replicas) != 2 || summary.Answered() != 2 {
		t.Errorf("want each replica once, got %+v", summary.Replicas)
	}
}

func TestGatherTakesNothingElseForAReport(t *testing.T) {
	genuine := serveAt(t, "", reporting("a"))
	saying := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
	}
	for name, handler := range map[string]http.HandlerFunc{
		"an error":   http.NotFound,
		"a web page": saying("<html>"),
		"other JSON": saying(`{"status": "ok"}`),
		"a redirect": http.RedirectHandler("http://"+genuine.String()+Path, http.StatusFound).ServeHTTP,
	} {
		summary := Gather(t.Context(), []Address{serveAt(t, "", handler)})
		if summary.Answered() != 0 || !strings.Contains(summary.Replicas[0].Error, "not a topicferry status") {
			t.Errorf("%s gives %+v", name, summary.Replicas)
		}
	}
}
