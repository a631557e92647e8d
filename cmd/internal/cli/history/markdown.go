package history

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/opslog/opslog/executor/explain/printable"
)

// A document writes Markdown. Text from a cluster goes into it only through inline, code, cell or fenced.
type document struct{ w io.Writer }

// blockf writes a heading or a paragraph, and the blank line after it.
func (d document) blockf(format string, args ...any) { fmt.Fprintf(d.w, format+"\n\n", args...) }

// lines writes the lines of a list or a table, if there are any.
func (d document) lines(lines []string) {
	if len(lines) > 0 {
		d.blockf("%s", strings.Join(lines, "\n"))
	}
}

func (d document) fenced(language string, lines []string) {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(printable.Line(line) + "\n")
	}
	fence := "``" + longerThanAnyRun(text.String())
	d.blockf("%s%s\n%s%s", fence, language, text.String(), fence)
}

// prose matches text that means nothing to any flavour of Markdown, even at the start of a line. A full
// stop or a colon may only end a word or be in a number, so there is no URL, host or emoji in it.
var prose = regexp.MustCompile(`^(?:\pL|\d+ )(?:[\pL\pN ,;()/%'"→×-]|[.:] |\d\.\d|T\d\d:\d\d:\d\dZ)*\.?$`)

// inline returns text as it is if it is prose, and otherwise as code. Backslashes would not keep a forge from linking @names and #numbers.
func inline(text string) string {
	if prose.MatchString(text) {
		return text
	}
	return code(text)
}

func code(text string) string {
	if text = strings.TrimSpace(printable.Line(text)); text == "" {
		return ""
	}
	fence := longerThanAnyRun(text)
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

// cell is inline for a table, where a bar ends even code. Renderers differ on how to escape one.
func cell(text string) string { return inline(strings.ReplaceAll(text, "|", `\x7c`)) }

var backticks = regexp.MustCompile("`+")

func longerThanAnyRun(text string) string {
	longest := 0
	for _, run := range backticks.FindAllString(text, -1) {
		longest = max(longest, len(run))
	}
	return strings.Repeat("`", longest+1)
}
