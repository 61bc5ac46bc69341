package config

import (
	"fmt"
	"strings"

	"github.com/topicferry/topicferry/internal/problem"
)

// invalid returns a problem that does not know its place yet.
func invalid(cause, cure string) *problem.Problem {
	return &problem.Problem{Kind: problem.Invalid, Cause: cause, Cure: cure}
}

// Severity says whether a Diagnostic keeps a configuration from being used.
type Severity string

// The severities of a Diagnostic.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

// A Diagnostic is one error or warning about an input file, as validate and the importers print it.
// It never holds a secret's value.
type Diagnostic struct {
	Severity Severity `json:"severity"`
	// File and Line say where the value is written. Line is 0 if the problem has no place in the file.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Variable is set instead of File if the value comes from the environment.
	Variable string `json:"variable,omitempty"`
	// Key is a path such as routes[2].kafka.topic.
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
	Cure    string `json:"cure"`
}

// String returns "file:line: severity: key: message; cure".
func (d Diagnostic) String() string {
	place := d.File + d.Variable
	if d.Line > 0 {
		place = fmt.Sprintf("%s:%d", place, d.Line)
	}
	key := ""
	if d.Key != "" {
		key = d.Key + ": "
	}
	return fmt.Sprintf("%s: %s: %s%s; %s", place, d.Severity, key, d.Message, d.Cure)
}

// InvalidError is the error of Load and Parse. It lists every problem, warnings included, in the file's order.
type InvalidError struct {
	Problems []Diagnostic
}

// Error returns one line per problem of SeverityError.
func (e *InvalidError) Error() string {
	var lines []string
	for _, found := range e.Problems {
		if found.Severity == SeverityError {
			lines = append(lines, found.String())
		}
	}
	return strings.Join(lines, "\n")
}

// Unwrap gives the whole list the kind problem.Invalid, which decides the exit code.
func (e *InvalidError) Unwrap() error {
	return &problem.Problem{Kind: problem.Invalid, Cause: e.Error()}
}
