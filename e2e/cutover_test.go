package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A cutoverScene is a group that has consumed part of two topics, which a running bridge merges into one.
type cutoverScene struct {
	*harness.Runner
	t             *testing.T
	config, group string
	topics        []string
	unconsumed    map[string]bool
}

func newCutoverScene(t *testing.T) *cutoverScene {
	r := harness.NewRough(t)
	s := &cutoverScene{Runner: r, t: t, group: r.Name("billing"), unconsumed: map[string]bool{}}
	s.topics = []string{r.KafkaTopic("orders.eu", 2), r.KafkaTopic("orders.us", 1)}
	s.config = r.Config(`
pubsub: {project_number: 42}
routes:
  - name: orders
    direction: to-pubsub
    kafka: {topic_pattern: '%s\..*'}
    pubsub: {topic: orders}
    consumers: [{group: %s, subscription: billing, dead_letter: {pubsub_topic: dead}}]
`, r.Name("orders"), s.group)
	s.expect(r.Run("apply", "-c", s.config, "--yes"), 0, "0 failed")
	r.AwaitPartitions(r.StateTopic, 1)
	r.Start(s.config)

	var offsets kadm.Offsets
	for _, record := range s.produce("early", 200) {
		if next := 10 + 20*int64(record.Partition); record.Offset < next {
			offsets.AddOffset(record.Topic, record.Partition, next, -1)
			delete(s.unconsumed, string(record.Value))
		}
	}
	rig.Must(t, r.Admin.CommitAllOffsets(t.Context(), s.group, offsets))
	return s
}

func (s *cutoverScene) produce(label string, count int) (records []*kgo.Record) {
	for n := range count {
		value := label + strconv.Itoa(n)
		s.unconsumed[value] = true
		records = append(records, &kgo.Record{Topic: s.topics[n%2], Key: fmt.Append(nil, n%50), Value: []byte(value)})
	}
	s.Produce(records...)
	return records
}

func (s *cutoverScene) args(more ...string) []string {
	return append([]string{"cutover", "-c", s.config, "--group", s.group, "--stopped"}, more...)
}

func (s *cutoverScene) expect(result harness.Result, code int, says string) {
	s.t.Helper()
	if result.Code != code || !strings.Contains(result.Stdout+result.Stderr, says) {
		s.t.Fatalf("got exit code %d, want %d and %q\n%s%s", result.Code, code, says, result.Stdout, result.Stderr)
	}
}

// expectDelivery wants every unconsumed record, and no more consumed ones than the finished cutover states.
func (s *cutoverScene) expectDelivery() {
	s.t.Helper()
	var stated struct{ Repeats int }
	rig.Must(s.t, json.Unmarshal([]byte(s.Run(s.args("--output", "json")...).Stdout), &stated))
	s.produce("late", 20)
	inbox, repeats := s.Inbox("billing"), 0
	for taken := 0; len(s.unconsumed) > 0; {
		for _, message := range inbox.Await(taken + len(s.unconsumed))[taken:] {
			if !s.unconsumed[string(message.Data)] {
				repeats++
			}
			delete(s.unconsumed, string(message.Data))
			taken++
		}
	}
	if repeats > stated.Repeats {
		s.t.Errorf("%d consumed records came again, and %d were stated", repeats, stated.Repeats)
	}
}

func TestCutoverHandsOverTheUnconsumedRecords(t *testing.T) {
	t.Parallel()
	s := newCutoverScene(t)
	s.expect(s.Run("cutover", "-c", s.config, "--group", s.group+"s"), 2, "did you mean "+s.group)
	s.expect(s.Run("cutover", "-c", s.config, "--group", s.group, "--yes"), 1, "commits without joining")
	member := s.KafkaClient(kgo.ConsumerGroup(s.group), kgo.ConsumeTopics(s.topics...), kgo.DisableAutoCommit(), kgo.ServerSideBalancer())
	member.PollRecords(t.Context(), 1)
	s.expect(s.Run(s.args("--yes")...), 1, "has live members")
	member.Close()
	s.expect(s.Run(s.args("--dry-run")...), 0, "ack what the group has consumed, take a snapshot of the rest, switch on dead_letter")
	s.expect(s.Run(s.args()...), 2, "add --yes")
	s.expect(s.Run(s.args("--yes")...), 0, "is on Pub/Sub")
	s.expect(s.Run("plan", "-c", s.config, "--check"), 0, "Nothing to change")
	s.expectDelivery()

	again := s.Run(s.args("--output", "json")...)
	var report struct {
		Changed       bool
		Subscriptions []struct{ Phase, Method string }
	}
	if err := json.Unmarshal([]byte(again.Stdout), &report); err != nil || again.Code != 0 || fmt.Sprint(report) != "{false [{on-pubsub none}]}" {
		t.Errorf("%v in %+v", err, again)
	}
	if err := s.Acked("billing"); err != nil {
		t.Error(err)
	}
}

