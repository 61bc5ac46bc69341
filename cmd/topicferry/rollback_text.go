package main

import (
	"fmt"
	"strings"

	"github.com/topicferry/topicferry/internal/migrate/rollback"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// rollbackOutcome is the JSON output's "outcome".
type rollbackOutcome string

const (
	rollbackPlanned    rollbackOutcome = "planned"
	rollbackDone       rollbackOutcome = "done"
	rollbackOffsetsSet rollbackOutcome = "offsets-set"
	rollbackUnchanged  rollbackOutcome = "unchanged"
	rollbackRefused    rollbackOutcome = "refused"
)

func printRollback(app *app, plan *rollback.Plan, outcome rollbackOutcome) error {
	switch {
	case app.wantsJSON():
		return app.printJSON(struct {
			Outcome rollbackOutcome `json:"outcome"`
			rollback.Overlap
			*rollback.Plan
		}{outcome, plan.Overlap(), plan})
	case outcome == rollbackUnchanged:
		app.printf("Group %s is on Kafka already; nothing was changed.\n", terminal.Safe(plan.Group))
	case outcome != rollbackRefused: // the error says it all
		app.printf("%s", terminal.SafeLines(describeRollback(plan, outcome)))
	}
	return nil
}

func describeRollback(plan *rollback.Plan, outcome rollbackOutcome) string {
	var text strings.Builder
	setsOffsets := false
	for _, s := range plan.Subscriptions {
		describeRolledBackSubscription(&text, s)
		setsOffsets = setsOffsets || s.Basis != rollback.Unchanged
	}
	if setsOffsets {
		fmt.Fprintf(&text, "Overlap, the acked records that the group gets again: %s.\n", overlapText(plan.Overlap()))
	}
	switch {
	case outcome == rollbackPlanned && setsOffsets:
		fmt.Fprintf(&text, "A rollback sets these offsets for group %s, and switches off any push, export and dead-letter policy.\n", plan.Group)
	case outcome == rollbackPlanned:
		text.WriteString("A rollback switches off any push, export and dead-letter policy.\n")
	case outcome == rollbackDone:
		fmt.Fprintf(&text, "Group %s is back on Kafka, and its consumers may start.\n", plan.Group)
	}
	return text.String()
}

func describeRolledBackSubscription(text *strings.Builder, s *rollback.Subscription) {
	name := pubsub.ShortName(s.Name)
	switch {
	case s.Phase == state.OnKafka:
		fmt.Fprintf(text, "%s: on Kafka already.\n\n", name)
		return
	case s.Basis == rollback.Unchanged:
		fmt.Fprintf(text, "%s: an earlier run has set the offsets.\n\n", name)
		return
	case s.Basis == rollback.FromCutover:
		fmt.Fprintf(text, "%s: FALLING BACK to the cutover offsets, since %s.\n", name, strings.TrimSuffix(s.Reason, "."))
	default:
		fmt.Fprintf(text, "%s: from the subscription's progress.\n", name)
	}
	table := terminal.Table{Indent: "  "}
	table.Add("PARTITION", "AT CUTOVER", "NEW OFFSET", "END", "OVERLAP")
	for _, p := range s.Partitions {
		table.Add(fmt.Sprintf("%s/%d", p.Topic, p.Number), fmt.Sprint(p.Cutover), fmt.Sprint(p.Offset), fmt.Sprint(p.End),
			overlapText(p.Overlap))
	}
	text.WriteString(table.String())
	for _, warning := range s.Warnings {
		fmt.Fprintf(text, "  Warning: %s.\n", warning)
	}
	text.WriteString("\n")
}

func overlapText(overlap rollback.Overlap) string {
	switch overlap.Least {
	case overlap.Most:
		return units.Number(overlap.Most)
	case 0:
		return "at most " + units.Number(overlap.Most)
	default:
		return units.Number(overlap.Least) + " to " + units.Number(overlap.Most)
	}
}
