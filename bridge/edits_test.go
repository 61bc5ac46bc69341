package bridge_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topicferry/topicferry/bridge"
	"github.com/topicferry/topicferry/internal/continuity"
	"github.com/topicferry/topicferry/internal/dial"
	"github.com/topicferry/topicferry/internal/plan"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
)

// accept does what the command does.
func (b *replica) accept() error {
	t := b.rig.t
	kafka, err := dial.NewKafka(b.config.Kafka, zap.NewNop())
	must(t, err)
	pubsub, err := grpc.NewClient(b.rig.PubSubAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer func() { must(t, pubsub.Close()) }()
	admin, err := plan.NewAdmin(b.config, kafka, pubsub, plan.Options{})
	must(t, err)
	defer admin.Close()
	edits, err := admin.ReviewEdits(t.Context(), nil)
	must(t, err)
	defer edits.Close()
	return errors.Join(edits.Gap, edits.Accept(t.Context()))
}

func (b *replica) awaitHeldForAccept(cause string) {
	b.rig.t.Helper()
	if p := b.awaitProblem(0, bridge.Held, cause); !strings.HasSuffix(p.Cure, "topicferry accept --route orders") {
		b.rig.t.Errorf("the cure is %q", p.Cure)
	}
	if s := b.route(0); s.Partitions+s.Streams > 0 || s.Delivered.Records > 0 {
		b.rig.t.Errorf("a held route has taken work: %+v", s)
	}
}

// copyAndStop runs a route until it has settled so many records.
func (r *rig) copyAndStop(route string, count int) {
	r.t.Helper()
	b := r.start("", route)
	b.awaitSettled(0, count)
	b.stop()
}

func inGroup(kafka, destination string) string {
	return fmt.Sprintf("{name: orders, direction: to-pubsub, kafka: {topic: orders, %s}, pubsub: {topic: %s}}", kafka, destination)
}

func TestARenamedGroupGoesOnWhereTheOldOneStood(t *testing.T) {
	for name, settings := range map[string][]string{
		"renamed":            {"group: a", "group: b"},
		"named":              {"", "group: b"},
		"unnamed":            {"group: a", ""},
		"renamed, at latest": {"start: latest, group: a", "start: latest, group: b"},
		"there and back":     {"group: a", "group: b", "group: a"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, pubsubd.Options{})
			r.pair("orders", 3)
			first := r.start("", inGroup(settings[0], "orders"))
			first.await("it has started", func() bool { return min(first.committed(0), first.committed(1), first.committed(2)) == 0 })
			r.produce(records("orders", 0, 100, 20, 10))
			first.awaitSettled(0, 100)
			first.stop()
			for i, kafka := range settings[1:] {
				r.produce(records("orders", 100*(i+1), 100*(i+2), 20, 10))
				r.copyAndStop(inGroup(kafka, "orders"), 100)
			}
			r.requireOnceInOrder(r.inPubSub("orders"), 100*len(settings))
		})
	}
}

func TestARenamedGroupReadsAPartitionThatWasAddedMeanwhileWhole(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 1)
	b := r.start("", inGroup("start: latest, group: a", "orders"))
	b.await("it has started", func() bool { return b.committed(0) == 0 })
	b.stop()
	_, err := r.admin.CreatePartitions(t.Context(), 3, "orders")
	must(t, err)
	must(t, r.client().ProduceSync(t.Context(), records("orders", 0, 100, 20, 10)...).FirstErr())
	r.copyAndStop(inGroup("start: latest, group: b", "orders"), 100)
	r.requireOnceInOrder(r.inPubSub("orders"), 100)
}

