package handover

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/logrange/lograngetest"
)

type scanRig struct {
	*kfake.Cluster
	t     *testing.T
	kafka *kafka.Dialer
}

func (r scanRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func newScanRig(t *testing.T) scanRig {
	t.Parallel()
	r := scanRig{Cluster: kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders")), t: t}
	t.Cleanup(r.Close)
	var err error
	r.kafka, err = kafka.NewDialer(config.Kafka{Brokers: r.ListenAddrs()}, nil)
	r.must(err)
	return r
}

// write leaves its transaction open, if it is given an ID for one.
func (r scanRig) write(value string, transaction ...kgo.Opt) *kgo.Client {
	client, err := r.kafka.Client(transaction...)
	r.must(err)
	r.t.Cleanup(client.Close)
	if len(transaction) > 0 {
		r.must(client.BeginTransaction())
	}
	r.must(client.ProduceSync(r.t.Context(), &kgo.Record{Topic: "orders", Value: []byte(value)}).FirstErr())
	return client
}

func (r scanRig) wantScanned(span Range, want string) {
	client, err := Open(&config.Config{}, r.kafka, nil)
	r.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.t.Context(), 20*time.Second)
	defer cancel()
	var got string
	r.must(client.ScanRecords(ctx, "orders", map[int32]Range{0: span}, func(record *kgo.Record) error {
		got += string(record.Value)
		return nil
	}))
	if got != want {
		r.t.Errorf("scanned %q, want %q", got, want)
	}
}

func TestAScanEndsAtAnAbortedRecordBeforeAnOpenTransaction(t *testing.T) {
	r := newScanRig(t)
	r.write("a")
	aborted := r.write("b", kgo.TransactionalID("aborted"))
	r.write("c", kgo.TransactionalID("open"))
	r.must(aborted.EndTransaction(t.Context(), kgo.TryAbort))
	r.wantScanned(Range{From: 0, To: 2}, "a")
}

func TestAScanWaitsForTieredStorage(t *testing.T) {
	r := newScanRig(t)
	r.write("a")
	lograngetest.Tier(r.Cluster)
	r.wantScanned(Range{From: 0, To: 1}, "a")
}
