package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/e2e/internal/harness"
)

func TestDemoRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	// The process starts in an empty folder. It must bring its own brokers and ignore this one.
	unused := harness.NewProxy(t, r.Server.Addr())
	unusedKafka := harness.NewProxy(t, r.Brokers[0])
	env := []string{"PUBSUB_EMULATOR_HOST=" + unused.Addr, "TOPICFERRY_KAFKA_BROKERS=" + unusedKafka.Addr, "HOME=" + t.TempDir()}
	result := harness.Spawn(t, env, "demo").Wait()
	if result.Code != 0 || !strings.Contains(result.Stdout, "\nOK: ") {
		t.Errorf("demo ended with code %d and printed:\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	if unused.Received()+unusedKafka.Received() > 0 {
		t.Error("demo called a server named in the environment")
	}
}

func TestAKeptDemoTakesCommands(t *testing.T) {
	t.Parallel()
	demo := harness.Spawn(t, nil, "demo", "--keep", "--output", "json")
	var kept struct {
		Config string
		PubSub string `json:"pubsub_emulator_host"`
	}
	demo.Eventually(func() error { return json.Unmarshal([]byte(demo.Stdout()), &kept) })
	env := []string{"PUBSUB_EMULATOR_HOST=" + kept.PubSub, "TOPICFERRY_CONFIG=" + kept.Config}
	expectPlanExit(t, harness.Spawn(t, env, "plan", "--check").Wait(), 0, "Nothing to change")
	expectPlanExit(t, harness.Spawn(t, env, "status").Wait(), 0, "billing is on-kafka")
	demo.Stop()
	if _, err := os.Stat(kept.Config); err == nil {
		t.Error("the demo left its config behind")
	}
}
