//go:build runbook

package runbook

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

// An operator types commands for one config.
type operator struct {
	*harness.Runner
	t              *testing.T
	pubsub, config string
}

func (o *operator) spawn(env []string, line string) *harness.Process {
	o.t.Helper()
	return harness.Spawn(o.t, env, append(strings.Fields(line), "--config", o.config)...)
}

// run requires exit code 0 and the words, and returns stdout.
func (o *operator) run(line string, words ...string) string {
	o.t.Helper()
	began := time.Now()
	stdout := o.expect(o.spawn(o.Env(), line), words...)
	o.t.Logf("%s: %s", line, time.Since(began).Round(100*time.Millisecond))
	return stdout
}

func (o *operator) expect(process *harness.Process, words ...string) string {
	o.t.Helper()
	result := process.Wait()
	for _, word := range append(words, "") {
		if result.Code != 0 || !strings.Contains(result.Stdout+result.Stderr, word) {
			o.t.Fatalf("%v exits %d, want 0 and %q\n%s%s", process, result.Code, words, result.Stdout, result.Stderr)
		}
	}
	return result.Stdout
}

func decode[Result any](t *testing.T, text string) (result Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &result); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return result
}
