package redact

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

// A walker copies one manifest with digests for its secrets. It goes by the
// shape of the JSON, not by our types, so that it covers fields we do not model.
type walker struct {
	redactor *Redactor
	kind     record.Kind
	found    secrets
	// messages are the free texts of the status, still to be scrubbed in the copy.
	messages []statusMessage
	// settings are the hidden values of parameters and variables, which the object's own messages may quote.
	settings []string
}

type statusMessage struct {
	holder    map[string]any
	key, text string
}

func (r *Redactor) walker(kind record.Kind) *walker {
	return &walker{redactor: r, kind: kind, found: secrets{}}
}

func (w *walker) manifest(content map[string]any) map[string]any {
	return w.object(content, place{root: true})
}

// spec returns nil for an object that has none.
func (w *walker) spec(spec any) []byte {
	if spec == nil {
		return nil
	}
	redacted, _ := json.Marshal(w.value(spec, place{})) // It is made of JSON.
	return redacted
}

func (w *walker) value(value any, at place) any {
	switch value := value.(type) {
	case map[string]any:
		return w.object(value, at)
	case []any:
		return w.list(value, at)
	case string:
		return w.text(value, at)
	case int64, float64:
		if literal, err := json.Marshal(value); at.named && err == nil {
			return w.hide(secret{value: string(literal), number: true})
		}
	}
	return value
}

// list reads a list of strings as a command line too, where one argument can say what the next is.
func (w *walker) list(list []any, at place) []any {
	at.listed = true
	line, starts := at.command, make([]int, len(list))
	for i, element := range list {
		if text, isText := element.(string); isText && !at.hidden && !at.reference {
			line, starts[i] = line+" "+text, len(line)+1
		}
	}
	var found []span
	if len(list) > 1 || at.command != "" {
		found = w.credentials(line)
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
		out[i] = w.value(element, at)
	}
	return out
}

func (w *walker) object(object map[string]any, at place) map[string]any {
	out := make(map[string]any, len(object))
	for key, value := range object {
		text, isText := value.(string)
		switch {
		case isText && strings.HasPrefix(key, ownPrefix) && !w.definition():
			out[key] = w.ownAnnotation(text)
		case isText && at.holdsMessage(key):
			w.messages = append(w.messages, statusMessage{out, key, text})
		default:
			out[key] = w.value(value, w.descend(at, object, key))
		}
	}
	return out
}

// ownAnnotation keeps one of ours readable, since planners and the audit need it. Users write reasons there, and can write
// a marker. The values of live objects are not cut out: that would change a control when another object does.
func (w *walker) ownAnnotation(text string) string {
	var marker map[string]any
	if !strings.HasPrefix(text, "{") || json.Unmarshal([]byte(text), &marker) != nil {
		return ScrubForms(text)
	}
	// Like a status, a marker holds digests that we wrote, and Fill leaves them alone there.
	before, _ := json.Marshal(marker) // It is made of JSON.
	if after, _ := json.Marshal(w.markerValue(marker, place{status: true})); string(after) != string(before) {
		return string(after)
	}
	return text
}

func (w *walker) markerValue(marker map[string]any, at place) map[string]any {
	inner := &walker{redactor: w.redactor, kind: w.kind, found: w.found}
	notes, hasNotes := marker["notes"].(map[string]any)
	out := inner.object(marker, at)
	for _, message := range inner.messages {
		message.holder[message.key] = ScrubForms(message.text)
	}
	// Notes are words, which may quote a digest.
	if hasNotes {
		notes = maps.Clone(notes)
		for key, note := range notes {
			if text, isText := note.(string); isText {
				notes[key] = ScrubForms(text)
			} else {
				notes[key] = inner.value(note, place{hidden: true})
			}
		}
		out["notes"] = notes
	}
	return out
}

func (w *walker) definition() bool { return w.kind.Definition() || w.kind == record.KindOpsDefinition }

// expansion matches a word of a script that a shell, a call, the kubelet or a template has yet to fill in.
var expansion = regexp.MustCompile("^[\\\\\"'`]*(\\$|%[sqv])|^[\\w.]+\\(|^process\\.env\\b|\\$[({]|\\{\\{|[:\"]\\$")

// credentials leaves out the variables of a definition's scripts.
func (w *walker) credentials(text string) []span {
	isVariable := func(s span) bool { return w.definition() && expansion.MatchString(text[s.from:s.to]) }
	return slices.DeleteFunc(findCredentials(text), isVariable)
}

func (w *walker) text(text string, at place) string {
	// A status may hold a digest that we wrote there, having lost its value.
	ownDigest := at.status && isDigest(text)
	if text == "" || ownDigest {
		return text
	}
	sensitive, credentials := inlinePasswords(text), at.credentials
	if !at.image || strings.ContainsAny(text, " =") {
		credentials = slices.Concat(credentials, w.credentials(text))
	}
	if w.definition() {
		// Planners expand a definition's variables, so they have to see them.
		sensitive = slices.DeleteFunc(sensitive, variable.MatchString)
		if variable.MatchString(text) {
			at.hidden, at.secret = false, false
		}
	}
	// Text that looks like a digest is digested in turn, or Fill would trade it
	// for someone else's secret.
	posesAsDigest := !at.status && strings.Contains(text, record.DigestPrefix)
	hidden := at.hidden || len(sensitive) > 0 || posesAsDigest
	if !hidden && len(credentials) == 0 {
		return text
	}
	mayBeToken := at.quotable && looksRandom(text)
	if at.secret || mayBeToken {
		sensitive = append(sensitive, text)
	}
	if at.setting && scrubbable(text) {
		w.settings = append(w.settings, spellings(text)...)
	}
	for _, c := range credentials {
		// A rule may have taken an ordinary word, which must not vanish from every message.
		if value := strings.Trim(text[c.from:c.to], "\\\"'`,;"); !w.definition() || looksRandom(value) {
			sensitive = append(sensitive, value)
		}
	}
	s := secret{value: text}
	for _, value := range sensitive {
		if scrubbable(value) {
			s.spellings = append(s.spellings, spellings(value)...)
		}
	}
	if hidden {
		return w.hide(s)
	}
	outline := sha256.Sum256([]byte(cut(text, credentials)))
	return w.hide(s) + record.OutlineMark + hex.EncodeToString(outline[:8])
}

func (w *walker) hide(s secret) string {
	digest := w.redactor.Digest(s.value)
	if s.number {
		// No JSON string holds this byte, so 1 and "1" stay apart.
		digest = w.redactor.Digest("\xff" + s.value)
	}
	if len(s.spellings) >= len(w.found[digest].spellings) {
		w.found[digest] = s
	}
	return digest
}

// scrub is for a message of the object that has been redacted and remembered.
func (w *walker) scrub(message string) string {
	return w.redactor.scrub(message, slices.Concat(w.found.spellings(), w.settings))
}
