package configfile

import (
	"slices"
	"strings"
)

// The libraries for these formats write a file in their own dialect, which drops an include or respells a
// backslash. So they only read, a line at a time, and every line that is about something else stays as it is.

// lines is a file, each with its ending.
type lines []string

func splitLines(text string) lines { return slices.Collect(strings.Lines(text)) }

func (l lines) String() string { return strings.Join(l, "") }

func (l lines) ending() string {
	if len(l) > 0 && strings.HasSuffix(l[0], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// insert puts a line before the one at an index.
func (l lines) insert(at int, line string) lines {
	if at > 0 && !strings.HasSuffix(l[at-1], "\n") {
		l[at-1] += l.ending()
	}
	return slices.Insert(l, at, line+l.ending())
}

// put makes line the only one of a parameter, in place of the last that it has. If it has none, the line goes at end.
func (l lines) put(line string, has []int, end int) string {
	if len(has) == 0 {
		return l.insert(end, line).String()
	}
	ending := l.ending()
	for _, i := range has {
		l[i] = ""
	}
	l[has[len(has)-1]] = line + ending
	return l.String()
}
