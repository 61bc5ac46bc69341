package terminal

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// Progress hears how far a long task has come. The text makes sense on its own, and a total of 0 is unknown.
// It may be called from several goroutines. Its methods do nothing if it is nil.
type Progress func(text string, done, total int64)

// Report calls p.
func (p Progress) Report(text string, done, total int64) {
	if p != nil {
		p(text, done, total)
	}
}

// Count reports a count as "doing: 3 of 10".
func (p Progress) Count(doing string, done, total int) {
	p.Report(fmt.Sprintf("%s: %d of %d", doing, done, total), int64(done), int64(total))
}

// Step reports a step that has no count.
func (p Progress) Step(format string, args ...any) { p.Report(fmt.Sprintf(format, args...), 0, 0) }

// Poll reports what read returns several times a second, until stop. It suits work that is too fast to report itself.
func (p Progress) Poll(read func() (text string, done, total int64)) (stop func()) {
	stopped := make(chan struct{})
	var polling sync.WaitGroup
	polling.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(200 * time.Millisecond):
				p.Report(read())
			}
		}
	})
	return func() { close(stopped); polling.Wait() }
}

// A Bar shows progress on a terminal's last line. What is written through it appears above that line.
// A bar that cannot be drawn is no reason to stop, so its errors are dropped.
type Bar struct {
	out io.Writer
	// width is the terminal's, or 0 if out is not one.
	width func() int

	mu      sync.Mutex
	drawn   *progressbar.ProgressBar
	bounded bool
}

// NewBar returns a bar that is drawn on out, if that is a terminal.
func NewBar(out io.Writer) *Bar {
	return &Bar{out: out, width: func() int { width, _ := Size(out); return width }}
}

// Show returns a Progress that draws the bar until Hide. Where there is no terminal, it writes
// the text as a line once in each interval, or never if the interval is 0.
func (b *Bar) Show(interval time.Duration) Progress {
	written := time.Now()
	return func(text string, done, total int64) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if width := b.width(); width > 0 {
			b.draw(Safe(text), done, total, width)
		} else if interval > 0 && time.Since(written) >= interval {
			written = time.Now()
			_, _ = fmt.Fprintln(b.out, Safe(text))
		}
	}
}

// Lines is a Progress for a task with few steps, each of which stays in sight as a line of its own.
func (b *Bar) Lines(text string, _, _ int64) { _, _ = fmt.Fprintln(b, Safe(text)) }

// draw shows a spinner in place of the bar if the total is unknown.
func (b *Bar) draw(text string, done, total int64, width int) {
	const barWidth, spinnerWidth = 44, 14
	// A bar that fills up stops being drawn, and a total may be an estimate.
	length, room := max(total, done+1), width-barWidth
	if total == 0 {
		length, room = -1, width-spinnerWidth
	}
	if b.drawn == nil || b.bounded != (total > 0) {
		b.wipe()
		b.bounded = total > 0
		b.drawn = progressbar.NewOptions64(length, progressbar.OptionSetWriter(b.out), progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionSetPredictTime(b.bounded), progressbar.OptionSetElapsedTime(true))
	}
	// A line that wraps cannot be wiped.
	b.drawn.Describe(Clip(text, max(room, 10)))
	if b.bounded {
		b.drawn.ChangeMax64(length)
		_ = b.drawn.Set64(done)
	}
}

// Write implements io.Writer. The next progress draws the bar again.
func (b *Bar) Write(text []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wipe()
	return b.out.Write(text)
}

// Hide removes the bar.
func (b *Bar) Hide() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wipe()
	b.drawn = nil
}

func (b *Bar) wipe() {
	if b.drawn != nil {
		_ = b.drawn.Clear()
	}
}
