package main

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func TestACostlyRollbackCanBeDeclinedBeforeItsFirstSnapshot(t *testing.T) {
	r, sh := startOrders(t, retainingTopic(), "consumers: [{group: billing, subscription: billing}]", "")
	cfg := sh.config()
	r.KafkaTopic(cfg.Kafka.StateTopic, 1)
	var client handover.Client
	var err error
	r.Connect(func() { client, err = handover.Open(cfg, nil) })
	rig.Must(t, err)
	defer client.Close()
	rig.Must(t, client.Write(t.Context(), handover.Entries{sandbox.SubscriptionName("billing"): {
		Group: "billing", Phase: state.OnPubSub, Time: time.Now(), Topics: []state.HandoverTopic{{Name: "orders", Offsets: []int64{0, 0}}},
	}}))
	// The estimate goes by the last 100 records, so these 6 MB pass for 600.
	small := make([]*kgo.Record, 10_000)
	for i := range small {
		small[i] = &kgo.Record{Topic: "orders"}
	}
	r.Produce(small...)
	for range 100 {
		r.Produce(&kgo.Record{Topic: "orders", Value: make([]byte, 60_000)})
	}

	var said strings.Builder
	app := newApp(strings.NewReader("n\n"), &said, &said)
	app.interactive = true
	code := app.execute(t.Context(), []string{"rollback", "-c", sh.file, "--group", "billing"})
	if want := "2 snapshots of about 1 GiB in all cost about $0.07.\nGo ahead?"; code != exitFailed || !strings.Contains(said.String(), want) {
		t.Errorf("got %d\n%s\nwant %d and %q", code, said.String(), exitFailed, want)
	}
	rig.Equal(t, "snapshots", r.PubSub.SnapshotStats().Taken, 0)
}
