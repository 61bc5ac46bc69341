package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/retry"
)

const coordinatorWait, coordinatorPoll = 10 * time.Second, 200 * time.Millisecond

// A Group is a consumer group, of the classic protocol or of Kafka 4's (KIP-848).
type Group struct {
	// Exists is false for a group that Kafka does not know, which is no error.
	Exists bool
	// Protocol is the assignor that the members use. A classic group shows none during a rebalance.
	Protocol string
	Members  []Member
	// Operations is the bit field of what the caller may do, from the classic request.
	Operations int32
	// Err says why the rest is unknown.
	Err error
}

// A Member is a live member of a group.
type Member struct {
	ClientID, Host string
	// Topics are those that it subscribes to or is assigned, sorted. A classic group shows none during a rebalance.
	Topics []string
	// idle says that it is known to subscribe to nothing.
	idle bool
}

// Untold reports that Kafka does not show what the member reads.
func (m Member) Untold() bool { return len(m.Topics) == 0 && !m.idle }

// MayRead reports whether a member reads the topic, or has untold topics.
func (g Group) MayRead(topic string) bool {
	return slices.ContainsFunc(g.Members, func(m Member) bool {
		_, reads := slices.BinarySearch(m.Topics, topic)
		return reads || m.Untold()
	})
}

// Rebalancing reports a classic group that hides its members' topics for the moment.
func (g Group) Rebalancing() bool {
	return g.Protocol == "" && slices.ContainsFunc(g.Members, Member.Untold)
}

func (m Member) String() string { return m.ClientID + " at " + m.Host }

// DescribeGroup describes one group, once it has a coordinator.
func DescribeGroup(ctx context.Context, client *kgo.Client, name string) (Group, error) {
	group, err := AwaitCoordinator(ctx, coordinatorWait, func() (Group, error) {
		group := DescribeGroups(ctx, client, name)[name]
		return group, group.Err
	})
	if err != nil {
		return Group{}, fmt.Errorf("describe group %s: %w", name, err)
	}
	return group, nil
}

// DescribeGroups returns each of the named groups. Each fails by itself, and none waits for a coordinator.
// It asks under both protocols, because each kind of group is unknown to the other kind's request.
func DescribeGroups(ctx context.Context, client *kgo.Client, names ...string) map[string]Group {
	groups := describeClassic(ctx, client, names)
	memberless := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return groups[name].Err != nil || len(groups[name].Members) > 0
	})
	if len(memberless) == 0 {
		return groups
	}
	request := kmsg.NewPtrConsumerGroupDescribeRequest()
	request.Groups = memberless
	for _, shard := range client.RequestSharded(ctx, request) {
		if response, ok := shard.Resp.(*kmsg.ConsumerGroupDescribeResponse); ok && shard.Err == nil {
			for _, answer := range response.Groups {
				groups[answer.Group] = groups[answer.Group].withModern(answer)
			}
		} else if asked, ok := shard.Req.(*kmsg.ConsumerGroupDescribeRequest); ok {
			if !Lacks(ctx, client.Broker(int(shard.Meta.NodeID)), kmsg.ConsumerGroupDescribe) {
				failAll(groups, asked.Groups, shard.Err)
			}
		}
	}
	return groups
}

// DescribeSettled is DescribeGroups, but asks again about groups that are rebalancing, for as long as wait.
// It is for a group that routes share, whose members say nothing about one topic until then.
func DescribeSettled(ctx context.Context, client *kgo.Client, wait time.Duration, names ...string) map[string]Group {
	groups := DescribeGroups(ctx, client, names...)
	for deadline := time.Now().Add(wait); ; {
		names = lists.Filter(names, func(name string) bool { return groups[name].Rebalancing() })
		if len(names) == 0 || time.Now().After(deadline) || !retry.Sleep(ctx, coordinatorPoll) {
			return groups
		}
		if again := DescribeGroups(ctx, client, names...); ctx.Err() == nil {
			maps.Copy(groups, again)
		}
	}
}

// describeClassic does without kadm, which gives up on every group when one is forbidden.
func describeClassic(ctx context.Context, client *kgo.Client, names []string) map[string]Group {
	if len(names) == 0 {
		return nil
	}
	groups := make(map[string]Group, len(names))
	failAll(groups, names, nil)
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups, request.IncludeAuthorizedOperations = names, true
	for _, shard := range client.RequestSharded(ctx, request) {
		if response, ok := shard.Resp.(*kmsg.DescribeGroupsResponse); ok && shard.Err == nil {
			for _, answer := range response.Groups {
				groups[answer.Group] = classicGroup(answer)
			}
		} else if asked, ok := shard.Req.(*kmsg.DescribeGroupsRequest); ok {
			failAll(groups, asked.Groups, shard.Err)
		}
	}
	return groups
}

