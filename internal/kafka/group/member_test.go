package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A scene fails its test as soon as a partition has two owners.
type scene struct {
	t       *testing.T
	cluster *kfake.Cluster
	dialer  *kafka.Dialer
	client  *kgo.Client
	session time.Duration

	mu     sync.Mutex
	owners map[string]string // by topic/partition
}

func newScene(t *testing.T, options ...kfake.Opt) *scene {
	t.Parallel()
	s := &scene{t: t, cluster: rig.Cluster(t, append(options, kfake.GroupMinSessionTimeout(time.Millisecond))...), owners: map[string]string{}}
	s.session = 6 * time.Second // a member hears of a rebalance within a sixth of it
	var err error
	s.dialer, err = kafka.NewDialer(config.Kafka{Brokers: s.cluster.ListenAddrs()}, zap.NewNop())
	rig.Must(t, err)
	s.client, err = s.dialer.Client()
	rig.Must(t, err)
	t.Cleanup(s.client.Close)
	return s
}

type replica struct {
	*Member
	scene  *scene
	name   string
	losses atomic.Int64
	failed atomic.Pointer[error]
}

func (s *scene) join(name, instanceID string, topics Subscription) *replica {
	r := &replica{scene: s, name: name, Member: New(Config{
		Group: "ferry", InstanceID: instanceID, Cluster: s.client, Dialer: s.dialer, SessionTimeout: s.session, RebalanceTimeout: time.Minute,
	})}
	r.Subscribe(topics)
	r.Join(r)
	s.t.Cleanup(func() { r.stop(true) })
	return r
}

func (r *replica) stop(forGood bool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	r.scene.drop(r.name, "")
	r.Leave(ctx, forGood)
	r.scene.drop(r.name, "")
}

func (s *scene) give(name string, partitions Assignment, take bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, numbers := range partitions {
		for _, number := range numbers {
			id := fmt.Sprint(topic, "/", number)
			switch owner := s.owners[id]; {
			case owner != "" && owner != name:
				s.t.Errorf("%s has %s while %s does", name, id, owner)
			case take:
				s.owners[id] = name
			default:
				delete(s.owners, id)
			}
		}
	}
}

func (s *scene) drop(name, prefix string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.owners, func(id, owner string) bool { return owner == name && strings.HasPrefix(id, prefix) })
}

func (r *replica) Assigned(owned Assignment) { r.scene.give(r.name, owned, true) }
func (r *replica) Joined(err error)          { r.failed.Store(&err) }
func (r *replica) Renewed()                  {}

func (r *replica) Revoked(revoked Assignment) {
	time.Sleep(50 * time.Millisecond) // a drain, during which nobody else may get them
	r.scene.give(r.name, revoked, false)
}

func (r *replica) Lost() {
	r.losses.Add(1)
	r.scene.drop(r.name, "")
}

func (s *scene) awaitShares(want map[string]int) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint("the shares are ", want), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		got := map[string]int{}
		for _, owner := range s.owners {
			got[owner]++
		}
		return maps.Equal(got, want)
	})
}

func (r *replica) commit(metadata string, topics Subscription) map[string]error {
	return r.Commit(r.scene.t.Context(), func() (offsets []Offset) {
		for _, topic := range slices.Sorted(maps.Keys(topics)) {
			for number := range topics[topic] {
				id := fetch.Partition{Topic: topic, TopicID: r.scene.cluster.TopicInfo(topic).TopicID, Number: number}
				offsets = append(offsets, Offset{Partition: id, Position: fetch.Position{Offset: 1}, Metadata: metadata})
			}
		}
		return offsets
	})
}

