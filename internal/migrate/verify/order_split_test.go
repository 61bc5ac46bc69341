package verify

import (
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAKeyThatChangedPartitionsAndSoOrderingKeysIsSplit(t *testing.T) {
	r := newFixture(t, with(toPubSub, "ordering: partition"))
	made := records("a a")
	made[1].Partition = 1
	_, err := r.Admin.CreatePartitions(t.Context(), 1, "orders")
	rig.Must(t, err)
	r.Produce(made...)
	copies := r.encode(false, made...)
	copies[0].OrderingKey, copies[1].OrderingKey = "orders/0", "orders/1"
	r.publish(copies[1], copies[0])
	if report := r.verify(Options{Timeout: ample}); report.Result == Same || report.Comparisons[0].SplitKeys != 1 {
		t.Errorf("%v: %+v", report.Result, report.Comparisons[0].Counts)
	}
}
