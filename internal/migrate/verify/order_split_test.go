package verify

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAKeyThatChangedPartitionsAndSoOrderingKeysIsSplit(t *testing.T) {
	r := newRig(t, with(toPubSub, "ordering: partition"))
	made := records("a a")
	made[1].Partition = 1
	_, err := r.admin.CreatePartitions(t.Context(), 1, "orders")
	must(t, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(r.KafkaBrokers()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(), made...).FirstErr())
	copies := r.encode(false, made...)
	copies[0].OrderingKey, copies[1].OrderingKey = "orders/0", "orders/1"
	r.publish(copies[1], copies[0])
	if report := r.verify(Options{Timeout: patient}); report.Result == Same || report.Comparisons[0].SplitKeys != 1 {
		t.Errorf("%v: %+v", report.Result, report.Comparisons[0].Counts)
	}
}
