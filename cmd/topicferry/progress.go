package main

import (
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/observe/logging"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// A progressLine is a bar on a terminal's last line. What is written through it appears above the bar.
// Off a terminal it only passes writes on.
type progressLine struct {
	out     io.Writer
	visible bool

	mu      sync.Mutex
	bar     *progressbar.ProgressBar
	bounded bool
}

// newProgressLine must come before the app's logger is first used, which it then makes write through the line.
func (a *app) newProgressLine(settings config.Log) *progressLine {
	line := &progressLine{out: a.stderr, visible: terminal.IsOutput(a.stderr)}
	if line.visible && settings.Format != "json" {
		settings.Format = "text" // the logger cannot see the terminal behind the line
	}
	a.log = logging.New(settings, line)
	return line
}

// show draws the bar, or a spinner if total is 0. One that cannot be drawn is no reason to stop.
func (l *progressLine) show(caption string, done, total int64) {
	if !l.visible {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A bar that fills up stops being drawn.
	length := max(total, done+1)
	if total == 0 {
		length = -1
	}
	if l.bar == nil || l.bounded != (total > 0) {
		l.wipe()
		l.bounded = total > 0
		l.bar = progressbar.NewOptions64(length, progressbar.OptionSetWriter(l.out), progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionSetPredictTime(l.bounded), progressbar.OptionSetElapsedTime(true))
	}
	if l.bounded {
		l.bar.ChangeMax64(length)
		_ = l.bar.Set64(done)
	}
	l.bar.Describe(caption)
}

// Write implements io.Writer. The next show draws the bar again.
func (l *progressLine) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wipe()
	return l.out.Write(text)
}

// hide removes the bar.
func (l *progressLine) hide() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wipe()
	l.bar = nil
}

func (l *progressLine) wipe() {
	if l.bar != nil {
		_ = l.bar.Clear()
	}
}

// topicProgress draws a bar on a terminal, and nothing elsewhere. A bar that cannot be drawn is no reason to stop.
func (a *app) topicProgress(label string) (update func(done, total int), end func()) {
	if !terminal.IsOutput(a.stderr) {
		return func(int, int) {}, func() {}
	}
	var bar *progressbar.ProgressBar
	update = func(done, total int) {
		if bar == nil {
			bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(a.stderr), progressbar.OptionSetDescription(label),
				progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
		}
		_ = bar.Set(done)
	}
	return update, func() {
		if bar != nil {
			_ = bar.Finish()
		}
	}
}

// countingBar draws a bar that each step moves on by one. A bar that cannot be drawn is no reason to stop.
func (a *app) countingBar(label string, total int) (step, end func()) {
	bar := progressbar.NewOptions(total, progressbar.OptionSetWriter(a.stderr), progressbar.OptionSetDescription(label),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	return func() { _ = bar.Add(1) }, func() { a.notef("\n") }
}

// stepProgress prints each step as a line of its own. Steps may come from several goroutines.
func (a *app) stepProgress() func(step string) {
	var printing sync.Mutex
	return func(step string) {
		printing.Lock()
		defer printing.Unlock()
		a.notef("%s\n", terminal.Safe(step))
	}
}
