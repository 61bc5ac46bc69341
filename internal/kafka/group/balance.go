package group

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
)

// describeTimeout is short, because the whole group waits for its leader.
const describeTimeout = 3 * time.Second

var balancer = kgo.CooperativeStickyBalancer()

// joinMetadata is the balancer's, without the second copy of the claims that only its eager form reads.
func joinMetadata(topics Subscription, claimed Assignment, generation int32) []byte {
	metadata := kmsg.ConsumerMemberMetadata{Version: 3, Topics: slices.Sorted(maps.Keys(topics)), Generation: generation}
	for _, topic := range slices.Sorted(maps.Keys(claimed)) {
		metadata.OwnedPartitions = append(metadata.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: claimed[topic]})
	}
	return metadata.AppendTo(nil)
}

// withheld stamps the assignments of a round in which some partitions wait for their owners to give them up.
var withheld = []byte("withheld")

// stamp is what a leader adds to an assignment, to say which partitions it has shared out. A member that knows of others
// starts another round. That covers a leader with old metadata, and a static member that Kafka gives its last assignment back.
func stamp(topics []string, counts Subscription) []byte {
	sum := sha256.New()
	for _, topic := range slices.Sorted(slices.Values(topics)) {
		fmt.Fprintf(sum, "%s %d\n", topic, counts[topic])
	}
	return sum.Sum(nil)[:8]
}

// outcomeOf reads an assignment. One without a stamp is doubted only by a member that has just arrived,
// since a leader that does not stamp watches the topics itself.
func outcomeOf(given kmsg.ConsumerMemberAssignment, topics Subscription, arrived bool) outcome {
	assignment := make(Assignment, len(topics))
	for topic := range topics {
		assignment[topic] = nil
	}
	for _, t := range given.Topics {
		if _, wanted := topics[t.Topic]; wanted {
			assignment[t.Topic] = t.Partitions
		}
	}
	stamped := bytes.Equal(given.UserData, stamp(slices.Collect(maps.Keys(topics)), topics))
	return outcome{assignment: assignment, complete: stamped || len(given.UserData) == 0 && !arrived}
}

// balance shares the partitions out, as the group's leader.
func (m *Member) balance(ctx context.Context, members []kmsg.JoinGroupResponseMember, own Subscription) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	generic, topics, err := balancer.MemberBalancer(members)
	if err != nil {
		return nil, err
	}
	counts, consumers := m.countPartitions(ctx, slices.Collect(maps.Keys(topics)), own), generic.(*kgo.ConsumerBalancer)
	balanced, err := consumers.BalanceOrError(counts)
	if err != nil {
		return nil, err
	}
	plan, unassigned := balanced.(*kgo.BalancePlan).AsMemberIDMap(), 0
	for _, count := range counts {
		unassigned += int(count)
	}
	for _, assignment := range plan {
		for _, numbers := range assignment {
			unassigned -= len(numbers)
		}
	}
	var assignments []kmsg.SyncGroupRequestGroupAssignment
	consumers.EachMember(func(member *kmsg.JoinGroupResponseMember, joined *kmsg.ConsumerMemberMetadata) {
		given := kmsg.ConsumerMemberAssignment{UserData: withheld}
		if unassigned == 0 {
			given.UserData = stamp(joined.Topics, counts)
		}
		for topic, numbers := range plan[member.MemberID] {
			given.Topics = append(given.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: numbers})
		}
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.MemberID, MemberAssignment: given.AppendTo(nil)})
	})
	return assignments, nil
}

// countPartitions goes by whichever knows of more, a broker or the leader's own view. What both get wrong, the stamps show.
func (m *Member) countPartitions(ctx context.Context, topics []string, own Subscription) Subscription {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	described, _ := kafka.DescribeTopics(ctx, m.config.Cluster, topics...)
	counts := make(Subscription, len(topics))
	for _, topic := range topics {
		counts[topic] = max(own[topic], int32(len(described.Topics[topic].Partitions)))
	}
	return counts
}
