// Package printable keeps users' text from steering a terminal or a spreadsheet.
// It is not a supported API.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Line makes text from a cluster safe to print on one line. Control
// characters, line separators and the marks that reorder text become Go
// escapes such as \n, \x1b and \u202e; invalid UTF-8 becomes U+FFFD.
func Line(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
