package bridge_test

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/repair/skip"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// withoutTopicIDs is a rig whose Kafka is too old to give topics IDs.
func withoutTopicIDs(t *testing.T) *scene {
	r := newScene(t, pubsubd.Options{}, kfake.MaxVersions(kversion.V2_6_0()))
	r.pair("orders", 1)
	return r
}

// recreate makes the topic anew, with the records from one number to another.
func (r *scene) recreate(from, to int) {
	rig.Must(r.t, r.Kafka.DeleteTopic("orders"))
	rig.Must(r.t, r.CreateKafkaTopic("orders", 1))
	rig.Must(r.t, r.NewClient().ProduceSync(r.t.Context(), records("orders", from, to, 1, 10)...).FirstErr())
}

func (b *replica) loseOffsets() {
	_, err := b.scene.Admin.DeleteGroup(b.scene.t.Context(), b.config.Links(nil)[0].Group)
	rig.Must(b.scene.t, err)
}

func (r *scene) requireOneRecordForEachID() {
	r.t.Helper()
	numbers := map[string]int{}
	for _, m := range r.Published("orders") {
		id, n := m.Attributes["ferry_id"], numberOf(m.Data)
		if other, seen := numbers[id]; seen && other != n || id == "" {
			r.t.Fatalf("records %d and %d share the ferry_id %q", other, n, id)
		}
		numbers[id] = n
	}
}

func TestATopicWithoutAnIDThatWasRecreatedHalts(t *testing.T) {
	for _, skipWhile := range []string{"running", "stopped"} {
		t.Run("skipped while "+skipWhile, func(t *testing.T) {
			r := withoutTopicIDs(t)
			r.Produce(records("orders", 0, 10, 1, 10)...)
			b := r.start("", toPubSub("orders", ""))
			b.awaitSettled(0, 10)
			b.stop()
			r.recreate(10, 30)
			b.loseOffsets()

			b = r.start("", toPubSub("orders", ""))
			if p := b.awaitProblem(0, health.Halted, "deleted and re-created"); !strings.HasSuffix(p.Cure, "--partition 0 --to 0") {
				t.Errorf("the cure is %q", p.Cure)
			}
			if skipWhile == "stopped" {
				b.stop()
			}
			rig.Must(t, b.skip(0, 0, rig.Timeout))
			if skipWhile == "stopped" {
				b = r.start("", toPubSub("orders", ""))
			}
			b.awaitSettled(0, 20)
			b.stop()
			rig.Must(t, r.NewClient().ProduceSync(t.Context(), records("orders", 30, 40, 1, 10)...).FirstErr())
			r.copyAndStop(toPubSub("orders", ""), 10)
			r.requireOnceInOrder(r.inPubSub("orders"), 40)
			r.requireOneRecordForEachID()
		})
	}
}

func TestATopicThatIsFilledAgainFromTheSameFirstRecordHalts(t *testing.T) {
	r := withoutTopicIDs(t)
	first := *r.Produce(records("orders", 0, 10, 1, 10)...)[0]
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	b.stop()
	r.recreate(0, 0)
	again := []*kgo.Record{{Topic: "orders", Key: first.Key, Value: first.Value, Timestamp: first.Timestamp}}
	rig.Must(t, r.NewClient().ProduceSync(t.Context(), append(again, records("orders", 10, 30, 1, 10)...)...).FirstErr())
	b.loseOffsets()
	r.start("", toPubSub("orders", "")).awaitProblem(0, health.Halted, "deleted and re-created")
}

func TestExpiredOffsetsOfATopicWithoutAnIDHaltNothing(t *testing.T) {
	for name, c := range map[string]struct{ read, deleted int }{
		"the log is whole": {10, 0}, "retention took its first records": {10, 5}, "and all that were read": {10, 10}, "it had none": {0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := withoutTopicIDs(t)
			r.Produce(records("orders", 0, c.read, 1, 10)...)
			b := r.start("", toPubSub("orders", ""))
			b.await("all is committed", func() bool { return b.committed(0) == int64(c.read) && b.route(0).State == health.Running })
			b.stop()
			b.loseOffsets()
			r.Produce(records("orders", c.read, 20, 1, 10)...)
			rig.Must(t, r.Kafka.DeleteRecords("orders", 0, int64(c.deleted)))
			r.copyAndStop(toPubSub("orders", ""), 20-c.read)
			r.requireOnceInOrder(r.inPubSub("orders"), 20)
		})
	}
}

// The first release noted no anchor.
func TestWhereNothingTellsExpiryFromRecreationTheOperatorDecides(t *testing.T) {
	r := withoutTopicIDs(t)
	r.Produce(records("orders", 0, 20, 1, 10)...)
	rig.Must(t, r.Kafka.DeleteRecords("orders", 0, 5))
	rig.Must(t, r.CreateKafkaTopic("_topicferry", 1))
	key := "source/orders/0/" + r.parse("", toPubSub("orders", "")).Links(nil)[0].Group
	r.Produce([]*kgo.Record{{Topic: "_topicferry", Key: []byte(key), Value: []byte(`{"v":1,"entry":{"topic_id":"AAAAAAAAAAAAAAAAAAAAAA","offset":10}}`)}}...)

	b := r.start("", toPubSub("orders", ""))
	if p := b.awaitProblem(0, health.Halted, "either the offset expired or"); !strings.Contains(p.Cure, "--to 5\n") || !strings.HasSuffix(p.Cure, "--to 10") {
		t.Errorf("the cure is %q", p.Cure)
	}
	rig.Must(t, b.skip(0, 10, rig.Timeout))
	b.awaitSettled(0, 10)
	r.requireOnceInOrder(r.inPubSub("orders"), 20, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
}

func TestRecordsAtTheOffsetsOfLostOnesGetOtherIDs(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	log := newElectedLog(r, 10)
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	log.elect(1, 12)
	b.awaitProblem(0, health.Halted, "Kafka lost offsets 5 to 9")
	r.Produce(records("orders", 0, 12, 1, 10)...) // skip asks kfake itself where the log ends
	b.await("the cut is committed", func() bool { return b.committed(0) == 10 })
	b.stop()
	rig.Must(t, b.skip(0, 5, rig.Timeout))
	r.start("", toPubSub("orders", "")).awaitNumbers(105, 106, 107, 108, 109, 110, 111)
	r.requireOneRecordForEachID()
}

// Kafka deletes a group's offset with the topic, so skip can find none while the running bridge still has its own.
func TestASkipThatSawNoOffsetMovesARecreatedTopic(t *testing.T) {
	r := withoutTopicIDs(t)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	r.recreate(10, 30)
	b.awaitProblem(0, health.Halted, "deleted and re-created")

	systems, err := skip.Open(b.config, nil)
	rig.Must(t, err)
	defer systems.Close()
	move, err := skip.Plan(t.Context(), systems, skip.Move{Group: b.config.Links(nil)[0].Group, Topic: "orders"})
	rig.Must(t, err)
	move.From = -1
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	rig.Must(t, skip.Apply(ctx, systems, move))

	b.awaitSettled(0, 30)
	r.requireOnceInOrder(r.inPubSub("orders"), 30)
	r.requireOneRecordForEachID()
}
