// Package group is membership of a Kafka consumer group without the fetching:
// assignments, commits, and a lease that says whether the assignment can still be trusted.
package group

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

// Config describes a membership.
type Config struct {
	Group      string
	Topics     []string
	InstanceID string
	// SessionTimeout is how long the group waits for a silent member, and RebalanceTimeout for a busy one.
	SessionTimeout, RebalanceTimeout time.Duration
}

// A Handler hears of changes. Assigned, Revoked and Lost are never called at the same time.
type Handler interface {
	Assigned(partitions map[string][]int32)
	// Revoked may block, and commit, for less than the rebalance timeout.
	Revoked(partitions map[string][]int32)
	// Lost says that every partition may already have another owner.
	Lost()
	// Failed reports an error that the member keeps retrying.
	Failed(error)
	// Renewed says that the lease has been extended, perhaps after a lapse.
	Renewed()
}

// Member is one member of a cooperative group.
type Member struct {
	config  Config
	client  *kgo.Client
	joined  chan struct{} // closed once client is set
	cancel  context.CancelFunc
	running sync.WaitGroup
	// leasedUntil is the time until which the coordinator cannot have expelled us. franz-go learns of an
	// expulsion only at its next heartbeat, which is too late for a process waking from a long pause.
	leasedUntil atomic.Pointer[time.Time]
	leaseDue    chan struct{}
}

// New returns a member that has not joined yet.
func New(config Config) *Member {
	return &Member{config: config, joined: make(chan struct{}), leaseDue: make(chan struct{}, 1)}
}

// Join joins in the background, and keeps rejoining until Leave.
func (m *Member) Join(dialer *kafka.Dialer, handler Handler) error {
	ctx, cancel := context.WithCancel(context.Background())
	options := []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.ConsumerGroup(m.config.Group),
		kgo.ConsumeTopics(m.config.Topics...),
		kgo.Balancers(ownBalancer{kgo.CooperativeStickyBalancer()}),
		kgo.SessionTimeout(m.config.SessionTimeout),
		kgo.RebalanceTimeout(m.config.RebalanceTimeout),
		kgo.HeartbeatInterval(min(3*time.Second, m.config.SessionTimeout/6)),
		kgo.MetadataMinAge(time.Second),
		kgo.DisableAutoCommit(),
		// With no offsets to start from, this client fetches nothing.
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return nil, nil
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			<-m.joined
			m.renewLease()
			handler.Assigned(partitions)
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) { handler.Revoked(partitions) }),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { handler.Lost() }),
	}
	if m.config.InstanceID != "" {
		options = append(options, kgo.InstanceID(m.config.InstanceID))
	}
	client, err := dialer.Client(options...)
	if err != nil {
		cancel()
		return err
	}
	m.client, m.cancel = client, cancel
	close(m.joined)
	m.running.Go(func() { m.keepLease(ctx, handler) })
	m.running.Go(func() {
		for ctx.Err() == nil {
			if err, ok := errors.AsType[*kgo.ErrGroupSession](client.PollFetches(ctx).Err()); ok {
				handler.Failed(err.Err)
			}
		}
	})
	return nil
}

// An ownBalancer balances under a name that no other program offers, so the coordinator refuses to put both
// in one group. Otherwise the bridge would quietly split the partitions with, say, a connector that still runs.
type ownBalancer struct{ kgo.GroupBalancer }

// Protocol is the name that Kafka shows for a group of bridges.
const Protocol = "topicferry-sticky"

func (ownBalancer) ProtocolName() string { return Protocol }

// Leave ends the membership. A static member keeps its partitions for a restart, unless forGood is set.
func (m *Member) Leave(ctx context.Context, forGood bool) {
	// If either fails, the session timeout does the same a little later.
	_ = m.client.LeaveGroupContext(ctx)
	if forGood && m.config.InstanceID != "" {
		_, _ = m.Admin().LeaveGroup(ctx, kadm.LeaveGroup(m.config.Group).InstanceIDs(m.config.InstanceID))
	}
	m.cancel()
	m.running.Wait()
	m.client.Close()
}

// Admin returns an admin client that shares the member's connections.
func (m *Member) Admin() *kadm.Client { return kadm.NewClient(m.client) }

// Client is the member's connection to the cluster, for requests of its caller's own.
func (m *Member) Client() *kgo.Client { return m.client }

// Offset is a position to commit.
type Offset struct {
	fetch.Partition
	fetch.Position
	Metadata string
}

// CommitInterval is the time between two commits of a running bridge.
const CommitInterval = time.Second

// maxCommitBytes keeps a commit well under 1 MiB, since the broker stores it as one batch of at most that size.
const maxCommitBytes = 512 << 10

// Commit commits what collect returns. The generation is read first, so the coordinator
// refuses the commit if any of those partitions has changed hands since.
func (m *Member) Commit(ctx context.Context, collect func() []Offset) error {
	memberID, generation := m.client.GroupMetadata()
	for offsets := collect(); len(offsets) > 0; {
		count := 0
		for size := 0; count < len(offsets) && size < maxCommitBytes; count++ {
			const overhead = 64
			size += len(m.config.Group) + len(offsets[count].Topic) + len(offsets[count].Metadata) + overhead
		}
		if err := m.commit(ctx, memberID, generation, offsets[:count]); err != nil {
			return err
		}
		offsets = offsets[count:]
	}
	return nil
}

func (m *Member) commit(ctx context.Context, memberID string, generation int32, offsets []Offset) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.InstanceID = m.config.Group, m.instanceID()
	request.MemberID, request.Generation = memberID, generation
	topics := map[string]int{}
	for _, o := range offsets {
		at, seen := topics[o.Topic]
		if !seen {
			at, topics[o.Topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: o.Topic, TopicID: o.TopicID})
		}
		request.Topics[at].Partitions = append(request.Topics[at].Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: o.Number, Offset: o.Offset, LeaderEpoch: o.Epoch, Metadata: &o.Metadata})
	}
	if request.Generation < 0 {
		return kerr.UnknownMemberID // it would pass as an administrator's commit
	}
	response, err := request.RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Member) instanceID() *string {
	if m.config.InstanceID == "" {
		return nil
	}
	return &m.config.InstanceID
}
