package bridge_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/continuity"
)

// accept does what the command does.
func (b *replica) accept() error {
	t := b.scene.t
	e, err := env.Open(b.config, nil, env.Kafka())
	rig.Must(t, err)
	pubsub, err := grpc.NewClient(b.scene.PubSubAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	rig.Must(t, err)
	defer func() { rig.Must(t, pubsub.Close()) }()
	admin := provision.NewAdmin(e, pubsub, 0)
	defer admin.Close()
	edits, err := admin.ReviewEdits(t.Context(), nil)
	rig.Must(t, err)
	return errors.Join(edits.Gap, edits.Accept(t.Context()))
}

func (b *replica) awaitHeldForAccept(cause string) {
	b.scene.t.Helper()
	if p := b.awaitProblem(0, health.Held, cause); !strings.HasSuffix(p.Cure, "topicferry accept --route orders") {
		b.scene.t.Errorf("the cure is %q", p.Cure)
	}
	if s := b.route(0); s.Partitions+s.Streams > 0 || s.Delivered.Records > 0 {
		b.scene.t.Errorf("a held route has taken work: %+v", s)
	}
}

// copyAndStop runs a route until it has settled so many records.
func (r *scene) copyAndStop(route string, count int) {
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
			r := newScene(t, pubsubd.Options{})
			r.pair("orders", 3)
			first := r.start("", inGroup(settings[0], "orders"))
			first.await("it has started", func() bool { return min(first.committed(0), first.committed(1), first.committed(2)) == 0 })
			r.Produce(records("orders", 0, 100, 20, 10)...)
			first.awaitSettled(0, 100)
			first.stop()
			for i, kafka := range settings[1:] {
				r.Produce(records("orders", 100*(i+1), 100*(i+2), 20, 10)...)
				r.copyAndStop(inGroup(kafka, "orders"), 100)
			}
			r.requireOnceInOrder(r.inPubSub("orders"), 100*len(settings))
		})
	}
}

func TestARenamedGroupReadsAPartitionThatWasAddedMeanwhileWhole(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	b := r.start("", inGroup("start: latest, group: a", "orders"))
	b.await("it has started", func() bool { return b.committed(0) == 0 })
	b.stop()
	_, err := r.Admin.CreatePartitions(t.Context(), 3, "orders")
	rig.Must(t, err)
	rig.Must(t, r.NewClient().ProduceSync(t.Context(), records("orders", 0, 100, 20, 10)...).FirstErr())
	r.copyAndStop(inGroup("start: latest, group: b", "orders"), 100)
	r.requireOnceInOrder(r.inPubSub("orders"), 100)
}

func TestARenamedGroupIgnoresWhatAnotherProgramCommittedInIt(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	r.copyAndStop(inGroup("group: a", "orders"), 10)
	r.Produce(records("orders", 10, 20, 1, 10)...)
	var ahead kadm.Offsets
	ahead.AddOffset("orders", 0, 17, -1)
	rig.Must(t, r.Admin.CommitAllOffsets(t.Context(), "b", ahead))
	r.copyAndStop(inGroup("group: b", "orders"), 10)
	r.requireOnceInOrder(r.inPubSub("orders"), 20)
}

func TestARenamedGroupWaitsForTheOldOneToStop(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 2)
	r.Produce(records("orders", 0, 100, 20, 10)...)
	old := r.start("", inGroup("group: a", "orders"))
	old.awaitSettled(0, 100)
	renamed := r.start("", inGroup("group: b", "orders"))
	renamed.awaitProblem(0, health.Held, "a bridge still copies the topic in the old group")
	r.Produce(records("orders", 100, 200, 20, 10)...)
	old.awaitSettled(0, 200)
	old.stop()
	r.Produce(records("orders", 200, 300, 20, 10)...)
	renamed.awaitSettled(0, 100)
	r.requireOnceInOrder(r.inPubSub("orders"), 300)
}

