package continuity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/retry"
)

const coordinatorPatience, coordinatorPoll = 10 * time.Second, 200 * time.Millisecond

// groups asks Kafka about each consumer group once, however many links share it.
type groups struct {
	admin *kadm.Client

	mu        sync.Mutex
	fetches   map[string]func() (kadm.OffsetResponses, error)
	describes map[string]func() (kadm.DescribedGroup, error)
}

func newGroups(admin *kadm.Client) *groups {
	return &groups{admin: admin, fetches: map[string]func() (kadm.OffsetResponses, error){}, describes: map[string]func() (kadm.DescribedGroup, error){}}
}

func once[T any](ctx context.Context, g *groups, calls map[string]func() (T, error), name string, call func() (T, error)) (T, error) {
	g.mu.Lock()
	if calls[name] == nil {
		calls[name] = sync.OnceValues(func() (T, error) {
			answer, err := call()
			for until := time.Now().Add(coordinatorPatience); kafka.LacksCoordinator(err) && time.Now().Before(until) && retry.Sleep(ctx, coordinatorPoll); {
				answer, err = call()
			}
			return answer, err
		})
	}
	shared := calls[name]
	g.mu.Unlock()
	answer, err := shared()
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return answer, fmt.Errorf("describe group %s: %w", name, err)
	}
	return answer, nil
}

func (g *groups) offsets(ctx context.Context, name string) (kadm.OffsetResponses, error) {
	return once(ctx, g, g.fetches, name, func() (kadm.OffsetResponses, error) {
		offsets, err := g.admin.FetchOffsets(ctx, name)
		return offsets, errors.Join(err, offsets.Error())
	})
}

// reads reports whether a bridge in the group may be reading the topic.
func (g *groups) reads(ctx context.Context, name, topic string) (bool, error) {
	described, err := once(ctx, g, g.describes, name, func() (kadm.DescribedGroup, error) {
		all, err := g.admin.DescribeGroups(ctx, name)
		return all[name], errors.Join(err, all[name].Err)
	})
	ours := described.Protocol == group.Protocol || described.Protocol == "" // none is shown during a rebalance
	return ours && slices.ContainsFunc(described.Members, func(m kadm.DescribedGroupMember) bool {
		joined, ok := m.Join.AsConsumer()
		// Kafka does not show members' topics during a rebalance.
		return !ok || len(joined.Topics) == 0 || slices.Contains(joined.Topics, topic)
	}), err
}
