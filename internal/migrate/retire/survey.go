package retire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

const (
	notMade = "nothing shows that apply made it"
	fillsUp = "; unless something reads it, it fills up and is billed"
)

var deleteCommands = map[Kind]string{
	Subscription: "gcloud pubsub subscriptions delete ",
	PubSubTopic:  "gcloud pubsub topics delete ",
	KafkaTopic:   "kafka-topics.sh --bootstrap-server BROKER --delete --topic ",
	Group:        "kafka-consumer-groups.sh --bootstrap-server BROKER --delete --group ",
	Offsets:      "kafka-consumer-groups.sh --bootstrap-server BROKER --delete-offsets --group ",
}

// A survey is what both systems hold for the chosen routes at one moment.
type survey struct {
	*Client
	options Options
	began   time.Time
	cluster kafka.Metadata
	// hasState is whether the state topic exists.
	hasState    bool
	retirements map[string]state.Retirement
	recorded    state.RecordedLinks
	// gone holds the chosen links' Kafka topics that do not exist. One that is only hidden is not among them.
	gone map[string]bool

	// links are those of every route, retired or not. live are those that are neither chosen nor done.
	links, chosen, live []config.Link
	// runIn has the chosen links that read Kafka, by group.
	runIn map[string][]config.Link
	// unproven are the chosen links that have yet to pass the checks and be stopped.
	unproven []config.Link
	// evident are those of them that are seen to have been retired before, and lack only their entry.
	evident map[config.Link]bool

	// foreign are the recorded links of no route of the config, of which running may still be run on a chosen Kafka topic.
	foreign, running []state.RecordedLink
	// obsolete has the names of the link entries that go with each chosen link.
	obsolete map[config.Link][]string

	remove, stays []Item
	// groups has the link of each group that a bridge has used for a chosen link, whether or not it can go.
	groups map[string][]config.Link
	// committed holds the chosen links on whose topic a group of the bridge has offsets.
	committed map[config.Link]bool
	// busy are the groups of chosen links in which a bridge still reads one of their topics.
	busy []string
	// unsettled has the objections that dead letters raise, also on a route that is done.
	unsettled []Objection
	// lettered holds the routes that have letters waiting.
	lettered map[string]bool
	// goneLetters has the routes of each receipt or note whose letter is gone, or goes, and of each mark of such a Kafka topic.
	goneLetters map[state.Kind]map[string][]string
}

func (c *Client) survey(ctx context.Context, options Options) (s *survey, err error) {
	s = &survey{Client: c, options: options, began: time.Now(), remove: []Item{}, stays: []Item{}}
	if err := s.findLinks(ctx); err != nil {
		return nil, err
	}
	if err := s.findGone(ctx); err != nil {
		return nil, err
	}
	s.sortRecorded(ctx)
	project, err := s.readProjects(ctx)
	if err != nil {
		return nil, err
	}
	// This is the order of removal. Entries come last, since a repeated run goes by them.
	for _, find := range []func() error{
		func() error { return s.findSubscriptions(ctx, project) },
		func() error { return s.findGroupsAndLetters(ctx, project) },
		s.findEntries,
	} {
		if err := find(); err != nil {
			return nil, err
		}
	}
	if err := s.findUnproven(ctx); err != nil {
		return nil, err
	}
	s.listUsersOwn()
	return s, nil
}