func TestARenamedGroupDoesNotTakeAnApplicationsOffsetsForItsOwn(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 100, 5, 10)...)
	application := r.NewClient(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	for read := 0; read < 100; {
		read += application.PollFetches(t.Context()).NumRecords()
	}
	rig.Must(t, application.CommitUncommittedOffsets(t.Context()))
	b := r.start("", inGroup("group: billing", "orders"))
	b.awaitProblem(0, health.Held, "INCONSISTENT_GROUP_PROTOCOL")
	b.stop()
	r.copyAndStop(inGroup("group: ferry", "orders"), 100)
	r.requireOnceInOrder(r.inPubSub("orders"), 100)
}

func TestAReplicaThatComesBackToTheOldGroupYieldsToTheRenamedOne(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	old := r.start("", inGroup("group: a", "orders"))
	old.await("the first are committed", func() bool { return old.committed(0) == 10 })
	renamed := r.start("", inGroup("group: b", "orders"))
	renamed.awaitProblem(0, health.Held, "still copies")

	// The old replica's session ends, as after a pause.
	fault := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Group: "a", Err: kerr.CoordinatorNotAvailable, Count: -1})
	leave := kmsg.NewPtrLeaveGroupRequest()
	described, err := r.Admin.DescribeGroups(t.Context(), "a")
	rig.Must(t, err)
	leave.Group, leave.Members = "a", []kmsg.LeaveGroupRequestMember{{MemberID: described["a"].Members[0].MemberID}}
	_, err = leave.RequestWith(t.Context(), r.Client)
	rig.Must(t, err)
	old.await("the partition has changed hands", func() bool { return renamed.route(0).Partitions == 1 && old.route(0).Partitions == 0 })
	fault.Remove()
	old.awaitProblem(0, health.Held, "kafka.group was b and is now a")
	r.Produce(records("orders", 10, 110, 1, 10)...)
	renamed.awaitSettled(0, 100)
	r.requireOnceInOrder(r.inPubSub("orders"), 110)
}

func TestAGroupRenamedTogetherWithTheUpgradeIsHeld(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	rig.Must(t, r.CreateKafkaTopic("_topicferry", 1))
	r.Produce([]*kgo.Record{{Topic: "_topicferry", Key: []byte("source/orders/0/a"), Value: []byte(`{"v":1,"entry":{"topic_id":"AQ","offset":0}}`)}}...)
	b := r.start("", inGroup("start: latest, group: b", "orders"))
	b.awaitHeldForAccept("group was a and is now b")
	rig.Must(t, b.accept())
	b.await("it has started", func() bool { return b.committed(0) == 10 })
}

func TestAProjectThatIsRespelledAsItsNumberIsHeld(t *testing.T) {
	for _, group := range []string{"", "group: ferry"} {
		t.Run(group, func(t *testing.T) {
			r := newScene(t, pubsubd.Options{})
			r.pair("orders", 1)
			r.Produce(records("orders", 0, 10, 1, 10)...)
			r.copyAndStop(inGroup(group, "orders"), 10)
			r.start("", inGroup(group, "projects/123456789012/topics/orders")).awaitHeldForAccept("and is now")
		})
	}
}

func TestAStateTopicThatCannotBeWrittenIsReported(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.pair("refunds", 1)
	rig.Must(t, r.CreateKafkaTopic("_topicferry", 1))
	fault := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "_topicferry", Err: kerr.TopicAuthorizationFailed, Count: -1})
	b := r.start("", inGroup("start: latest", "orders"), toPubSub("refunds", ""))
	b.awaitProblem(0, health.Held, "start: latest cannot tell a first start")
	b.awaitProblem(1, health.Running, "no state topic")
	b.awaitHealthy(1)
	fault.Remove()
	b.awaitHealthy(0)
}

func TestCreatingTheStateTopicIsTriedAgain(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.UnknownServerError, Count: 2})
	r.start("", toPubSub("orders", "")).awaitHealthy(0)
	if r.Kafka.TopicInfo("_topicferry") == nil {
		t.Error("it runs without one")
	}
}

