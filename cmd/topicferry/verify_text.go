package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/verify"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const verifyExamplesShown = 3

func verifyText(report *verify.Report) string {
	var text prose
	remarks := func(indent string, doubts, notes []string) {
		for _, doubt := range doubts {
			text.line("%scannot tell: %s", indent, doubt)
		}
		for _, note := range notes {
			text.line("%snote: %s", indent, note)
		}
	}
	for _, c := range report.Comparisons {
		text.line("%s: %s", c.Route, comparedTopics(c))
		text.line("  %s: %s of %s matched", c.Result, units.Number(c.Matched), units.Count(c.Records, "record"))
		c.Findings(func(name string, count int64) {
			var places []string
			for _, example := range c.Examples[name][:min(len(c.Examples[name]), verifyExamplesShown)] {
				places = append(places, exampleText(example))
			}
			text.line("  %-13s %9s  %s", name, units.Number(count), strings.Join(places, "; "))
		})
		remarks("  ", c.Doubts, c.Notes)
		text.line("")
	}
	remarks("", report.Doubts, report.Notes)

	counts := []string{fmt.Sprintf("%s of %s matched", units.Number(report.Matched), units.Count(report.Records, "record"))}
	report.Findings(func(name string, count int64) { counts = append(counts, name+" "+units.Number(count)) })
	headline := "Both sides agree"
	switch {
	case report.Result == verify.Different:
		headline = "The sides differ"
	case report.Result == verify.Unknown:
		headline = "Could not tell"
	case report.Matched == 0:
		headline = "Nothing to compare"
	}
	text.line("%s: %s.", headline, strings.Join(counts, ", "))
	return text.String()
}

func comparedTopics(c verify.Comparison) string {
	var names []string
	for _, extent := range c.Kafka {
		names = append(names, extent.Topic)
	}
	inKafka, inPubSub := "Kafka "+units.Few(names, 3), strings.TrimSpace("Pub/Sub "+c.PubSub.Topic)
	switch c.Direction {
	case config.ToPubSub:
		return inKafka + " to " + inPubSub
	case config.ToKafka:
		return inPubSub + " to " + inKafka
	default:
		return inKafka + " and " + inPubSub + ", by content"
	}
}

func exampleText(example verify.Example) string {
	switch {
	case example.Position != nil:
		return fmt.Sprintf("%s/%d offset %d", example.Topic, example.Partition, example.Offset)
	case example.MessageID != "":
		return "message " + example.MessageID
	default:
		return "published " + example.PublishTime.Format(time.RFC3339Nano)
	}
}
