//go:build deploy

package deploy

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	alertsFile = chart + "/files/alerts.yaml"
	alertCases = "testdata/alert-cases.yaml"
)

// promtoolTest runs cases, whose rule file is ../helm/topicferry/files/alerts.yaml, against rules.
func promtoolTest(t *testing.T, rules, cases string) {
	t.Helper()
	dir := t.TempDir()
	_, err := output(exec.Command("promtool", "check", "rules", "--lint-fatal", writeFile(t, filepath.Join(dir, alertsFile), rules)))
	rig.Must(t, err)
	_, err = output(exec.Command("promtool", "test", "rules", writeFile(t, filepath.Join(dir, alertCases), cases)))
	rig.Must(t, err)
}

func chartRules(t *testing.T, values ...string) ruleFile {
	t.Helper()
	return render(t, append(values, minimal, "--set=alerts.enabled=true")...).find(t, "PrometheusRule").Spec.ruleFile
}

func TestAlerts(t *testing.T) {
	t.Parallel()
	cases := readFile(t, alertCases)
	t.Run("plain file", func(t *testing.T) {
		promtoolTest(t, readFile(t, alertsFile), cases)
	})
	t.Run("chart", func(t *testing.T) {
		// absent takes its labels from the matchers, and the chart's include the namespace.
		cases := strings.Replace(cases, "{severity: critical, job: topicferry}", "{severity: critical, namespace: ferry, job: topicferry}", 1)
		promtoolTest(t, toYAML(t, chartRules(t)), cases)
	})
}

func TestEveryAlertIsTestedBothWays(t *testing.T) {
	type expectation struct {
		alert string
		fires bool
	}
	tested := map[expectation]bool{}
	for _, test := range fromYAML[struct {
		Tests []struct {
			Cases []struct {
				Alertname string
				Alerts    []struct{} `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}](t, readFile(t, alertCases)).Tests {
		for _, c := range test.Cases {
			tested[expectation{c.Alertname, len(c.Alerts) > 0}] = true
		}
	}
	for alert := range fromYAML[ruleFile](t, readFile(t, alertsFile)).rules() {
		if !tested[expectation{alert, true}] || !tested[expectation{alert, false}] {
			t.Errorf("%s needs a case that fires and one that does not", alert)
		}
		for _, page := range []string{"docs/reference/chart.md", "docs/guide/operating.md"} {
			if !strings.Contains(readFile(t, "../"+page), "| `"+alert+"` |") {
				t.Errorf("%s has no row for %s", page, alert)
			}
		}
	}
}

func TestAlertValues(t *testing.T) {
	t.Parallel()
	const matchers = `app="ferry",cluster=~"east|west"`
	rules := chartRules(t, "--values", tempFile(t, `
metricsSelector: `+matchers+`
alerts: {lagSeconds: 7200000, disabled: [TopicferryRouteIdle], alertLabels: {team: platform}}
`)).rules()
	if _, kept := rules["TopicferryRouteIdle"]; kept {
		t.Error("a disabled alert is still there")
	}
	for alert, threshold := range map[string]string{"TopicferryLagging": "> 7200000", "TopicferryRouteStalled": "> 300"} {
		if expr := rules[alert].Expr; !strings.HasSuffix(expr, threshold) {
			t.Errorf("%s should end in %s: %s", alert, threshold, expr)
		}
	}
	for alert, rule := range rules {
		if rule.Labels["team"] != "platform" || rule.Labels["severity"] == "" {
			t.Errorf("%s has the labels %v", alert, rule.Labels)
		}
		for _, series := range seriesPattern.FindAllString(rule.Expr, -1) {
			if !strings.Contains(series, "{"+matchers) {
				t.Errorf("%s reads other releases' series: %s", alert, series)
			}
		}
	}
}

func TestScalerCountsOnlyLagThatPodsCanReduce(t *testing.T) {
	t.Parallel()
	var series strings.Builder
	for _, s := range []struct {
		labels       string
		lag, running int
	}{
		{`namespace="ferry",instance="a",route="orders",direction="to-pubsub"`, 1, 1},
		{`namespace="ferry",instance="b",route="orders",direction="to-pubsub"`, 20, 1},
		{`namespace="ferry",instance="a",route="in-an-outage",direction="to-pubsub"`, 300, 0},
		{`namespace="ferry",instance="a",route="orders",direction="to-kafka"`, 4000, 1},
		{`namespace="staging",instance="c",route="orders",direction="to-pubsub"`, 50000, 1},
	} {
		fmt.Fprintf(&series, `{series: 'topicferry_lag_records{job="topicferry",%s}', values: "%d"},`, s.labels, s.lag)
		fmt.Fprintf(&series, `{series: 'topicferry_route_state{job="topicferry",%s,state="running"}', values: "%d"},`, s.labels, s.running)
	}
	query := render(t, everything).find(t, "ScaledObject").Spec.Triggers[0].Metadata["query"]
	promtoolTest(t, readFile(t, alertsFile), fmt.Sprintf(`
tests:
  - interval: 1m
    input_series: [%s]
    promql_expr_test: [{expr: %q, eval_time: 0m, exp_samples: [{labels: "{}", value: 21}]}]
`, &series, query))
}