// findUnproven leaves a clean marked route alone only if there is no state topic, which its entry would make again.
func (s *survey) findUnproven(ctx context.Context) (err error) {
	s.evident = map[config.Link]bool{}
	for _, link := range s.chosen {
		clean := s.isMarkedAndClean(link.Route)
		if s.done(link) || clean && !s.hasState {
			continue
		}
		s.unproven = append(s.unproven, link)
		if clean {
			s.evident[link], err = s.looksRetired(ctx, link)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// looksRetired goes by what outlives a state topic. A rollback leaves a cutover's label, so a stored phase counts for more.
func (s *survey) looksRetired(ctx context.Context, link config.Link) (bool, error) {
	if s.gone[link.KafkaTopic] {
		return true, nil
	}
	names := s.Config.ConsumerSubscriptions(link)
	for _, name := range names {
		live, err := s.subscription(ctx, name)
		if err != nil {
			return false, err
		}
		handover, stored, err := state.Handovers.Get(s.State, name)
		if err != nil || stored && handover.Phase != state.OnPubSub || !provision.WasCutOver(live.GetLabels()) {
			return false, err
		}
	}
	return len(names) > 0 && !s.committed[link], nil
}

func (s *survey) findLinks(ctx context.Context) (err error) {
	listing, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	s.cluster, err = kafka.ListTopics(listing, s.Kafka)
	if err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
	}
	s.hasState, err = s.readState(ctx)
	if err != nil {
		return err
	}
	s.retirements, err = state.Retirements.Below(s.State, "")
	if err != nil {
		return err
	}
	// A pattern still stands for a topic that was deleted after its link had ended.
	topics := s.cluster.Names()
	for name := range s.retirements {
		topic, _, _ := strings.Cut(name, "/")
		topics = append(topics, topic)
	}
	s.links = lists.Filter(s.Config.Links(lists.Distinct(topics)), func(link config.Link) bool {
		_, exists := s.cluster.Topics[link.KafkaTopic]
		return exists || link.Route.Kafka.TopicPattern == "" || s.done(link)
	})
	s.recorded = state.RecordedIn(s.State)
	vanished := slices.DeleteFunc(s.recorded.Vanished(s.Config, s.cluster.Names()), s.done)
	s.links = slices.Concat(s.links, vanished, s.Config.RetiredLinks())
	s.chosen = lists.Filter(s.links, s.isChosen)
	s.runIn = map[string][]config.Link{}
	for _, link := range s.chosen {
		if link.Route.Publishes() {
			s.runIn[link.Group] = append(s.runIn[link.Group], link)
		}
	}
	s.live = lists.Filter(s.links, func(link config.Link) bool { return !s.ended(link) })
	return nil
}

// findGone asks by name, since a listing also leaves out what we may not describe.
func (s *survey) findGone(ctx context.Context) error {
	unlisted := lists.Filter(lists.Map(s.chosen, func(link config.Link) string { return link.KafkaTopic }), func(name string) bool {
		_, listed := s.cluster.Topics[name]
		return !listed
	})
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	described, err := kafka.DescribeTopics(ctx, s.Kafka, lists.Distinct(unlisted)...)
	if err != nil {
		return fmt.Errorf("describe Kafka's topics: %w", err)
	}
	s.gone = map[string]bool{}
	for _, name := range unlisted {
		s.gone[name] = errors.Is(described.Topics[name].Err, kerr.UnknownTopicOrPartition)
	}
	return nil
}

func (s *survey) linksByTopic() map[string][]config.Link {
	byTopic := map[string][]config.Link{}
	for _, link := range s.links {
		byTopic[link.KafkaTopic] = append(byTopic[link.KafkaTopic], link)
	}
	return byTopic
}

func (s *survey) isChosen(link config.Link) bool {
	return slices.Contains(s.options.Routes, link.Route.Name)
}

func (s *survey) done(link config.Link) bool { return s.retirements[state.LinkName(link)].Done }

// ended reports a link that needs nothing any more, once this run is over. A mark in the config alone does not show that.
func (s *survey) ended(link config.Link) bool { return s.isChosen(link) || s.done(link) }

// isMarkedAndClean reports a route with retired: true that has nothing to protect, as after the state topic has gone.
func (s *survey) isMarkedAndClean(route *config.Route) bool {
	return route.Retired &&
		!slices.ContainsFunc(s.remove, func(item Item) bool { return slices.Contains(item.routes, route.Name) }) &&
		!slices.ContainsFunc(s.unsettled, func(o Objection) bool { return o.Route == route.Name })
}

func (s *survey) topicsOf(route string) []string {
	return lists.Map(lists.Filter(s.links, func(link config.Link) bool { return link.Route.Name == route }),
		func(link config.Link) string { return link.KafkaTopic })
}

func (s *survey) topics() ([]Topic, error) {
	topics := []Topic{}
	for _, link := range s.chosen {
		topic := Topic{Route: link.Route.Name, Name: link.KafkaTopic, PubSubTopic: link.PubSubTopic, Stopped: !slices.Contains(s.unproven, link)}
		topic.Gone = s.gone[link.KafkaTopic]
		if !topic.Stopped && !topic.Gone {
			topic.Caution = s.caution(link)
		}
		last, found, err := state.Verifications.Get(s.State, state.LinkName(link))
		if err != nil {
			return nil, err
		}
		live, exists := s.cluster.Topics[link.KafkaTopic]
		if found && (!exists || !state.Recreated(last.TopicID, state.TopicID(live.ID))) {
			topic.Verified = &last
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

// caution says what the checks of a link cannot show.
func (s *survey) caution(link config.Link) string {
	switch {
	case s.evident[link]:
		return "it is marked as retired and its groups' subscriptions are cut over, so it is recorded as retired with no check of the Kafka topic"
	case !link.Route.Publishes():
		return "whatever the subscription " + link.Subscription + " still holds never reaches Kafka, and a reader there that has no group cannot be seen"
	}
	return ""
}

// decide lists an item for removal, or as staying if there is a reason.
func (s *survey) decide(item Item, whyItStays string, links ...config.Link) {
	if whyItStays != "" {
		s.keep(item.Kind, item.Name, whyItStays)
		return
	}
	item.routes = append(item.routes, routesOf(links)...)
	s.remove = append(s.remove, item)
}

// decideIfMade is decide for what a config only names, and so may be the user's own.
func (s *survey) decideIfMade(item Item, made bool, whyItStays string, links ...config.Link) {
	if made || whyItStays != "" {
		s.decide(item, whyItStays, links...)
		return
	}
	stays := Item{Kind: item.Kind, Name: item.Name, Reason: notMade, DeleteWith: deleteCommands[item.Kind] + terminal.ShellWord(item.Name)}
	if item.Kind == Subscription {
		stays.Reason += fillsUp
	}
	s.stays = append(s.stays, stays)
}

func (s *survey) keep(kind Kind, name, reason string) {
	if item := (Item{Kind: kind, Name: name, Reason: reason}); !slices.ContainsFunc(s.stays, item.is) {
		s.stays = append(s.stays, item)
	}
}

func (i Item) is(other Item) bool { return i.Kind == other.Kind && i.Name == other.Name }

// covers reports whether removing the item would remove all that the other stands for.
func (i Item) covers(other Item) bool {
	if i.Kind == Group && other.Kind == Offsets {
		return i.Name == other.Name
	}
	return i.is(other) && !slices.ContainsFunc(other.Topics, func(topic string) bool { return i.partitions[topic] == nil })
}

// listUsersOwn names what is never removed.
func (s *survey) listUsersOwn() {
	for _, link := range s.chosen {
		if _, exists := s.cluster.Topics[link.KafkaTopic]; exists {
			s.keep(KafkaTopic, link.KafkaTopic, s.whoseKafkaTopic(link.KafkaTopic))
		}
		if link.PubSubTopic != "" {
			s.keep(PubSubTopic, link.PubSubTopic, "yours")
		}
		for _, name := range s.Config.ConsumerSubscriptions(link) {
			s.keep(Subscription, name, "a consumer's")
		}
	}
}

func (s *survey) whoseKafkaTopic(topic string) string {
	for _, other := range s.live {
		switch {
		case other.KafkaTopic != topic || other.Refused != nil || !s.mayRun(other):
		case other.Route.Publishes():
			return "yours, and route " + other.Route.Name + " still copies it"
		default:
			return "yours, and route " + other.Route.Name + " still writes to it"
		}
	}
	if slices.ContainsFunc(s.running, func(r state.RecordedLink) bool { return r.KafkaTopic == topic }) {
		return "yours, and a route of another config still uses it"
	}
	if slices.ContainsFunc(s.links, func(link config.Link) bool {
		return link.KafkaTopic == topic && link.Route.Retired && !s.done(link) && !slices.Contains(s.unproven, link)
	}) {
		return "yours; only the config says that a route of it is retired, so nothing shows that it was copied"
	}
	return "yours to archive and delete"
}

// mayRun reports, of a live link, that its route is not retired, or has only been marked so by hand.
func (s *survey) mayRun(link config.Link) bool { return !link.Route.Retired || s.recorded.Has(link) }

func routesOf(links []config.Link) []string {
	return lists.Distinct(lists.Map(links, func(link config.Link) string { return link.Route.Name }))
}

func sortedKeys[V any](byName map[string]V) []string { return slices.Sorted(maps.Keys(byName)) }
