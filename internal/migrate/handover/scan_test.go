package handover

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func start(t *testing.T) *rig.Rig {
	t.Parallel()
	r := rig.New(t)
	r.KafkaTopic("orders", 1)
	r.Produce(&kgo.Record{Topic: "orders"})
	return r
}

// writeInTransaction leaves the transaction open.
func writeInTransaction(t *testing.T, r *rig.Rig, id string) *kgo.Client {
	client := r.NewClient(kgo.TransactionalID(id))
	rig.Must(t, client.BeginTransaction())
	rig.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr())
	return client
}

func wantOnlyTheFirstRecord(t *testing.T, r *rig.Rig, upTo int64) {
	cfg := r.Config("routes: [{name: orders, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders},",
		"  consumers: [{group: billing, subscription: billing}]}]")
	var client Client
	var err error
	r.Connect(func() { client, err = Open(cfg, nil) })
	rig.Must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	targets, err := client.Resolve(ctx, "billing", nil)
	rig.Must(t, err)
	var offsets []int64
	rig.Must(t, client.Scan(ctx, targets[0].Links[0], map[int32]logrange.Range{0: {To: upTo}}, func(record Record) error {
		offsets = append(offsets, record.Offset)
		return nil
	}))
	rig.Equal(t, "the offsets scanned", fmt.Sprint(offsets), "[0]")
}

func TestAScanEndsAtAnAbortedRecordBeforeAnOpenTransaction(t *testing.T) {
	r := start(t)
	aborted := writeInTransaction(t, r, "aborted")
	writeInTransaction(t, r, "open")
	rig.Must(t, aborted.EndTransaction(t.Context(), kgo.TryAbort))
	wantOnlyTheFirstRecord(t, r, 2)
}

func TestAScanWaitsForTieredStorage(t *testing.T) {
	r := start(t)
	rig.TierStorage(r.Kafka)
	wantOnlyTheFirstRecord(t, r, 1)
}
