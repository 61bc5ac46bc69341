package main

import (
	"slices"
	"strings"
	"time"

	"github.com/topicferry/topicferry/internal/migrate/progress"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// mostTopicsInFull is up to how many topics get a paragraph each. More get a line each.
const mostTopicsInFull = 5

// migrationLines starts with an empty line, unless there is nothing to say.
func migrationLines(migration *progress.Report, whole bool) (lines []string) {
	switch {
	case migration == nil:
	case migration.Error != "":
		lines = []string{"", "Migration: " + terminal.Safe(migration.Error)}
	case whole || len(migration.Topics) <= mostTopicsInFull:
		for _, topic := range migration.Topics {
			lines = append(append(lines, ""), topicParagraph(topic, migration.Time)...)
		}
	default:
		lines = slices.Concat([]string{""}, migrationTable(migration), []string{"--route NAME adds each group, and the reasons."})
	}
	return lines
}

func topicParagraph(topic progress.Topic, now time.Time) []string {
	heading := "Topic " + topic.Name
	if topic.Route != topic.Name {
		heading += " of route " + topic.Route
	}
	heading += ": " + string(topic.Phase)
	if topic.Lag != nil && *topic.Lag > 0 {
		heading += ", lag " + units.Number(*topic.Lag)
	}
	lines := []string{heading}
	for _, group := range topic.Groups {
		line := "  Group:      " + group.Name + " is " + string(group.Phase)
		if !group.Since.IsZero() {
			line += " for " + ageSince(group.Since, now)
		}
		if group.Members != nil && *group.Members > 0 {
			line += "; Kafka members: " + units.Number(*group.Members)
		}
		lines = append(lines, line)
	}
	if topic.Phase != progress.FeedingKafka {
		producers := topic.Producers.Detail
		if topic.Producers.Writing == progress.CannotTell {
			producers = "cannot tell: " + producers
		}
		retire := answerText(topic.Retire.Answer)
		if len(topic.Retire.Reasons) > 0 {
			retire += ": " + strings.Join(topic.Retire.Reasons, "; ")
		}
		lines = append(lines, "  Producers:  "+producers, "  Retire:     "+retire)
	}
	lines = append(lines, "  Next step:  "+topic.Next)
	for i, line := range lines {
		lines[i] = terminal.Safe(line)
	}
	return lines
}

func migrationTable(migration *progress.Report) []string {
	var table terminal.Table
	table.Add("ROUTE", "TOPIC", "PHASE", "CUT OVER", "LAST PRODUCER", "RETIRE", "NEXT STEP")
	for _, topic := range migration.Topics {
		producer := "none"
		switch found := topic.Producers; {
		case found.Writing == progress.CannotTell:
			producer = answerText(found.Writing)
		case !found.LastWrite.IsZero():
			producer = ageSince(found.LastWrite, migration.Time) + " ago"
		case found.Writing == progress.Yes:
			producer = "now"
		}
		moved := units.Number(topic.GroupsOnPubSub()) + " of " + units.Number(len(topic.Groups))
		table.Add(clippedName(topic.Route), clippedName(topic.Name), string(topic.Phase), moved, producer,
			answerText(topic.Retire.Answer), topic.Next)
	}
	return table.Lines()
}

func answerText(answer progress.Answer) string { return strings.ReplaceAll(string(answer), "-", " ") }
