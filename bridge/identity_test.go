package bridge_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// withoutTopicIDs is a rig whose Kafka is too old to give topics IDs.
func withoutTopicIDs(t *testing.T) *rig {
	r := newRig(t, pubsubd.Options{}, kfake.MaxVersions(kversion.V2_6_0()))
	r.pair("orders", 1)
	return r
}

// recreate makes the topic anew, with the records from one number to another.
func (r *rig) recreate(from, to int) {
	must(r.t, r.Kafka.DeleteTopic("orders"))
	must(r.t, r.CreateKafkaTopic("orders", 1))
	must(r.t, r.client().ProduceSync(r.t.Context(), records("orders", from, to, 1, 10)...).FirstErr())
}

func (b *replica) loseOffsets() {
	_, err := b.rig.admin.DeleteGroup(b.rig.t.Context(), b.config.Links(nil)[0].Group)
	must(b.rig.t, err)
}

func (r *rig) requireOneRecordForEachID() {
	r.t.Helper()
	numbers := map[string]int{}
	for _, m := range r.messages("orders") {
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
			r.produce(records("orders", 0, 10, 1, 10))
			b := r.start("", toPubSub("orders", ""))
			b.awaitSettled(0, 10)
			b.stop()
			r.recreate(10, 30)
			b.loseOffsets()

			b = r.start("", toPubSub("orders", ""))
			if p := b.awaitProblem(0, bridge.Halted, "deleted and re-created"); !strings.HasSuffix(p.Cure, "--partition 0 --to 0") {
				t.Errorf("the cure is %q", p.Cure)
			}
			if skipWhile == "stopped" {
				b.stop()
			}
			must(t, b.skip(0, 0, patience))
			if skipWhile == "stopped" {
				b = r.start("", toPubSub("orders", ""))
			}
			b.awaitSettled(0, 20)
			b.stop()
			must(t, r.client().ProduceSync(t.Context(), records("orders", 30, 40, 1, 10)...).FirstErr())
			r.copyAndStop(toPubSub("orders", ""), 10)
			r.requireOnceInOrder(r.inPubSub("orders"), 40)
			r.requireOneRecordForEachID()
		})
	}
}

func TestExpiredOffsetsOfATopicWithoutAnIDHaltNothing(t *testing.T) {
	r := withoutTopicIDs(t)
	r.produce(records("orders", 0, 10, 1, 10))
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	b.stop()
	b.loseOffsets()
	r.produce(records("orders", 10, 20, 1, 10))
	r.copyAndStop(toPubSub("orders", ""), 10)
	r.requireOnceInOrder(r.inPubSub("orders"), 20)
}

func TestWhereNothingTellsExpiryFromRecreationTheOperatorDecides(t *testing.T) {
	r := withoutTopicIDs(t)
	r.produce(records("orders", 0, 10, 1, 10))
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	b.stop()
	b.loseOffsets()
	r.produce(records("orders", 10, 20, 1, 10))
	must(t, r.Kafka.DeleteRecords("orders", 0, 5))

	b = r.start("", toPubSub("orders", ""))
	if p := b.awaitProblem(0, bridge.Halted, "either the offset expired or"); !strings.Contains(p.Cure, "--to 5\n") || !strings.HasSuffix(p.Cure, "--to 10") {
		t.Errorf("the cure is %q", p.Cure)
	}
	must(t, b.skip(0, 10, patience))
	b.awaitSettled(0, 10)
	r.requireOnceInOrder(r.inPubSub("orders"), 20)
}

func TestRecordsAtTheOffsetsOfLostOnesGetOtherIDs(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	log := newElectedLog(r, 10)
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	log.elect(1, 12)
	b.awaitProblem(0, bridge.Halted, "Kafka lost offsets 5 to 9")
	r.produce(records("orders", 0, 12, 1, 10)) // skip asks kfake itself where the log ends
	b.await("the cut is committed", func() bool { return b.committed(0) == 10 })
	b.stop()
	must(t, b.skip(0, 5, patience))
	r.start("", toPubSub("orders", "")).awaitNumbers(105, 106, 107, 108, 109, 110, 111)
	r.requireOneRecordForEachID()
}
