package bridge_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/topicferry/topicferry/internal/repair/skip"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/continuity"
)

const clicksInFerry = "{name: clicks, direction: to-pubsub, kafka: {topic: clicks, group: ferry}, pubsub: {topic: clicks}}"

func ordersInFerry(ordering string) string {
	return fmt.Sprintf("{name: orders, direction: to-pubsub, kafka: {topic: orders, group: ferry}, pubsub: {topic: orders}, ordering: %s}", ordering)
}

func TestAnEditIsAcceptedAndASkipMadeWhileOtherRoutesRunInTheGroup(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.pair("clicks", 2)
	start := func(ordering string) *replica {
		cfg := r.parse("", ordersInFerry(ordering), clicksInFerry)
		cfg.Kafka.SessionTimeout = 3 * time.Second // for quick heartbeats, and so rebalances
		return r.startConfig(cfg)
	}
	r.Produce(slices.Concat(records("orders", 0, 10, 1, 10), records("clicks", 0, 50, 10, 10))...)
	old := start("partition")
	old.await("the first are committed", func() bool { return old.committed(0) == 10 })
	edited := start("key")
	edited.awaitHeldForAccept("ordering was partition and is now key")
	if err := edited.accept(); !errors.Is(err, continuity.ErrRunning) {
		t.Errorf("accept, while the old config reads the topic: %v", err)
	}

	old.stop()
	r.Produce(slices.Concat(records("orders", 10, 20, 1, 10), records("clicks", 50, 100, 10, 10))...)
	edited.await("the other route runs", func() bool { return len(r.Published("clicks")) == 100 })
	rig.Must(t, edited.skip(0, 12, rig.Timeout))
	rig.Must(t, edited.accept())
	edited.awaitSettled(0, 8)
	r.Produce(records("clicks", 100, 150, 10, 10)...)
	edited.await("the other route runs on", func() bool { return len(r.Published("clicks")) >= 150 })
	r.requireOnceInOrder(r.inPubSub("orders"), 20, 10, 11)
	r.requireOnceInOrder(r.inPubSub("clicks"), 150)
	rig.Equal(t, "members", len(r.Kafka.GroupInfo("ferry").Members), 1)
}

func TestASkipDoesNotRewindABridgeThatPassedItsTargetDuringTheQuestion(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	systems, err := skip.Open(r.parse("", ordersInFerry("key")), nil)
	rig.Must(t, err)
	defer systems.Close()
	move, err := skip.Plan(t.Context(), systems, skip.Move{Group: "ferry", Topic: "orders", To: 3})
	rig.Must(t, err)
	b := r.start("", ordersInFerry("key"))
	b.awaitSettled(0, 10)
	b.stop()
	rig.Must(t, skip.Apply(t.Context(), systems, move))
	rig.Equal(t, "the offset", b.committed(0), 10)
}
