package redact

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// ErrUnknownDigest means that no live object that a step may draw on holds the value of a digest,
// or that the value would be recorded in the place that the step has for it.
var ErrUnknownDigest = errors.New("no live object holds, for this place, the value")

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

func isDigest(text string) bool {
	return strings.HasPrefix(text, record.DigestPrefix) && record.DigestPattern.FindString(text) == text
}

// Fill returns a JSON body with the values back in place of their digests,
// whether a digest is a whole string or part of one. Anyone can type a digest,
// so it knows only the values that the step may draw on.
//
// Digests stay in opslog.io/ annotations and in the text of messages: those are
// recorded as they are, so a value put there would come back into the log. For
// the same reason a Cluster or an op is given a value only in a place where it
// becomes a digest again, whatever a marker or a status has asked for.
func (r *Redactor) Fill(step record.Step, body []byte) ([]byte, error) {
	filled, unknown, err := r.fill(step, body)
	if err != nil {
		return nil, err
	}
	if unknown != "" {
		return nil, fmt.Errorf("%w of %s", ErrUnknownDigest, unknown)
	}
	return filled, nil
}

// FillKnown is Fill that leaves what it cannot fill.
func (r *Redactor) FillKnown(step record.Step, body []byte) []byte {
	filled, _, err := r.fill(step, body)
	if err != nil {
		return body
	}
	return filled
}

