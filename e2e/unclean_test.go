package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// The brokers of an unclean election. The bystander stays up, and keeps the groups and the state topic.
const (
	bystander       int32 = 1
	doomedLeader    int32 = 2
	laggingFollower int32 = 3
)

// The follower misses offsets 10 to 19, which the bridge copies, and then becomes the leader. Its log grows
// past the bridge's offset before the bridge fetches again, so no offset is out of range.
// One election serves two bridges: one is stopped meanwhile, and the other runs but cannot reach Kafka.
func TestUncleanElectionHaltsUntilSkipped(t *testing.T) {
	t.Parallel()
	harness.NeedApacheKafka(t)
	cluster := harness.StartCluster(t, 3, harness.QuickFailover+"min.insync.replicas=1\noffsets.topic.num.partitions=1\n")
	proxy := harness.NewKafkaProxy(t, cluster.Addr)
	stopped := newUncleanTest(t, cluster, "stopped", cluster.Addr)
	cutOff := newUncleanTest(t, cluster, "cut-off", proxy.Addr)
	both := []*uncleanTest{stopped, cutOff}
	must := func(err error) {
		t.Helper()
		rig.Must(t, err)
	}

	for _, topic := range []string{"__consumer_offsets", stopped.StateTopic} {
		createTopicOn(t, stopped.Runner, topic, "cleanup.policy", "compact", bystander)
	}
	for _, u := range both {
		u.awaitLeader(doomedLeader, 2)
		u.bridge = u.startCaughtUp()
		u.awaitLeader(doomedLeader, 2)
	}
	must(cluster.Stop(laggingFollower))
	for _, u := range both {
		u.awaitLeader(doomedLeader, 1)
		u.expect(u.write("doomed", 0, 10))
		u.bridge.Eventually(func() error { return u.Committed(u.topic) })
	}
	stopped.bridge.Stop()
	reconnect := proxy.Outage()

	must(errors.Join(cluster.Kill(doomedLeader), cluster.Start(laggingFollower)))
	regrown := map[*uncleanTest][]string{}
	for _, u := range both {
		u.awaitLeader(laggingFollower, 1)
		regrown[u] = u.write("regrown", 0, 25)
	}
	stopped.bridge = stopped.Start(stopped.config)
	reconnect()

	for _, u := range both {
		u.bridge.AwaitState("orders", "halted")
		u.bridge.AwaitLog("offsets 10 to 19", "skip --route orders --partition 0 --to 10")
		u.skip(10)
		u.expect(regrown[u])
		u.bridge.AwaitState("orders", "running")
		u.bridge.Stop()
		u.expect(nil)
	}
}

type uncleanTest struct {
	*gapTest
	bridge *harness.Process
}

func newUncleanTest(t *testing.T, cluster *harness.Cluster, name, bridgesBroker string) *uncleanTest {
	t.Helper()
	// Otherwise a broker that stops just as the test connects looks like a wrong login.
	r := harness.NewOn(t, cluster.Addrs, kgo.AlwaysRetryEOF())
	createTopicOn(t, r, name, "unclean.leader.election.enable", "true", doomedLeader, laggingFollower)
	return &uncleanTest{gapTest: newGapTestOn(t, r, name, bridgesBroker)}
}

// createTopicOn creates a topic of one partition, with one setting, on the given brokers.
func createTopicOn(t *testing.T, r *harness.Runner, topic, setting, value string, brokers ...int32) {
	t.Helper()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: brokers}},
		Configs:           []kmsg.CreateTopicsRequestTopicConfig{{Name: setting, Value: &value}},
	}}
	response, err := request.RequestWith(t.Context(), r.Kafka)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		t.Fatalf("create %s: %v", topic, err)
	}
	r.AwaitPartitions(topic, 1)
}

// awaitLeader waits until a broker leads the partition, with so many replicas in sync.
func (u *uncleanTest) awaitLeader(broker int32, inSync int) {
	u.t.Helper()
	harness.Eventually(u.t, func() error {
		topics, err := u.Admin.ListTopics(u.t.Context(), u.topic)
		if err != nil {
			return err
		}
		p := topics[u.topic].Partitions[0]
		if p.Leader == broker && len(p.ISR) == inSync {
			return nil
		}
		// A busy machine can make a broker miss its heartbeats, and so lose the lead early.
		if p.Leader != broker && slices.Contains(p.ISR, broker) {
			_, err = u.Admin.ElectLeaders(u.t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{u.topic: {0: {}}})
		}
		return errors.Join(err, fmt.Errorf("%s has leader %d with %v in sync, want %d with %d", u.topic, p.Leader, p.ISR, broker, inSync))
	})
}
