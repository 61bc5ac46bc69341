package group

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

const (
	// settleWait is how long a rebalance may hide the members' topics before they are taken to read everything.
	settleWait = 10 * time.Second
	// leaveWait is for a guest's leave, which it attempts even after an interrupt, or the next rebalance would wait for it.
	leaveWait = 5 * time.Second
	// offsetsPerCommit keeps a commit under maxCommitBytes, since Kafka allows 4 KiB of metadata for each.
	offsetsPerCommit = 100
)

// ErrRead reports that a member of the group reads a topic whose offsets were to change.
var ErrRead = errors.New("a member of the group reads the topic")

// An Amendment changes the offsets of topics that no member reads.
type Amendment struct {
	Topics []string
	// Revise is given the group's commits once they are final in those topics, and returns what to commit. It may be called again.
	Revise func(kadm.OffsetResponses) kadm.Offsets
}

// Amend commits for a command, while the group may go on reading other topics. It can be repeated after a failure.
//
// Kafka takes no commit from outside for a group that has members, so then it joins, with no topics, and leaves again.
// A member's commit counts only in its generation, so nobody can have taken a topic up since the check.
func Amend(ctx context.Context, config Config, amendment Amendment) error {
	offsets, occupied, err := amendment.prepare(ctx, config)
	if err != nil {
		return err
	}
	if !occupied {
		if err := commitFromOutside(ctx, config, offsets); !kafka.HasMembers(err) {
			return err
		}
	}
	return amendment.commitAsGuest(ctx, config)
}

// prepare returns what to commit, and whether the group has members.
func (a Amendment) prepare(ctx context.Context, config Config) (offsets []kadm.Offset, occupied bool, err error) {
	described, err := kafka.DescribeGroup(ctx, config.Cluster, config.Group)
	if described.Rebalancing() {
		described = kafka.DescribeSettled(ctx, config.Cluster, settleWait, config.Group)[config.Group]
		err = cmp.Or(ctx.Err(), described.Err)
	}
	occupied = len(described.Members) > 0
	switch {
	case err != nil:
		return nil, false, err
	case slices.ContainsFunc(a.Topics, described.MayRead), occupied && described.Protocol != Protocol: // nobody can join another program
		return nil, false, ErrRead
	}
	commits, err := kafka.Commits(ctx, config.Cluster, config.Group)
	if err != nil {
		return nil, false, err
	}
	return a.Revise(commits).Sorted(), occupied, nil
}

func commitFromOutside(ctx context.Context, config Config, offsets []kadm.Offset) error {
	for some := range slices.Chunk(offsets, offsetsPerCommit) {
		if err := kadm.NewClient(config.Cluster).CommitAllOffsets(ctx, config.Group, kadm.OffsetsList(some).Offsets()); err != nil {
			return err
		}
	}
	return nil
}

func (a Amendment) commitAsGuest(ctx context.Context, config Config) error {
	topics, err := kafka.DescribeTopics(ctx, config.Cluster, a.Topics...)
	if err != nil {
		return err
	}
	member, joined := New(config), make(guest, 1)
	member.Subscribe(Subscription{})
	member.Join(joined)
	defer func() {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveWait)
		defer cancel()
		member.Leave(leaving, true)
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case refusal := <-joined:
		if refusal != nil {
			return refusal
		}
	}
	return rejoining.Do(ctx, kafka.HasMembers, func() (err error) { // those errors say that the generation has passed
		failed := member.Commit(ctx, func() (all []Offset) {
			var offsets []kadm.Offset
			offsets, _, err = a.prepare(ctx, config)
			for _, o := range offsets {
				all = append(all, Offset{
					Partition: fetch.Partition{Topic: o.Topic, TopicID: topics.Topics[o.Topic].ID, Number: o.Partition},
					Position:  fetch.Position{Offset: o.At, Epoch: o.LeaderEpoch}, Metadata: o.Metadata,
				})
			}
			return all
		})
		return cmp.Or(err, cmp.Or(slices.Collect(maps.Values(failed))...))
	})
}

// A guest is the handler of a member without topics. It passes on how the first join went.
type guest chan error

func (guest) Assigned(Assignment) {}
func (guest) Revoked(Assignment)  {}
func (guest) Lost()               {}
func (guest) Renewed()            {}

func (g guest) Joined(err error) {
	select {
	case g <- err:
	default:
	}
}
