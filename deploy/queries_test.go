//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A query is PromQL from an alert, a panel or the scaler.
type query struct {
	owner, expr string
	// text shows labels of the result: a legend, or an alert's annotations.
	text string
	// mayBeEmpty is set for alerts.
	mayBeEmpty bool
}

var (
	seriesPattern = regexp.MustCompile(`\w+\{[^}]*\}`)
	// barePattern finds a metric that is left once series with matchers are taken out.
	barePattern = regexp.MustCompile(`\b(up|(topicferry|process|go)_\w+)\b`)
	// labelsPattern finds labels in groupings, matchers, legends and annotations.
	labelsPattern   = regexp.MustCompile(`\b(?:by|without|on|ignoring) ?\(([^)]*)\)|(\w+)(?:=|!=|=~|!~)"|\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
	variablePattern = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
)

func alertQueries(file ruleFile) []query {
	var queries []query
	for name, rule := range file.rules() {
		text := strings.Join(slices.Collect(maps.Values(rule.Annotations)), " ")
		queries = append(queries, query{owner: name, expr: rule.Expr, text: text, mayBeEmpty: true})
	}
	return queries
}

// dashboardQueries fills in the variables as Grafana does when All is chosen.
func dashboardQueries(t *testing.T, text string) []query {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query, AllValue string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	rig.Must(t, json.Unmarshal([]byte(text), &dashboard))
	var queries []query
	values := []string{"$__rate_interval", "5m", "$__range", "1h"}
	for _, variable := range dashboard.Templating.List {
		if variable.Type != "query" {
			continue
		}
		parts := variablePattern.FindStringSubmatch(variable.Query)
		if parts == nil {
			t.Fatalf("cannot read the query of the variable %s", variable.Name)
		}
		queries = append(queries, query{owner: variable.Name, expr: strings.NewReplacer(values...).Replace(parts[1]), text: "{{" + parts[2] + "}}"})
		values = append(values, "$"+variable.Name, variable.AllValue)
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, query{owner: panel.Title, expr: strings.NewReplacer(values...).Replace(target.Expr), text: target.LegendFormat})
		}
	}
	return queries
}

// verify evaluates a query, and looks for every series, label and label value that it names.
func (p *prometheus) verify(q query) error {
	result, err := p.query(q.expr)
	if err != nil {
		return err
	}
	var read []map[string]string
	for _, series := range selectorsIn(q.expr) {
		found, err := p.query(series)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return fmt.Errorf("the bridge has no series %s", series)
		}
		read = append(read, found...)
	}
	if label := missingLabel(q.expr+q.text, read); label != "" {
		return fmt.Errorf("no series has the label %s", label)
	}
	switch label := missingLabel(q.text, result); {
	case q.mayBeEmpty:
	case len(result) == 0:
		return fmt.Errorf("no result for %s", q.expr)
	case label != "":
		return fmt.Errorf("the result lacks the label %s", label)
	}
	return nil
}

var alternativesPattern = regexp.MustCompile(`=~"(\w+(?:\|\w+)+)"`)

// selectorsIn lists the series that an expression reads, with each side of a matcher's a|b on its own.
func selectorsIn(expr string) []string {
	selectors := barePattern.FindAllString(seriesPattern.ReplaceAllString(expr, ""), -1)
	for _, series := range seriesPattern.FindAllString(expr, -1) {
		selectors = append(selectors, series)
		for _, match := range alternativesPattern.FindAllStringSubmatch(series, -1) {
			for value := range strings.SplitSeq(match[1], "|") {
				selectors = append(selectors, strings.Replace(series, match[1], value, 1))
			}
		}
	}
	return selectors
}

// missingLabel returns a label that text names and none of the series has.
func missingLabel(text string, series []map[string]string) string {
	for _, match := range labelsPattern.FindAllStringSubmatch(text, -1) {
		for label := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(match[1:], " "), ",", " ")) {
			if !slices.ContainsFunc(series, func(labels map[string]string) bool { return labels[label] != "" }) {
				return label
			}
		}
	}
	return ""
}

// checkQueries needs a bridge that has moved records, and has a route that is held.
func checkQueries(t *testing.T, rendered manifest, p *prometheus) {
	t.Helper()
	// Rates need two scrapes.
	p.awaitResult(t, `count_over_time(topicferry_build_info[5m]) > 1`)
	for _, q := range slices.Concat(
		alertQueries(fromYAML[ruleFile](t, readFile(t, alertsFile))),
		alertQueries(rendered.find(t, "PrometheusRule").Spec.ruleFile),
		dashboardQueries(t, rendered.file(t, "topicferry.json")),
		[]query{{owner: "KEDA", expr: rendered.find(t, "ScaledObject").Spec.Triggers[0].Metadata["query"]}},
	) {
		if err := p.verify(q); err != nil {
			t.Errorf("%s: %v", q.owner, err)
		}
	}

	// The check itself must notice each kind of mistake.
	for want, q := range map[string]query{
		"parse error":                      {expr: `sum(topicferry_lag_records`},
		"no series topicferry_lag":         {expr: `topicferry_lag > 0`, mayBeEmpty: true},
		`{state=~"stuck"}`:                 {expr: `topicferry_route_state{state=~"held|stuck"}`},
		"no series has the label topic":    {expr: `sum by (route, topic) (topicferry_lag_records)`},
		"no series has the label shard":    {expr: `topicferry_lag_records{shard=~".*"}`},
		"no series has the label group":    {expr: `topicferry_lag_records`, text: "{{ $labels.group }}", mayBeEmpty: true},
		"the result lacks the label route": {expr: `sum(topicferry_lag_records)`, text: "{{route}}"},
	} {
		wantRefusal(t, p.verify(q), want)
	}
}
