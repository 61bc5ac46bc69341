// Package group is membership of a Kafka consumer group without the fetching:
// assignments, commits, and a lease that says whether the assignment can still be trusted.
//
// It speaks the classic protocol itself, with franz-go's balancer. franz-go's own member
// connects to several brokers besides the coordinator, which hundreds of groups cannot afford.
package group

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
)

// Protocol is the name that Kafka shows for a group of bridges. No other program offers it, so the coordinator refuses
// to put both in one group. Otherwise the bridge would quietly split the partitions with, say, a connector that still runs.
const Protocol = "topicferry-sticky"

// Config describes a membership.
type Config struct {
	Group      string
	InstanceID string
	// SessionTimeout is how long the group waits for a silent member, and RebalanceTimeout for a busy one.
	SessionTimeout, RebalanceTimeout time.Duration
	// Cluster finds the coordinator and describes topics. Members can share it.
	Cluster *kgo.Client
	// Dialer makes the member's own connections, all to the coordinator.
	Dialer *kafka.Dialer
}

// An Assignment is partitions by topic.
type Assignment = map[string][]int32

// A Subscription is how many partitions each topic has, as far as the member knows.
type Subscription = map[string]int32

// A Handler hears of changes. Only Renewed can be called at the same time as another method.
type Handler interface {
	// Assigned is given all that the member owns after a rebalance, with an entry for each topic that it subscribed to.
	Assigned(Assignment)
	// Revoked may block, and commit, for less than the rebalance timeout.
	Revoked(Assignment)
	// Lost says that every partition may already have another owner.
	Lost()
	// Joined reports an error that the member keeps retrying, or nil once it is in the group.
	Joined(error)
	// Renewed says that the lease has been extended, perhaps after a lapse.
	Renewed()
}

// A seat is the member's identity in one generation of the group. The generation is -1 until it has joined.
type seat struct {
	memberID   string
	generation int32
}

// Member is one member of a cooperative group.
type Member struct {
	config      Config
	coordinator *coordinator
	handler     Handler
	cancel      context.CancelFunc
	running     sync.WaitGroup

	// seat is replaced at every attempt to join, so that news of an earlier one can be told by its address.
	seat         atomic.Pointer[seat]
	subscription atomic.Pointer[Subscription]
	resubscribed chan struct{}
	// refusal is the latest heartbeat that calls for a rejoin, and refused says that there is a new one.
	refusal atomic.Pointer[refusal]
	refused chan struct{}
	// owned belongs to keepJoined.
	owned Assignment

	// leasedUntil is the time until which the coordinator cannot have expelled us. The next
	// heartbeat would tell of an expulsion, which is too late for a process waking from a long pause.
	leasedUntil atomic.Pointer[time.Time]
	leaseDue    chan struct{}
}

// New returns a member that has not joined yet.
func New(config Config) *Member {
	m := &Member{
		config: config, coordinator: &coordinator{group: config.Group, cluster: config.Cluster, dialer: config.Dialer},
		resubscribed: make(chan struct{}, 1), refused: make(chan struct{}, 1), leaseDue: make(chan struct{}, 1),
	}
	m.seat.Store(&seat{generation: -1})
	return m
}

// Subscribe sets the topics, and leads to a call of Assigned. It must come before Join. The caller
// must be done with any topic that it leaves out: its partitions go to others without a call of Revoked.
func (m *Member) Subscribe(topics Subscription) {
	m.subscription.Store(&topics)
	signal(m.resubscribed)
}

// Join joins in the background, and keeps rejoining until Leave.
func (m *Member) Join(handler Handler) {
	ctx, cancel := context.WithCancel(context.Background())
	m.handler, m.cancel = handler, cancel
	m.running.Go(func() { m.keepJoined(ctx) })
	m.running.Go(func() { m.keepLease(ctx) })
}

// Leave ends the membership. A static member keeps its partitions for a restart, unless forGood is set.
func (m *Member) Leave(ctx context.Context, forGood bool) {
	m.cancel()
	m.running.Wait()
	defer m.coordinator.close()
	memberID, static := m.seat.Load().memberID, m.config.InstanceID != ""
	if static && !forGood || !static && memberID == "" {
		return
	}
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID = m.config.Group, memberID
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: memberID, InstanceID: m.instanceID()}}
	// If it fails, the session timeout does the same a little later.
	_ = leaving.Do(ctx, transient, func() error {
		response, err := request.RequestWith(ctx, m.coordinator)
		if err != nil {
			return err
		}
		return m.coordinator.check(response.ErrorCode)
	})
}

func (m *Member) instanceID() *string {
	if m.config.InstanceID == "" {
		return nil
	}
	return &m.config.InstanceID
}

// signal never blocks. The channel must have room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
