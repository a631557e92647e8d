package convert

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// redactor copies one manifest with digests for its secrets. It goes by the
// shape of the JSON, not by our types, so that it covers fields we do not model.
type redactor struct {
	converter *Converter
	kind      record.Kind
	found     secrets
	// messages are the free texts of the status, still to be scrubbed in the copy.
	messages []statusMessage
	// settings are the hidden values of parameters and variables, which the object's own messages may quote.
	settings []string
}

type statusMessage struct {
	holder    map[string]any
	key, text string
}

func (r *redactor) manifest(content map[string]any) map[string]any {
	return r.object(content, place{root: true})
}

func (r *redactor) value(value any, at place) any {
	switch value := value.(type) {
	case map[string]any:
		return r.object(value, at)
	case []any:
		return r.list(value, at)
	case string:
		return r.text(value, at)
	case int64, float64:
		if literal, err := json.Marshal(value); at.named && err == nil {
			return r.hide(secret{value: string(literal), number: true})
		}
	}
	return value
}

// list reads a list of strings as a command line too, where one argument can say what the next is.
func (r *redactor) list(list []any, at place) []any {
	at.listed = true
	line, starts := at.command, make([]int, len(list))
	for i, element := range list {
		if text, isText := element.(string); isText && !at.hidden && !at.reference {
			line, starts[i] = line+" "+text, len(line)+1
		}
	}
	var found []span
	if len(list) > 1 || at.command != "" {
		found = r.credentials(line)
	}
	out := make([]any, len(list))
	for i, element := range list {
		text, _ := element.(string)
		at.credentials = nil
		for _, s := range found {
			if s = (span{max(s.from-starts[i], 0), min(s.to-starts[i], len(text))}); starts[i] > 0 && s.from < s.to {
				at.credentials = append(at.credentials, s)
			}
		}
		out[i] = r.value(element, at)
	}
	return out
}

func (r *redactor) object(object map[string]any, at place) map[string]any {
	out := make(map[string]any, len(object))
	for key, value := range object {
		text, isText := value.(string)
		switch {
		case isText && strings.HasPrefix(key, ownPrefix) && !r.definition():
			out[key] = r.ownAnnotation(text)
		case isText && at.holdsMessage(key):
			r.messages = append(r.messages, statusMessage{out, key, text})
		default:
			out[key] = r.value(value, r.descend(at, object, key))
		}
	}
	return out
}

// ownAnnotation keeps one of ours readable, since planners and the audit need it. Users write reasons there, and can write
// a marker. The values of live objects are not cut out: that would change a control when another object does.
func (r *redactor) ownAnnotation(text string) string {
	var marker map[string]any
	if !strings.HasPrefix(text, "{") || json.Unmarshal([]byte(text), &marker) != nil {
		return scrub(text, nil)
	}
	// Like a status, a marker holds digests that we wrote, and Fill leaves them alone there.
	before, _ := json.Marshal(marker) // It is made of JSON.
	if after, _ := json.Marshal(r.markerValue(marker, place{status: true})); string(after) != string(before) {
		return string(after)
	}
	return text
}

func (r *redactor) markerValue(marker map[string]any, at place) map[string]any {
	inner := &redactor{converter: r.converter, kind: r.kind, found: r.found}
	notes, hasNotes := marker["notes"].(map[string]any)
	out := inner.object(marker, at)
	for _, message := range inner.messages {
		message.holder[message.key] = scrub(message.text, nil)
	}
	// Notes are words, which may quote a digest.
	if hasNotes {
		notes = maps.Clone(notes)
		for key, note := range notes {
			if text, isText := note.(string); isText {
				notes[key] = scrub(text, nil)
			} else {
				notes[key] = inner.value(note, place{hidden: true})
			}
		}
		out["notes"] = notes
	}
	return out
}

func (r *redactor) definition() bool {
	return r.kind != record.KindCluster && r.kind != record.KindOpsRequest && r.kind != record.KindServiceDescriptor
}

// expansion matches a word of a script that a shell, a call, the kubelet or a template has yet to fill in.
var expansion = regexp.MustCompile("^[\\\\\"'`]*(\\$|%[sqv])|^[\\w.]+\\(|^process\\.env\\b|\\$[({]|\\{\\{|[:\"]\\$")

// credentials leaves out the variables of a definition's scripts.
func (r *redactor) credentials(text string) []span {
	return slices.DeleteFunc(findCredentials(text), func(s span) bool { return r.definition() && expansion.MatchString(text[s.from:s.to]) })
}

func (r *redactor) text(text string, at place) string {
	// A status may hold a digest that we wrote there, having lost its value.
	if text == "" || at.status && wholeDigest(text) {
		return text
	}
	embedded, credentials := embeddedSecrets(text), at.credentials
	if !at.image || strings.ContainsAny(text, " =") {
		credentials = slices.Concat(credentials, r.credentials(text))
	}
	if r.definition() {
		// Planners expand a definition's variables, so they have to see them.
		embedded = slices.DeleteFunc(embedded, variable.MatchString)
		if variable.MatchString(text) {
			at.hidden, at.secret = false, false
		}
	}
	// Text that looks like a digest is digested in turn, or Fill would trade it
	// for someone else's secret.
	hidden := at.hidden || len(embedded) > 0 || !at.status && strings.Contains(text, record.DigestPrefix)
	if !hidden && len(credentials) == 0 {
		return text
	}
	if at.secret || at.quotable && looksRandom(text) {
		embedded = append(embedded, text)
	}
	if at.setting && scrubbable(text) {
		r.settings = append(r.settings, spellings(text)...)
	}
	for _, c := range credentials {
		// A rule may have taken an ordinary word, which must not vanish from every message.
		if value := strings.Trim(text[c.from:c.to], "\\\"'`,;"); !r.definition() || looksRandom(value) {
			embedded = append(embedded, value)
		}
	}
	s := secret{value: text}
	for _, sensitive := range embedded {
		if scrubbable(sensitive) {
			s.spellings = append(s.spellings, spellings(sensitive)...)
		}
	}
	if hidden {
		return r.hide(s)
	}
	outline := sha256.Sum256([]byte(cut(text, credentials)))
	return r.hide(s) + record.OutlineMark + hex.EncodeToString(outline[:8])
}

func (r *redactor) hide(s secret) string {
	digest := r.converter.Digest(s.value)
	if s.number {
		// No JSON string holds this byte, so 1 and "1" stay apart.
		digest = r.converter.Digest("\xff" + s.value)
	}
	if len(s.spellings) >= len(r.found[digest].spellings) {
		r.found[digest] = s
	}
	return digest
}

// scrub is for a message of the object that has been redacted and remembered.
func (r *redactor) scrub(message string) string {
	return r.converter.scrub(message, slices.Concat(r.found.spellings(), r.settings))
}