func TestASecondDestinationInOneGroupIsHeld(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 4)
	r.pair("staging", 1)
	production := r.start("", inGroup("group: ferry", "orders"))
	production.awaitHealthy(0)
	// With a state topic of its own, it has only the group to tell it.
	cfg := r.parse("", inGroup("group: ferry", "staging"))
	cfg.Kafka.StateTopic = "_staging"
	staging := r.startConfig(cfg)
	staging.awaitHeldForAccept("was projects/sandbox/topics/orders and is now projects/sandbox/topics/staging")
	r.Produce(records("orders", 0, 400, 40, 10)...)
	production.awaitSettled(0, 400)
	r.requireOnceInOrder(r.inPubSub("orders"), 400)
	if members := len(r.Kafka.GroupInfo("ferry").Members); members != 1 {
		t.Errorf("the group has %d members", members)
	}
	if err := staging.accept(); !errors.Is(err, continuity.ErrRunning) {
		t.Errorf("accept, while production runs: %v", err)
	}

	production.stop()
	rig.Must(t, staging.accept())
	r.Produce(records("orders", 400, 500, 40, 10)...)
	staging.awaitSettled(0, 100)
	r.start("", inGroup("group: ferry", "orders")).awaitHeldForAccept("is now projects/sandbox/topics/orders")

	// In a group of its own, the former destination neither waits for the other nor takes its offsets.
	r.copyAndStop(inGroup("group: own", "orders"), 500)
}

func TestTwoDestinationsThatStartAtOnceSplitNothing(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 4)
	r.pair("staging", 1)
	r.Produce(records("orders", 0, 400, 40, 10)...)
	// Both have joined before either can commit.
	fault := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	a, b := r.start("", inGroup("group: ferry", "orders")), r.start("", inGroup("group: ferry", "staging"))
	a.await("both have partitions", func() bool { return a.route(0).Partitions == 2 && b.route(0).Partitions == 2 })
	fault.Remove()
	a.await("one has everything, or both are held", func() bool {
		held := 0
		for _, s := range []health.RouteStatus{a.route(0), b.route(0)} {
			if s.State == health.Held && s.Partitions == 0 {
				held++
			}
		}
		return held == 2 || held == 1 && a.route(0).Delivered.Records+b.route(0).Delivered.Records == 400
	})
	if production, staging := len(r.Published("orders")), len(r.Published("staging")); production > 0 && staging > 0 {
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
			r := newScene(t, pubsubd.Options{})
			r.pair("orders", 2)
			r.Produce(records("orders", 0, 50, 50, 10)...)
			r.copyAndStop(toPubSub("orders", edit[0]), 50)
			r.Produce(records("orders", 50, 100, 100, 10)...)
			b := r.start("", toPubSub("orders", edit[1]))
			b.awaitHeldForAccept("ordering was")
			rig.Must(t, b.accept())
			b.awaitSettled(0, 50)
			r.requireOnceInOrder(r.inPubSub("orders"), 100)
		})
	}
}

func TestAnotherOrderingIsHeldAlsoWhenTheCommitsAreNotThere(t *testing.T) {
	for name, group := range map[string]string{"they expired": "a", "the group was renamed too": "b"} {
		t.Run(name, func(t *testing.T) {
			r := newScene(t, pubsubd.Options{})
			r.pair("orders", 1)
			r.Produce(records("orders", 0, 10, 1, 10)...)
			const route = "{name: orders, direction: to-pubsub, kafka: {topic: orders, group: %s}, pubsub: {topic: orders}, ordering: %s}"
			r.copyAndStop(fmt.Sprintf(route, "a", "partition"), 10)
			if group == "a" {
				_, err := r.Admin.DeleteGroup(t.Context(), group)
				rig.Must(t, err)
			}
			r.Produce(records("orders", 10, 20, 1, 10)...)
			b := r.start("", fmt.Sprintf(route, group, "key"))
			b.awaitHeldForAccept("ordering was partition and is now key")
			rig.Must(t, b.accept())
			b.awaitSettled(0, 10)
			r.requireOnceInOrder(r.inPubSub("orders"), 20)
		})
	}
}