func TestCutoverSurvivesSIGKILL(t *testing.T) {
	t.Parallel()
	s := newCutoverScene(t)
	s.Server.SetSeekDelay(100 * time.Millisecond)
	// Each run dies in another call, which still lands.
	for _, method := range []string{"Acknowledge", "Seek", "ModifyAckDeadline", "UpdateSubscription"} {
		reached, killed := make(chan struct{}), make(chan struct{})
		var held atomic.Bool
		s.Server.SetHook(func(call pubsubd.Call) pubsubd.Fault {
			if call.Method == pubsubd.MethodStreamingPull {
				s.Server.AdvanceClock(0) // a busy machine must not make a seek later than its delay
			}
			if call.Method != method || call.Resource != sandbox.SubscriptionName("billing") || held.Swap(true) {
				return pubsubd.Fault{}
			}
			close(reached)
			return pubsubd.Fault{Until: killed}
		})
		process := harness.Spawn(t, s.Env(), s.args("--yes", "--settle", "200ms")...)
		select {
		case <-reached:
		case <-process.Exited():
			t.Fatalf("it ended before %s: %+v", method, process.Wait())
		}
		process.Signal(syscall.SIGKILL)
		process.Wait()
		close(killed)
		s.Server.ExpireLeases(sandbox.SubscriptionName("billing"))
	}
	s.expect(s.Run(s.args("--yes")...), 0, "finish an interrupted cutover")
	s.expectDelivery()
}

func TestCutoverUnderTrafficOnBothSides(t *testing.T) {
	t.Parallel()
	r := harness.NewRough(t)
	topic, group := r.KafkaTopic("orders", 3), r.Name("billing")
	config := r.Config(`
routes:
  - {name: orders, direction: both, kafka: {topic: %s}, pubsub: {topic: orders, subscription: ferry}, consumers: [{group: %s, subscription: billing}]}
`, topic, group)
	s := &cutoverScene{Runner: r, t: t, config: config, group: group, topics: []string{topic, topic}, unconsumed: map[string]bool{}}
	s.expect(r.Run("apply", "-c", config, "--yes"), 0, "0 failed")
	r.AwaitPartitions(r.StateTopic, 1)
	bridge := r.Start(config)
	write := func(round int) {
		s.produce(fmt.Sprint("kafka", round, "-"), 5)
		value := fmt.Sprint("pubsub", round)
		s.unconsumed[value] = true
		r.Publish("orders", &pubsub.Message{Data: []byte(value), OrderingKey: fmt.Sprint("moved", round%4)})
	}
	round := 0
	for ; round < 20; round++ {
		write(round)
	}
	bridge.Eventually(func() error { return r.Acked("ferry") })
	var offsets kadm.Offsets
	for _, record := range r.KafkaRecords(topic) {
		if record.Partition > 0 || record.Offset < 5 {
			offsets.AddOffset(topic, record.Partition, record.Offset+1, -1)
			delete(s.unconsumed, string(record.Value))
		}
	}
	rig.Must(t, r.Admin.CommitAllOffsets(t.Context(), group, offsets))

	process := harness.Spawn(t, r.Env(), s.args("--yes")...)
	for running := true; running; round++ {
		select {
		case <-process.Exited():
			running = false
		case <-time.After(20 * time.Millisecond):
			write(round)
		}
	}
	s.expect(process.Wait(), 0, "is on Pub/Sub")
	s.expectDelivery()
}

func TestCutoverAfterARollback(t *testing.T) {
	t.Parallel()
	s := newCutoverScene(t)
	s.expect(s.Run(s.args("--yes")...), 0, "is on Pub/Sub")
	s.expect(s.Run("rollback", "-c", s.config, "--group", s.group, "--yes"), 0, s.group)
	s.expect(s.Run(s.args("--yes")...), 0, "is on Pub/Sub")
	s.expectDelivery()
}
