package continuity

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/group"
)

// groups asks Kafka about each consumer group once, however many links share it.
type groups struct {
	client                *kgo.Client
	fetches, descriptions sync.Map
}

// once makes a call unless one has been made under that name, and returns the first call's result.
func once[T any](calls *sync.Map, name string, call func() (T, error)) (T, error) {
	first, _ := calls.LoadOrStore(name, sync.OnceValues(call))
	return first.(func() (T, error))()
}

func (g *groups) offsets(ctx context.Context, name string) (kadm.OffsetResponses, error) {
	return once(&g.fetches, name, func() (kadm.OffsetResponses, error) { return kafka.Commits(ctx, g.client, name) })
}

// reads reports whether a bridge in the group may be reading the topic.
func (g *groups) reads(ctx context.Context, name, topic string) (bool, error) {
	found, err := once(&g.descriptions, name, func() (kafka.Group, error) { return kafka.DescribeGroup(ctx, g.client, name) })
	// During a rebalance, Kafka shows neither the group's protocol nor its members' topics.
	ours := found.Protocol == group.Protocol || found.Protocol == ""
	return ours && slices.ContainsFunc(found.Members, func(m kafka.Member) bool {
		return len(m.Topics) == 0 || slices.Contains(m.Topics, topic)
	}), err
}
