// Command topicferry moves records between Apache Kafka and Google Cloud Pub/Sub.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

func main() {
	ctx, stop := cancelOnSignal(context.Background(), os.Stderr)
	code := newApp(os.Stdin, os.Stdout, os.Stderr).execute(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}

// cancelOnSignal returns a context that the first SIGINT or SIGTERM cancels. The second ends the process at once.
func cancelOnSignal(parent context.Context, stderr io.Writer) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first, open := <-signals
		if !open {
			return
		}
		if terminal.IsOutput(stderr) {
			_, _ = fmt.Fprintln(stderr, "\nStopping. Press Ctrl-C again to quit at once.")
		}
		cancel()
		if awaitSecondSignal(signals, first) {
			os.Exit(problem.ExitCode(ctx.Err()))
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}

// awaitSecondSignal reports false if signals is closed before one comes. An immediate repeat of
// the first does not count: timeout(1) signals its child, and then the child's process group.
func awaitSecondSignal(signals <-chan os.Signal, first os.Signal) bool {
	const repeatWindow = 250 * time.Millisecond
	began := time.Now()
	for next := range signals {
		if next != first || time.Since(began) > repeatWindow {
			return true
		}
	}
	return false
}
