package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// wayBack is a group that has been cut over after 4 of 12 numbered records. Even numbers are in partition 0.
type wayBack struct {
	*harness.Runner
	t                    *testing.T
	config, topic, group string
	bridge               *harness.Process
}

func newWayBack(t *testing.T, consumerSettings string) *wayBack {
	r := harness.New(t)
	w := &wayBack{Runner: r, t: t, topic: r.KafkaTopic("orders", 2), group: r.Name("billing")}
	w.config = r.Config(`
pubsub: {project_number: 42}
routes:
  - name: orders
    direction: both
    kafka: {topic: %s}
    pubsub: {topic: orders, subscription: ferry}
    consumers: [{group: %s, subscription: billing, %s}]
`, w.topic, w.group, consumerSettings)
	expectPlanExit(t, r.Run("apply", "-c", w.config, "--yes"), 0, "0 failed")
	r.AwaitPartitions(r.StateTopic, 1)
	producer := r.KafkaClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for n := range 12 {
		text := []byte(strconv.Itoa(n))
		w.check(producer.ProduceSync(t.Context(), &kgo.Record{Topic: w.topic, Partition: int32(n % 2), Key: text, Value: text}).FirstErr())
	}
	w.commit(2, 2)
	w.bridge = r.Start(w.config)
	expectPlanExit(t, w.run("cutover", "--yes", "--stopped"), 0, "")
	return w
}

func (w *wayBack) check(err error) {
	w.t.Helper()
	rig.Must(w.t, err)
}

func (w *wayBack) run(command string, flags ...string) harness.Result {
	return w.Run(append([]string{command, "-c", w.config, "--group", w.group}, flags...)...)
}

func (w *wayBack) commit(offsets ...int64) {
	var commits kadm.Offsets
	for partition, offset := range offsets {
		commits.AddOffset(w.topic, int32(partition), offset, -1)
	}
	harness.Eventually(w.t, func() error { return w.Admin.CommitAllOffsets(w.t.Context(), w.group, commits) })
}

func (w *wayBack) expectOffsets(first, second int64) {
	w.t.Helper()
	commits, err := w.Commits(w.topic)
	w.check(err)
	if want := (map[int32]int64{0: first, 1: second}); !maps.Equal(commits[w.group], want) {
		w.t.Fatalf("the group is at %v, want %v", commits[w.group], want)
	}
}

// ackAllBut pulls until only the given values are left, and returns the others, sorted.
func (w *wayBack) ackAllBut(left ...string) (acked []string) {
	api, name := w.PubSub.SubscriptionAdminClient, sandbox.SubscriptionName("billing")
	harness.Eventually(w.t, func() error {
		if w.Server.Backlog(name) == len(left) {
			return nil
		}
		w.Server.ExpireLeases(name)
		batch, err := api.Pull(w.t.Context(), &pubsubpb.PullRequest{Subscription: name, MaxMessages: 100})
		w.check(err)
		for _, received := range batch.GetReceivedMessages() {
			if value := string(received.GetMessage().GetData()); !slices.Contains(left, value) {
				acked = append(acked, value)
				w.check(api.Acknowledge(w.t.Context(), &pubsubpb.AcknowledgeRequest{Subscription: name, AckIds: []string{received.GetAckId()}}))
			}
		}
		return errors.New("more is left to ack")
	})
	slices.Sort(acked)
	return acked
}

// leftovers is nil if no scratch subscription and no snapshot of a rollback exists.
func (w *wayBack) leftovers() error {
	api, project := w.PubSub.SubscriptionAdminClient, "projects/"+sandbox.Project
	var names []string
	for snapshot, err := range api.ListSnapshots(w.t.Context(), &pubsubpb.ListSnapshotsRequest{Project: project}).All() {
		w.check(err)
		names = append(names, snapshot.GetName())
	}
	for subscription, err := range api.ListSubscriptions(w.t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: project}).All() {
		w.check(err)
		names = append(names, subscription.GetName())
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, "scratch-rollback") })
	if len(names) > 0 {
		return fmt.Errorf("left behind: %v", names)
	}
	return nil
}