// fill also returns the lowest digest that it does not know.
func (r *Redactor) fill(step record.Step, body []byte) (filled []byte, unknown string, err error) {
	if !bytes.Contains(body, []byte(record.DigestPrefix)) {
		return body, "", nil
	}
	if !json.Valid(body) {
		return nil, "", errors.New("fill in secrets: the body is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var document any
	if err := decoder.Decode(&document); err != nil {
		return nil, "", fmt.Errorf("fill in secrets: %w", err)
	}
	f := &filler{redactor: r, scopes: scopesOfStep(step)}
	at := place{hidden: true}
	if kind := step.Target.Kind; kind == record.KindCluster || kind == record.KindOpsRequest {
		f.walker, at = r.walker(kind), place{root: true}
	}
	filled, err = json.Marshal(f.value(document, at))
	return filled, f.unknown, err
}

type filler struct {
	redactor *Redactor
	scopes   []scope
	// walker is set if the target is recorded in full.
	walker  *walker
	unknown string
}

func (f *filler) value(value any, at place) any {
	switch value := value.(type) {
	case map[string]any:
		if path, ok := value["path"].(string); ok && value["op"] != nil {
			f.operation(value, path, at)
		} else {
			f.object(value, at)
		}
	case []any:
		at.listed = true
		for i, element := range value {
			value[i] = f.value(element, at)
		}
	case string:
		return f.text(value, at)
	}
	return value
}

func (f *filler) object(object map[string]any, at place) {
	places := map[string]place{}
	for key := range object {
		places[key] = f.descend(at, object, key)
	}
	for key, child := range object {
		switch text, isText := child.(string); {
		case isText && key == apis.AnnotationRestoreFrom:
			object[key] = f.restoreAnnotation(text)
		// The kubelet would expand $(NAME) and $$ inside the commands. The planner has escaped those that it saw.
		case isText && key == "value" && object["name"] == apis.AgentActionsEnv:
			object[key] = f.replace(text, func(value string) string { return strings.ReplaceAll(jsonEscaped(value), "$", "$$") })
		case !keepsDigests(key, child):
			object[key] = f.value(child, places[key])
		}
	}
}

// restoreAnnotation fills the one text that holds JSON within JSON, where a value must be escaped twice.
func (f *filler) restoreAnnotation(text string) any {
	hidden := place{hidden: true}
	var document any
	if json.Unmarshal([]byte(text), &document) != nil {
		return f.text(text, hidden)
	}
	filled, _ := json.Marshal(f.value(document, hidden)) // It is made of JSON.
	return string(filled)
}

// operation fills one of a JSON patch, as the field at the end of its path.
func (f *filler) operation(operation map[string]any, path string, at place) {
	if operation["value"] == nil {
		return
	}
	keys := strings.Split(strings.TrimPrefix(path, "/"), "/")
	for i, key := range keys {
		key = pointerUnescaper.Replace(key)
		switch isIndex := strings.Trim(key, "-0123456789") == ""; {
		case isIndex:
			at.listed = true
		case i < len(keys)-1:
			at = f.descend(at, map[string]any{key: map[string]any{}}, key)
		default:
			field := map[string]any{key: operation["value"]}
			f.object(field, at)
			operation["value"] = field[key]
			return
		}
	}
	operation["value"] = f.value(operation["value"], at)
}

// descend returns the place that object[key] has once it is filled in.
func (f *filler) descend(parent place, object map[string]any, key string) place {
	hiddenThroughout := parent.hidden && parent.field == ""
	if f.walker == nil || hiddenThroughout {
		return parent
	}
	if text, isText := object[key].(string); isText && isDigest(text) {
		if s, known := f.redactor.lookUp(f.scopes, text); known {
			object = maps.Clone(object)
			object[key] = s.value
		}
	}
	at := f.walker.descend(parent, object, key)
	at.message = parent.holdsMessage(key)
	return at
}

func keepsDigests(field string, value any) bool {
	text, isText := value.(string)
	isMessage := field == "message" && !isDigest(text)
	return isText && (strings.HasPrefix(field, ownPrefix) || isMessage)
}

func (f *filler) text(text string, at place) any {
	if !strings.Contains(text, record.DigestPrefix) {
		return text
	}
	escape := func(value string) string { return value }
	// A sidecar is given its actions as JSON inside a variable.
	if json.Valid([]byte(text)) {
		escape = jsonEscaped
	}
	var filled any = f.replace(text, escape)
	if s, known := f.redactor.lookUp(f.scopes, text); known && s.number && isDigest(text) {
		filled = json.Number(s.value)
	}
	if f.walker != nil && !f.hiddenAgain(filled, at) {
		f.miss(record.DigestPattern.FindString(text))
		return text
	}
	return filled
}

func (f *filler) hiddenAgain(filled any, at place) bool {
	text, isText := filled.(string)
	if !isText {
		return at.named
	}
	return !at.message && f.walker.text(text, at) != text
}

func (f *filler) replace(text string, escape func(string) string) string {
	return record.DigestPattern.ReplaceAllStringFunc(text, func(digest string) string {
		s, known := f.redactor.lookUp(f.scopes, digest)
		if !known {
			f.miss(digest)
			return digest
		}
		return escape(s.value)
	})
}

func (f *filler) miss(digest string) {
	if lowest := f.unknown == "" || digest < f.unknown; lowest && digest != "" {
		f.unknown = digest
	}
}

// jsonEscaped returns text as it stands between the quotes of a JSON string.
func jsonEscaped(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted[1 : len(quoted)-1])
}

// A scope is a set of values that a step may draw on: those of a namespace, of one Backup or OpsRollout, or one of these.
type scope record.Ref

var (
	clusterScoped = scope{}
	addresses     = scope{Kind: record.KindServiceDescriptor}
	// anywhere has every value. It is for scrubbing, and no step draws on it.
	anywhere = scope{Kind: "*"}
)

func scopesOfValue(holder record.Ref, s secret) []scope {
	scopes := []scope{anywhere, {Namespace: holder.Namespace}}
	switch {
	case holder.Kind == record.KindBackup, holder.Kind == record.KindOpsRollout:
		return append(scopes, scope(holder))
	case s.address:
		return append(scopes, addresses)
	}
	return scopes
}

func scopesOfStep(step record.Step) []scope {
	scopes := []scope{{Namespace: step.Target.Namespace}, clusterScoped}
	switch kind := step.Target.Kind; {
	case step.MadeFor != nil:
		return []scope{scope(step.MadeFor.OpsRollout)}
	case step.Verb == record.VerbCreate && kind == record.KindCluster:
		return append(scopes, restoredFrom(step.Body)...)
	// These are made from markers, which a user can write.
	case step.Verb == record.VerbStatus, kind == record.KindCluster, kind == record.KindOpsRequest:
		return scopes
	}
	return append(scopes, addresses)
}

// restoredFrom returns the Backups that the manifest of a new Cluster names.
func restoredFrom(manifest []byte) (backups []scope) {
	var cluster metav1.PartialObjectMetadata
	var sources map[string]struct{ Namespace, Name string }
	if json.Unmarshal(manifest, &cluster) != nil {
		return nil
	}
	if json.Unmarshal([]byte(cluster.Annotations[apis.AnnotationRestoreFrom]), &sources) != nil {
		return nil
	}
	for _, source := range sources {
		backups = append(backups, scope{Kind: record.KindBackup, Namespace: source.Namespace, Name: source.Name})
	}
	return backups
}

// markAddresses marks what a redacted ServiceDescriptor offers to other namespaces.
func (s secrets) markAddresses(descriptor *unstructured.Unstructured) {
	for _, field := range []string{"endpoint", "host", "port", "podFQDNs"} {
		digest, _, _ := unstructured.NestedString(descriptor.Object, "spec", field, "value")
		if found, hidden := s[digest]; hidden {
			found.address = true
			s[digest] = found
		}
	}
}
