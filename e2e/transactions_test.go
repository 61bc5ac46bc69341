package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAbortedRecordsNeverArriveAndLagReachesZero(t *testing.T) {
	t.Parallel()
	r := harness.New(t)
	c := r.ToPubSub(3)
	producer := r.KafkaClient(kgo.TransactionalID(r.Name("writer")), kgo.DefaultProduceTopic(c.KafkaTopic),
		kgo.TransactionTimeout(harness.Timeout))
	transact := func(outcome kgo.TransactionEndTry) {
		const count = 100
		first := 0
		if outcome == kgo.TryCommit {
			first = c.Issue(count)
		}
		var records []*kgo.Record
		for n := first; n < first+count; n++ {
			// The ledger knows no such value, and reports it as damaged if it arrives.
			record := &kgo.Record{Key: []byte(c.Key(n)), Value: []byte("aborted")}
			if outcome == kgo.TryCommit {
				record.Value = c.Value(n)
			}
			records = append(records, record)
		}
		rig.Must(t, producer.BeginTransaction())
		rig.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		rig.Must(t, producer.EndTransaction(t.Context(), outcome))
	}

	transact(kgo.TryAbort)
	transact(kgo.TryCommit)
	bridge := r.Start(r.Config("routes: [%s]", c.Route))
	// Each verdict waits until the group's offsets equal the log's end, which lies past a marker.
	c.RequireExactlyOnce()
	transact(kgo.TryCommit)
	transact(kgo.TryAbort)
	c.RequireExactlyOnce()
	transact(kgo.TryAbort)
	c.RequireExactlyOnce()
	bridge.Stop()
}