func TestARenamedGroupIgnoresWhatAnotherProgramCommittedInIt(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.produce(records("orders", 0, 10, 1, 10))
	r.copyAndStop(inGroup("group: a", "orders"), 10)
	r.produce(records("orders", 10, 20, 1, 10))
	var ahead kadm.Offsets
	ahead.AddOffset("orders", 0, 17, -1)
	must(t, r.admin.CommitAllOffsets(t.Context(), "b", ahead))
	r.copyAndStop(inGroup("group: b", "orders"), 10)
	r.requireOnceInOrder(r.inPubSub("orders"), 20)
}

func TestARenamedGroupWaitsForTheOldOneToStop(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 2)
	r.produce(records("orders", 0, 100, 20, 10))
	old := r.start("", inGroup("group: a", "orders"))
	old.awaitSettled(0, 100)
	renamed := r.start("", inGroup("group: b", "orders"))
	renamed.awaitProblem(0, bridge.Held, "a bridge still copies the topic in the old group")
	r.produce(records("orders", 100, 200, 20, 10))
	old.awaitSettled(0, 200)
	old.stop()
	r.produce(records("orders", 200, 300, 20, 10))
	renamed.awaitSettled(0, 100)
	r.requireOnceInOrder(r.inPubSub("orders"), 300)
}

func TestASecondDestinationInOneGroupIsHeld(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 4)
	r.pair("staging", 1)
	production := r.start("", inGroup("group: ferry", "orders"))
	production.awaitHealthy(0)
	// With a state topic of its own, it has only the group to tell it.
	cfg := r.parse("", inGroup("group: ferry", "staging"))
	cfg.Kafka.StateTopic = "_staging"
	staging := r.startConfig(cfg)
	staging.awaitHeldForAccept("was projects/sandbox/topics/orders and is now projects/sandbox/topics/staging")
	r.produce(records("orders", 0, 400, 40, 10))
	production.awaitSettled(0, 400)
	r.requireOnceInOrder(r.inPubSub("orders"), 400)
	if members := len(r.Kafka.GroupInfo("ferry").Members); members != 1 {
		t.Errorf("the group has %d members", members)
	}
	if err := staging.accept(); !errors.Is(err, continuity.ErrRunning) {
		t.Errorf("accept, while production runs: %v", err)
	}

	production.stop()
	must(t, staging.accept())
	r.produce(records("orders", 400, 500, 40, 10))
	staging.awaitSettled(0, 100)
	r.start("", inGroup("group: ferry", "orders")).awaitHeldForAccept("is now projects/sandbox/topics/orders")
}

func TestTwoDestinationsThatStartAtOnceSplitNothing(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 4)
	r.pair("staging", 1)
	r.produce(records("orders", 0, 400, 40, 10))
	// Both have joined before either can commit.
	fault := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	a, b := r.start("", inGroup("group: ferry", "orders")), r.start("", inGroup("group: ferry", "staging"))
	a.await("both have partitions", func() bool { return a.route(0).Partitions == 2 && b.route(0).Partitions == 2 })
	fault.Remove()
	a.await("one has everything, or both are held", func() bool {
		held := 0
		for _, s := range []bridge.RouteStatus{a.route(0), b.route(0)} {
			if s.State == bridge.Held && s.Partitions == 0 {
				held++
			}
		}
		return held == 2 || held == 1 && a.route(0).Delivered.Records+b.route(0).Delivered.Records == 400
	})
	if production, staging := len(r.messages("orders")), len(r.messages("staging")); production > 0 && staging > 0 {
		t.Errorf("the records were split into %d and %d", production, staging)
	}
}

func TestAnotherOrderingIsHeldUntilAccepted(t *testing.T) {
	for _, edit := range [][2]string{
		{"ordering: partition", "ordering: key"},
		{"ordering: lanes, lanes: 4", "ordering: lanes, lanes: 8"},
		{"ordering: key", "ordering: none"},
		{"ordering: none", "ordering: key"},
	} {
		t.Run(edit[0]+" to "+edit[1], func(t *testing.T) {
			r := newRig(t, pubsubd.Options{})
			r.pair("orders", 2)
			r.produce(records("orders", 0, 50, 50, 10))
			r.copyAndStop(toPubSub("orders", edit[0]), 50)
			r.produce(records("orders", 50, 100, 100, 10))
			b := r.start("", toPubSub("orders", edit[1]))
			b.awaitHeldForAccept("ordering was")
			must(t, b.accept())
			b.awaitSettled(0, 50)
			r.requireOnceInOrder(r.inPubSub("orders"), 100)
		})
	}
}

