package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

// The exit codes are a contract with scripts.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
)

// Every command that talks to Kafka meets the same three troubles, and exits as its manual says.
func TestCommandsFailAsDocumented(t *testing.T) {
	r := newInitRig(t)
	const routes = `routes:
  - name: orders
    direction: to-pubsub
    kafka: {topic: orders}
    pubsub: {topic: orders}
    dead_letter: {kafka_topic: dead}
    consumers: [{group: billing, subscription: billing}]
`
	for file, text := range map[string]string{
		"right.yaml":  r.writeConnection(initPassword) + routes,
		"wrong.yaml":  r.writeConnection("wrong") + routes,
		"broken.yaml": "kafka: 7",
	} {
		r.must(os.WriteFile(file, []byte(text), 0o600))
	}
	r.run("apply --yes -c right.yaml", exitOK)
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()

	for line, onInterrupt := range map[string]int{
		"plan --check":                   exitUnreachable,
		"verify":                         exitUnreachable,
		"doctor":                         exitUnreachable,
		"apply --yes":                    exitFailed,
		"accept --route orders --yes":    exitFailed,
		"cutover --group billing --yes":  exitFailed,
		"rollback --group billing --yes": exitFailed,
		"replay --offset 0- --yes":       exitFailed,
		"dlq list":                       exitFailed,
		"dlq redrive --yes":              exitFailed,
		"skip --route orders --partition 0 --to 1 --yes": exitFailed,
	} {
		for _, c := range []struct {
			ctx  context.Context
			file string
			want int
		}{
			{t.Context(), "broken.yaml", exitUsage},
			{t.Context(), "wrong.yaml", exitUnreachable},
			{interrupted, "right.yaml", onInterrupt},
		} {
			var output strings.Builder
			args := strings.Fields(fmt.Sprintf("%s -c %s", line, c.file))
			if got := newApp(strings.NewReader(""), &output, io.Discard).execute(c.ctx, args); got != c.want {
				t.Errorf("%q, with the context's error %v, exits %d, want %d:\n%s", args, c.ctx.Err(), got, c.want, &output)
			}
		}
	}
}