func TestRollbackAndThenCutoverAgain(t *testing.T) {
	t.Parallel()
	w := newWayBack(t, "dead_letter: {pubsub_topic: failed, max_attempts: 100}")
	w.Publish("orders", &pubsub.Message{Data: []byte("born in Pub/Sub"), OrderingKey: "key"})
	w.ackAllBut("6", "9", "born in Pub/Sub")
	w.bridge.Eventually(func() error { return w.Acked("ferry") })

	billed := w.Server.SnapshotStats().BilledBytes
	expectPlanExit(t, w.run("rollback", "--dry-run"), 0, "gets again: at most 9.")
	expectPlanExit(t, w.run("rollback", "--dry-run"), 0, "its progress has not been read")
	expectPlanExit(t, w.run("rollback"), 2, "add --yes")
	if more := w.Server.SnapshotStats().BilledBytes - billed; more > 0 {
		t.Errorf("runs that could change nothing were billed for %d bytes", more)
	}
	expectPlanExit(t, w.Run("rollback", "-c", w.config, "--group", "nobody"), 2, "no route lists group")
	w.expectOffsets(2, 2)

	result := w.run("rollback", "--yes", "--output", "json")
	expectPlanExit(t, result, 0, "")
	var report struct {
		Outcome       string
		Overlap       int
		Subscriptions []struct {
			Basis      string
			Partitions []struct{ Offset, Overlap int }
		}
	}
	w.check(json.Unmarshal([]byte(result.Stdout), &report))
	if got, want := fmt.Sprint(report), "{done 3 [{progress [{3 2} {4 1}]}]}"; got != want {
		t.Errorf("the report is %s, want %s", got, want)
	}
	w.expectOffsets(3, 4)
	w.check(w.leftovers())
	expectPlanExit(t, w.Run("plan", "-c", w.config, "--check"), 0, "Nothing to change")

	// The Kafka group goes on, and stops before the last record of partition 1.
	w.commit(6, 5)
	expectPlanExit(t, w.run("rollback", "--yes"), 0, "nothing was changed")
	w.expectOffsets(6, 5)
	expectPlanExit(t, w.run("cutover", "--yes", "--stopped"), 0, "")
	if got, want := w.ackAllBut(), []string{"11", "born in Pub/Sub"}; !slices.Equal(got, want) {
		t.Errorf("after the second cutover the subscriber got %q, want %q", got, want)
	}

	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	member := w.KafkaClient(kgo.ConsumerGroup(w.group), kgo.ConsumeTopics(w.topic), kgo.DisableAutoCommit())
	w.check(member.PollFetches(ctx).Err())
	expectPlanExit(t, w.run("rollback", "--yes"), 1, "1 live member")
	w.check(member.LeaveGroupContext(ctx))

	w.Server.Deny("", "CreateSnapshot")
	expectPlanExit(t, w.run("rollback", "--dry-run"), 3, "add --to-cutover")
	expectPlanExit(t, w.run("rollback", "--yes", "--output", "json"), 3, `"outcome": "unsure"`)
	expectPlanExit(t, w.run("rollback", "--yes", "--to-cutover"), 0, "back to the offsets of the cutover")
	w.expectOffsets(6, 5)
}

func TestRollbackIsKilledAtEveryCall(t *testing.T) {
	t.Parallel()
	// A run mostly waits for its fence, so several groups share the calls.
	const lanes = 4
	var running sync.WaitGroup
	defer running.Wait()
	for first := range lanes {
		running.Go(func() { t.Run(strconv.Itoa(first), func(t *testing.T) { killRollbacks(t, first, lanes) }) })
	}
}

// killRollbacks kills a run after so many calls, and each next one a stride later, until one finishes.
func killRollbacks(t *testing.T, passed, stride int) {
	w := newWayBack(t, "dead_letter: {pubsub_topic: failed, max_attempts: 100}")
	w.ackAllBut("6", "9")
	w.bridge.Stop()

	for killed := true; killed; passed += stride {
		var calls atomic.Int32
		reached, dead, fatal := make(chan struct{}), make(chan struct{}), int32(passed+1)
		w.Server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
			// The count starts after the sweep, whose length depends on the last kill. A run can end with a stream's call unanswered.
			onStream := call.Method == pubsubd.MethodStreamingPull || call.Method == pubsubd.MethodAcknowledge
			if !onStream && (calls.Load() > 0 || call.Method == "CreateSubscription") && calls.Add(1) == fatal {
				close(reached)
				return pubsubd.Fault{Until: dead}
			}
			return pubsubd.Fault{}
		})
		process := harness.Spawn(t, w.Env(), "rollback", "-c", w.config, "--group", w.group, "--yes", "--leave-dead-letters")
		select {
		case <-reached:
			process.Signal(syscall.SIGKILL)
		case <-process.Exited():
		}
		result := process.Wait()
		close(dead) // the call lands, and nobody hears of it
		killed = result.Code == -1
		if !killed {
			expectPlanExit(t, result, 0, "")
		}
	}
	if passed-stride < 10 {
		t.Errorf("a run finished within %d calls", passed-stride)
	}
	w.Server.SetHook(nil)
	w.expectOffsets(3, 4)
	harness.Eventually(t, func() error {
		expectPlanExit(t, w.run("rollback"), 0, "on Kafka already")
		return w.leftovers()
	})
	expectPlanExit(t, w.Run("plan", "-c", w.config, "--check"), 0, "Nothing to change")
}
