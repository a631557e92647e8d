package redact

import (
	"fmt"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// place is what the path to a value says of it.
type place struct {
	// field is the nearest key; the elements of a list share the list's.
	field string
	// root is the manifest itself, and own its metadata.
	root, own bool
	// hidden values are digested. Secret ones are scrubbed from messages too, and quotable ones if they look random.
	hidden, secret, quotable bool
	// named says that the value's own name is secret-looking, so a number counts.
	named bool
	// setting says that it is the value of a parameter or a variable.
	setting   bool
	reference bool
	status    bool
	message   bool
	service   bool
	image     bool
	// listed says that the value is an element of a list.
	listed bool
	// command is what precedes a list of arguments, and credentials are those that the place gives away in a text.
	command     string
	credentials []span
}

func (p place) holdsMessage(key string) bool {
	return p.status && (key == "message" || p.field == "message")
}

// descend returns the place of object[key].
func (w *walker) descend(parent place, object map[string]any, key string) place {
	opensStatus := parent.root && key == "status"
	// Those that an OpsRollout gives its ops are hidden as they will be there.
	ofOp := w.kind == record.KindOpsRollout && (parent.field == "template" || parent.field == "requests")
	ownMetadata, ownAnnotations := parent.root && key == "metadata", (parent.own || ofOp) && key == "annotations"
	plain := place{
		field:   key,
		status:  parent.status || opensStatus,
		service: parent.service || key == "services",
		own:     ownMetadata || ownAnnotations,
		image:   key == "image" || parent.field == "images",
	}
	at := plain
	at.hidden, at.secret, at.quotable, at.reference = parent.hidden, parent.secret, parent.quotable, parent.reference
	text, _ := object[key].(string)
	_, isObject := object[key].(map[string]any)
	_, isList := object[key].([]any)
	namesReferent := parent.reference && !isObject && !isList
	// The keys of a map under such a field are the user's, and say nothing of the structure.
	entryOf := func(is bool) bool { return is && !parent.listed }
	if command, ok := object["command"].([]any); ok && key == "args" {
		at.command = strings.Trim(fmt.Sprint(command), "[]")
	}

	switch {
	case parent.own && parent.field == "annotations":
		plain.own, plain.hidden = false, !harmlessAnnotation(key)
		plain.secret = plain.hidden && suggestsSecret(key)
		return plain
	case entryOf(settingsField(parent.field) && !w.definition()):
		return at.ofSetting(key, object[key])
	case entryOf(parent.field == "annotations"):
		at.named = suggestsSecret(key)
		at.hidden = at.hidden || strings.Contains(key, "last-applied")
		random := !at.service && !strings.Contains(key, "kubeblocks.io/") && looksRandom(text)
		if suspect := random || endsInCredential(key); suspect && !w.definition() {
			at.credentials = []span{{0, len(text)}}
		}
	case entryOf(parent.field == "variables" || envField(parent.field)):
		at.named = suggestsSecret(key)
	case entryOf(parent.field == "labels") && endsInCredential(key):
		at.credentials = []span{{0, len(text)}}
	case envField(key) && !w.definition() && !namesReferent:
		plain.hidden, plain.quotable = true, true
		return plain
	case parent.reference || referenceField(key):
		plain.reference = true
		return plain
	// A component may well be called token-store.
	case parent.status && entryOf(parent.field == "components" || parent.field == "shardings"):
		return plain
	case key == "passwordGenerationPolicy" || key == "passwordConfig":
		return plain
	case key == "auth" && w.kind == record.KindServiceDescriptor, key == "fileContent":
		at.hidden = true
	case key == "value":
		name, _ := object["name"].(string)
		pairKey, _ := object["key"].(string)
		// The kubelet and the planner have to see what a definition's var refers to.
		literalVar := w.definition() && parent.field == "vars" && !strings.Contains(text, "$(")
		if literalPatch := w.definition() && parent.field == "jsonPatches" && !strings.Contains(text, "$("); literalPatch {
			path, _ := object["path"].(string)
			return at.ofSetting(path, object[key])
		}
		usersSetting := !w.definition() && settingsField(parent.field)
		if literalVar || usersSetting {
			return at.ofSetting(name+pairKey, object[key])
		}
		at.named = suggestsSecret(name) || suggestsSecret(pairKey)
	case !isObject && namingField(key), key == "key" && keyNamesSomething(parent, object):
		return plain
	default:
		at.named = suggestsSecret(key)
	}
	if at.named {
		at.hidden, at.secret = true, true
	}
	return at
}

// ofSetting returns the place of the value of a parameter or a variable.
func (p place) ofSetting(name string, value any) place {
	if !p.hidden && harmlessSetting(name, fmt.Sprint(value)) {
		return p
	}
	p.named = suggestsSecret(name) || endsInCredential(name)
	p.hidden, p.setting, p.quotable, p.secret = true, true, true, p.secret || p.named
	return p
}

// keyNamesSomething reports whether an object's field "key" is a name, not key material.
func keyNamesSomething(parent place, object map[string]any) bool {
	_, paired := object["value"]
	_, named := object["name"]
	inParameters := parent.field == "parameters" && parent.listed
	inSecretReference := named && strings.Contains(strings.ToLower(parent.field), "secret")
	return paired || inParameters || parent.field == "items" || inSecretReference
}

func settingsField(field string) bool {
	listsParameters := strings.HasSuffix(field, "Parameters") && field != "componentParameters"
	return field == "variables" || field == "vars" || field == "parameters" || listsParameters
}
