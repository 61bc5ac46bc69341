package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const proseWidth = 110

// A prose is a report for a terminal. Whatever goes in is made safe to show.
type prose struct{ strings.Builder }

func (p *prose) line(format string, args ...any) {
	p.WriteString(terminal.Safe(fmt.Sprintf(format, args...)) + "\n")
}

// paragraph folds text between words. Lines after the first are indented as far as lead is long.
func (p *prose) paragraph(lead, text string) {
	line, indent := lead, strings.Repeat(" ", len(lead))
	for i, word := range strings.Split(terminal.Safe(text), " ") {
		switch {
		case i == 0:
			line += word
		case len(line)+1+len(word) > proseWidth:
			p.line("%s", line)
			line = indent + word
		default:
			line += " " + word
		}
	}
	p.line("%s", line)
}

func (p *prose) table(indent string, rows [][]string) {
	p.WriteString((&terminal.Table{Indent: indent, Rows: rows}).String())
}

// section returns what has been written, if anything, with an empty line after it.
func (p *prose) section() string {
	if p.Len() == 0 {
		return ""
	}
	return p.String() + "\n"
}

func utcText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func dollars(amount float64) string {
	if amount >= 100 && amount < math.MaxInt64 {
		return "$" + units.Number(int64(math.Round(amount)))
	}
	return fmt.Sprintf("$%.2f", amount)
}
