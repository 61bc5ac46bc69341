package main

import (
	"fmt"
	"strings"

	"github.com/topicferry/topicferry/internal/migrate/cutover"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// A cutoverPage is a heading per subscription, with labelled rows.
type cutoverPage struct{ strings.Builder }

func (p *cutoverPage) row(label, format string, args ...any) {
	fmt.Fprintf(p, "  %-11s %s\n", label, fmt.Sprintf(format, args...))
}

// count leaves out a row that would say zero.
func (p *cutoverPage) count(label string, count int64, noun, rest string) {
	if count > 0 {
		p.row(label, "%s %s", units.Count(count, noun), rest)
	}
}

func (p *cutoverPage) heading(group string, sub cutover.Subscription) {
	fmt.Fprintf(p, "Group %s to %s\n", group, sub.Name)
	for _, topic := range sub.Topics {
		p.row("offsets", "%s %v", topic.Name, topic.Offsets)
	}
}

func (p *cutoverPage) notes(sub cutover.Subscription) {
	for _, note := range sub.Notes {
		p.row("note", "%s", note)
	}
}

func cutoverPlanText(report *cutover.Report) string {
	var page cutoverPage
	for _, sub := range report.Subscriptions {
		page.heading(report.Group, sub)
		if sub.Method == cutover.None {
			page.row("done", "it is already cut over")
			continue
		}
		if sub.Method != cutover.Finish {
			page.row("unconsumed", "%s", units.Count(sub.Unconsumed, "record"))
		}
		page.count("filtered", sub.Filtered, "record", "that the subscription's filter leaves out")
		page.count("dropped", sub.Dropped, "tombstone", "that the route leaves out, since the topic's schema refuses them")
		page.count("missing", sub.Missing, "record", "not in Pub/Sub, which the subscriber will never get")
		page.row("will", "%s", cutoverSteps(sub))
		page.notes(sub)
	}
	return page.String()
}

func cutoverSteps(sub cutover.Subscription) string {
	steps := []string{"take a snapshot"}
	switch sub.Method {
	case cutover.SeekToTime:
		steps = append(steps, "seek to "+utcText(sub.SeekTime)+" (which drops all earlier messages, also any that Kafka never had)")
	case cutover.SeekToSnapshot:
		steps = []string{"seek to the snapshot of an earlier cutover"}
	}
	steps = append(steps, "ack "+units.Count(sub.ToAck, "consumed message"))
	if sub.Method == cutover.Finish {
		steps = []string{"finish an interrupted cutover"}
	}
	if len(sub.SwitchesOn) > 0 {
		steps = append(steps, "switch on "+strings.Join(sub.SwitchesOn, " and "))
	}
	return strings.Join(steps, ", ")
}

func cutoverResultText(report *cutover.Report) string {
	var page cutoverPage
	var unmatched int64
	for _, sub := range report.Subscriptions {
		unmatched += sub.Unmatched
		page.heading(report.Group, sub)
		page.count("acked", sub.Acked, "message", "that the group had consumed")
		page.count("repeats", sub.Repeats, "message", "at most")
		page.count("unmatched", sub.Unmatched, "message", "not found in Kafka, and left for the subscriber")
		page.count("missing", sub.Missing, "record", "given up")
		if sub.Snapshot != "" {
			page.row("snapshot", "%s", pubsub.ShortName(sub.Snapshot))
		}
		page.notes(sub)
	}
	repeats := "No consumed record repeats."
	if report.Repeats > 0 {
		repeats = fmt.Sprintf("Up to %s may repeat.", units.Count(report.Repeats, "consumed record"))
	}
	if unmatched > 0 {
		repeats = strings.TrimSuffix(repeats, ".") + fmt.Sprintf(", apart from any among the %s.", units.Count(unmatched, "unmatched message"))
	}
	fmt.Fprintf(&page, "Group %s is on Pub/Sub. %s Start the subscriber, and keep the Kafka consumers stopped.\n", report.Group, repeats)
	return page.String()
}
