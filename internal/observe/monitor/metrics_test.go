package monitor

import (
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestMetricsKeepTheirNames(t *testing.T) {
	scrape := ask(t, serve(t, anyPort, newBoard(fullRoute()), never), http.MethodGet, "/metrics").body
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

func TestUnusableLabelSparesTheOtherRoutes(t *testing.T) {
	broken := fullRoute()
	broken.Name = "not UTF-8: \xff"
	scrape := ask(t, serve(t, anyPort, newBoard(broken, fullRoute()), never), http.MethodGet, "/metrics")
	if scrape.code != http.StatusOK || !strings.Contains(scrape.body, `topicferry_lag_records{direction="to-pubsub",route="orders"} 8`) {
		t.Errorf("the scrape answers %d:\n%s", scrape.code, scrape.body)
	}
}
