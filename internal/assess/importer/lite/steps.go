package lite

import (
	"fmt"
	"strings"
	"time"

	"github.com/topicferry/topicferry/internal/assess/importer/lite/inventory"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/mapping/iam"
)

// A Step is a command for bash or zsh.
type Step struct {
	Why     string `json:"why"`
	Command string `json:"command"`
}

// gcloud writes a command on a Lite resource. Flags come in pairs of name and value.
func gcloud(verb string, name inventory.Name, flags ...string) string {
	project := terminal.ShellWord(name.Project)
	if inventory.IsNumber(name.Project) { // gcloud pubsub refuses a number, although it prints one.
		project = lookUp(name.Project, "projectId")
	}
	words := []string{"gcloud pubsub", verb, terminal.ShellWord(name.ID), "--project=" + project, "--location=" + terminal.ShellWord(name.Location)}
	for i := 0; i < len(flags); i += 2 {
		words = append(words, "--"+flags[i]+"="+terminal.ShellWord(flags[i+1]))
	}
	return strings.Join(words, " ")
}

// lookUp is a shell word that asks for a field of a project.
func lookUp(project, field string) string {
	return fmt.Sprintf(`"$(gcloud projects describe %s --format='value(%s)')"`, terminal.ShellWord(project), field)
}

// A stepList gathers the commands. It gives new Lite resources names that no existing one has.
type stepList struct {
	*migration
	topicIDs, subscriptionIDs *namespace
	list                      []Step
}

func (m *migration) steps() []Step {
	s := stepList{migration: m, topicIDs: pubSubNames(), subscriptionIDs: pubSubNames(), list: []Step{}}
	for _, topic := range m.inventory.Topics {
		s.topicIDs.reserve(topic.Name.ID)
	}
	for _, sub := range m.inventory.Subscriptions {
		s.subscriptionIDs.reserve(sub.Name.ID)
		s.topicIDs.reserve(sub.Export.DeadLetters)
	}
	for _, move := range m.moves {
		exported := false
		for _, sub := range move.exports {
			isOurs := sub.Export.Project == m.Connection.Project && sub.Export.Topic == move.PubSubTopic
			s.review(move, sub, isOurs)
			exported = exported || isOurs
		}
		if !exported {
			s.export(move)
		}
		s.grant(move)
	}
	return s.list
}

func (s *stepList) add(why, command string) { s.list = append(s.list, Step{why, command}) }

// deadLetters makes the smallest topic that Lite allows. A regional one must have a reservation, and a zonal one is cheaper with it.
func (s *stepList) deadLetters(topic inventory.Topic, export string) string {
	id := s.topicIDs.take(export + "-dead")
	flags := []string{"partitions", "1", "per-partition-bytes", "30GiB", "per-partition-publish-mib", "4", "per-partition-subscribe-mib", "4"}
	if topic.Reservation.ID != "" {
		flags = append(flags, "throughput-reservation", topic.Reservation.ID)
	}
	s.add("Make a Lite topic for what "+export+" cannot export, which Lite would otherwise drop.", gcloud("lite-topics create", beside(topic.Name, id), flags...))
	return id
}

func (s *stepList) export(move *Move) {
	topic, id := move.topic, s.subscriptionIDs.take(move.PubSubTopic+"-export")
	start, from := s.From.flag()
	s.add(fmt.Sprintf("Export %s, %s.", topic.Name.ID, from), gcloud("lite-subscriptions create", beside(topic.Name, id),
		"topic", topic.Name.ID, start[0], start[1],
		"export-pubsub-topic", "projects/"+s.Connection.Project+"/topics/"+move.PubSubTopic,
		"export-dead-letter-topic", s.deadLetters(topic, id)))
}

// flag says where an export starts. It is always given, since gcloud's default skips all that the topic holds.
func (s Start) flag() (flag [2]string, words string) {
	switch {
	case s.End:
		return [2]string{"starting-offset", "end"}, "without what it holds now, which subscribers must still read on Lite"
	case !s.Published.IsZero():
		at := s.Published.UTC().Format(time.RFC3339Nano)
		return [2]string{"publish-time", at}, "from " + at
	default:
		return [2]string{"starting-offset", "beginning"}, "from its oldest message, so subscribers get again what they have read on Lite. See --export-from"
	}
}

// review mends an export that exists. One that already feeds the move's Pub/Sub topic takes the place of a new one.
func (s *stepList) review(move *Move, sub inventory.Subscription, isOurs bool) {
	id, export := sub.Name.ID, sub.Export
	if export.DeadLetters == "" {
		s.warn(sub.Place, "the export "+id+" has no dead-letter topic, so Lite drops what it cannot export",
			"the commands add one; the metric subscription/unexportable_message_count tells what was dropped")
		s.add("Give the export "+id+" that topic.", gcloud("lite-subscriptions update", sub.Name, "export-dead-letter-topic", s.deadLetters(move.topic, id)))
	}
	if !isOurs {
		s.warn(sub.Place, fmt.Sprintf("%s exports %s to projects/%s/topics/%s, which the config does not replace", id, move.topic.Name.ID, export.Project, export.Topic),
			"move that topic's subscribers too, as it gets nothing once the publishers leave Lite")
		return
	}
	s.warn(sub.Place, fmt.Sprintf("%s already exports to %s, so there is no second export, and a new subscription misses what has gone before", id, move.PubSubTopic),
		"to send that again, to all of the topic's subscribers, run "+gcloud("lite-subscriptions seek", sub.Name, "starting-offset", "beginning"))
	switch export.State {
	case "ACTIVE":
	case "PAUSED":
		s.add("Resume the export "+id+", which is paused.", gcloud("lite-subscriptions update", sub.Name, "export-desired-state", "active"))
	default:
		s.warn(sub.Place, "the export "+id+" has stopped with "+export.State, "it resumes once its topics exist and Lite's service agent may publish to them")
	}
}

// grant comes after the export, since a project's first export creates the service agent. The export retries until it may publish.
func (s *stepList) grant(move *Move) {
	from, to := move.topic.Name.Project, s.Connection.Project
	if from == to {
		return
	}
	why := "Let the Lite service agent publish from project " + from + "."
	number := s.projects.NumberOf(from)
	if number == "" {
		number = lookUp(from, "projectNumber")
	} else if inventory.IsNumber(from) && s.projects.NumberOf(to) == "" {
		why += " Not needed if that is " + to + "."
	}
	s.add(why, fmt.Sprintf("gcloud pubsub topics add-iam-policy-binding %s --project=%s --role=%s "+
		"--member=serviceAccount:service-%s@gcp-sa-pubsublite.iam.gserviceaccount.com",
		terminal.ShellWord(move.PubSubTopic), terminal.ShellWord(to), iam.Publisher, number))
}
