package progress

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
)

// groupsPerRequest bounds the offsets held at once.
const groupsPerRequest = 100

// settleWait is long enough for the rebalance of a bridge's group, whose members learn of one within 3 seconds.
const settleWait = 4 * time.Second

// kafkaGroup holds only what concerns the topics of the look.
type kafkaGroup struct {
	offsets    kadm.OffsetResponses
	offsetsErr error
	members    map[string]int // by topic
	membersErr error
}

// readGroups covers the groups that Kafka lists, and those that the links name.
func (e *evidence) readGroups(ctx context.Context, client *kgo.Client) {
	e.groups = map[string]*kafkaGroup{}
	admin := kadm.NewClient(client)
	listed, listErr := admin.ListGroups(ctx)
	if listErr != nil {
		e.groupsGap = "not all groups could be listed: " + kafka.Why(listErr)
	} else if !kafka.SeesEveryGroup(ctx, client) {
		e.groupsGap = "without DESCRIBE on the cluster, Kafka may hide groups that read it"
	}
	for name, found := range listed {
		switch found.ProtocolType {
		case "connect", "sr": // Connect's workers and schema registries only elect through theirs
		case "share":
			e.groupsGap = cmp.Or(e.groupsGap, "the cluster has share groups, whose topics are not looked up")
		default:
			e.groups[name] = &kafkaGroup{}
		}
	}
	shared := map[string]bool{}
	for _, link := range slices.Concat(slices.Collect(maps.Values(e.links))...) {
		if link.Route.Publishes() {
			e.groups[link.Group], shared[link.Group] = &kafkaGroup{}, link.Route.Kafka.Group != ""
		}
		for _, consumer := range link.Route.Consumers {
			e.groups[consumer.Group] = &kafkaGroup{}
		}
	}

	settled := time.Now().Add(settleWait)
	for names := range slices.Chunk(slices.Sorted(maps.Keys(e.groups)), groupsPerRequest) {
		fetched := admin.FetchManyOffsets(ctx, names...)
		var busy []string
		for _, name := range names {
			g := e.groups[name]
			g.keepOffsets(fetched, name, e.links)
			switch found, exists := listed[name]; {
			case g.offsetsErr != nil: // describing needs the same right
				g.membersErr = g.offsetsErr
			case !exists:
				g.membersErr = listErr
			case found.State != "Empty":
				busy = append(busy, name)
			}
		}
		for name, described := range kafka.DescribeGroups(ctx, client, busy...) {
			if shared[name] && described.Rebalancing() { // or a topic that is held would seem to be read
				described = kafka.DescribeSettled(ctx, client, time.Until(settled), name)[name]
			}
			e.groups[name].countMembers(described)
		}
	}
}

func (g *kafkaGroup) keepOffsets(all kadm.FetchOffsetsResponses, name string, links map[string][]config.Link) {
	fetched, answered := all[name]
	switch {
	case !answered:
		g.offsetsErr = kafka.ErrUnanswered
	case errors.Is(fetched.Err, kerr.GroupIDNotFound):
	case fetched.Err != nil:
		g.offsetsErr = fetched.Err
	default:
		g.offsets = fetched.Fetched
		maps.DeleteFunc(g.offsets, func(topic string, _ map[int32]kadm.OffsetResponse) bool { return links[topic] == nil })
		g.offsetsErr = g.offsets.Error()
		g.offsets.KeepFunc(func(o kadm.OffsetResponse) bool { return o.At >= 0 })
	}
}

// countMembers takes a member that names no topic, as during a rebalance, to read all that its group has offsets in.
func (g *kafkaGroup) countMembers(described kafka.Group) {
	if !described.Exists { // it was listed, so it may be of a kind that neither protocol describes
		g.membersErr = cmp.Or(described.Err, kafka.ErrUnanswered)
	}
	g.members = map[string]int{}
	for _, member := range described.Members {
		if member.Untold() {
			member.Topics = slices.Collect(maps.Keys(g.offsets))
		}
		for _, topic := range member.Topics {
			g.members[topic]++
		}
	}
}
