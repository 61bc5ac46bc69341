package terminal

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALogLineReplacesTheBar(t *testing.T) {
	for _, total := range []int64{0, 10} {
		var written strings.Builder
		line := &Bar{out: &written, width: func() int { return 100 }}
		line.Show(0)("a caption that is longer than the entry", 5, total)
		if written.Len() == 0 {
			t.Fatal("no bar was drawn")
		}
		_, _ = line.Write([]byte("entry"))
		// A carriage return makes what follows overwrite the line.
		var screen []rune
		for part := range strings.SplitSeq(written.String(), "\r") {
			over := []rune(part)
			screen = append(over, screen[min(len(over), len(screen)):]...)
		}
		if got := strings.TrimRight(string(screen), " "); got != "entry" {
			t.Errorf("with a total of %d, the terminal shows %q", total, got)
		}
	}
}

func TestWithoutATerminalProgressIsALineNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written strings.Builder
		bar := NewBar(&written)
		Progress(nil).Step("unheard")
		for _, interval := range []time.Duration{0, 30 * time.Second} {
			stop := bar.Show(interval).Poll(func() (string, int64, int64) { return "Reading \x1b", 1, 2 })
			time.Sleep(65 * time.Second)
			stop()
		}
		Progress(bar.Lines).Count("Applying", 1, 2)
		if want := strings.Repeat(`Reading \x1b`+"\n", 2) + "Applying: 1 of 2\n"; written.String() != want {
			t.Errorf("got %q, want %q", &written, want)
		}
	})
}
