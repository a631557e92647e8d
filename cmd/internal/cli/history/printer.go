package history

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	xterm "golang.org/x/term"

	"github.com/opslog/opslog/executor/explain/printable"
)

// A printer writes lines. All text passes through it, and so through printable.Line.
type printer struct {
	w io.Writer
	// columns is 0 unless w is a terminal. Only there are lines broken, so grep sees them whole.
	columns int
	colour  bool
}

func newPrinter(w io.Writer) printer {
	p := printer{w: w}
	if file, ok := w.(*os.File); ok {
		p.columns, _, _ = xterm.GetSize(int(file.Fd()))
	}
	p.colour = p.columns > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return p
}

// A style is the parameters of an ANSI colour, or empty for none. It only stresses what the text says anyway.
type style string

const (
	plain style = ""
	bold  style = "1"
	alarm style = "1;31"
	warn  style = "33"
)

// leastRoom is the narrowest column that text is broken to fit.
const leastRoom = 30

// hang prints text after lead, and breaks it between words so that it stays to the right of lead.
func (p printer) hang(s style, lead, text string) {
	lead, text = printable.Line(lead), printable.Line(text)
	indent := utf8.RuneCountInString(lead)
	for room := p.columns - indent; room >= leastRoom && utf8.RuneCountInString(text) > room; {
		cut := strings.LastIndex(string([]rune(text)[:room+1]), " ")
		if cut <= 0 {
			break
		}
		p.write(s, lead, text[:cut])
		lead, text = strings.Repeat(" ", indent), text[cut+1:]
	}
	p.write(s, lead, text)
}

func (p printer) write(s style, lead, text string) {
	if p.colour && s != plain {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	fmt.Fprintln(p.w, strings.TrimRight(lead+text, " "))
}

// linef prints one line, which is never broken.
func (p printer) linef(format string, args ...any) {
	p.write(plain, "", printable.Line(fmt.Sprintf(format, args...)))
}

func (p printer) blank() { fmt.Fprintln(p.w) }

func (p printer) block(indent, text string) {
	for line := range strings.Lines(text) {
		p.linef("%s%s", indent, strings.TrimSuffix(line, "\n"))
	}
}

func labelled(label string) string { return fmt.Sprintf("  %-9s ", label) }

func (p printer) field(label, format string, args ...any) {
	p.hang(plain, labelled(label), fmt.Sprintf(format, args...))
}

// fields prints a line for each value, with the label before the first.
func (p printer) fields(label, format string, values []string) {
	for _, value := range values {
		p.field(label, format, value)
		label = ""
	}
}

// command is a field that stays on one line, so that it can be copied.
func (p printer) command(label, text string) { p.linef("%s%s", labelled(label), text) }

// footnotes ends an answer with what limits it. Empty ones are left out.
func (p printer) footnotes(notes ...string) {
	if notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" }); len(notes) > 0 {
		p.blank()
	}
	for _, note := range notes {
		p.hang(plain, "", note)
	}
}
