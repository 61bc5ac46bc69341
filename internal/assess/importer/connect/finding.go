package connect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/assess/importer"
)

// An Outcome is what became of a property.
type Outcome string

// The outcomes.
const (
	NotNeeded  Outcome = "not_needed"
	Translated Outcome = "translated"
	// Warned is imported, but behaves differently or leaves the user something to do.
	Warned  Outcome = "warning"
	Refused Outcome = "refused"
)

// weight decides between the outcomes of a worker's property, which several connectors may read.
func (o Outcome) weight() int {
	return slices.Index([]Outcome{NotNeeded, Translated, Warned, Refused}, o)
}

// A Finding says what became of one property. It never holds a credential.
type Finding struct {
	importer.Place
	// Connector is empty for the worker.
	Connector string  `json:"connector,omitempty"`
	Property  string  `json:"property"`
	Outcome   Outcome `json:"outcome"`
	Message   string  `json:"message"`
	Cure      string  `json:"cure,omitempty"`
}

// String returns "file:line: outcome: property: message; cure".
func (f Finding) String() string {
	label := strings.ReplaceAll(string(f.Outcome), "_", " ")
	return f.Place.String() + ": " + label + ": " + f.sentence()
}

func (f Finding) sentence() string {
	if f.Cure == "" {
		return f.Property + ": " + f.Message
	}
	return f.Property + ": " + f.Message + "; " + f.Cure
}

// findings returns those of the properties that have an outcome, in the file's order.
func (d *document) findings() (findings []Finding) {
	for _, p := range d.under("") {
		if p.Outcome == "" {
			continue
		}
		finding := p.Finding
		if !p.hasShowableName() {
			finding.Property = "(not shown)"
		}
		findings = append(findings, finding)
		if p.replaces > 0 {
			finding.Outcome, finding.Cure = Warned, "remove one"
			finding.Message = fmt.Sprintf("is also set on line %d, and as in Connect the last one counts", p.replaces)
			findings = append(findings, finding)
		}
	}
	for _, p := range d.absent {
		if p.Outcome != "" {
			findings = append(findings, p.Finding)
		}
	}
	return findings
}
