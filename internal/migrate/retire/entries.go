package retire

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/store/note"
	"github.com/topicferry/topicferry/internal/store/state"
)

// anyTable reads the names of a kind's entries, and deletes them.
func anyTable(kind state.Kind) state.Table[json.RawMessage] {
	return state.Table[json.RawMessage]{Kind: kind}
}

// findEntries leaves the retired, verified and handover entries, which are the evidence.
func (s *survey) findEntries() error {
	for _, kind := range redrive.ReceiptKinds {
		s.removeEntries(kind, "of dead letters that are gone", s.goneLetters[kind])
	}
	s.removeEntries(state.MadeTopics.Kind, "of dead-letter topics that are gone", s.goneLetters[state.MadeTopics.Kind])
	links, positions, skips, beginnings := map[string][]string{}, map[string][]string{}, map[string][]string{}, map[string][]string{}
	indexes := partitionIndexes{state.Positions.Index(s.State), state.Skips.Index(s.State)}
	for _, link := range s.chosen {
		route := []string{link.Route.Name}
		for _, name := range s.obsolete[link] {
			links[name] = route
		}
		if err := s.findPartitionEntries(link, indexes, positions, skips); err != nil {
			return err
		}
	}
	all, err := state.Beginnings.Below(s.State, "")
	if err != nil {
		return err
	}
	for name, beginning := range all {
		for _, route := range s.all.Routes {
			if slices.Contains(s.options.Routes, route.Name) && s.beganWith(route, name, beginning) {
				beginnings[name] = []string{route.Name}
			}
		}
	}
	// A skip is known by its group's position, and the groups' fate goes by the link entries.
	s.removeEntries(state.Skips.Kind, "orders to skip", skips)
	s.removeEntries(state.Positions.Kind, "the bridge's positions", positions)
	s.removeEntries(state.Beginnings.Kind, "what a pattern first matched", beginnings)
	s.removeEntries(state.Links.Kind, "what the links last were", links)
	return nil
}

// removeEntries takes the routes of each entry, by its name.
func (s *survey) removeEntries(kind state.Kind, what string, entries map[string][]string) {
	if len(entries) > 0 {
		routes := lists.Distinct(slices.Concat(slices.Collect(maps.Values(entries))...))
		s.remove = append(s.remove, Item{Kind: Entries, Name: string(kind), Reason: what, Count: len(entries), entries: sortedKeys(entries), routes: routes})
	}
}

type partitionIndexes struct {
	positions state.Index[state.Position]
	skips     state.Index[state.Skip]
}

// findPartitionEntries adds the positions and skips of a link's present and earlier groups.
func (s *survey) findPartitionEntries(link config.Link, indexes partitionIndexes, positions, skips map[string][]string) error {
	prefix, route := link.KafkaTopic+"/", []string{link.Route.Name}
	groupOf := func(rest string) string {
		_, group, _ := strings.Cut(rest, "/")
		return group
	}
	stored, err := indexes.positions.Below(prefix)
	if err != nil {
		return err
	}
	ours := map[string]bool{link.Group: link.Route.Publishes(), link.DefaultGroup(): true}
	for rest, position := range stored {
		if destination := note.FromPosition(position).Note.Destination; destination != "" && destination == link.PubSubTopic {
			ours[groupOf(rest)] = true
		}
	}
	for _, other := range s.live {
		if other.KafkaTopic == link.KafkaTopic && other.Route.Publishes() {
			delete(ours, other.Group)
		}
	}
	for _, other := range s.foreign {
		if other.KafkaTopic == link.KafkaTopic {
			delete(ours, other.Group)
		}
	}
	orders, err := indexes.skips.Below(prefix)
	for _, rest := range lists.Filter(sortedKeys(stored), func(rest string) bool { return ours[groupOf(rest)] }) {
		positions[prefix+rest] = route
	}
	for _, rest := range lists.Filter(sortedKeys(orders), func(rest string) bool { return ours[groupOf(rest)] }) {
		skips[prefix+rest] = route
	}
	return err
}

// beganWith reports whether a beginning entry is a route's, and no running route's.
func (s *survey) beganWith(route config.Route, name string, beginning state.Beginning) bool {
	pattern, found := strings.CutPrefix(name, s.Config.PubSub.Project+"/"+route.PubSub.Topic+"/")
	if !found || slices.ContainsFunc(s.Config.Routes, func(other config.Route) bool {
		return other.Kafka.TopicPattern == pattern && other.PubSub.Topic == route.PubSub.Topic && !slices.Contains(s.options.Routes, other.Name)
	}) {
		return false
	}
	if !route.Retired {
		return pattern == route.Kafka.TopicPattern
	}
	// A retired route has its topics in place of its pattern, so the entry must fit those.
	topics := s.topicsOf(route.Name)
	matcher, err := regexp.Compile("^(?:" + pattern + ")$")
	return err == nil && !slices.ContainsFunc(topics, func(topic string) bool { return !matcher.MatchString(topic) }) &&
		!slices.ContainsFunc(beginning.Topics, func(topic string) bool { return !slices.Contains(topics, topic) })
}