func TestEditsThatRiskNothingHoldNothing(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.Produce(records("orders", 0, 10, 1, 10)...)
	r.copyAndStop(toPubSub("orders", ""), 10)
	r.Produce(records("orders", 10, 20, 1, 10)...)
	r.copyAndStop("{name: renamed, direction: to-pubsub, kafka: {topic_pattern: ord.*, start: latest}, ordering: key, rate_limit: {records_per_second: 1000}}", 10)
	r.requireOnceInOrder(r.inPubSub("orders"), 20)
}

func fromSubscription(name, kafka string) string {
	return fmt.Sprintf("{name: orders, direction: to-kafka, kafka: {topic: orders, %s}, pubsub: {topic: orders, subscription: %s}}", kafka, name)
}

func TestARenamedSubscriptionIsHeldSoThatItsBacklogIsNotStranded(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.publish(records("orders", 0, 10, 1, 10))
	r.copyAndStop(fromSubscription("orders", ""), 10)
	r.publish(records("orders", 10, 20, 1, 10))
	rig.Must(t, r.CreateSubscription("renamed", "orders"))
	b := r.start("", fromSubscription("renamed", ""))
	b.awaitHeldForAccept("what the old one still holds would never reach Kafka")

	// As the cure says.
	r.copyAndStop(fromSubscription("orders", ""), 10)
	rig.Must(t, b.accept())
	r.publish(records("orders", 20, 30, 1, 10))
	b.awaitSettled(0, 10)
	r.requireOnceInOrder(r.Records("orders"), 30)
}

func TestOneOfTwoSubscriptionsBetweenTheSameTopicsIsRenamed(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	rig.Must(t, errors.Join(r.CreateSubscription("second", "orders"), r.CreateSubscription("renamed", "orders")))
	const first = "{name: first, direction: to-kafka, kafka: {topic: orders}, pubsub: {subscription: orders}}"
	const second = "{name: orders, direction: to-kafka, kafka: {topic: orders}, pubsub: {subscription: %s}}"
	b := r.start("", fmt.Sprintf(second, "second"), first)
	b.awaitHealthy(0)
	b.awaitHealthy(1)
	b.stop()
	b = r.start("", fmt.Sprintf(second, "renamed"), first)
	b.awaitHeldForAccept("subscriptions/second and is now")
	b.awaitHealthy(1)
	rig.Must(t, b.accept())
	b.awaitHealthy(0)
	b.stop()
	r.start("", fmt.Sprintf(second, "second"), first).awaitHeldForAccept("subscriptions/renamed and is now")
}

func TestCorrectingAMistypedSubscriptionHoldsNothing(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 1)
	r.publish(records("orders", 0, 10, 1, 10))
	b := r.start("", fromSubscription("ordres", ""))
	b.awaitProblem(0, health.Held, "NotFound")
	b.stop()
	r.copyAndStop(fromSubscription("orders", ""), 10)
}

func TestAnotherPlacementIsHeldUntilAccepted(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	r.pair("orders", 4)
	r.publish(records("orders", 0, 10, 5, 10))
	r.copyAndStop(fromSubscription("orders", ""), 10)
	r.publish(records("orders", 10, 20, 5, 10))
	r.copyAndStop(fromSubscription("orders", "partition_limit: 4"), 10) // which moves no key
	r.publish(records("orders", 20, 30, 5, 10))
	b := r.start("", fromSubscription("orders", "partitioner: crc32"))
	b.awaitHeldForAccept("keys would move to other partitions")
	rig.Must(t, b.accept())
	b.awaitSettled(0, 10)
}
