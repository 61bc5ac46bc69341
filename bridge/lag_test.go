package bridge_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

func anHourOld(all []*kgo.Record) []*kgo.Record {
	for _, record := range all {
		record.Timestamp = time.Now().Add(-time.Hour)
	}
	return all
}

func (b *replica) awaitAnHourBehind(lag int64) {
	b.rig.t.Helper()
	b.await("the lag is known", func() bool {
		s := b.route(0)
		return s.LagRecords == lag && s.LagSeconds >= 3600 && s.LagSeconds < 4000
	})
}

func (b *replica) awaitCaughtUp() {
	b.rig.t.Helper()
	b.await("it has caught up", func() bool {
		s := b.route(0)
		return s.LagRecords == 0 && s.LagSeconds == 0 && len(s.Problems) == 0
	})
}

func TestRecordsBehindAnOpenTransactionAreLag(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.produce(records("orders", 0, 10, 1, 10))
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	writer := r.client(kgo.TransactionalID("hanging"), kgo.TransactionTimeout(10*time.Minute))
	must(t, writer.BeginTransaction())
	must(t, writer.ProduceSync(t.Context(), anHourOld(records("orders", 10, 11, 1, 10))...).FirstErr())
	r.produce(records("orders", 11, 30, 1, 10))
	b.awaitAnHourBehind(20)
	b.awaitProblem(0, health.Running, "a transaction that is open at offset 10")

	must(t, writer.EndTransaction(t.Context(), kgo.TryCommit))
	b.awaitSettled(0, 30)
	b.awaitCaughtUp()
}

func TestAHaltedPartitionIsAsFarBehindAsItsFirstUnreadRecord(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.produce(records("orders", 0, 10, 1, 10))
	r.copyAndStop(toPubSub("orders", ""), 10)
	r.produce(anHourOld(records("orders", 10, 30, 1, 10)))
	must(t, r.Kafka.DeleteRecords("orders", 0, 13))
	b := r.start("", toPubSub("orders", ""))
	b.awaitProblem(0, health.Halted, "offsets 10 to 12")
	b.awaitAnHourBehind(20)
	must(t, b.skip(0, 13, patience))
	b.awaitCaughtUp()
}

func TestAThrottledRouteSaysSoAndIsBehind(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.produce(anHourOld(records("orders", 0, 20, 1, 10)))
	// Over its quota, a client gets empty answers. Only a look at a single batch fits in.
	r.Kafka.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		asked := request.(*kmsg.FetchRequest)
		if asked.IsolationLevel == 0 {
			return nil, nil, false
		}
		r.Kafka.KeepControl()
		response := asked.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = 100
		return response, nil, true
	})
	b := r.start("", toPubSub("orders", ""))
	b.awaitProblem(0, health.Running, "Kafka throttles")
	b.awaitAnHourBehind(20)
}