func TestTopicsOfOnePartitionAreSpreadEvenlyAndNeverHaveTwoOwners(t *testing.T) {
	topics := Subscription{"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1}
	s := newScene(t, kfake.SeedTopics(1, slices.Collect(maps.Keys(topics))...))
	one := s.join("one", "", topics)
	s.awaitShares(map[string]int{"one": 6})
	s.join("two", "", topics)
	s.join("three", "", topics)
	s.awaitShares(map[string]int{"one": 2, "two": 2, "three": 2})
	one.stop(false)
	s.awaitShares(map[string]int{"two": 3, "three": 3})
	rig.Equal(t, "losses", one.losses.Load(), 0)
}

func TestATopicThatIsLeftOutGoesToWhoeverStillReadsIt(t *testing.T) {
	s := newScene(t, kfake.SeedTopics(2, "a", "b"))
	one := s.join("one", "", Subscription{"a": 2, "b": 2})
	s.awaitShares(map[string]int{"one": 4})
	s.drop("one", "b/")
	one.Subscribe(Subscription{"a": 2})
	s.join("two", "", Subscription{"b": 2})
	s.awaitShares(map[string]int{"one": 2, "two": 2})
}

// Kafka gives a static member that restarts its last assignment, whatever it now subscribes to. kfake does not.
func TestAnAssignmentForOtherPartitionsCallsForAnotherRound(t *testing.T) {
	last := stamp([]string{"b", "a"}, Subscription{"a": 2, "b": 1, "others": 5})
	for name, c := range map[string]struct {
		stamp             []byte
		topics            Subscription
		arrived, complete bool
	}{
		"the same":                   {last, Subscription{"a": 2, "b": 1}, true, true},
		"a new topic":                {last, Subscription{"a": 2, "b": 1, "c": 1}, true, false},
		"a topic less":               {last, Subscription{"a": 2}, true, false},
		"a new partition":            {last, Subscription{"a": 3, "b": 1}, false, false},
		"in the midst of a handover": {withheld, Subscription{"a": 2, "b": 1}, true, false},
		"no stamp, on arrival":       {nil, Subscription{"a": 2}, true, false},
		"no stamp, later":            {nil, Subscription{"a": 2}, false, true},
	} {
		given := kmsg.ConsumerMemberAssignment{UserData: c.stamp, Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "b", Partitions: []int32{0}}}}
		got := outcomeOf(given, c.topics, c.arrived)
		rig.Equal(t, name+": complete", got.complete, c.complete)
		rig.Equal(t, name+": partitions of b", len(got.assignment["b"]), int(c.topics["b"]))
	}
}

func TestPartitionsThatTheLeaderDidNotKnowOfAreAssignedInALaterRound(t *testing.T) {
	s := newScene(t, kfake.SeedTopics(1, "a"))
	s.join("leader", "", Subscription{"a": 1})
	s.awaitShares(map[string]int{"leader": 1})
	follower := s.join("follower", "", Subscription{"b": 3})
	rig.Eventually(t, "the follower has joined", func() bool { return follower.failed.Load() != nil })
	rig.Must(t, s.cluster.CreateTopic("b", 3, nil))
	s.awaitShares(map[string]int{"leader": 1, "follower": 3})
}

func TestAMemberKeepsItsPartitionsWhenTheCoordinatorMoves(t *testing.T) {
	s := newScene(t, kfake.NumBrokers(3), kfake.SeedTopics(2, "a"))
	one := s.join("one", "", Subscription{"a": 2})
	s.awaitShares(map[string]int{"one": 2})
	for first := s.cluster.CoordinatorFor("ferry"); s.cluster.CoordinatorFor("ferry") == first; {
		s.cluster.RehashCoordinators()
	}
	rig.Eventually(t, "a commit succeeds", func() bool { return len(one.commit("", Subscription{"a": 2})) == 0 })
	rig.Equal(t, "losses", one.losses.Load(), 0)
}

func TestAnExpelledMemberCommitsNothingOfWhatItHad(t *testing.T) {
	s := newScene(t, kfake.SeedTopics(2, "a"))
	one := s.join("one", "0", Subscription{"a": 2})
	s.awaitShares(map[string]int{"one": 2})
	failed := one.Commit(t.Context(), func() []Offset {
		_, err := kadm.NewClient(s.client).LeaveGroup(t.Context(), kadm.LeaveGroup("ferry").InstanceIDs("0"))
		rig.Must(t, err)
		rig.Eventually(t, "it has lost its partitions", func() bool { return one.losses.Load() > 0 })
		s.awaitShares(map[string]int{"one": 2})
		return []Offset{{Partition: fetch.Partition{Topic: "a", TopicID: s.cluster.TopicInfo("a").TopicID}}}
	})
	if failed["a"] == nil {
		t.Error("offsets from before the expulsion were committed")
	}
}

func TestAFencedMemberSaysSoAndDoesNotFenceTheOther(t *testing.T) {
	s := newScene(t, kfake.SeedTopics(1, "a"))
	first := s.join("both", "0", Subscription{"a": 1})
	s.awaitShares(map[string]int{"both": 1})
	second := s.join("both", "0", Subscription{"a": 1})
	rig.Eventually(t, "the first is fenced", func() bool { return errors.Is(*first.failed.Load(), kerr.FencedInstanceID) })
	rig.Eventually(t, "the first has tried again", func() bool { return first.losses.Load() > 2 })
	if first.Leased(time.Now()) || len(second.commit("", Subscription{"a": 1})) > 0 {
		t.Error("the first has the partition")
	}
}

type namedBalancer struct{ kgo.GroupBalancer }

func (namedBalancer) ProtocolName() string { return Protocol }

