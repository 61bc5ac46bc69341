//go:build runbook

package runbook

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

const readyLine = "Ready: stop the consumers"

// A step's name leaves out what differs from run to run: the test's prefix, numbers, and the end of a name that the command makes up.
var (
	resourceName = regexp.MustCompile(`(topics|subscriptions|snapshots)/(topicferry-[a-z]+-[a-z]+|[a-z.-]+)`)
	testPrefix   = regexp.MustCompile(`e2e-\w{8}-`)
	number       = regexp.MustCompile(`\d[\d,.]*`)
)

// callStep is empty for a call that leaves no trace.
func callStep(method string, request []byte) string {
	for _, harmless := range []string{"Get", "List", "Test", "Validate"} {
		if strings.HasPrefix(method, harmless) {
			return ""
		}
	}
	return method + " " + string(resourceName.Find(testPrefix.ReplaceAll(request, nil)))
}

// lineStep goes by a line's first words, since the rest may be worded by what was found. It is empty for a table's row.
func lineStep(line string) string {
	if strings.HasPrefix(line, " ") {
		return ""
	}
	words := strings.Fields(number.ReplaceAllString(testPrefix.ReplaceAllString(line, ""), ""))
	return strings.Join(words[:min(len(words), 4)], " ")
}

// A killer runs one command again and again. It sends each run SIGKILL at its first step that no earlier one died at.
// A step is a kind of call to Pub/Sub on one resource, a run's nth write to Kafka, or a kind of line on stderr.
type killer struct {
	*operator
	line string
	// atReady is called for the first run that gets past Ready. Acks and nacks count as new steps from there.
	atReady func()

	mu     sync.Mutex
	passed map[string]bool
}

// runKilled kills a command at each of its steps. The run that meets no new one must exit 0.
// It returns that run's stdout, and the stderr of all.
func (o *operator) runKilled(line string, atReady func()) (stdout, stderr string) {
	o.t.Helper()
	const fewest, most = 2, 60
	k := &killer{operator: o, line: line, atReady: atReady, passed: map[string]bool{}}
	began := time.Now()
	var kills []string
	for len(kills) < most {
		process, fatal := k.runOnce()
		stderr += process.Log()
		if process.Wait().Code == -1 {
			kills = append(kills, fatal)
			continue
		}
		o.t.Logf("%s: %s, killed at\n%s", line, time.Since(began).Round(time.Second), strings.Join(kills, "\n"))
		stdout = o.expect(process)
		if len(kills) < fewest {
			o.t.Errorf("%s was killed only %d times", line, len(kills))
		}
		return stdout, stderr
	}
	o.t.Fatalf("%s never runs out of new steps: %q", line, kills)
	return "", ""
}

// runOnce returns the process once it has ended, and the new step that it met, if any.
func (k *killer) runOnce() (*harness.Process, string) {
	k.t.Helper()
	var fatal string
	// dies is true from the first new step on. The empty step only asks.
	dies := func(step string) bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		if fatal == "" && step != "" && !k.passed[step] {
			fatal, k.passed[step] = step, true
		}
		return fatal != ""
	}
	dead := make(chan struct{})
	landed := func(step string) {
		if dies(step) {
			<-dead // nobody hears of it
		}
	}
	var writes atomic.Int32
	kafka := harness.NewKafkaTap(k.t, func(request string) { landed(fmt.Sprintf("write %d to Kafka: %s", writes.Add(1), request)) }, k.Brokers...)
	tap, closeTap := harness.Tap(k.t, k.pubsub, func(method string, request []byte) { landed(callStep(method, request)) })
	defer closeTap()
	defer close(dead)

	process := k.spawn([]string{tap, "TOPICFERRY_KAFKA_BROKERS=" + kafka.Addr}, k.line)
	read := 0
	harness.Eventually(k.t, func() error {
		log := process.Log()
		unread := log[read : strings.LastIndexByte(log, '\n')+1]
		read += len(unread)
		for line := range strings.Lines(unread) {
			if !dies(lineStep(line)) && strings.HasPrefix(line, readyLine) {
				k.passReady()
			}
		}
		if dies("") {
			process.Kill()
		}
		select {
		case <-process.Exited():
			return nil
		default:
			return fmt.Errorf("%v is still running", process)
		}
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	return process, fatal
}

func (k *killer) passReady() {
	if k.atReady == nil {
		return
	}
	k.atReady()
	k.atReady = nil
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.passed, func(step string, _ bool) bool {
		return strings.HasPrefix(step, "Acknowledge") || strings.HasPrefix(step, "ModifyAckDeadline")
	})
}
