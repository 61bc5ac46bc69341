package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// Broker 1 leads. Broker 3 is in the bridge's zone, leads nothing that the bridge reads, and then loses its copy.
func TestRecordsComeFromAFollowerInTheSameRack(t *testing.T) {
	t.Parallel()
	harness.NeedApacheKafka(t)
	r := harness.New(t)
	if len(r.Brokers) < 3 {
		t.Skip("needs three brokers")
	}
	topic, proxy := r.Name("orders"), harness.NewKafkaProxy(t, r.Brokers...)
	createTopicOn(t, r, topic, "cleanup.policy", "delete", 1, 2, 3)
	g := newGapTestOn(t, r, topic, proxy.Addr)
	bridge := r.Start(g.config, "TOPICFERRY_KAFKA_RACK=zone-3")
	g.expect(g.write("first", 0, 10))
	bridge.AwaitLog("partitions read from a follower", `"count":1`)

	const records, size = 2000, 500
	leader, follower := proxy.ReceivedFrom(r.Brokers[0]), proxy.ReceivedFrom(r.Brokers[2])
	g.expect(g.write(strings.Repeat("x", size/2), 0, records))
	leader, follower = proxy.ReceivedFrom(r.Brokers[0])-leader, proxy.ReceivedFrom(r.Brokers[2])-follower
	t.Logf("the leader sent %d bytes, and the follower %d", leader, follower)
	if follower < records*size || leader > records*size/4 {
		t.Error("the records did not come from the follower")
	}

	var without kadm.AlterPartitionAssignmentsReq
	without.Assign(topic, 0, []int32{1, 2})
	responses, err := r.Admin.AlterPartitionAssignments(t.Context(), without)
	rig.Must(t, errors.Join(err, responses.Error()))
	harness.Eventually(t, func() error {
		topics, err := r.Admin.ListTopics(t.Context(), topic)
		if replicas := topics[topic].Partitions[0].Replicas; len(replicas) != 2 {
			return errors.Join(err, fmt.Errorf("the replicas are %v", replicas))
		}
		return nil
	})
	g.expect(g.write("last", 0, 10))
	bridge.AwaitState("orders", "running")
	bridge.Stop()
	g.expect(nil)
}
