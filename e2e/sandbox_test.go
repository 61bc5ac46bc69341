package e2e

import (
	"context"
	"encoding/json"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A newcomer types only what the sandbox prints.
func TestTheSandboxCanBeRehearsedOn(t *testing.T) {
	t.Parallel()
	box := harness.Spawn(t, nil, "sandbox", "--port", "0", "--kafka-port", "0")
	printed := func(pattern string) string {
		t.Helper()
		expression := regexp.MustCompile(pattern)
		rig.Eventually(t, "the sandbox prints "+pattern, func() bool { return expression.MatchString(box.Stdout()) })
		return expression.FindStringSubmatch(box.Stdout())[1]
	}
	env := []string{printed(`export (.*)\n`), "TOPICFERRY_CONFIG=" + filepath.Join(t.TempDir(), "topicferry.yaml")}
	producer, err := kgo.NewClient(kgo.SeedBrokers(printed(`brokers: \["(.*)"\]`)), kgo.AllowAutoTopicCreation())
	rig.Must(t, err)
	defer producer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	for _, topic := range []string{"orders", "clicks"} {
		rig.Must(t, producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte("key"), Value: []byte("hello")}).FirstErr())
	}

	for _, step := range [][2]string{
		{printed(`topicferry (init .*)\n`), "2 topics: 2 ready"},
		{"apply --yes", "0 failed"},
		{"plan --check", "Nothing to change"},
	} {
		expectPlanExit(t, harness.Spawn(t, env, strings.Fields(step[0])...).Wait(), 0, step[1])
	}
	bridge := harness.Spawn(t, append(env, "TOPICFERRY_HTTP_LISTEN=127.0.0.1:0"), "run")
	for _, route := range []string{`route="orders"`, `route="clicks"`} {
		bridge.AwaitMetric(1, "topicferry_records_total", route, `outcome="delivered"`)
	}
	bridge.Stop()

	box.Signal(syscall.SIGINT)
	if result := box.Wait(); result.Code != 0 || result.Stderr != "" {
		t.Errorf("after Ctrl-C: %+v", result)
	}
}

func TestTheSandboxKeepsToItsPorts(t *testing.T) {
	t.Parallel()
	first := harness.Spawn(t, nil, "sandbox", "--port", "0", "--output", "json")
	var served map[string]string
	first.Eventually(func() error { return json.Unmarshal([]byte(first.Stdout()), &served) })
	host, port, err := net.SplitHostPort(served["pubsub_emulator_host"])
	if err != nil || host != "127.0.0.1" || served["kafka_broker"] != "" {
		t.Fatalf("it serves %v", served)
	}
	inUse := " on 127.0.0.1:" + port + ": the port is in use; stop what listens there, or choose another port with "
	for flags, want := range map[string]harness.Result{
		"--port " + port:                           {Code: 1, Stderr: "Pub/Sub" + inUse + "--port"},
		"--port 0 --kafka-port " + port:            {Code: 1, Stderr: "Kafka" + inUse + "--kafka-port"},
		"--port " + port + " --kafka-port " + port: {Code: 2, Stderr: "must differ"},
		"--port 65536":                             {Code: 2, Stderr: "from 0 to 65535"},
	} {
		got := harness.Spawn(t, nil, strings.Fields("sandbox "+flags)...).Wait()
		if got.Code != want.Code || got.Stdout != "" || !strings.Contains(got.Stderr, want.Stderr) {
			t.Errorf("%s: got %+v, want %+v", flags, got, want)
		}
	}
	first.Stop()
}