func failAll(groups map[string]Group, names []string, err error) {
	for _, name := range names {
		groups[name] = Group{Err: cmp.Or(err, ErrUnanswered)}
	}
}

func classicGroup(answer kmsg.DescribeGroupsResponseGroup) Group {
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return Group{Err: err}
	}
	exists := answer.ErrorCode == 0 && answer.State != "Dead"
	group := Group{Exists: exists, Protocol: answer.Protocol, Operations: answer.AuthorizedOperations}
	for _, m := range answer.Members {
		var joined kmsg.ConsumerMemberMetadata
		var assigned kmsg.ConsumerMemberAssignment
		told := false
		if answer.ProtocolType == "consumer" { // both are empty during a rebalance, which fails to parse
			told, _ = joined.ReadFrom(m.ProtocolMetadata) == nil, assigned.ReadFrom(m.MemberAssignment)
		}
		topics := joined.Topics
		for _, topic := range assigned.Topics {
			topics = append(topics, topic.Topic)
		}
		group.addMember(m.ClientID, m.ClientHost, topics)
		group.Members[len(group.Members)-1].idle = told && len(topics) == 0
	}
	return group
}

// withModern adds the answer under KIP-848 to a classic one that showed no members.
func (g Group) withModern(answer kmsg.ConsumerGroupDescribeResponseGroup) Group {
	err := kerr.ErrorForCode(answer.ErrorCode)
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion) {
		return g
	} else if err != nil {
		return Group{Err: err}
	}
	g.Exists, g.Protocol = true, answer.AssignorName
	for _, m := range answer.Members {
		topics := m.SubscribedTopics
		for _, topic := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			topics = append(topics, topic.Topic)
		}
		g.addMember(m.ClientID, m.ClientHost, topics)
	}
	return g
}

func (g *Group) addMember(clientID, host string, topics []string) {
	topics = slices.DeleteFunc(topics, func(name string) bool { return name == "" }) // assigned by its ID alone
	slices.Sort(topics)
	g.Members = append(g.Members, Member{ClientID: clientID, Host: host, Topics: slices.Compact(topics)})
}

// Commits returns what a group has committed, once it has a coordinator. That is nothing if it does not exist.
func Commits(ctx context.Context, client *kgo.Client, group string) (kadm.OffsetResponses, error) {
	offsets, err := AwaitCoordinator(ctx, coordinatorWait, func() (kadm.OffsetResponses, error) {
		offsets, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		return offsets, cmp.Or(err, offsets.Error())
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	return offsets, nil
}

// TopicCommits is Commits for a caller that follows one topic of a large group. It may leave the other topics out.
func TopicCommits(ctx context.Context, client *kgo.Client, group, topic string, partitions int32) (kadm.OffsetResponses, error) {
	asked := kmsg.OffsetFetchRequestTopic{Topic: topic}
	for number := range partitions {
		asked.Partitions = append(asked.Partitions, number)
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.Topics = group, []kmsg.OffsetFetchRequestTopic{asked}
	// Commits knows what each refusal means, and which to wait out.
	response, err := request.RequestWith(ctx, client)
	if err != nil || response.ErrorCode != 0 || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != int(partitions) {
		return Commits(ctx, client, group)
	}
	offsets := kadm.OffsetResponses{}
	for _, p := range response.Topics[0].Partitions {
		if p.ErrorCode != 0 {
			return Commits(ctx, client, group)
		}
		offset := kadm.Offset{Topic: topic, Partition: p.Partition, At: p.Offset, LeaderEpoch: p.LeaderEpoch}
		if p.Metadata != nil {
			offset.Metadata = *p.Metadata
		}
		if offset.At >= 0 {
			offsets.Add(kadm.OffsetResponse{Offset: offset})
		}
	}
	return offsets, nil
}

// AwaitCoordinator asks again, for as long as wait, while the error says that a group has no coordinator.
// If the time runs out, the last answer that was not cut short stands.
func AwaitCoordinator[T any](ctx context.Context, wait time.Duration, ask func() (T, error)) (answer T, err error) {
	asked := false
	policy := retry.Policy{Initial: coordinatorPoll, Max: coordinatorPoll, Limit: wait}
	_ = policy.Do(ctx, LacksCoordinator, func() error { // its error is the last attempt's, which may be cut short
		if again, againErr := ask(); !asked || ctx.Err() == nil {
			answer, err, asked = again, againErr, true
		}
		return err
	})
	return answer, err
}

// LacksCoordinator reports the answer that a group gets while its coordinator moves. A new cluster gives it too,
// since the first question about any group makes it create its offsets topic.
func LacksCoordinator(err error) bool {
	return isAny(err, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotCoordinator)
}

// HasMembers reports whether Kafka refused a commit from outside because the group is in use.
func HasMembers(err error) bool {
	return isAny(err, kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress)
}
