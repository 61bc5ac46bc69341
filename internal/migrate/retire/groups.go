package retire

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

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// groupsPerRequest bounds the size of an answer.
const groupsPerRequest = 100

// settleWait is how long a group that routes share gets to end a rebalance, during which it seems to read every topic.
const settleWait = 10 * time.Second

const unseenState = "the bridge has left nothing in the state topic, and so may not see it; repeat retire once the new config is rolled out"

func (s *survey) findGroupsAndLetters(ctx context.Context, held *projects) error {
	commits, err := s.readCommits(ctx)
	if err != nil {
		return err
	}
	if err := s.findGroups(ctx, commits); err != nil {
		return err
	}
	return s.findLetters(ctx, held, commits)
}

// readCommits returns the commits of the groups that concern a chosen link: its own, and any with offsets in its topics.
func (s *survey) readCommits(ctx context.Context) (map[string]kadm.OffsetResponses, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	listed, err := s.Admin.ListGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("list Kafka's groups: %w", err)
	}
	maps.DeleteFunc(listed, func(_ string, g kadm.ListedGroup) bool { return g.ProtocolType != "" && g.ProtocolType != "consumer" })
	commits := map[string]kadm.OffsetResponses{}
	for names := range slices.Chunk(listed.Groups(), groupsPerRequest) {
		fetched := s.Admin.FetchManyOffsets(ctx, names...)
		for _, name := range names {
			one, answered := fetched[name]
			err := cmp.Or(one.Err, one.Fetched.Error())
			if !answered {
				err = kafka.ErrUnanswered
			}
			// progress doubts a group that may not be described, if that matters.
			if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.GroupAuthorizationFailed) && len(s.runIn[name]) == 0 {
				continue
			} else if err != nil {
				return nil, fmt.Errorf("read the offsets of group %s: %w", name, err)
			}
			one.Fetched.KeepFunc(func(o kadm.OffsetResponse) bool { return o.At >= 0 })
			if slices.ContainsFunc(s.chosen, func(link config.Link) bool {
				return link.Group == name || len(one.Fetched[link.KafkaTopic])+len(one.Fetched[link.DeadLetterKafkaTopic]) > 0
			}) {
				commits[name] = one.Fetched
			}
		}
	}
	return commits, nil
}

// wrote counts the commits whose notes say that a bridge made them for the link.
func wrote(link config.Link, commits kadm.OffsetResponses) (count int) {
	for number := range commits[link.KafkaTopic] {
		if noted := note.Find(commits, link.KafkaTopic, number).Note; noted.Version > 0 && noted.Destination == link.PubSubTopic {
			count++
		}
	}
	return count
}

// owns reports whether all that a group has committed in the link's topic is the link's.
func owns(link config.Link, group string, commits kadm.OffsetResponses) bool {
	return wrote(link, commits) == len(commits[link.KafkaTopic]) || group == link.DefaultGroup()
}

func mayRead(group kafka.Group, links []config.Link) bool {
	return slices.ContainsFunc(links, func(link config.Link) bool { return group.MayRead(link.KafkaTopic) })
}

func readsAny(group kafka.Group) bool {
	return slices.ContainsFunc(group.Members, func(m kafka.Member) bool { return len(m.Topics) > 0 })
}

func (s *survey) findGroups(ctx context.Context, commits map[string]kadm.OffsetResponses) error {
	s.groups, s.committed = map[string][]config.Link{}, map[config.Link]bool{}
	for name, offsets := range commits {
		links := lists.Filter(s.chosen, func(link config.Link) bool {
			return link.Route.Publishes() && link.Group == name || wrote(link, offsets) > 0
		})
		if len(links) > 0 {
			s.groups[name] = links
		}
		for _, link := range links {
			s.committed[link] = s.committed[link] || len(offsets[link.KafkaTopic]) > 0
		}
	}
	ctx, cancel := context.WithTimeout(ctx, settleWait+retry.CallTimeout)
	defer cancel()
	described := kafka.DescribeSettled(ctx, s.Kafka, settleWait, sortedKeys(s.groups)...)
	byTopic := s.linksByTopic()
	for _, name := range sortedKeys(s.groups) {
		if err := described[name].Err; err != nil {
			return fmt.Errorf("describe group %s: %w", name, err)
		}
		item, why := Item{Kind: Group, Name: name, Reason: "the bridge's"}, s.whyGroupStays(name, commits[name], described[name], byTopic)
		if len(s.runIn[name]) == 0 {
			item.Reason, why = "an earlier bridge's", cmp.Or(why, unless(len(described[name].Members) == 0, "it has members"))
		} else if mayRead(described[name], s.runIn[name]) {
			s.busy = append(s.busy, name)
		}
		s.decide(item, why, s.groups[name]...)
		if why != "" {
			s.findOffsets(name, commits[name], described[name], byTopic)
		}
	}
	return nil
}

func (s *survey) whyGroupStays(name string, commits kadm.OffsetResponses, group kafka.Group, byTopic map[string][]config.Link) string {
	if i := slices.IndexFunc(s.live, func(link config.Link) bool { return link.Route.Publishes() && link.Group == name }); i >= 0 {
		return "route " + s.live[i].Route.Name + " uses it"
	}
	if slices.ContainsFunc(s.running, func(r state.RecordedLink) bool { return r.Group == name }) {
		return "a route of another config uses it"
	}
	for _, topic := range sortedKeys(commits) {
		if !slices.ContainsFunc(byTopic[topic], func(link config.Link) bool { return s.ended(link) && owns(link, name, commits) }) {
			return "it has offsets in " + topic + " that no bridge of these routes committed"
		}
	}
	for _, member := range group.Members {
		for _, topic := range member.Topics {
			if !slices.ContainsFunc(byTopic[topic], s.ended) {
				return "a member of it reads " + topic
			}
		}
	}
	return unless(!slices.ContainsFunc(s.runIn[name], s.needsOffsets), unseenState)
}

// needsOffsets reports a link whose bridge may not see the state topic. Only its offsets keep it from copying everything again.
func (s *survey) needsOffsets(link config.Link) bool {
	return !link.Route.Retired && !s.recorded.Has(link)
}

// findOffsets takes the chosen links out of a group that stays. Offsets that were left would hold a later route of the topic,
// or start it in the middle.
func (s *survey) findOffsets(name string, commits kadm.OffsetResponses, group kafka.Group, byTopic map[string][]config.Link) {
	item := Item{Kind: Offsets, Name: name, partitions: kadm.TopicsSet{}}
	var links []config.Link
	for _, link := range s.groups[name] {
		topic, own := link.KafkaTopic, link.Route.Publishes() && link.Group == name
		used := slices.ContainsFunc(byTopic[topic], func(other config.Link) bool {
			return !s.ended(other) && other.Route.Publishes() && other.Group == name && other.Refused == nil
		}) || slices.ContainsFunc(s.running, func(r state.RecordedLink) bool { return r.Group == name && r.KafkaTopic == topic })
		switch {
		case len(commits[topic]) == 0, used, !owns(link, name, commits), !own && group.MayRead(topic):
		case own && s.needsOffsets(link):
			s.keep(Offsets, name, unseenState)
		default:
			links = append(links, link)
			item.partitions.Add(topic, slices.Collect(maps.Keys(commits[topic]))...)
		}
	}
	if len(links) > 0 {
		item.Topics = sortedKeys(item.partitions)
		item.Reason = "the bridge's, in " + units.Few(item.Topics, mostNamed)
		s.decide(item, "", links...)
	}
}
