package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// The exit codes are a contract with scripts.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
)

// Every command that talks to Kafka meets the same four troubles, and exits as the manual says.
func TestCommandsFailAsDocumented(t *testing.T) {
	r := rig.Start(t, rig.Options{Secured: true})
	r.KafkaTopic("orders", 2)
	r.Commit("billing", "orders", 0, 0)
	const routes = `routes:
  - name: orders
    direction: to-pubsub
    kafka: {topic: orders}
    pubsub: {topic: orders}
    dead_letter: {kafka_topic: dead}
    consumers: [{group: billing, subscription: billing}]`
	loggingInAs := func(user, password string) string {
		return r.ConfigFile(routes, fmt.Sprintf("kafka: {sasl: {mechanism: plain, username: %s, password: %s}}", user, password))
	}
	sound, wrongPassword, noRights := r.ConfigFile(routes), loggingInAs("admin", "wrong"), loggingInAs("guest", "secret")
	broken := r.ConfigFile("routes: 7")
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	expect := func(ctx context.Context, line, trouble, file string, want int) {
		t.Helper()
		var stderr strings.Builder
		if got := newApp(strings.NewReader(""), io.Discard, &stderr).execute(ctx, append(strings.Fields(line), "-c", file)); got != want {
			t.Errorf("%s, with %s, exits %d, want %d:\n%s", line, trouble, got, want, &stderr)
		}
	}
	expect(t.Context(), "apply --yes", "no trouble", sound, exitOK)

	for _, c := range []struct {
		line                  string
		interrupted, noRights int
	}{
		{"plan --check", exitUnreachable, exitUnreachable},
		{"verify", exitUnreachable, exitUnreachable},
		{"acl", exitUnreachable, exitUnreachable},
		{"handoff --group billing", exitUnreachable, exitUnreachable},
		{"doctor", exitUnreachable, exitFailed},
		{"apply --yes", exitFailed, exitUnreachable},
		{"accept --route orders --yes", exitFailed, exitUnreachable},
		{"cutover --group billing --yes", exitFailed, exitUnreachable},
		{"rollback --group billing --yes", exitFailed, exitUnreachable},
		{"skip --route orders --partition 0 --to 1 --yes", exitFailed, exitUnreachable},
		{"dlq list", exitFailed, exitUnreachable},
		{"dlq redrive --yes", exitFailed, exitUnreachable},
		{"replay --offset 0- --yes", exitFailed, exitFailed},
	} {
		expect(t.Context(), c.line, "a broken config", broken, exitUsage)
		expect(t.Context(), c.line, "a wrong password", wrongPassword, exitUnreachable)
		expect(t.Context(), c.line, "no rights", noRights, c.noRights)
		expect(interrupted, c.line, "an interrupt", sound, c.interrupted)
	}
}
