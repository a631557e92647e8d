package project

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opslog/opslog/events/record"
)

const (
	redacted = record.Redacted
	// minScrubbed keeps a value such as 1 from being cut out of every message.
	minScrubbed = 4
)

var urlUserinfo = regexp.MustCompile(`://[^\s/"']+@`)

// Scrub removes from free text the secret-named values of live objects, and the
// userinfo of any URL.
func (v *Vault) Scrub(text string) string {
	if len(text) < minScrubbed {
		return text
	}
	var present []string
	v.mu.RLock()
	for sensitive := range v.sensitive {
		if strings.Contains(text, sensitive) {
			present = append(present, sensitive)
		}
	}
	v.mu.RUnlock()
	return scrub(text, present)
}

// ScrubFilled is Scrub that also removes every value that Fill puts into body,
// for an error that may echo the request. body is the one with the digests.
func (v *Vault) ScrubFilled(text string, body []byte) string {
	var long []string
	var short []string
	for _, digest := range digestPattern.FindAll(body, -1) {
		switch s, known := v.lookUp(string(digest)); {
		case !known:
		case len(s.value) < minScrubbed:
			short = append(short, s.value)
		default:
			long = append(append(long, spellings(s.value)...), s.spellings...)
		}
	}
	// An API server quotes what it echoes, which tells a value of 1 from any other 1.
	for _, value := range short {
		for _, spelling := range spellings(value) {
			long = append(long, `"`+spelling+`"`, `"`+spelling+`\"`)
		}
	}
	return v.Scrub(scrub(text, long))
}

// scrub replaces each run of text that any of the secrets covers, so that
// neither their order nor their overlaps matter.
func scrub(text string, secrets []string) string {
	var covered []bool
	for _, secret := range secrets {
		for from, marked := 0, 0; ; from++ {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				break
			}
			if covered == nil {
				covered = make([]bool, len(text))
			}
			from += i
			for marked = max(marked, from); marked < from+len(secret); marked++ {
				covered[marked] = true
			}
		}
	}
	if covered != nil {
		var b strings.Builder
		for i, secret := range covered {
			if !secret {
				b.WriteByte(text[i])
			} else if i == 0 || !covered[i-1] {
				b.WriteString(redacted)
			}
		}
		text = b.String()
	}
	if !strings.Contains(text, "@") {
		return text
	}
	return urlUserinfo.ReplaceAllLiteralString(text, "://"+redacted+"@")
}

// scrubbable reports whether a value can be told from the ordinary words of a message.
func scrubbable(value string) bool {
	return len(value) >= minScrubbed && !variable.MatchString(value) &&
		!slices.Contains([]string{"true", "false", "none", "null", "enabled", "disabled"}, strings.ToLower(value))
}

// spellings returns the ways in which a message may write a value: bare, or
// escaped once or twice for Go or JSON.
func spellings(value string) []string {
	all := []string{value}
	for range 2 {
		for _, text := range all {
			quoted := strconv.Quote(text)
			all = append(all, quoted[1:len(quoted)-1], jsonEscaped(text))
		}
		slices.Sort(all)
		all = slices.Compact(all)
	}
	return all
}
