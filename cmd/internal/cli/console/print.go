package console

import (
	"encoding/json"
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

// PrintJSON writes a value as indented JSON that is safe on a terminal.
func PrintJSON(w io.Writer, value any) error { return printJSON(w, value, "  ") }

// PrintJSONLine is PrintJSON on one line, for a stream.
func PrintJSONLine(w io.Writer, value any) error { return printJSON(w, value, "") }

// printJSON escapes what JSON allows and a terminal obeys: DEL, the C1 controls and the marks that reorder text.
func printJSON(w io.Writer, value any, indent string) error {
	var raw, escaped strings.Builder
	encoder := json.NewEncoder(&raw)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range raw.String() {
		if r >= 0x7f && printable.Line(string(r)) != string(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	_, err := io.WriteString(w, escaped.String())
	return err
}
