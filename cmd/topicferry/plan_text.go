package main

import (
	"fmt"
	"strings"

	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// mostNamed is how many resources are named for a problem that many share. JSON names them all.
const mostNamed = 5

func planText(planned *provision.Plan) string {
	var page prose
	for _, action := range planned.Actions {
		page.action(action)
	}
	return page.section() + outsideGrantsText(planned.Outside) + problemsText(planned.Problems) + planSummary(planned) + "\n"
}

func actionTitle(action provision.Action) string {
	kind := string(action.Kind)
	switch {
	case action.Kind == provision.KindKafkaTopic:
		kind = "Kafka topic"
	case action.Verb == provision.Grant:
		kind = "on " + kind
	}
	purpose := map[provision.Purpose]string{
		provision.ForState: " (the bridge's state)", provision.ForDeadLetters: " (dead letters)", provision.ForConsumer: " (group " + action.Group + ")",
	}[action.Purpose]
	if action.Purpose == provision.ForRoute && action.Kind == provision.KindSubscription {
		purpose = " (the bridge's own)"
	}
	return fmt.Sprintf("%s %s %s%s", action.Verb, kind, action.Resource, purpose)
}

func (p *prose) action(action provision.Action) {
	p.line("%s", actionTitle(action))
	for _, change := range action.Changes {
		if change.From == "" {
			p.line("    %s: %s", change.Setting, change.To)
		} else {
			p.line("    %s: %s -> %s", change.Setting, change.From, change.To)
		}
		if change.Risk != "" {
			p.line("      WARNING: %s", change.Risk)
		}
	}
	for _, change := range action.AtCutover {
		p.line("    at cutover, %s: %s", change.Setting, change.To)
	}
}

func outsideGrantsText(grants []provision.Binding) string {
	var page prose
	if len(grants) > 0 {
		page.line("Grants outside Pub/Sub, which topicferry neither makes nor checks:")
	}
	for _, grant := range grants {
		page.line("    %s", outsideGrantCommand(grant))
	}
	return page.section()
}

func outsideGrantCommand(grant provision.Binding) string {
	flags := fmt.Sprintf("--member=%s --role=%s", terminal.ShellWord(grant.Member), grant.Role)
	switch grant.Kind {
	case provision.KindTable:
		beforeDataset := strings.LastIndexByte(grant.Resource[:strings.LastIndexByte(grant.Resource, '.')], '.')
		return "bq add-iam-policy-binding " + flags + " " + terminal.ShellWord(grant.Resource[:beforeDataset]+":"+grant.Resource[beforeDataset+1:])
	case provision.KindBucket:
		return "gcloud storage buckets add-iam-policy-binding " + terminal.ShellWord("gs://"+grant.Resource) + " " + flags
	default:
		return "gcloud iam service-accounts add-iam-policy-binding " + terminal.ShellWord(grant.Resource) + " " + flags
	}
}

// problemsText tells each problem once, with the resources that have it.
func problemsText(problems []provision.Finding) string {
	withoutResource := func(finding provision.Finding) provision.Finding {
		finding.Resource = ""
		return finding
	}
	var page prose
	for _, alike := range lists.Group(problems, withoutResource) {
		finding, resources := alike[0], lists.Map(alike, func(f provision.Finding) string { return f.Resource })
		page.line("%s: %s", finding.Severity, units.Few(resources, mostNamed))
		page.line("    %s", finding.Message)
		if finding.Cure != "" {
			page.line("    What to do: %s", finding.Cure)
		}
	}
	return page.section()
}

func planSummary(planned *provision.Plan) string {
	counts := map[provision.Verb]int{}
	for _, action := range planned.Actions {
		if action.Verb == provision.Grant {
			counts[action.Verb] += len(action.Changes)
		} else {
			counts[action.Verb]++
		}
	}
	summary := fmt.Sprintf("%d to create, %d to update, %s to make, %d unchanged.",
		counts[provision.Create], counts[provision.Update], units.Count(counts[provision.Grant], "grant"), planned.Unchanged)
	if len(planned.Actions) == 0 {
		summary = fmt.Sprintf("Nothing to change: %s as configured.", units.Count(planned.Unchanged, "resource"))
	}
	return summary + openProblemsText(planned)
}

func openProblemsText(planned *provision.Plan) string {
	text := ""
	if count := planned.Count(provision.Conflict); count > 0 {
		text += fmt.Sprintf(" %s that apply cannot mend.", units.Count(count, "conflict"))
	}
	if count := planned.Count(provision.Unknown); count > 0 {
		text += fmt.Sprintf(" %s that could not be checked.", units.Count(count, "thing"))
	}
	return text
}
