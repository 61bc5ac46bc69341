package main

import (
	"fmt"
	"math"
	"strconv"
)

// figure is one measured number, with the limit that it is held against if it has one.
type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	Limit *limit  `json:"limit,omitempty"`
}

type limit struct {
	Relation string  `json:"relation"`
	Value    float64 `json:"value"`
	Met      bool    `json:"met"`
}

func measured(name string, value float64, unit string) figure {
	return figure{Name: name, Value: value, Unit: unit}
}

func (f figure) atMost(bound float64) figure {
	f.Limit = &limit{Relation: "at most", Value: bound, Met: f.Value <= bound}
	return f
}

func (f figure) atLeast(bound float64) figure {
	f.Limit = &limit{Relation: "at least", Value: bound, Met: f.Value >= bound}
	return f
}

func (f figure) missed() bool { return f.Limit != nil && !f.Limit.Met }

// row is the figure's cells in a table.
func (f figure) row() string {
	value := fmt.Sprintf("%.2f", f.Value)
	if math.Abs(f.Value) >= 100 || f.Value == math.Trunc(f.Value) {
		value = grouped(f.Value)
	}
	cells := fmt.Sprintf("%s\t%s %s\t", f.Name, value, f.Unit)
	if f.Limit == nil {
		return cells + "\t"
	}
	verdict := "ok"
	if f.missed() {
		verdict = "MISSED"
	}
	return cells + fmt.Sprintf("%s %s\t%s", f.Limit.Relation, strconv.FormatFloat(f.Limit.Value, 'f', -1, 64), verdict)
}

// withCommonFigures adds what every limit job reports: the servers' load, and deliveries beyond the backlog.
func withCommonFigures(result sample, figures ...figure) []figure {
	figures = append(figures, measured("servers' CPU", result.serverCores(), "cores"))
	if result.Surplus > 0 {
		figures = append(figures, measured("delivered beyond the backlog", float64(result.Surplus), "records").atMost(0))
	}
	return figures
}
