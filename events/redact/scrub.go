package redact

import (
	"encoding/base64"
	"net/url"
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

// Scrub removes from free text the secret values of live objects, and whatever has the form of a credential.
func (r *Redactor) Scrub(text string) string { return r.scrub(text, nil) }

// scrub is Scrub with more values to remove.
func (r *Redactor) scrub(text string, more []string) string {
	if len(text) < minScrubbed {
		return text
	}
	r.mu.RLock()
	for sensitive := range r.sensitive {
		if strings.Contains(text, sensitive) {
			more = append(more, sensitive)
		}
	}
	r.mu.RUnlock()
	return scrub(text, more)
}

// ScrubFilled is Scrub that also removes every value that Fill puts into body,
// for an error that may echo the request. body is the one with the digests.
func (r *Redactor) ScrubFilled(text string, body []byte) string {
	var values []string
	for _, digest := range record.DigestPattern.FindAll(body, -1) {
		switch s, known := r.lookUp([]scope{anywhere}, string(digest)); {
		case !known:
		case len(s.value) < minScrubbed:
			// An API server quotes what it echoes, which tells a value of 1 from any other 1.
			for _, spelling := range spellings(s.value) {
				values = append(values, `"`+spelling+`"`, `"`+spelling+`\"`)
			}
		default:
			values = slices.Concat(values, spellings(s.value), s.spellings)
		}
	}
	return r.scrub(text, values)
}

// ScrubForms removes from free text whatever has the form of a credential. Unlike that of Scrub,
// its result does not change when another object's secrets do.
func ScrubForms(text string) string { return scrub(text, nil) }

// scrub removes the given secrets, and whatever has the form of a credential.
func scrub(text string, secrets []string) string {
	found := findCredentials(text)
	for _, secret := range secrets {
		for from := 0; ; from++ {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				break
			}
			from += i
			found = append(found, span{from, from + len(secret)})
		}
	}
	return cut(text, found)
}

// cut replaces each run of text that any span covers, so that neither their order nor their overlaps matter.
func cut(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var b strings.Builder
	end := 0
	for i, s := range slices.SortedFunc(slices.Values(spans), func(a, b span) int { return a.from - b.from }) {
		if i == 0 || s.from > end {
			b.WriteString(text[end:s.from] + redacted)
		}
		end = max(end, s.to)
	}
	return b.String() + text[end:]
}

// scrubbable reports whether a value can be told from the ordinary words of a message.
func scrubbable(value string) bool {
	return len(value) >= minScrubbed && !variable.MatchString(value) &&
		!slices.Contains([]string{"true", "false", "none", "null", "enabled", "disabled"}, strings.ToLower(value))
}

// spellings returns the ways in which a message may write a value: bare,
// escaped once or twice for Go or JSON, escaped for a URL, or in base64.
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
	all = append(all, url.QueryEscape(value), base64.RawStdEncoding.EncodeToString([]byte(value)))
	slices.Sort(all)
	return slices.Compact(all)
}