// A rolling upgrade mixes our members with franz-go's, under either leader.
func TestSharesAGroupWithTheLibrarysMember(t *testing.T) {
	for _, oursFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("ours leads: ", oursFirst), func(t *testing.T) {
			s := newScene(t, kfake.SeedTopics(4, "a"))
			ours := func() { s.join("ours", "", Subscription{"a": 4}) }
			theirs := func() {
				client, err := s.dialer.Client(
					kgo.ConsumerGroup("ferry"), kgo.ConsumeTopics("a"), kgo.Balancers(namedBalancer{balancer}), kgo.HeartbeatInterval(100*time.Millisecond),
					kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, given Assignment) { s.give("theirs", given, true) }),
					kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, taken Assignment) { s.give("theirs", taken, false) }),
				)
				rig.Must(t, err)
				t.Cleanup(client.Close)
			}
			if oursFirst {
				ours()
				s.awaitShares(map[string]int{"ours": 4})
				theirs()
			} else {
				theirs()
				s.awaitShares(map[string]int{"theirs": 4})
				ours()
			}
			s.awaitShares(map[string]int{"ours": 2, "theirs": 2})
		})
	}
}

type countingListener struct {
	net.Listener
	accepted *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.accepted.Add(1)
	return conn, err
}

func TestAMemberMakesTwoConnectionsHoweverManyBrokersThereAre(t *testing.T) {
	const brokers, groups = 6, 20
	var accepted atomic.Int64
	s := newScene(t, kfake.NumBrokers(brokers), kfake.SeedTopics(12, "a"), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
		return countingListener{listener, &accepted}, err
	}))
	for i := range groups {
		m := New(Config{Group: fmt.Sprint("group-", i), Cluster: s.client, Dialer: s.dialer, SessionTimeout: time.Minute, RebalanceTimeout: time.Minute})
		r := &replica{Member: m, scene: s, name: "any"}
		r.Subscribe(Subscription{"a": 12})
		r.Join(r)
		rig.Eventually(t, "a commit succeeds", func() bool { return len(r.commit("", Subscription{"a": 12})) == 0 })
		r.stop(true)
	}
	if shared := int64(2 * brokers); accepted.Load() > 2*groups+shared {
		t.Errorf("%d connections for %d groups", accepted.Load(), groups)
	}
}

func TestARefusedTopicFailsNoOtherTopicsCommit(t *testing.T) {
	topics := Subscription{"a": 2, "b": 2}
	s := newScene(t, kfake.SeedTopics(2, "a", "b"))
	one := s.join("one", "", topics)
	s.awaitShares(map[string]int{"one": 4})
	s.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Topic: "a", Err: kerr.TopicAuthorizationFailed})
	if failed := one.commit("", topics); len(failed) != 1 || !errors.Is(failed["a"], kerr.TopicAuthorizationFailed) {
		t.Errorf("failed: %v", failed)
	}
}

func TestThousandsOfNotesAreCommittedInBatchesThatKafkaTakes(t *testing.T) {
	const partitions = 3000
	s := newScene(t, kfake.SeedTopics(partitions, "orders"))
	s.cluster.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.InvalidCommitOffsetSize, Count: -1,
		When: func(request kmsg.Request) bool { return len(request.AppendTo(nil)) > 1<<20 },
	})
	s.session = 5 * time.Minute // kfake is slow at such a commit, and a heartbeat that gives up behind it ends the connection
	one := s.join("one", "", Subscription{"orders": partitions})
	s.awaitShares(map[string]int{"one": partitions})

	failed := one.commit(strings.Repeat("n", 500), Subscription{"orders": partitions})
	committed, err := kadm.NewClient(s.client).FetchOffsets(t.Context(), "ferry")
	if err := errors.Join(err, failed["orders"]); err != nil || len(committed["orders"]) != partitions {
		t.Errorf("%d were committed: %v", len(committed["orders"]), err)
	}
}

// Kafka stores a round's subscriptions, claims and assignments as one record. If that is too large, it says only UNKNOWN_SERVER_ERROR.
func TestARoundThatKafkaCannotStoreIsRepeatedWithoutClaimsOrLoss(t *testing.T) {
	s := newScene(t, kfake.SeedTopics(2, "a", "b"))
	one := s.join("one", "", Subscription{"a": 2})
	s.awaitShares(map[string]int{"one": 2})
	fault := s.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.SyncGroup}, Err: kerr.UnknownServerError, Count: -1})
	one.Subscribe(Subscription{"a": 2, "b": 2})
	s.awaitShares(map[string]int{})
	rig.Equal(t, "losses", one.losses.Load(), 0)
	rig.Eventually(t, "it says why", func() bool { return errors.Is(*one.failed.Load(), ErrUnstored) })
	fault.Remove()
	s.awaitShares(map[string]int{"one": 4})
}

func TestAClaimNamesItsTopicOnce(t *testing.T) {
	metadata := joinMetadata(Subscription{"orders": 2}, Assignment{"orders": {1}}, 7)
	rig.Equal(t, "mentions, with the subscription's", strings.Count(string(metadata), "orders"), 2)
}
