package child

import (
	"bytes"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestParseCPU(t *testing.T) {
	got, err := parseCPU("42 (a) b) S 1 42 42 0 -1 4194304 100 0 0 0 150 25 7 7 20 0 1 0")
	if got != 1750*time.Millisecond || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := parseCPU("42 (a) S"); err == nil {
		t.Error("a short line is accepted")
	}
}

func TestPeakRSSIsNotTheParents(t *testing.T) {
	ballast := bytes.Repeat([]byte{1}, 64<<20)
	process, err := Start(t.Context(), filepath.Join(t.TempDir(), "log"), "127.0.0.1:1", "sleep", "60")
	rig.Must(t, err)
	defer process.Kill()
	if peak, err := process.livePeakRSS(); err != nil || peak >= int64(len(ballast)) {
		t.Errorf("sleep is said to have peaked at %d bytes (%v)", peak, err)
	}
	runtime.KeepAlive(ballast)
}
