//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestTheFirstSignalCancelsAndTheSecondExits(t *testing.T) {
	const childVariable = "SIGNAL_TEST_CHILD"
	if os.Getenv(childVariable) != "" {
		ctx, stop := cancelOnSignal(t.Context(), io.Discard)
		defer stop()
		fmt.Println("running")
		<-ctx.Done()
		fmt.Println("draining")
		_, _ = io.Copy(io.Discard, os.Stdin) // a drain that never ends
		return
	}

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	child.Env = append(os.Environ(), childVariable+"=1")
	_, err := child.StdinPipe()
	rig.Must(t, err)
	stdout, err := child.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, child.Start())
	lines := bufio.NewScanner(stdout)
	for _, step := range []struct {
		after  string
		signal syscall.Signal
	}{{"running", syscall.SIGTERM}, {"draining", syscall.SIGINT}} {
		if !lines.Scan() || lines.Text() != step.after {
			t.Fatalf("got %q, want %q", lines.Text(), step.after)
		}
		rig.Must(t, child.Process.Signal(step.signal))
	}
	if err := child.Wait(); child.ProcessState.ExitCode() != exitFailed {
		t.Errorf("the process ended with %v", err)
	}
}

func TestASignalsEchoDoesNotCutTheDrainShort(t *testing.T) {
	for pause, want := range map[time.Duration]bool{time.Millisecond: false, time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			signals := make(chan os.Signal)
			go func() {
				time.Sleep(pause)
				signals <- syscall.SIGTERM
				close(signals)
			}()
			if got := awaitSecondSignal(signals, syscall.SIGTERM); got != want {
				t.Errorf("a repeat after %v ends the process: %v", pause, got)
			}
		})
	}
}
