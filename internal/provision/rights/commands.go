package rights

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/mapping/acl"
)

// The shell variables that commands take the bridge's identities from. The config cannot say who they are,
// since whoever prints or grants rights logs in as someone else.
const (
	PrincipalVariable = "BRIDGE_PRINCIPAL"
	MemberVariable    = "BRIDGE_MEMBER"
)

// namesPerCommand spares a Java start for each right, and keeps lines well within a terminal's limit.
const namesPerCommand = 12

// A Step is the shell commands that grant all rights with one Need.
type Step struct {
	Need
	Commands []string `json:"commands"`
}

// Steps returns the commands that grant the rights, the required ones first.
func (r Rights) Steps(brokers []string) []Step {
	steps := []Step{}
	add := func(need Need, command string) {
		at := slices.IndexFunc(steps, func(step Step) bool { return step.Need == need })
		if at < 0 {
			at, steps = len(steps), append(steps, Step{Need: need})
		}
		if !slices.Contains(steps[at].Commands, command) {
			steps[at].Commands = append(steps[at].Commands, command)
		}
	}
	for _, optional := range []bool{false, true} {
		for _, alike := range r.kafkaBatches() {
			if alike[0].Optional == optional {
				add(alike[0].Need, kafkaCommand(brokers, alike))
			}
		}
		for _, right := range r.PubSub {
			if right.Optional == optional {
				add(right.Need, right.command())
			}
		}
	}
	return steps
}

// kafkaBatches groups the rights that differ only in name.
func (r Rights) kafkaBatches() (batches [][]Kafka) {
	filling := map[Kafka]int{}
	for _, right := range r.Kafka {
		kind := right
		kind.Name = ""
		at, open := filling[kind]
		if !open || len(batches[at]) == namesPerCommand {
			at, batches = len(batches), append(batches, nil)
			filling[kind] = at
		}
		batches[at] = append(batches[at], right)
	}
	return batches
}

// kafkaCommand passes on a script's arguments, such as --command-config.
func kafkaCommand(brokers []string, alike []Kafka) string {
	operation := string(alike[0].Operation)
	if alike[0].Operation == acl.DescribeConfigs { // the tool takes no underscore
		operation = "DescribeConfigs"
	}
	var command strings.Builder
	fmt.Fprintf(&command, `kafka-acls.sh --bootstrap-server %s "$@" --add --allow-principal "${%s:?}" --operation %s`,
		terminal.ShellWord(strings.Join(brokers, ",")), PrincipalVariable, operation)
	for _, right := range alike {
		flag := " --topic="
		if right.ResourceType == acl.Group {
			flag = " --group="
		}
		command.WriteString(flag + terminal.ShellWord(right.Name))
	}
	return command.String()
}

func (p PubSub) command() string {
	if p.OnProject() || path.Base(path.Dir(p.Resource)) == "schemas" { // gcloud cannot change a schema's own policy
		return fmt.Sprintf(`gcloud projects add-iam-policy-binding %s --member="${%s:?}" --role=%s --condition=None`,
			terminal.ShellWord(pubsub.ProjectOf(p.Resource)), MemberVariable, p.Role)
	}
	return fmt.Sprintf(`gcloud pubsub %s add-iam-policy-binding %s --member="${%s:?}" --role=%s`,
		path.Base(path.Dir(p.Resource)), terminal.ShellWord(p.Resource), MemberVariable, p.Role)
}
