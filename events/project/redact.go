package project

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// redactor copies one manifest with digests for its secrets. It goes by the
// shape of the JSON, not by our types, so that it covers fields we do not model.
type redactor struct {
	vault *Vault
	kind  record.Kind
	found secrets
	// messages are the free texts of the status, still to be scrubbed in the copy.
	messages []statusMessage
}

type statusMessage struct {
	holder    map[string]any
	key, text string
}

// place is what the path to a value says of it.
type place struct {
	// field is the nearest key; the elements of a list share the list's.
	field string
	// hidden values are digested. Secret ones are scrubbed from messages too.
	hidden, secret bool
	// named says that the value's own name is secret-looking, so a number counts.
	named     bool
	reference bool
	status    bool
	// listed says that the value is an element of a list.
	listed bool
}

func (r *redactor) manifest(content map[string]any) map[string]any {
	out := make(map[string]any, len(content))
	for key, value := range content {
		if metadata, ok := value.(map[string]any); ok && key == "metadata" {
			out[key] = r.metadata(metadata)
		} else {
			out[key] = r.value(value, r.descend(place{status: key == "status"}, content, key))
		}
	}
	return out
}

func (r *redactor) metadata(metadata map[string]any) map[string]any {
	out := r.object(metadata, place{field: "metadata"})
	if annotations, ok := metadata["annotations"].(map[string]any); ok {
		kept := make(map[string]any, len(annotations))
		for key, value := range annotations {
			if kept[key] = value; !harmlessAnnotation(key) {
				kept[key] = r.value(value, place{hidden: true, secret: secretName(key)})
			}
		}
		out["annotations"] = kept
	}
	return out
}

func (r *redactor) value(value any, at place) any {
	switch value := value.(type) {
	case map[string]any:
		return r.object(value, at)
	case []any:
		at.listed = true
		out := make([]any, len(value))
		for i, element := range value {
			out[i] = r.value(element, at)
		}
		return out
	case string:
		return r.text(value, at)
	case int64, float64:
		if literal, err := json.Marshal(value); at.named && err == nil {
			return r.hide(secret{value: string(literal), number: true})
		}
	}
	return value
}

func (r *redactor) object(object map[string]any, at place) map[string]any {
	out := make(map[string]any, len(object))
	for key, value := range object {
		text, isText := value.(string)
		switch {
		// A Cluster's marker holds digests, which Fill leaves alone there.
		case isText && strings.HasPrefix(key, ownPrefix):
			out[key] = text
		case isText && at.status && (key == "message" || at.field == "message"):
			r.messages = append(r.messages, statusMessage{out, key, text})
		default:
			out[key] = r.value(value, r.descend(at, object, key))
		}
	}
	return out
}

// descend returns the place of object[key].
func (r *redactor) descend(parent place, object map[string]any, key string) place {
	at := place{field: key, hidden: parent.hidden, secret: parent.secret, reference: parent.reference, status: parent.status}
	plain := place{field: key, status: parent.status}
	_, isObject := object[key].(map[string]any)
	_, isList := object[key].([]any)
	// The keys of these maps are the user's, and say nothing of the structure.
	userKey := !parent.listed && (parent.field == "annotations" || parent.field == "variables" || envField(parent.field))

	switch {
	case userKey:
		at.named = secretName(key)
		at.hidden = at.hidden || strings.Contains(key, "last-applied")
	case envField(key) && !r.definition() && (isObject || isList || !parent.reference):
		plain.hidden = true
		return plain
	case parent.reference || referenceField(key):
		plain.reference = true
		return plain
	// A component may well be called token-store.
	case parent.status && !parent.listed && (parent.field == "components" || parent.field == "shardings"):
		return plain
	case key == "passwordGenerationPolicy" || key == "passwordConfig":
		return plain
	case key == "auth" && r.kind == record.KindServiceDescriptor:
		at.hidden = true
	case key == "value":
		name, _ := object["name"].(string)
		pairKey, _ := object["key"].(string)
		at.named = secretName(name) || secretName(pairKey)
	case !isObject && namingField(key), key == "key" && keyNamesSomething(parent, object):
		return plain
	default:
		at.named = secretName(key)
	}
	if at.named {
		at.hidden, at.secret = true, true
	}
	return at
}

// keyNamesSomething reports whether an object's field "key" is a name, not key material.
func keyNamesSomething(parent place, object map[string]any) bool {
	_, paired := object["value"]
	_, named := object["name"]
	return paired || parent.field == "parameters" && parent.listed || parent.field == "items" ||
		named && strings.Contains(strings.ToLower(parent.field), "secret")
}

func (r *redactor) definition() bool {
	return r.kind != record.KindCluster && r.kind != record.KindOpsRequest && r.kind != record.KindServiceDescriptor
}

func (r *redactor) text(text string, at place) string {
	// A status may hold a digest that we wrote there, having lost its value.
	if text == "" || at.status && wholeDigest(text) {
		return text
	}
	embedded := embeddedSecrets(text)
	if r.definition() {
		// Planners expand a definition's variables, so they have to see them.
		embedded = slices.DeleteFunc(embedded, variable.MatchString)
		if variable.MatchString(text) {
			at.hidden, at.secret = false, false
		}
	}
	// Text that looks like a digest is digested in turn, or Fill would trade it
	// for someone else's secret.
	if !at.hidden && len(embedded) == 0 && (at.status || !strings.Contains(text, record.DigestPrefix)) {
		return text
	}
	if at.secret {
		embedded = append(embedded, text)
	}
	s := secret{value: text}
	for _, sensitive := range embedded {
		if scrubbable(sensitive) {
			s.spellings = append(s.spellings, spellings(sensitive)...)
		}
	}
	return r.hide(s)
}

func (r *redactor) hide(s secret) string {
	digest := r.vault.Digest(s.value)
	if s.number {
		// No JSON string holds this byte, so 1 and "1" stay apart.
		digest = r.vault.Digest("\xff" + s.value)
	}
	if len(s.spellings) >= len(r.found[digest].spellings) {
		r.found[digest] = s
	}
	return digest
}
