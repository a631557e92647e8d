// Package term is how commands meet the terminal: harmless text, tables and
// exit statuses.
package term

import (
	"strconv"
	"strings"
	"unicode"
)

// Clean makes text from a cluster safe to print on one line. Control
// characters, line separators and the marks that reorder text become Go
// escapes such as \n, \x1b and \u202e; invalid UTF-8 becomes U+FFFD.
func Clean(s string) string {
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
