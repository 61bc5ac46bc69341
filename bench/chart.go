package main

import (
	"errors"
	"fmt"
	"html"
	"os"
	"strings"
)

// The colours are mid-tones, which stand out from a white page and from a dark one alike.
const (
	inkColour      = "#737c87"
	oursColour     = "#1f88e5"
	baselineColour = "#9aa3ad"
)

// The layout, in pixels.
const (
	labelWidth = 176
	panelWidth = 236
	longestBar = 150
	barHeight  = 14
	rowHeight  = 46
	rowsTop    = 36
	lineHeight = 18
)

type panel struct {
	title  string
	value  func(summary) float64
	format func(float64) string
	// showRatio suits a figure of which more is better.
	showRatio bool
}

// Records per CPU-second come first, since the rates depend on what the servers leave of the cores.
var panels = []panel{
	{"Records per CPU-second", func(s summary) float64 { return s.PerCPUSecond }, thousands, true},
	{"Records per second", func(s summary) float64 { return s.Rate }, thousands, true},
	{"Peak memory, MiB", func(s summary) float64 { return s.PeakMiB }, grouped, false},
}

func thousands(value float64) string { return fmt.Sprintf("%.0fk", value/1000) }

func writeChart(path string, r results) error {
	if len(r.Table) == 0 {
		return errors.New("--chart needs at least one of the table's jobs")
	}
	return os.WriteFile(path, []byte(drawChart(r)), 0o644)
}

// caption says what the figures were measured against.
func caption(r results) []string {
	return []string{
		fmt.Sprintf("A backlog of 1 KiB records, on loopback without TLS. Pub/Sub is a stand-in that decodes every published message, at %d ms a call.",
			callDelay.Milliseconds()),
		fmt.Sprintf("Kafka: %s. Machine: %s, shared by the bridge and both servers.", r.Kafka, r.Machine),
	}
}

func drawChart(r results) string {
	var svg canvas
	table, notes := r.Table, caption(r)
	legendTop := rowsTop + len(table)*rowHeight
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img"`+
		` font-family="system-ui, sans-serif" font-size="13" fill="%[3]s">`+"\n", labelWidth+len(panels)*panelWidth, legendTop+24+len(notes)*lineHeight, inkColour)
	svg.WriteString("<title>topicferry beside a bridge built on Google's client library</title>\n")
	for row, c := range table {
		svg.text(0, rowsTop+row*rowHeight+barHeight+5, "", c.Title)
	}
	for column, p := range panels {
		svg.panel(labelWidth+column*panelWidth, p, table)
	}
	svg.bar(labelWidth, legendTop, barHeight, oursColour, "topicferry")
	svg.bar(labelWidth+110, legendTop, barHeight, baselineColour, "baseline: franz-go and Google's client library, tuned")
	for line, note := range notes {
		svg.text(0, legendTop+barHeight+2+(line+1)*lineHeight, ` font-size="12"`, note)
	}
	svg.WriteString("</svg>\n")
	return svg.String()
}

type canvas struct{ strings.Builder }

func (svg *canvas) panel(left int, p panel, table []comparison) {
	svg.text(left, 18, ` font-weight="600"`, p.title)
	largest := 0.0
	for _, c := range table {
		largest = max(largest, p.value(c.Topicferry), p.value(*c.Baseline))
	}
	for row, c := range table {
		ours, theirs, top := p.value(c.Topicferry), p.value(*c.Baseline), rowsTop+row*rowHeight
		label := p.format(ours)
		if p.showRatio {
			label += fmt.Sprintf(" (%.1f×)", ours/theirs)
		}
		svg.bar(left, top, int(ours/largest*longestBar), oursColour, label)
		svg.bar(left, top+barHeight+2, int(theirs/largest*longestBar), baselineColour, p.format(theirs))
	}
}

func (svg *canvas) bar(left, top, width int, colour, label string) {
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="%d" rx="2" fill="%s"/>`+"\n", left, top, max(1, width), barHeight, colour)
	svg.text(left+width+5, top+barHeight-2, "", label)
}

func (svg *canvas) text(x, y int, attributes, content string) {
	fmt.Fprintf(svg, `<text x="%d" y="%d"%s>%s</text>`+"\n", x, y, attributes, html.EscapeString(content))
}
