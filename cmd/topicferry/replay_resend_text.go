package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/repair/replay"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func rangeTexts(ranges []replay.Range) (texts []string) {
	for _, r := range ranges {
		texts = append(texts, r.String())
	}
	return texts
}

func resendPlanText(plan *replay.Plan) string {
	const mostListed = 8
	var text strings.Builder
	for _, part := range plan.Parts {
		if len(part.Ranges) > 0 {
			fmt.Fprintf(&text, "Route %s: send up to %s of %s to %s again.\n  %s\n", part.Route, units.Count(replay.Offsets(part.Ranges), "record"),
				part.KafkaTopic, part.PubSubTopic, units.Few(rangeTexts(part.Ranges), mostListed))
			var names []string
			for _, name := range part.Subscriptions {
				names = append(names, pubsub.ShortName(name))
			}
			fmt.Fprintf(&text, "  Every subscription on the topic gets them%s.\n", strings.TrimSuffix(": "+units.Few(names, mostListed), ": "))
			if part.BothWays {
				text.WriteString("  Records that came from Pub/Sub are skipped, and the route writes none back to Kafka.\n")
			}
		} else if len(part.Unsent)+len(part.Deleted) > 0 || plan.Offsets() == 0 {
			fmt.Fprintf(&text, "Route %s: nothing of %s to send again. Kafka has %s.\n", part.Route, part.KafkaTopic,
				cmp.Or(units.Few(rangeTexts(part.InKafka), mostListed), "no records"))
		} else {
			continue
		}
		if len(part.Unsent) > 0 {
			fmt.Fprintf(&text, "  Left to the route, which has not sent them yet: %s\n", units.Few(rangeTexts(part.Unsent), mostListed))
		}
		if len(part.Deleted) > 0 {
			fmt.Fprintf(&text, "  No longer in Kafka: %s\n", units.Few(rangeTexts(part.Deleted), mostListed))
		}
		if part.BeginsLate {
			text.WriteString("  Kafka has deleted its oldest records, and some may have been within the chosen time.\n")
		}
	}
	if plan.Offsets() > 0 {
		text.WriteString("They arrive after any newer records of their keys. That leaves a key stale for a subscriber that keeps\n" +
			"the last value, unless it compares kafka.offset. To rewind one subscriber alone, use --subscription.\n")
	}
	return text.String()
}

func resendResultText(r resendResult) string {
	var text strings.Builder
	for _, f := range r.Failed {
		fmt.Fprintf(&text, "%s/%d@%d  not sent by route %s: %s\n", f.Topic, f.Partition, f.Offset, terminal.Safe(f.Route), terminal.Safe(f.Reason))
	}
	fmt.Fprintf(&text, "%s sent again (%s)", units.Count(r.Sent, "record"), units.Bytes(float64(r.Bytes)))
	if r.Echoes > 0 {
		fmt.Fprintf(&text, ", %s skipped that came from Pub/Sub", units.Number(r.Echoes))
	}
	if r.Tombstones > 0 {
		fmt.Fprintf(&text, ", %s dropped", units.Count(r.Tombstones, "tombstone"))
	}
	if len(r.Failed) > 0 {
		fmt.Fprintf(&text, ", %s not sent", units.Number(len(r.Failed)))
	}
	text.WriteString(".\n")
	if len(r.Resume) > 0 {
		fmt.Fprintf(&text, "The replay is not finished. To go on, which may repeat a few records:\n  %s\n", strings.Join(r.Resume, "\n  "))
	}
	return text.String()
}
