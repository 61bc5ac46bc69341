package harness

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is the binary, running. When the test ends it is killed, and checked for panics and data races.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	exited         chan struct{}
}

// Result is what a finished command left.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Spawn starts the binary in an empty folder. Of the test's environment it gets no TOPICFERRY_
// variable, and env is added. Most tests want Runner.Start or Runner.Run.
func Spawn(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	dependOnSources()
	return Binary(binaryPath).Spawn(t, env, args...)
}

// Spawn is the package's Spawn, for this binary.
func (binary Binary) Spawn(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return binary.Feed(t, nil, env, args...)
}

// Feed is Spawn with a stdin, which may be nil.
func (binary Binary) Feed(t testing.TB, stdin io.Reader, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(string(binary), args...), exited: make(chan struct{})}
	p.cmd.Dir = t.TempDir()
	p.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "TOPICFERRY_")
	}), env...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = stdin, &p.stdout, &p.stderr
	must(t, p.cmd.Start(), "start the binary")
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // the outcome is in ProcessState
	}()
	t.Cleanup(p.inspect)
	return p
}

// Start runs the bridge on a config file. The env entries, NAME=value, override the runner's own.
func (r *Runner) Start(config string, env ...string) *Process {
	r.t.Helper()
	return Spawn(r.t, append(r.Env(), env...), "run", "--config", config)
}

// Run runs a command to its end.
func (r *Runner) Run(args ...string) Result {
	r.t.Helper()
	return Spawn(r.t, r.Env(), args...).Wait()
}

// Env points a process at the runner's Pub/Sub.
func (r *Runner) Env() []string { return []string{"PUBSUB_EMULATOR_HOST=" + r.pubsubAddr} }

// Signal sends a signal, and fails the test if the process has already ended.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Errorf("send %q to %v: %v", signal, p, err)
	}
}

// Kill ends the process with SIGKILL, unless it has ended, and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails if it has already ended
	<-p.exited
}

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait waits for the process to end. After a fatal signal, the code is -1.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.Signal(syscall.SIGQUIT) // puts its goroutines in the log
		<-p.exited
		p.t.Fatalf("%v did not end within %v:\n%s", p, Timeout, p.Log())
	}
	return Result{Code: p.cmd.ProcessState.ExitCode(), Stdout: p.Stdout(), Stderr: p.Log()}
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait().Code; code != 0 {
		p.t.Fatalf("%v ended with code %d after SIGTERM", p, code)
	}
}

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Log is what the process has written to stderr so far.
func (p *Process) Log() string { return p.stderr.String() }

// AwaitLog waits for a line of the log that holds all the words, and returns it.
func (p *Process) AwaitLog(words ...string) (found string) {
	p.t.Helper()
	p.Eventually(func() error {
		for line := range strings.Lines(p.Log()) {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
				found = line
				return nil
			}
		}
		return fmt.Errorf("%v has logged no line with %q", p, words)
	})
	return found
}

// Eventually is the package's Eventually, but gives up at once if the process ends.
func (p *Process) Eventually(check func() error) {
	p.t.Helper()
	Eventually(p.t, func() error {
		select {
		case <-p.exited:
			must(p.t, check(), fmt.Sprintf("%v ended (%v)", p, p.cmd.ProcessState))
			return nil
		default:
			return check()
		}
	})
}

func (p *Process) String() string {
	return fmt.Sprintf("%s %s (pid %d)", filepath.Base(p.cmd.Path), p.cmd.Args[min(1, len(p.cmd.Args)-1)], p.cmd.Process.Pid)
}

func (p *Process) inspect() {
	p.Kill()
	log := "\n" + p.Log()
	for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if at := strings.Index(log, sign); at >= 0 {
			p.t.Errorf("%v:\n%s", p, log[at:min(len(log), at+16<<10)])
			return
		}
	}
	if p.t.Failed() && log != "\n" {
		p.t.Logf("the log of %v ends:%s", p, log[max(0, len(log)-6<<10):])
	}
}

// A syncBuffer is output that can be read while it is being written.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *syncBuffer) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(text)
}

func (o *syncBuffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