func TestAnotherOrderingIsHeldAlsoWhenTheCommitsAreNotThere(t *testing.T) {
	for name, group := range map[string]string{"they expired": "a", "the group was renamed too": "b"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, pubsubd.Options{})
			r.pair("orders", 1)
			r.produce(records("orders", 0, 10, 1, 10))
			const route = "{name: orders, direction: to-pubsub, kafka: {topic: orders, group: %s}, pubsub: {topic: orders}, ordering: %s}"
			r.copyAndStop(fmt.Sprintf(route, "a", "partition"), 10)
			if group == "a" {
				_, err := r.admin.DeleteGroup(t.Context(), group)
				must(t, err)
			}
			r.produce(records("orders", 10, 20, 1, 10))
			b := r.start("", fmt.Sprintf(route, group, "key"))
			b.awaitHeldForAccept("ordering was partition and is now key")
			must(t, b.accept())
			b.awaitSettled(0, 10)
			r.requireOnceInOrder(r.inPubSub("orders"), 20)
		})
	}
}

func TestEditsThatRiskNothingHoldNothing(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.produce(records("orders", 0, 10, 1, 10))
	r.copyAndStop(toPubSub("orders", ""), 10)
	r.produce(records("orders", 10, 20, 1, 10))
	r.copyAndStop("{name: renamed, direction: to-pubsub, kafka: {topic_pattern: ord.*, start: latest}, ordering: key, rate_limit: {records_per_second: 1000}}", 10)
	r.requireOnceInOrder(r.inPubSub("orders"), 20)
}

func fromSubscription(name, kafka string) string {
	return fmt.Sprintf("{name: orders, direction: to-kafka, kafka: {topic: orders, %s}, pubsub: {topic: orders, subscription: %s}}", kafka, name)
}

func TestARenamedSubscriptionIsHeldSoThatItsBacklogIsNotStranded(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.publish(records("orders", 0, 10, 1, 10))
	r.copyAndStop(fromSubscription("orders", ""), 10)
	r.publish(records("orders", 10, 20, 1, 10))
	must(t, r.CreateSubscription("renamed", "orders"))
	b := r.start("", fromSubscription("renamed", ""))
	b.awaitHeldForAccept("what the old one still holds would never reach Kafka")

	// As the cure says.
	r.copyAndStop(fromSubscription("orders", ""), 10)
	must(t, b.accept())
	r.publish(records("orders", 20, 30, 1, 10))
	b.awaitSettled(0, 10)
	r.requireOnceInOrder(r.inKafka("orders"), 30)
}

func TestCorrectingAMistypedSubscriptionHoldsNothing(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.publish(records("orders", 0, 10, 1, 10))
	b := r.start("", fromSubscription("ordres", ""))
	b.awaitProblem(0, bridge.Held, "NotFound")
	b.stop()
	r.copyAndStop(fromSubscription("orders", ""), 10)
}

func TestAnotherPlacementIsHeldUntilAccepted(t *testing.T) {
	r := newRig(t, pubsubd.Options{})
	r.pair("orders", 4)
	r.publish(records("orders", 0, 10, 5, 10))
	r.copyAndStop(fromSubscription("orders", ""), 10)
	r.publish(records("orders", 10, 20, 5, 10))
	b := r.start("", fromSubscription("orders", "partitioner: crc32"))
	b.awaitHeldForAccept("keys would move to other partitions")
	must(t, b.accept())
	b.awaitSettled(0, 10)
}
