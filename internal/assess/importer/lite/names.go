package lite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/assess/importer/lite/inventory"
	"github.com/topicferry/topicferry/mapping"
)

// A namespace hands out names that its system allows, each once.
type namespace struct {
	system string
	legal  func(string) string
	// clashes replaces the characters that the system does not tell apart by one of them.
	clashes *strings.Replacer
	taken   map[string]bool
}

// pubSubNames also suits Lite, whose IDs follow the same rules.
func pubSubNames() *namespace {
	return &namespace{system: "Pub/Sub", clashes: strings.NewReplacer(), taken: map[string]bool{}, legal: func(name string) string {
		return mapping.PubSubName(strings.ReplaceAll(name, "%s", "-s")) // A config takes %s for a mistaken placeholder.
	}}
}

var notForKafka = regexp.MustCompile(`^[^A-Za-z0-9]|[^A-Za-z0-9._-]`)

// kafkaNames are also route names, and never start with an underscore as the state topic does.
func kafkaNames() *namespace {
	return &namespace{system: "Kafka", clashes: strings.NewReplacer(".", "_"), taken: map[string]bool{}, legal: func(name string) string {
		const longest, keptEnd = 249, 20
		name = notForKafka.ReplaceAllString(name, "-")
		if name[0] == '-' {
			name = "t" + name
		}
		if len(name) > longest {
			name = name[:longest-keptEnd] + name[len(name)-keptEnd:]
		}
		return name
	}}
}

func (n *namespace) isFree(name string) bool { return !n.taken[n.clashes.Replace(name)] }

func (n *namespace) reserve(name string) { n.taken[n.clashes.Replace(name)] = true }

// take returns the free and legal name that is closest to wanted.
func (n *namespace) take(wanted string) string {
	name := n.legal(wanted)
	for number := 2; !n.isFree(name); number++ {
		name = n.legal(fmt.Sprintf("%s-%d", wanted, number))
	}
	n.reserve(name)
	return name
}

// rename names what replaces each resource. Those that can keep their IDs choose first.
func (m *migration) rename(names *namespace, kind string, resources []inventory.Resource) []string {
	sameID := map[string][]inventory.Name{}
	for _, resource := range resources {
		sameID[resource.Name.ID] = append(sameID[resource.Name.ID], resource.Name)
	}
	chosen := make([]string, len(resources))
	for i, resource := range resources {
		if id := resource.Name.ID; len(sameID[id]) == 1 && names.legal(id) == id && names.isFree(id) {
			chosen[i] = names.take(id)
		}
	}
	for i, resource := range resources {
		if chosen[i] != "" {
			continue
		}
		own, why := resource.Name, "its name is taken"
		wanted, others := own.ID, sameID[own.ID]
		if slices.ContainsFunc(others, func(other inventory.Name) bool { return other.Project != own.Project }) {
			wanted += "-" + strings.ReplaceAll(own.Project, ":", "-")
		}
		if slices.ContainsFunc(others, func(other inventory.Name) bool { return other.Location != own.Location }) {
			wanted += "-" + own.Location
		}
		if len(others) > 1 {
			why = "another zone or project has the same name"
		} else if names.legal(own.ID) != own.ID {
			why = "its name is not allowed there"
		}
		chosen[i] = names.take(wanted)
		m.warn(resource.Place, fmt.Sprintf("the %s %s becomes %s in %s, as %s", kind, own, chosen[i], names.system, why), "give its clients the new name")
	}
	return chosen
}

func (m *migration) nameEverything() {
	var topics, readers []inventory.Resource
	for _, move := range m.moves {
		topics = append(topics, move.topic.Resource)
		for _, sub := range move.readers {
			readers = append(readers, sub.Resource)
		}
	}
	for i, name := range m.rename(m.pubSubTopicNames(), "topic", topics) {
		m.moves[i].PubSubTopic = name
	}
	subscriptions := pubSubNames()
	if !m.ToKafka {
		names := m.rename(subscriptions, "subscription", readers)
		for _, move := range m.moves {
			move.Subscriptions, names = names[:len(move.readers)], names[len(move.readers):]
		}
		return
	}
	kafka := kafkaNames()
	for i, name := range m.rename(kafka, "topic", topics) {
		move := m.moves[i]
		move.KafkaTopic, move.kafkaDeadLetters = name, kafka.take(name+".dead")
		move.bridgeSubscription = subscriptions.take(move.PubSubTopic + "-ferry")
	}
}

// pubSubTopicNames keeps a topic out of a Pub/Sub topic that another one exports to, where their messages would mix.
func (m *migration) pubSubTopicNames() *namespace {
	names, exporters := pubSubNames(), map[string][]inventory.Name{}
	for _, sub := range m.inventory.Subscriptions {
		if sub.Export.Topic != "" && sub.Export.Project == m.Connection.Project {
			exporters[sub.Export.Topic] = append(exporters[sub.Export.Topic], sub.Topic)
		}
	}
	owners := map[string]inventory.Name{}
	for _, move := range m.moves {
		owners[move.topic.Name.ID] = move.topic.Name
	}
	for topic, sources := range exporters {
		owner, isOwned := owners[topic]
		if !isOwned {
			owner = sources[0]
		}
		if slices.ContainsFunc(sources, func(source inventory.Name) bool { return source != owner }) {
			names.reserve(topic)
		}
	}
	return names
}
