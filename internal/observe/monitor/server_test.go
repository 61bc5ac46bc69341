package monitor

import (
	"flag"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/config"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// board stands where the bridge would: it hands out the status that the test has set.
type board struct {
	mu     sync.Mutex
	status health.Status
}

func (b *board) read() health.Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := b.status
	status.Routes = slices.Clone(status.Routes)
	return status
}

func (b *board) change(edit func(*health.Status)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit(&b.status)
}

func newBoard(routes ...health.RouteStatus) *board {
	return &board{status: health.Status{MemoryBudget: 64 << 20, MemoryUsed: 3 << 20, Routes: routes}}
}

var anyPort = config.HTTP{Listen: "127.0.0.1:0"}

// never is a sampling interval that leaves the history to the test.
const never = time.Hour

func serve(t *testing.T, cfg config.HTTP, from *board, interval time.Duration) *Server {
	t.Helper()
	server, err := start(cfg, "v1.2.3", Providers{Status: from.read}, interval, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

type reply struct {
	code   int
	header http.Header
	body   string
}

func ask(t *testing.T, server *Server, method, path string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+server.Addr()+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return reply{response.StatusCode, response.Header, string(body)}
}

func requireGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("users depend on %s; if the change is meant, run with -update. Got:\n%s", path, got)
	}
}

// fullRoute has a different value in every field.
func fullRoute() health.RouteStatus {
	since := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	return health.RouteStatus{
		Name: "orders", Direction: config.ToPubSub, State: health.Held,
		Problems: []health.Problem{
			{State: health.Held, Where: "projects/p/topics/orders", Cause: "no permission", Cure: "grant it", Since: since},
			{State: health.Running, Where: "_topicferry", Cause: "no state topic", Cure: "create it", Since: since},
		},
		Delivered:    health.Count{Records: 100, Bytes: 1000},
		DeadLettered: health.Count{Records: 2, Bytes: 20},
		Echoes:       health.Count{Records: 3, Bytes: 30},
		Dropped:      health.Count{Records: 4, Bytes: 12},
		Retries:      4, AckFailures: 5, Partitions: 6, Streams: 7,
		LagRecords: 8, LagSeconds: 9.5, OldestUnsettledSeconds: 10.5,
		Latency: health.Histogram{Count: 102, SumSeconds: 11.5, Buckets: []health.Bucket{{UpToSeconds: 0.1, Count: 90}, {UpToSeconds: 1, Count: 101}}},
	}
}

func TestStartLogsItsAddressAndRefusesOneInUse(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	server, err := Start(anyPort, "v1", Providers{Status: newBoard().read}, zap.New(core))
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if logs.FilterMessage("listening").FilterField(zap.String("address", server.Addr())).Len() != 1 {
		t.Errorf("the log lacks the address %s: %v", server.Addr(), logs.All())
	}
	_, err = Start(config.HTTP{Listen: server.Addr()}, "v1", Providers{Status: newBoard().read}, zap.NewNop())
	if err == nil || !strings.Contains(err.Error(), "http.listen") {
		t.Errorf("a second server on the address gave %v, want an error that names http.listen", err)
	}
}

func TestProbesIgnoreRoutesAndFollowDraining(t *testing.T) {
	b := newBoard(fullRoute())
	server := serve(t, anyPort, b, never)
	probes := func() [2]int {
		return [2]int{ask(t, server, http.MethodGet, "/healthz").code, ask(t, server, http.MethodGet, "/readyz").code}
	}
	for _, state := range states {
		b.change(func(s *health.Status) { s.Routes[0].State = state })
		if got := probes(); got != [2]int{200, 200} {
			t.Errorf("with a %s route, the probes answer %v", state, got)
		}
	}
	b.change(func(s *health.Status) { s.Draining = true })
	if got := probes(); got != [2]int{200, 503} {
		t.Errorf("while draining, the probes answer %v, want alive and unready", got)
	}
}

func TestServerOnlyReads(t *testing.T) {
	server := serve(t, config.HTTP{Listen: anyPort.Listen, Pprof: true}, newBoard(), never)
	for _, path := range []string{"/", "/page/main.js", "/page/update", "/api/status", "/metrics", "/healthz", "/readyz", "/debug/pprof/symbol"} {
		for method, want := range map[string]int{"GET": 200, "HEAD": 200, "POST": 405, "PUT": 405, "DELETE": 405, "OPTIONS": 405} {
			got := ask(t, server, method, path)
			if got.code != want {
				t.Errorf("%s %s answers %d, want %d", method, path, got.code, want)
			}
			if !strings.HasPrefix(got.header.Get("Content-Security-Policy"), "default-src 'none';") {
				t.Errorf("%s %s has no strict content policy", method, path)
			}
		}
	}
	for _, path := range []string{"/nothing", "/page/", "/page/nothing.js", "/page/..%2fserver.go"} {
		if got := ask(t, server, http.MethodGet, path); got.code != http.StatusNotFound {
			t.Errorf("%s answers %d, want 404", path, got.code)
		}
	}
}

func TestProfilesAreOptIn(t *testing.T) {
	for pprof, want := range map[bool]int{false: 404, true: 200} {
		server := serve(t, config.HTTP{Listen: anyPort.Listen, Pprof: pprof}, newBoard(), never)
		for _, path := range []string{"/debug/pprof/", "/debug/pprof/heap"} {
			if got := ask(t, server, http.MethodGet, path).code; got != want {
				t.Errorf("with pprof: %v, %s answers %d, want %d", pprof, path, got, want)
			}
		}
	}
}
