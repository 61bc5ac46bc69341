package logging

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
)

type line struct {
	Severity, Message, Route, Where string
	Time                            time.Time
	Dropped                         int `json:"repeats_dropped"`
	Lost                            int `json:"lines_dropped"`
}

func takeLines(t *testing.T, out *bytes.Buffer) []line {
	t.Helper()
	var lines []line
	for decoder := json.NewDecoder(out); decoder.More(); {
		var next line
		if err := decoder.Decode(&next); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, next)
	}
	return lines
}

type manualClock struct{ now time.Time }

func (c *manualClock) Now() time.Time { return c.now }

func (c *manualClock) NewTicker(d time.Duration) *time.Ticker { return time.NewTicker(d) }

func TestJSONSuitsCloudLogging(t *testing.T) {
	var out bytes.Buffer
	clock := &manualClock{time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)}
	log := New(config.Log{Level: "warn", Format: "auto"}, &out).WithOptions(zap.WithClock(clock))
	log.Info("hidden")
	log.Warn("slow")
	log.Error("stuck")
	want := `{"severity":"WARNING","time":"2030-01-02T03:04:05.000000006Z","message":"slow"}
{"severity":"ERROR","time":"2030-01-02T03:04:05.000000006Z","message":"stuck"}
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestTextCannotControlATerminal(t *testing.T) {
	var out bytes.Buffer
	New(config.Log{Format: "text"}, &out).Info("a\x1b[2J\nb", zap.String("key", "\u009b"))
	if want := `INFO  a\x1b[2J\nb  {"key": "\u009b"}` + "\n"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %q, want it to end in %q", &out, want)
	}
}

func TestANoisyRouteHidesNoOther(t *testing.T) {
	var out bytes.Buffer
	clock := &manualClock{time.Unix(1000, 0)}
	log := New(config.Log{}, &out).WithOptions(zap.WithClock(clock))
	noisy := log.With(zap.String("route", "noisy"))
	for range 100 {
		noisy.Warn("retrying", zap.String("where", "partition 0"))
	}
	if got := len(takeLines(t, &out)); got != repeatsPerWindow {
		t.Errorf("wrote %d of the repeats", got)
	}

	log.Warn("retrying", zap.String("route", "quiet"), zap.String("where", "partition 0"))
	noisy.Warn("retrying", zap.String("where", "partition 1"))
	noisy.Warn("halted", zap.String("where", "partition 0"))
	if got := strings.Count(out.String(), "\n"); got != 3 {
		t.Errorf("want 3 lines, got\n%s", &out)
	}
}

func TestDroppedRepeatsAreCounted(t *testing.T) {
	var out bytes.Buffer
	clock := &manualClock{time.Unix(1000, 0)}
	log := New(config.Log{}, &out).WithOptions(zap.WithClock(clock))
	burst := func(n int) {
		for range n {
			log.Warn("retrying", zap.String("route", "a"), zap.Stringer("where", time.January))
		}
	}
	burst(100)
	clock.now = clock.now.Add(repeatWindow)
	burst(20)
	if err := log.Sync(); err != nil {
		t.Fatal(err)
	}
	var total int
	var summaries []string
	for _, written := range takeLines(t, &out) {
		total += 1 + written.Dropped
		if written.Dropped > 0 {
			summaries = append(summaries, fmt.Sprint(written.Route, " ", written.Where, " ", written.Dropped))
		}
	}
	if total != 120 || !slices.Equal(summaries, []string{"a January 94", "a January 14"}) {
		t.Errorf("accounted for %d of 120 entries, with summaries %q", total, summaries)
	}
}

func TestDebugIsNotLimited(t *testing.T) {
	var out bytes.Buffer
	log := New(config.Log{Level: "debug"}, &out)
	for range 50 {
		log.Debug("polled")
	}
	if got := len(takeLines(t, &out)); got != 50 {
		t.Errorf("wrote %d of 50", got)
	}
}
