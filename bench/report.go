package main

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"strings"
	"text/tabwriter"
)

// results is everything that one invocation found.
type results struct {
	Machine     string        `json:"machine"`
	Kafka       string        `json:"kafka"`
	Scale       float64       `json:"scale"`
	ExtraConfig []string      `json:"extra_config,omitempty"`
	Table       []comparison  `json:"table,omitempty"`
	Limits      []limitResult `json:"limits,omitempty"`
	Failures    []failure     `json:"failures,omitempty"`
}

type limitResult struct {
	Job     string   `json:"job"`
	Title   string   `json:"title"`
	Figures []figure `json:"figures"`
}

type failure struct {
	Job   string `json:"job"`
	Error string `json:"error"`
}

func newResults(o options) results {
	r := results{
		Machine: fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), runtime.Version()),
		Kafka:   "kfake", Scale: o.scale, ExtraConfig: o.extraConfig,
	}
	if len(o.brokers) > 0 {
		r.Kafka = "real Kafka, whose CPU is not in the servers' figure"
	}
	return r
}

func (r results) missed() (count int) {
	for _, job := range r.verdicts() {
		for _, f := range job.Figures {
			if f.missed() {
				count++
			}
		}
	}
	return count
}

// verdicts are the figures of every job, the table's first.
func (r results) verdicts() []limitResult {
	var all []limitResult
	for _, c := range r.Table {
		all = append(all, limitResult{Job: c.Job, Title: c.Title, Figures: c.Figures})
	}
	return append(all, r.Limits...)
}

func (r results) writeJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (r results) writeText(out io.Writer) {
	fmt.Fprintf(out, "\n%s; %s\n", r.Machine, r.Kafka)
	if r.Scale != 1 {
		fmt.Fprintf(out, "Backlogs and waits are scaled by %g; the targets and limits are set for 1.\n", r.Scale)
	}
	if len(r.ExtraConfig) > 0 {
		fmt.Fprintf(out, "Not the default settings: %s\n", strings.Join(r.ExtraConfig, "; "))
	}
	r.writeMedians(out)
	r.writeVerdicts(out)
	for _, f := range r.Failures {
		fmt.Fprintf(out, "\nFAILED %s: %s\n", f.Job, f.Error)
	}
}

func (r results) writeMedians(out io.Writer) {
	if len(r.Table) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nMEDIAN OF %d\tBRIDGE\tRECORDS/S\tRECORDS/CPU-S\tPEAK RSS\tCORES\tSERVERS' CORES\tTOO MANY\n", len(r.Table[0].Topicferry.Runs))
	row := func(title, bridge string, s summary) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.0f MiB\t%.2f\t%.2f\t%d\n",
			title, bridge, grouped(s.Rate), grouped(s.PerCPUSecond), s.PeakMiB, s.Cores, s.ServerCores, s.Surplus)
	}
	for _, c := range r.Table {
		row(c.Title, topicferry.name, c.Topicferry)
		if c.Baseline != nil {
			row("", baseline.name, *c.Baseline)
		}
	}
	table.Flush()
}

func (r results) writeVerdicts(out io.Writer) {
	verdicts := r.verdicts()
	if len(verdicts) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nJOB\tFIGURE\tMEASURED\tTARGET\t")
	for _, job := range verdicts {
		name := job.Job
		for _, f := range job.Figures {
			fmt.Fprintf(table, "%s\t%s\n", name, f.row())
			name = ""
		}
	}
	table.Flush()
}
