package bridge_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func sharing(name, more string) string {
	return fmt.Sprintf("{name: %s, direction: to-pubsub, kafka: {topic: %[1]s, group: ferry}, pubsub: {topic: %[1]s}, %s}", name, more)
}

// newSharedScene has two topics of two partitions, with 20 records each.
func newSharedScene(t *testing.T) *scene {
	r := newScene(t, pubsubd.Options{})
	for _, topic := range []string{"orders", "refunds"} {
		r.pair(topic, 2)
		r.Produce(records(topic, 0, 20, 5, 10)...)
	}
	return r
}

func (b *replica) partitions() (count int) {
	for _, status := range b.Status().Routes {
		count += status.Partitions
	}
	return count
}

func TestRoutesInOneGroupAreSpreadOverTheReplicasWithoutRepeats(t *testing.T) {
	r := newScene(t, pubsubd.Options{})
	topics := []string{"topic-a", "topic-b", "topic-c", "topic-d", "topic-e", "topic-f"}
	produce := func(from, to int) {
		for _, topic := range topics {
			r.Produce(records(topic, from, to, 5, 10)...)
		}
	}
	for _, topic := range topics {
		r.pair(topic, 1)
	}
	routes := lists.Map(topics, func(topic string) string { return sharing(topic, "") })
	one := r.start("", routes...)
	one.await("it has every topic", func() bool { return one.partitions() == 6 })
	two := r.start("", routes...)
	produce(0, 50)
	two.await("each has half", func() bool { return one.partitions() == 3 && two.partitions() == 3 })
	for i := range topics {
		one.awaitHealthy(i)
		two.awaitHealthy(i)
	}
	rig.Equal(t, "members", len(r.Kafka.GroupInfo("ferry").Members), 2)
	produce(50, 100)
	one.stop()
	for _, topic := range topics {
		two.await("all is committed", func() bool { return slices.Equal(r.Committed("ferry", topic), []int64{100}) })
		r.requireOnceInOrder(r.inPubSub(topic), 100)
	}
}

func TestAHeldRouteHoldsNoOtherInItsGroup(t *testing.T) {
	r := newSharedScene(t)
	b := r.start("", sharing("orders", ""), sharing("refunds", ""))
	b.awaitSettled(0, 20)
	b.awaitSettled(1, 20)
	b.stop()
	r.Produce(slices.Concat(records("orders", 20, 40, 5, 10), records("refunds", 20, 40, 5, 10))...)

	b = r.start("", sharing("orders", "ordering: partition"), sharing("refunds", ""))
	b.awaitSettled(1, 20)
	b.awaitHealthy(1)
	b.awaitHeldForAccept("ordering was")
}

func TestATopicThatCannotBeCommittedOrMeasuredHoldsNoOtherInItsGroup(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.OffsetCommit, kmsg.ListOffsets} {
		t.Run(key.Name(), func(t *testing.T) {
			r := newSharedScene(t)
			fault := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: "orders", Err: kerr.TopicAuthorizationFailed, Count: -1})
			b := r.start("", sharing("orders", ""), sharing("refunds", ""))
			b.awaitSettled(1, 20)
			b.awaitProblem(0, health.Held, "TOPIC_AUTHORIZATION_FAILED")
			b.awaitHealthy(1)
			rig.Equal(t, "records sent before their note was committed", len(r.Published("orders")), 0)
			fault.Remove()
			b.awaitSettled(0, 20)
			b.awaitHealthy(0)
		})
	}
}

func TestALinkComesAndGoesWhileTheOthersInItsGroupRunOn(t *testing.T) {
	r := newSharedScene(t)
	leaves := rig.CountRequests[*kmsg.LeaveGroupRequest](r.Kafka)
	b := r.start("", sharing("orders", ""), sharing("refunds", ""))
	b.awaitSettled(0, 20)
	b.awaitSettled(1, 20)
	// A partition that is started afresh commits its note.
	restarts := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Topic: "refunds", Observe: true, Count: -1})
	b.await("refunds is committed", func() bool { return sum(r.Committed("ferry", "refunds")) == 20 })
	before := restarts.Hits()

	r.retire(b.config, state.Retirement{Time: time.Now(), Until: time.Now().Add(time.Hour)})
	b.await("the group no longer reads orders", func() bool {
		described, err := r.Admin.DescribeGroups(t.Context(), "ferry")
		return err == nil && slices.Equal(described["ferry"].JoinTopics(), []string{"refunds"})
	})
	_, err := r.Admin.CreatePartitions(t.Context(), 1, "orders")
	rig.Must(t, err)
	r.retire(b.config, state.Retirement{Time: time.Now(), Until: time.Now()})
	b.await("orders runs again", func() bool { return b.route(0).Partitions == 3 })
	r.Produce(records("orders", 20, 40, 40, 10)...)
	b.awaitSettled(0, 40)
	r.requireOnceInOrder(r.inPubSub("orders"), 40)
	rig.Equal(t, "times that the group was left", leaves.Load(), 0)
	rig.Equal(t, "commits of refunds", restarts.Hits(), before)
}

func sum(offsets []int64) (total int64) {
	for _, offset := range offsets {
		total += offset
	}
	return total
}

func TestRoutesMoveFromTheirOwnGroupsIntoOneInARollingUpdate(t *testing.T) {
	r := newSharedScene(t)
	old := r.start("", toPubSub("orders", ""), toPubSub("refunds", ""))
	old.awaitSettled(0, 20)
	old.awaitSettled(1, 20)
	b := r.start("", sharing("orders", ""), sharing("refunds", ""))
	b.awaitProblem(1, health.Held, "still copies the topic in the old group")
	old.stop()
	for i, topic := range []string{"orders", "refunds"} {
		r.Produce(records(topic, 20, 40, 5, 10)...)
		b.awaitSettled(i, 20)
		r.requireOnceInOrder(r.inPubSub(topic), 40)
	}
}

func TestAMoveIntoOneGroupIsHeldWhileTheStateTopicCannotBeWritten(t *testing.T) {
	r := newSharedScene(t)
	old := r.start("", toPubSub("orders", ""))
	old.awaitSettled(0, 20)
	old.stop()
	fault := r.Kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "_topicferry", Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.Produce(records("orders", 20, 40, 5, 10)...)
	b := r.start("", sharing("orders", ""))
	b.awaitProblem(0, health.Held, "kafka.group has changed")
	fault.Remove()
	b.awaitSettled(0, 20)
	r.requireOnceInOrder(r.inPubSub("orders"), 40)
}
