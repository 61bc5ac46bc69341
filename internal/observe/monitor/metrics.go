package monitor

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/migrate/progress"
)

// states lists every state, in the order by which the page's history numbers them.
var states = []health.State{health.Starting, health.Running, health.Retrying, health.Held, health.Halted, health.Retired}

var (
	buildInfo    = processMetric("build_info", "Always 1; the labels name the build.", "version", "goversion")
	draining     = processMetric("draining", "1 once the bridge has been told to stop.")
	memoryBudget = processMetric("memory_budget_bytes", "Bytes of records that the process may hold.")
	memoryUsed   = processMetric("memory_used_bytes", "Bytes of the memory budget in use.")
)

func processMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("topicferry_"+name, help, labels, nil)
}

// maxScrapes bounds the scrapes at once, since each allocates megabytes outside the memory budget.
const maxScrapes = 4

// metricsHandler turns the bridge's status into metrics when scraped, so that moving a record costs nothing here.
// It answers in the text format, which every scraper takes.
func metricsHandler(version string, providers Providers, log *zap.Logger) http.HandlerFunc {
	standard := prometheus.NewRegistry()
	standard.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scrapes := make(chan struct{}, maxScrapes)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case scrapes <- struct{}{}:
			defer func() { <-scrapes }()
		default:
			http.Error(w, "too many scrapes at once", http.StatusServiceUnavailable)
			return
		}
		status, own := providers.Status(), prometheus.NewRegistry()
		own.MustRegister(collector{version: version, status: status, glance: providers.Glance})
		// One unusable series must not fail the scrape, which would silence the alerts on all others.
		families, err := prometheus.Gatherers{standard, own}.Gather()
		if err != nil {
			log.Warn("left out some metrics", zap.Error(err))
		}
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		w.Header().Set("Vary", "Accept-Encoding")
		var body io.Writer = w
		if acceptsGzip(r) {
			w.Header().Set("Content-Encoding", "gzip")
			packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // fails only for an unknown level
			defer packed.Close()
			body = packed
		}
		// Writing fails only if the reader has left.
		out := bufio.NewWriterSize(body, 64<<10)
		for _, family := range families {
			_, _ = expfmt.MetricFamilyToText(out, family)
		}
		writeRoutes(out, status.Routes)
		_ = out.Flush()
	}
}

func acceptsGzip(r *http.Request) bool {
	for offer := range strings.SplitSeq(strings.ReplaceAll(r.Header.Get("Accept-Encoding"), " ", ""), ",") {
		if coding, weight, weighted := strings.Cut(offer, ";q="); coding == "gzip" {
			return !weighted || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}

// collector has the metrics of the process and of the migration.
type collector struct {
	version string
	status  health.Status
	glance  func() (progress.Report, bool)
}

// Describe sends nothing, which makes the collector unchecked.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	status := c.status
	process := series{out: metrics}
	process.with(c.version, runtime.Version()).gauge(buildInfo, 1)
	process.gauge(draining, oneIf(status.Draining))
	process.gauge(memoryBudget, float64(status.MemoryBudget))
	process.gauge(memoryUsed, float64(status.MemoryUsed))
	if c.glance == nil {
		return
	}
	if migration, known := c.glance(); known {
		collectMigration(process, migration)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// series sends metrics that share their label values.
type series struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s series) with(labels ...string) series {
	return series{out: s.out, labels: slices.Concat(s.labels, labels)}
}

func (s series) gauge(desc *prometheus.Desc, value float64) {
	metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, s.labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}
