package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/progress"
	"github.com/topicferry/topicferry/internal/repair/redrive"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func scrapeWith(t *testing.T, migration progress.Report, known bool) string {
	providers := Providers{Status: newBoard(fullRoute()).read, Glance: func() (progress.Report, bool) { return migration, known }}
	server, err := start(anyPort, "v1.2.3", providers, never, zap.NewNop())
	rig.Must(t, err)
	defer server.Close()
	return ask(t, server, http.MethodGet, "/metrics").body
}

func TestMigrationMetricsAreBoundedOrAbsent(t *testing.T) {
	migration, _ := manyTopics(200)
	rig.Equal(t, "series of the whole and four teams", strings.Count(scrapeWith(t, migration, true), "\ntopicferry_migration_topics{"), 5*len(progress.Phases))
	rig.Equal(t, "series without Kafka", strings.Count(scrapeWith(t, migration, false), "topicferry_migration"), 0)
}

func TestAZeroOfWaitingLettersMustBeKnown(t *testing.T) {
	for letters, want := range map[progress.Letters]bool{{}: true, {Doubt: redrive.DoubtPubSub}: false, {Waiting: 1, Doubt: redrive.DoubtPubSub}: true} {
		scrape := scrapeWith(t, progress.Report{}.With([]progress.Topic{{Route: "orders", Phase: progress.Mirrored, Letters: &letters}}), true)
		rig.Equal(t, fmt.Sprint("a series for ", letters), strings.Contains(scrape, "topicferry_migration_waiting_letters{"), want)
	}
}

func TestAReplicaOfOneRouteTotalsTheWholeConfig(t *testing.T) {
	r := rig.New(t)
	r.KafkaTopic("orders", 1)
	r.KafkaTopic("clicks", 1)
	cfg := r.Config(`http: {listen: "127.0.0.1:0"}`, `defaults: {direction: to-pubsub, pubsub: {topic: "{topic}"}}`,
		`routes: [{name: orders, kafka: {topic: orders}}, {name: clicks, kafka: {topic: clicks}}]`)
	server, err := Serve(cfg, []string{"orders"}, "v1", newBoard().read, zap.NewNop())
	rig.Must(t, err)
	defer server.Close()
	rig.Eventually(t, "the metrics count both topics", func() bool {
		return strings.Contains(ask(t, server, http.MethodGet, "/metrics").body, `topicferry_migration_topics{label="*",phase="not-started",value="*"} 2`)
	})
	for path, listed := range map[string]int{"/page/migration": 1, "/api/migration": 2} {
		var found progress.Report
		rig.Must(t, json.Unmarshal([]byte(ask(t, server, http.MethodGet, path).body), &found))
		rig.Equal(t, "listed and counted at "+path, [2]int{len(found.Topics), found.Totals.Topics}, [2]int{listed, 2})
	}
}

func TestMetricsKeepTheirNames(t *testing.T) {
	scrape := scrapeWith(t, progress.Report{}.With([]progress.Topic{
		{Route: "orders", Name: "a", Phase: progress.Mirrored, Labels: config.Labels{"team": "shop"}, Letters: &progress.Letters{Waiting: 2},
			Groups: []progress.Group{{Name: "billing", Phase: state.OnKafka}}},
		{Route: "orders", Name: "b", Phase: progress.Retirable, Labels: config.Labels{"team": "shop"}, Letters: &progress.Letters{Waiting: 1},
			Verified: &state.Verification{Result: "same"}},
		{Route: "unread", Name: "c", Phase: progress.WindingDown, Labels: config.Labels{"team": "shop"}, Letters: &progress.Letters{Doubt: "no right"},
			Verified: &state.Verification{Result: "same", Partial: "since noon"}},
		{Route: "old", Name: "d", Phase: progress.Retired, Labels: config.Labels{"team": "shop"}},
	}), true)
	manual, err := os.ReadFile("../../../docs/reference/output.md")
	if err != nil {
		t.Fatal(err)
	}
	var ours strings.Builder
	for line := range strings.Lines(scrape) {
		if !strings.Contains(line, "topicferry_") {
			continue
		}
		ours.WriteString(strings.ReplaceAll(line, runtime.Version(), "go"))
		if words := strings.Fields(line); words[1] == "TYPE" && !strings.Contains(string(manual), "| `"+words[2]+"` | "+words[3]+" |") {
			t.Errorf("docs/reference/output.md does not list %s as a %s", words[2], words[3])
		}
	}
	requireGolden(t, "testdata/metrics.txt", ours.String())
	for _, name := range []string{"go_goroutines", "process_cpu_seconds_total"} {
		if !strings.Contains(scrape, "\n"+name+" ") {
			t.Errorf("there is no %s", name)
		}
	}
}

func TestAScraperReadsOddNamesWithAndWithoutGzip(t *testing.T) {
	odd := fullRoute()
	odd.Name, odd.Delivered.Bytes = "a\"b\\c\nd", 1<<53
	server := serve(t, anyPort, newBoard(odd, fullRoute()), never)
	for _, plain := range []bool{false, true} {
		response, err := (&http.Client{Transport: &http.Transport{DisableCompression: plain, DisableKeepAlives: true}}).Get("http://" + server.Addr() + "/metrics")
		rig.Must(t, err)
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(response.Body)
		rig.Must(t, errors.Join(err, response.Body.Close()))
		rig.Equal(t, "packed", response.Uncompressed, !plain)
		delivered := families["topicferry_bytes_total"].GetMetric()[0]
		rig.Equal(t, "the route", delivered.GetLabel()[2].GetValue(), odd.Name)
		rig.Equal(t, "its bytes", delivered.GetCounter().GetValue(), 1<<53)
		rig.Equal(t, "histograms", len(families["topicferry_latency_seconds"].GetMetric()), 2)
	}
}

func TestUnusableLabelSparesTheOtherRoutes(t *testing.T) {
	broken := fullRoute()
	broken.Name = "not UTF-8: \xff"
	scrape := ask(t, serve(t, anyPort, newBoard(broken, fullRoute()), never), http.MethodGet, "/metrics")
	if scrape.code != http.StatusOK || !strings.Contains(scrape.body, `topicferry_lag_records{direction="to-pubsub",route="orders"} 8`) {
		t.Errorf("the scrape answers %d:\n%s", scrape.code, scrape.body)
	}
}
