package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/topicferry/topicferry/internal/problem"
)

// Labels are names with values. They follow Google's rules, since they go on Pub/Sub's resources.
type Labels map[string]string

// ReservedLabelPrefix starts the labels that topicferry sets for its own ends.
const ReservedLabelPrefix = "topicferry-"

// maxLabels leaves some of Google's 64 for those.
const maxLabels = 59

// maxLabelLength is checked apart: as a count in these patterns, it would take megabytes in every process.
const maxLabelLength = 63

var (
	labelName  = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]*$`)
	labelValue = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
)

// With returns the labels together with others, which win. It is nil if there are none.
func (l Labels) With(others Labels) Labels {
	if len(l)+len(others) == 0 {
		return nil
	}
	all := Labels{}
	maps.Copy(all, l)
	maps.Copy(all, others)
	return all
}

// String returns "tier=1, team=payments", in the order of the names.
func (l Labels) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, name+"="+l[name])
	}
	return strings.Join(pairs, ", ")
}

// parseLabels reads NAME=VALUE pairs, as a variable gives them.
func parseLabels(pairs []string) (Labels, *problem.Problem) {
	labels := Labels{}
	for _, pair := range pairs {
		name, value, bad := parseLabel(pair)
		if bad != nil {
			return nil, bad
		}
		labels[name] = value
	}
	return labels, nil
}

func parseLabel(pair string) (name, value string, bad *problem.Problem) {
	name, value, ok := strings.Cut(pair, "=")
	if !ok {
		return "", "", invalid(quote(pair)+" is not a name with a value", "write it as in team=payments")
	}
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	return name, value, checkLabel(name, value)
}

func checkLabel(name, value string) *problem.Problem {
	const rule = "at most 63 lower-case letters, digits, dashes and underscores"
	switch {
	case !labelName.MatchString(name) || utf8.RuneCountInString(name) > maxLabelLength:
		return invalid(quote(name)+" is not a label's name that Google allows", "use "+rule+", with a letter first")
	case strings.HasPrefix(name, ReservedLabelPrefix):
		return invalid("labels that start with "+ReservedLabelPrefix+" are topicferry's own", "choose another name")
	case !labelValue.MatchString(value) || utf8.RuneCountInString(value) > maxLabelLength:
		return invalid(quote(value)+" is not a label's value that Google allows", "use "+rule)
	}
	return nil
}

func (r *report) walkLabels(node *yaml.Node, path string) any {
	const cure = "write them as {team: payments}, with a space after each colon"
	if node.Kind != yaml.MappingNode {
		r.rejectValue(path, "expected names with values, found "+describeNode(node), cure)
		return nil
	}
	labels := Labels{}
	for _, item := range r.entries(node, path) {
		name, value := item.key.Value, item.value.Value
		bad := checkLabel(name, value)
		if item.value.Kind != yaml.ScalarNode || isNull(item.value) {
			bad = invalid("label "+quote(name)+" needs a single value", cure)
		}
		if bad != nil {
			r.reject(item.key.Line, path, bad.Cause, bad.Cure)
		}
		labels[name] = value
	}
	return labels
}

func (p *PubSub) checkLabelCount(at section, own Labels) {
	if len(p.Labels.With(own)) > maxLabels {
		at.fail("labels", "with pubsub.labels, there are more than 59", "remove some; Google allows 64, and topicferry needs a few")
	}
}
