package bridge_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func anHourOld(all []*kgo.Record) []*kgo.Record {
	for _, record := range all {
		record.Timestamp = time.Now().Add(-time.Hour)
	}
	return all
}

func (b *replica) awaitAnHourBehind(lag int64) {
	b.scene.t.Helper()
	b.await("the lag is known", func() bool {
		s := b.route(0)
		return s.LagRecords == lag && s.LagSeconds >= 3600 && s.LagSeconds < 4000
	})
}

func (b *replica) awaitCaughtUp() {
	b.scene.t.Helper()
	b.await("it has caught up", func() bool {
		s := b.route(0)
		return s.LagRecords == 0 && s.LagSeconds == 0 && len(s.Problems) == 0
	})
}

func TestRecordsBehindAnOpenTransactionAreLag(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	writer := r.NewClient(kgo.TransactionalID("hanging"), kgo.TransactionTimeout(10*time.Minute))
	rig.Must(t, writer.BeginTransaction())
	rig.Must(t, writer.ProduceSync(t.Context(), anHourOld(records("orders", 10, 11, 1, 10))...).FirstErr())
	r.Produce(records("orders", 11, 30, 1, 10)...)
	b.awaitAnHourBehind(20)
	b.awaitProblem(0, health.Running, "a transaction that is open at offset 10")

	rig.Must(t, writer.EndTransaction(t.Context(), kgo.TryCommit))
	b.awaitSettled(0, 30)
	b.awaitCaughtUp()
}

func TestAHaltedPartitionIsAsFarBehindAsItsFirstUnreadRecord(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	r.copyAndStop(toPubSub("orders", ""), 10)
	r.Produce(anHourOld(records("orders", 10, 30, 1, 10))...)
	rig.Must(t, r.Kafka.DeleteRecords("orders", 0, 13))
	b := r.start("", toPubSub("orders", ""))
	b.awaitProblem(0, health.Halted, "offsets 10 to 12")
	b.awaitAnHourBehind(20)
	rig.Must(t, b.skip(0, 13, rig.Timeout))
	b.awaitCaughtUp()
}

func TestAThrottledRouteSaysSoAndIsBehind(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(anHourOld(records("orders", 0, 20, 1, 10))...)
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
