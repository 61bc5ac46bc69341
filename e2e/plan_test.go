package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// planConfig names a Kafka topic and a Pub/Sub topic, neither of which exists yet.
func planConfig(r *harness.Runner, pubsubSettings, consumerSettings string) string {
	return r.Config(`
pubsub: {project_number: 42}
routes:
  - name: orders
    direction: both
    kafka: {topic: %s, partitions: 3}
    pubsub: {topic: orders, subscription: ferry, %s}
    dead_letter: {kafka_topic: "{topic}.dead"}
    consumers:
      - {group: billing, subscription: billing, push: {endpoint: "https://127.0.0.1/"}, dead_letter: {pubsub_topic: dead}, %s}
`, r.Name("orders"), pubsubSettings, consumerSettings)
}

func expectPlanExit(t *testing.T, result harness.Result, code int, says string) {
	t.Helper()
	if result.Code != code || !strings.Contains(result.Stdout+result.Stderr, says) {
		t.Fatalf("got exit code %d, want %d and %q\n%s%s", result.Code, code, says, result.Stdout, result.Stderr)
	}
}

func TestApplyMakesAllThatRunNeeds(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	config, topic := planConfig(r, "", ""), r.Name("orders")
	expectPlanExit(t, r.Run("plan", "-c", config), 0, "at cutover, delivery: push to https://127.0.0.1/")
	expectPlanExit(t, r.Run("apply", "-c", config), 2, "add --yes")
	expectPlanExit(t, r.Run("plan", "-c", config, "--check"), 1, "8 to create, 0 to update, 2 grants to make")
	expectPlanExit(t, r.Run("apply", "-c", config, "--yes"), 0, "10 done, 0 failed")
	expectPlanExit(t, r.Run("plan", "-c", config, "--check"), 0, "Nothing to change")
	expectPlanExit(t, r.Run("apply", "-c", config), 0, "Nothing to change")

	r.AwaitPartitions(topic, 3)
	bridge := r.Start(config)
	r.Produce(&kgo.Record{Topic: topic, Value: []byte("from Kafka")})
	large := make([]byte, 3_000_000) // over Kafka's default limit
	r.Publish("orders", &pubsub.Message{Data: large})
	r.Inbox("billing").Await(2) // pulled, as the group is not cut over
	bridge.Eventually(func() error { return r.Acked("ferry") })
	bridge.Stop()
	if !slices.ContainsFunc(r.KafkaRecords(topic), func(record *kgo.Record) bool { return len(record.Value) == len(large) }) {
		t.Error("the large message is not in Kafka")
	}
}

func TestApplyWarnsOfLossAndExplainsConflicts(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	expectPlanExit(t, r.Run("apply", "-c", planConfig(r, "", ""), "--yes"), 0, "done")
	changed := planConfig(r, "retention: 1h", "filter: 'attributes:a'")
	expectPlanExit(t, r.Run("apply", "-c", changed, "--yes"), 1, "goes from 7d to 1h: messages older than 1h can be deleted")

	result := r.Run("plan", "-c", changed, "--check", "--output", "json")
	expectPlanExit(t, result, 1, "only at creation")
	var report struct {
		Drift, Complete bool
		Actions         []struct{}
		Problems        []struct{ Severity, Resource string }
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || !report.Drift || !report.Complete || len(report.Actions) > 0 ||
		len(report.Problems) != 1 || report.Problems[0].Severity != "conflict" || report.Problems[0].Resource != sandbox.SubscriptionName("billing") {
		t.Errorf("%v in %s", err, result.Stdout)
	}
}

func TestApplyGoesOnAfterAnInterruptAndAKill(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	config := planConfig(r, "", "")
	stopAt := func(method string, signal syscall.Signal) harness.Result {
		reached := make(chan struct{}, 10)
		r.Server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
			if call.Method != method {
				return pubsubd.Fault{}
			}
			reached <- struct{}{}
			return pubsubd.Fault{Hang: true, LoseReply: true}
		})
		defer r.Server.SetHook(nil)
		apply := harness.Spawn(t, r.Env(), "apply", "-c", config, "--yes")
		select {
		case <-reached:
			apply.Signal(signal)
		case <-apply.Exited():
			t.Fatalf("it ended before %s:\n%s", method, apply.Log())
		}
		return apply.Wait()
	}
	expectPlanExit(t, stopAt("CreateTopic", syscall.SIGINT), 1, "Run apply again")
	stopAt("CreateSubscription", syscall.SIGKILL)
	expectPlanExit(t, r.Run("apply", "-c", config, "--yes", "--output", "json"), 0, `"failed": 0`)
	expectPlanExit(t, r.Run("plan", "-c", config, "--check"), 0, "Nothing to change")
}

func TestPlanSaysWhenItCannotTell(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	config := planConfig(r, "", "")
	r.Server.Deny("", "CreateSubscription")
	expectPlanExit(t, r.Run("apply", "-c", config, "--yes"), 1, "roles/pubsub.editor")
	r.Server.Allow("", "CreateSubscription")
	expectPlanExit(t, r.Run("apply", "-c", config, "--yes"), 0, "4 done")

	r.Server.Deny("", "GetIamPolicy")
	expectPlanExit(t, r.Run("plan", "-c", config, "--check"), 3, "roles/pubsub.admin")
	r.Server.SetOutage(true)
	expectPlanExit(t, r.Run("plan", "-c", config, "--check"), 3, "read Pub/Sub's topics")
}

func TestOnlyPlanWritesTerraformAndNeedsNoPubSub(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	config := planConfig(r, "", "")
	r.Server.SetOutage(true)
	expectPlanExit(t, r.Run("plan", "-c", config, "-o", "terraform"), 0, `resource "google_pubsub_subscription" "billing"`)
	expectPlanExit(t, r.Run("plan", "-c", config, "-o", "terraform", "--check"), 2, "cannot go with --check")
	expectPlanExit(t, r.Run("apply", "-c", config, "-o", "terraform"), 2, "use text or json")
}

func TestWhatApplyHasJustMadeCanBeUsed(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	r.Server.SetCreationDelay(time.Second)
	config, topic := planConfig(r, "", ""), r.Name("orders")
	expectPlanExit(t, r.Run("apply", "-c", config, "--yes"), 0, "10 done, 0 failed")
	expectPlanExit(t, r.Run("plan", "-c", config, "--check"), 0, "Nothing to change")
	expectPlanExit(t, r.Run("doctor", "-c", config), 0, "0 failed, 0 unknown")

	// Pub/Sub may find a resource's settings, and still call it missing in a publish or a pull.
	r.AwaitPartitions(topic, 3)
	r.Produce(&kgo.Record{Topic: topic, Value: []byte("from Kafka")})
	r.Publish("orders", &pubsub.Message{Data: []byte("from Pub/Sub")})
	var publishes, pulls atomic.Int64
	r.Server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
		if call.Method == pubsubd.MethodPublish && publishes.Add(1) <= 3 || call.Method == pubsubd.MethodStreamingPull && pulls.Add(1) <= 3 {
			return pubsubd.Fault{Err: status.Error(codes.NotFound, "Resource not found")}
		}
		return pubsubd.Fault{}
	})
	bridge := r.Start(config)
	bridge.Eventually(func() error { return r.Acked("ferry") })
	r.Inbox("billing").Await(2)
	bridge.Stop()
	rig.Equal(t, "records", len(r.KafkaRecords(topic)), 2)
	rig.Equal(t, "dead letters", len(r.KafkaRecords(topic+".dead")), 0)
}
