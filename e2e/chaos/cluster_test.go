//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const brokers = 3

// A cluster is the run's own Kafka, with a replica of every partition on each broker. Its faults come one at
// a time. Each waits until it has had its effect, and then until the cluster is whole, so Kafka itself loses nothing.
type cluster struct {
	*harness.Cluster
	t      *testing.T
	runner *harness.Runner
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{Cluster: harness.StartCluster(t, brokers, harness.QuickFailover+"auto.leader.rebalance.enable=false\n"), t: t}
	// Otherwise a broker that stops just as the test connects looks like a wrong login, and fails the test's own writes.
	c.runner = harness.NewOn(t, c.Addrs, kgo.AlwaysRetryEOF())
	return c
}

func (c *cluster) restartLeader() { c.takeDown(c.busiestLeader(), c.Stop, nil) }

func (c *cluster) killLeader() { c.takeDown(c.busiestLeader(), c.Kill, nil) }

// killCoordinator kills the broker that coordinates the bridge's group, and leaves it down until another has taken the group over.
func (c *cluster) killCoordinator() {
	var group string
	var lost int32
	harness.Eventually(c.t, func() error {
		groups, err := c.runner.Admin.DescribeGroups(c.t.Context())
		for _, g := range groups {
			if len(g.Members) > 0 {
				group, lost = g.Group, g.Coordinator.NodeID
				return nil
			}
		}
		return errors.Join(err, errors.New("no group has members"))
	})
	c.takeDown(lost, c.Kill, func() error {
		found := c.runner.Admin.FindGroupCoordinators(c.t.Context(), group)[group]
		if found.Err != nil || found.NodeID == lost {
			return errors.Join(found.Err, fmt.Errorf("no broker has taken group %s over from broker %d", group, lost))
		}
		c.t.Logf("      the coordinator has moved from broker %d to %d", lost, found.NodeID)
		return nil
	})
}

// takeDown ends a broker, and brings it back once others lead its partitions and replaced, if given, is nil.
func (c *cluster) takeDown(broker int32, end func(int32) error, replaced func() error) {
	c.must(end(broker))
	c.awaitEach(func(p kadm.PartitionDetail) bool { return p.Leader != broker })
	if replaced != nil {
		harness.Eventually(c.t, replaced)
	}
	c.must(c.Start(broker))
	c.awaitEach(inSync)
}

// electLeaders hands every partition to another of its replicas, while all brokers stay up.
func (c *cluster) electLeaders() {
	var all kadm.TopicsSet
	for _, p := range c.assign(func(p kadm.PartitionDetail) []int32 { return append(followers(p), p.Leader) }) {
		all.Add(p.Topic, p.Partition)
	}
	harness.Eventually(c.t, func() error {
		results, err := c.runner.Admin.ElectLeaders(c.t.Context(), kadm.ElectPreferredReplica, all)
		for _, topic := range results {
			for _, result := range topic {
				if !errors.Is(result.Err, kerr.ElectionNotNeeded) {
					err = errors.Join(err, result.Err)
				}
			}
		}
		return err
	})
	elected := c.awaitEach(func(p kadm.PartitionDetail) bool { return p.Leader == p.Replicas[0] })
	c.t.Logf("      %d partitions have elected another leader", len(elected))
}

// reassign takes every partition off its leader, which deletes its copy, and then has that broker copy it anew.
func (c *cluster) reassign() {
	c.assign(followers)
	moved := c.assign(func(p kadm.PartitionDetail) []int32 {
		replicas := slices.Clone(p.Replicas)
		for broker := int32(1); broker <= brokers; broker++ {
			if !slices.Contains(replicas, broker) {
				replicas = append(replicas, broker)
			}
		}
		return replicas
	})
	c.t.Logf("      %d partitions have left their leader and come back", len(moved))
}

// assign gives each partition the chosen replicas, and waits until just those are in sync.
func (c *cluster) assign(choose func(kadm.PartitionDetail) []int32) []kadm.PartitionDetail {
	var wanted kadm.AlterPartitionAssignmentsReq
	for _, p := range c.awaitEach(inSync) {
		wanted.Assign(p.Topic, p.Partition, choose(p))
	}
	harness.Eventually(c.t, func() error {
		responses, err := c.runner.Admin.AlterPartitionAssignments(c.t.Context(), wanted)
		return errors.Join(err, responses.Error())
	})
	return c.awaitEach(func(p kadm.PartitionDetail) bool {
		replicas, assigned := wanted[p.Topic][p.Partition] // the groups' topic may be younger than the request
		return inSync(p) && (!assigned || slices.Equal(p.Replicas, replicas))
	})
}

func (c *cluster) busiestLeader() int32 {
	led := make([]int, brokers+1)
	for _, p := range c.awaitEach(inSync) {
		led[p.Leader]++
	}
	return int32(slices.Index(led, slices.Max(led)))
}

// awaitEach waits until every partition, Kafka's own included, has a leader and meets the condition, and returns them.
func (c *cluster) awaitEach(condition func(kadm.PartitionDetail) bool) (partitions []kadm.PartitionDetail) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		topics, err := c.runner.Admin.ListTopicsWithInternal(c.t.Context())
		if err = errors.Join(err, topics.Error()); err != nil {
			return err
		}
		partitions = nil
		topics.EachPartition(func(p kadm.PartitionDetail) {
			partitions = append(partitions, p)
			if p.Leader < 0 || !condition(p) {
				err = fmt.Errorf("%s/%d has leader %d and replicas %v, with %v in sync", p.Topic, p.Partition, p.Leader, p.Replicas, p.ISR)
			}
		})
		return err
	})
	return partitions
}

func (c *cluster) must(err error) {
	c.t.Helper()
	rig.Must(c.t, err)
}

func inSync(p kadm.PartitionDetail) bool { return len(p.ISR) == len(p.Replicas) }

func followers(p kadm.PartitionDetail) []int32 {
	return slices.DeleteFunc(slices.Clone(p.Replicas), func(broker int32) bool { return broker == p.Leader })
}
