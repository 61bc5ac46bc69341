package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// A shell runs command lines in this process.
type shell struct {
	t *testing.T
	// file, if set, is given as --config.
	file string
	// secrets must appear in no output.
	secrets []string
}

// run requires an exit code, and words on either stream, and that both are safe to show. It returns stdout.
func (s shell) run(line string, code int, words ...string) (stdout string) {
	s.t.Helper()
	return s.runIn(s.t.Context(), line, code, words...)
}

func (s shell) runIn(ctx context.Context, line string, code int, words ...string) (stdout string) {
	s.t.Helper()
	args := strings.Fields(strings.TrimPrefix(line, "topicferry "))
	if s.file != "" {
		args = append([]string{"-c", s.file}, args...)
	}
	var out, errs strings.Builder
	got := newApp(strings.NewReader(""), &out, &errs).execute(ctx, args)
	all := out.String() + errs.String()
	shown := func(word string) bool { return strings.Contains(all, word) }
	if got != code || slices.ContainsFunc(words, func(word string) bool { return !shown(word) }) {
		s.t.Fatalf("%s: got %d\n%s\nwant %d and %q", line, got, all, code, words)
	}
	raw := slices.Contains(args, "--value")
	if slices.ContainsFunc(s.secrets, shown) || !raw && terminal.SafeLines(all) != all {
		s.t.Fatalf("%s: something secret or unsafe is in:\n%q", line, all)
	}
	return out.String()
}

func (s shell) config() *config.Config {
	s.t.Helper()
	cfg, err := config.Load(s.file)
	rig.Must(s.t, err)
	return cfg
}

func decodeResult[Result any](t *testing.T, stdout string) (result Result) {
	t.Helper()
	rig.Must(t, json.Unmarshal([]byte(stdout), &result))
	return result
}

// An invocation is one run of the real root command. That has one more, "probe",
// which stands for any command that uses the shared pieces.
type invocation struct {
	app            *app
	root           *cobra.Command
	probe          *cobra.Command
	stdout, stderr bytes.Buffer
}

func newInvocation() *invocation {
	call := &invocation{probe: &cobra.Command{Use: "probe", RunE: func(*cobra.Command, []string) error { return nil }}}
	call.app = newApp(strings.NewReader(""), &call.stdout, &call.stderr)
	call.root = newRootCommand(call.app)
	call.root.AddCommand(call.probe)
	return call
}

func (c *invocation) expect(t *testing.T, args []string, code int, stdout, stderr string) {
	t.Helper()
	got := c.app.executeRoot(t.Context(), c.root, args)
	matches := func(out *bytes.Buffer, want string) bool {
		return strings.Contains(out.String(), want) && (want != "" || out.Len() == 0)
	}
	if got != code || !matches(&c.stdout, stdout) || !matches(&c.stderr, stderr) {
		t.Errorf("%q: got %d, stdout %q, stderr %q\nwant %d, %q, %q", args, got, &c.stdout, &c.stderr, code, stdout, stderr)
	}
}

func twoRouteFile(t *testing.T, extra string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.yaml")
	text := `kafka: {brokers: [b:9092]}
pubsub: {project: p}
defaults: {direction: to-pubsub, ordering: none}
routes: [{name: orders, kafka: {topics: [a]}}, {name: clicks, kafka: {topics: [b]}}]
`
	rig.Must(t, os.WriteFile(path, []byte(text+extra), 0o600))
	return path
}

const initPassword = "hunter2"

// startSecured starts a cluster that wants a password, and moves to an empty working folder.
func startSecured(t *testing.T) (*rig.Rig, shell) {
	t.Helper()
	r := rig.Start(t, rig.Options{
		Kafka:  []kfake.Opt{kfake.EnableSASL(), kfake.Superuser("PLAIN", "admin", initPassword), kfake.SeedTopics(2, "orders", "_schemas")},
		Client: []kgo.Opt{kgo.SASL(plain.Auth{User: "admin", Pass: initPassword}.AsMechanism()), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil))},
	})
	t.Chdir(t.TempDir())
	r.Produce(&kgo.Record{Topic: "orders", Key: []byte("confidential\xff"), Value: []byte("confidential")})
	for _, group := range []string{"billing", "bad\x1b[2J\xff"} {
		r.Commit(group, "orders", 0)
	}
	return r, shell{t: t, secrets: []string{initPassword, "confidential"}}
}

// writeConnection writes a topicferry.yaml without routes, and returns its text.
func writeConnection(t *testing.T, r *rig.Rig, password string) string {
	text := fmt.Sprintf("kafka: {brokers: [%q], sasl: {mechanism: plain, username: admin, password: %s}}\npubsub: {project: sandbox}\n", r.KafkaBrokers()[0], password)
	rig.Must(t, os.WriteFile("topicferry.yaml", []byte(text), 0o644))
	return text
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(text)
}

// startOrders makes the Kafka topic orders with two partitions and, unless topic is nil, the Pub/Sub topic orders
// with the subscription billing. It takes more settings of the route orders, and more top-level ones.
func startOrders(t *testing.T, topic *pubsubpb.Topic, route, top string) (*rig.Rig, shell) {
	t.Helper()
	r := rig.Start(t, rig.Options{PubSub: pubsubd.Options{Rough: true}})
	// These keep run from tuning the collector for every later test.
	t.Setenv("GOMEMLIMIT", "off")
	t.Setenv("GOGC", "100")
	r.KafkaTopic("orders", 2)
	if topic != nil {
		r.PubSubTopic("orders", func(made *pubsubpb.Topic) { proto.Merge(made, topic) })
		r.Subscription("billing", "orders")
	}
	return r, shell{t: t, file: r.ConfigFile(
		`http: {listen: "127.0.0.1:0"}`,
		"defaults: {direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}, retry: {initial_backoff: 2ms, max_backoff: 20ms}}",
		"routes: [{name: orders, "+route+"}]", top,
	)}
}
