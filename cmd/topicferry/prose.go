package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/topicferry/topicferry/internal/ui/terminal"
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
	columns := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = terminal.Safe(cell)
		}
		_, _ = fmt.Fprintln(columns, indent+strings.TrimRight(strings.Join(cells, "\t"), "\t")) // a Builder cannot fail
	}
	_ = columns.Flush()
}

// section returns what has been written, if anything, with an empty line after it.
func (p *prose) section() string {
	if p.Len() == 0 {
		return ""
	}
	return p.String() + "\n"
}
