package term

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/opslog/opslog/executor/explain/printable"
)

// Table prints aligned columns, as kubectl does. Every cell is cleaned.
type Table struct {
	w *tabwriter.Writer
}

// NewTable starts a table on w, with a header row if one is given.
func NewTable(w io.Writer, header ...string) *Table {
	t := &Table{w: tabwriter.NewWriter(w, 0, 8, 3, ' ', 0)}
	if len(header) > 0 {
		t.Row(header...)
	}
	return t
}

// Row adds a row.
func (t *Table) Row(cells ...string) {
	cleaned := make([]string, len(cells))
	for i, cell := range cells {
		cleaned[i] = printable.Line(cell)
	}
	// Rows of two cells or more are held until Flush, which reports any failure.
	_, _ = io.WriteString(t.w, strings.Join(cleaned, "\t")+"\n")
}

// Flush writes the table.
func (t *Table) Flush() error { return t.w.Flush() }

// Linef prints one line, cleaned.
func Linef(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable.Line(fmt.Sprintf(format, args...)))
}
