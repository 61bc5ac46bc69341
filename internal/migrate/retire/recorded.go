package retire

import (
	"context"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/migrate/progress"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// sortRecorded tells the chosen links' entries from those of routes that are in files which were not loaded.
func (s *survey) sortRecorded(ctx context.Context) {
	s.obsolete = map[config.Link][]string{}
	byTopic, groups := s.linksByTopic(), s.Groups()
	for _, topic := range sortedKeys(s.recorded) {
		links := byTopic[topic]
		chosen := lists.Filter(links, s.isChosen)
		for _, r := range s.recorded[topic] {
			known := slices.ContainsFunc(links, r.Is)
			owners := lists.Filter(chosen, r.Is)
			if !known && len(chosen) > 0 {
				owners = s.heirsOf(ctx, r, chosen, groups)
			}
			for _, link := range owners {
				s.obsolete[link] = append(s.obsolete[link], r.Name)
			}
			if !known && len(owners) == 0 && !r.Replaced {
				s.foreign = append(s.foreign, r)
			}
		}
	}
}

// heirsOf returns the chosen links with which an entry of no route goes, and notes one whose link may still run.
func (s *survey) heirsOf(ctx context.Context, r state.RecordedLink, chosen []config.Link, groups *env.Groups) []config.Link {
	// Two links of a topic cannot share a group, so this one had another destination before an edit.
	if heirs := lists.Filter(chosen, func(link config.Link) bool { return link.Route.Publishes() && link.Group == r.Group }); len(heirs) > 0 {
		return heirs
	}
	switch {
	case !r.Replaced && !s.isStale(ctx, r, groups):
		s.running = append(s.running, r)
		return nil
	case r.Direction == config.ToKafka:
		return chosen
	}
	// A bridge that was only stopped for long still needs its entry, unless this retirement ends its link too.
	return lists.Filter(chosen, func(link config.Link) bool { return link.PubSubTopic == r.PubSubTopic })
}

// isStale reports a link that is known to have lost its offsets or its subscription.
func (s *survey) isStale(ctx context.Context, r state.RecordedLink, groups *env.Groups) bool {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	switch {
	case r.Subscription != "":
		live, err := s.subscription(ctx, r.Subscription)
		return err == nil && live == nil
	case r.Group != "":
		read, describeErr := groups.MayRead(ctx, r.Group, r.KafkaTopic)
		commits, err := groups.Commits(ctx, r.Group)
		return describeErr == nil && err == nil && !read && len(commits[r.KafkaTopic]) == 0
	}
	return false
}

// objectToForeign is needed since a retirement stops both directions of a link, whichever config has them.
func (s *survey) objectToForeign(link config.Link) (found []Objection) {
	for _, r := range s.running {
		if r.KafkaTopic != link.KafkaTopic || s.retirements[r.KafkaTopic+"/"+r.PubSubTopic].Done {
			continue
		}
		what, end := "copies it to "+r.PubSubTopic, deleteCommands[Group]+terminal.ShellWord(r.Group)
		if !config.IsDefaultGroup(r.Group, r.KafkaTopic) { // other routes may have their offsets there
			end = deleteCommands[Offsets] + terminal.ShellWord(r.Group) + " --topic " + terminal.ShellWord(r.KafkaTopic)
		}
		cure := "add its file with --config"
		if r.Direction == config.ToKafka {
			what = "writes to it from " + r.Subscription + ", which may hold messages that are not copied to Kafka"
			end = deleteCommands[Subscription] + terminal.ShellWord(r.Subscription)
			if r.PubSubTopic == link.PubSubTopic && !link.Route.Receives() {
				cure = "if that is this route before an edit from both to to-pubsub, put direction: both back; otherwise " + cure
			}
		}
		found = append(found, against(link, progress.No, "a route that is not in this config "+what+"; "+cure+", or if it is gone for good, run "+end))
	}
	return found
}
