package bridge_test

import (
	"context"
	"testing"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/internal/dial"
	"github.com/topicferry/topicferry/internal/skip"
	"github.com/topicferry/topicferry/internal/state"
)

// Kafka deletes a group's offset with the topic, so skip can find none while the running bridge still has its own.
func TestASkipThatSawNoOffsetMovesARecreatedTopic(t *testing.T) {
	r := withoutTopicIDs(t)
	r.produce(records("orders", 0, 10, 1, 10))
	b := r.start("", toPubSub("orders", ""))
	b.awaitSettled(0, 10)
	r.recreate(10, 30)
	b.awaitProblem(0, bridge.Halted, "deleted and re-created")

	kafka, err := dial.NewKafka(b.config.Kafka, zap.NewNop())
	must(t, err)
	store, err := state.Open(kafka, b.config.Kafka)
	must(t, err)
	defer store.Close()
	move, err := skip.Plan(t.Context(), r.admin, skip.Move{Group: b.config.Links(nil)[0].Group, Topic: "orders"})
	must(t, err)
	move.From = -1
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, skip.Apply(ctx, r.admin, store, move))

	b.awaitSettled(0, 30)
	r.requireOnceInOrder(r.inPubSub("orders"), 30)
	r.requireOneRecordForEachID()
}
