package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A table collects samples, and prints as Markdown.
type table struct {
	rows, columns []string
	samples       map[[2]string][]float64
}

func newTable(columns ...string) *table {
	return &table{columns: columns, samples: map[[2]string][]float64{}}
}

func (t *table) add(row, column string, value float64) {
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	t.samples[[2]string{row, column}] = append(t.samples[[2]string{row, column}], value)
}

func (t *table) quantile(row, column string, q float64) float64 {
	sorted := slices.Sorted(slices.Values(t.samples[[2]string{row, column}]))
	if len(sorted) == 0 {
		return math.NaN()
	}
	return sorted[int(math.Round(q*float64(len(sorted)-1)))]
}

// cell is the median, with the quartiles or, of a few samples, the range.
func (t *table) cell(row, column string) string {
	tail := 0.25
	if len(t.samples[[2]string{row, column}]) < 8 {
		tail = 0
	}
	low, median, high := figure(t.quantile(row, column, tail)), figure(t.quantile(row, column, 0.5)),
		figure(t.quantile(row, column, 1-tail))
	if low == high {
		return median
	}
	return fmt.Sprintf("%s (%s–%s)", median, low, high)
}

// print adds a column for each ratio of two columns' medians.
func (t *table) print(ratios ...[2]string) {
	ratios = slices.DeleteFunc(ratios, func(r [2]string) bool {
		return !slices.Contains(t.columns, r[0]) || !slices.Contains(t.columns, r[1])
	})
	head := append([]string{""}, t.columns...)
	for _, r := range ratios {
		head = append(head, r[0]+" ÷ "+r[1])
	}
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(head, " | "), strings.Repeat("---|", len(head)))
	for _, row := range t.rows {
		cells := []string{row}
		for _, column := range t.columns {
			cells = append(cells, t.cell(row, column))
		}
		for _, r := range ratios {
			cells = append(cells, figure(t.quantile(row, r[0], 0.5)/t.quantile(row, r[1], 0.5)))
		}
		fmt.Printf("| %s |\n", strings.Join(cells, " | "))
	}
}

func figure(value float64) string {
	switch {
	case math.IsNaN(value):
		return "–"
	case value >= 20 || value == math.Trunc(value):
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', 2, 64)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
