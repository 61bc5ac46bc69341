// Package child runs a program and measures its CPU time and memory.
package child

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Process is a program that has been started.
type Process struct {
	command *exec.Cmd
	logPath string
	exited  chan struct{}
	exitErr error
}

// Usage is what a process took over its whole life.
type Usage struct {
	CPU     time.Duration
	PeakRSS int64 // bytes
}

// Start runs a program with its output going to the file at logPath. It is killed when ctx ends.
// Its Google clients are pointed at pubsubAddr, and the user's own TOPICFERRY_ settings are kept from it.
func Start(ctx context.Context, logPath, pubsubAddr, program string, args ...string) (*Process, error) {
	return StartWith(ctx, logPath, []string{"PUBSUB_EMULATOR_HOST=" + pubsubAddr}, program, args...)
}

// StartWith is Start for a Pub/Sub that is no emulator. The variables must keep Google's clients on this machine.
func StartWith(ctx context.Context, logPath string, variables []string, program string, args ...string) (*Process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{command: exec.CommandContext(ctx, program, args...), logPath: logPath, exited: make(chan struct{})}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TOPICFERRY_") })
	p.command.Env, p.command.Stdout, p.command.Stderr = append(env, variables...), log, log
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.exitErr = p.command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Running returns an error once the process has exited.
func (p *Process) Running() error {
	select {
	case <-p.exited:
		return fmt.Errorf("the process ended by itself: %s", p.command.ProcessState)
	default:
		return nil
	}
}

// Stop asks the process to end, and fails unless it does so cleanly and in time.
func (p *Process) Stop(timeout time.Duration) (Usage, error) {
	if err := p.Running(); err != nil {
		return Usage{}, err
	}
	peak, err := p.livePeakRSS()
	if err != nil {
		return Usage{}, err
	}
	if err := p.command.Process.Signal(syscall.SIGTERM); err != nil {
		return Usage{}, err
	}
	usage, err := p.Wait(timeout)
	if err != nil {
		return Usage{}, fmt.Errorf("the process did not stop cleanly when asked: %w", err)
	}
	usage.PeakRSS = max(usage.PeakRSS, peak)
	return usage, nil
}

// Wait watches the process's memory until it ends. If its exit status is the error, the usage is still valid.
func (p *Process) Wait(timeout time.Duration) (Usage, error) {
	var peak int64
	for started := time.Now(); p.Running() == nil; time.Sleep(5 * time.Millisecond) {
		if time.Since(started) > timeout {
			return Usage{}, fmt.Errorf("it still runs after %s", timeout)
		}
		if live, err := p.livePeakRSS(); err == nil { // it fails once the process is gone
			peak = max(peak, live)
		}
	}
	state := p.command.ProcessState
	return Usage{CPU: state.UserTime() + state.SystemTime(), PeakRSS: max(peak, finalPeakRSS(state))}, p.exitErr
}

// Kill ends the process if it still runs.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // fails only if it has exited
	<-p.exited
}

// LogTail is the last lines that the process wrote.
func (p *Process) LogTail(lines int) string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	all := bytes.SplitAfter(bytes.TrimSpace(log), []byte("\n"))
	return string(bytes.Join(all[max(0, len(all)-lines):], nil))
}

// OwnCPU is the CPU time of the calling process, without its children.
func OwnCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
