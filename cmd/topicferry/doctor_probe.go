package main

import (
	"context"
	"strings"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/probe"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func runProbe(ctx context.Context, app *app, cfg *config.Config, all bool) error {
	systems, err := env.Open(cfg, app.logger(cfg.Log), env.PubSub)
	if err != nil {
		return err
	}
	defer systems.Close()
	options := probe.DefaultOptions()
	var notice prose
	notice.paragraph("", options.Notice(cfg.PubSub.Project))
	app.notef("%s\n", notice.String())

	options.Progress = app.stderr.Show(5 * time.Second)
	report := probe.Run(ctx, systems.Pool, cfg.PubSub.Project, options)
	app.stderr.Hide()
	// After an interrupt too, since it has what was measured until then, and whether anything is left.
	app.show(report, probeText(report, cfg.PubSub.Project, all))
	return verdict(report.Verdict == probe.Unsafe, report.Verdict == probe.Unknown)
}

func probeText(report probe.Report, project string, all bool) string {
	var p prose
	var rows [][]string
	for _, figure := range report.Figures {
		value, meaning := units.Number(int(figure.Value)), figure.Meaning
		if strings.HasSuffix(figure.Name, "_seconds") {
			value, meaning = secondsText(figure.Value), meaning+"; the limit is "+secondsText(figure.Limit)
		}
		rows = append(rows, []string{value, meaning})
	}
	if len(rows) > 0 {
		p.line("Measured:")
		p.table("  ", rows)
	}
	caveat, where := "", "in project "+project
	if auth.Emulated() {
		caveat, where = "This says nothing about Pub/Sub itself, as "+auth.EmulatorVariable+" names another server. ", "on that one"
	}
	conclusion := map[probe.Verdict]string{
		probe.Safe:    "Cutover and rollback are safe ",
		probe.Unsafe:  "With their defaults, cutover and rollback are NOT safe ",
		probe.Unknown: "The probe could not tell whether cutover and rollback are safe ",
	}
	return doctorText(report.Report, project, all) + "\n" + p.section() + caveat + conclusion[report.Verdict] + where + ".\n"
}

func secondsText(seconds float64) string {
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond).String()
}
