package terminal

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Table sets rows in columns, two spaces apart. Its cells are made safe to show.
type Table struct {
	// Indent starts each line.
	Indent string
	// Numbers is how many of the last columns hold numbers, which are set to the right.
	Numbers int
	Rows    [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Lines returns a line for each row.
func (t *Table) Lines() []string {
	var widths []int
	for _, row := range t.Rows {
		widths = append(widths, make([]int, max(0, len(row)-len(widths)))...)
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(Safe(cell)))
		}
	}
	var lines []string
	for _, row := range t.Rows {
		cells := slices.Clone(row)
		for i, width := range widths[:len(row)] {
			if i < len(widths)-t.Numbers {
				width = -width
			}
			cells[i] = fmt.Sprintf("%*s", width, Safe(row[i]))
		}
		lines = append(lines, t.Indent+strings.TrimRight(strings.Join(cells, "  "), " "))
	}
	return lines
}

// String returns the lines, each with its line break.
func (t *Table) String() string { return strings.Join(append(t.Lines(), ""), "\n") }
