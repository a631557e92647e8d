// Package fields names the fields of a recorded object, and compares versions by them.
// It is not a supported API.
package fields

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// Leaves returns an object's values by path.
func Leaves(o *record.Object) map[string]string {
	values := map[string]string{}
	if o == nil {
		return values
	}
	raw := []byte(o.Manifest)
	if raw == nil {
		raw, _ = json.Marshal(o) // It was decoded from JSON.
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if decoder.UseNumber(); decoder.Decode(&tree) == nil {
		flatten("", tree, values)
	}
	return values
}

func flatten(path string, value any, into map[string]string) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, field := range value {
			flatten(strings.TrimPrefix(path+"."+key, "."), field, into)
		}
	case []any:
		flattenList(path, value, into)
	default:
		into[path] = fmt.Sprint(value)
	}
}

// flattenList goes by the entries' names where it can, so that an insertion is one change.
func flattenList(path string, list []any, into map[string]string) {
	var scalars []string
	taken := map[string]bool{}
	for i, entry := range list {
		object, isObject := entry.(map[string]any)
		if !isObject {
			scalars = append(scalars, Hidden(fmt.Sprint(entry), "(secret)"))
			continue
		}
		name := EntryName(entry)
		if name == "" || taken[name] {
			name = fmt.Sprint(i)
		} else if taken[name] = true; len(object) > 1 {
			maps.DeleteFunc(object, func(key string, value any) bool { return value == name && slices.Contains(nameKeys, key) })
		}
		flatten(path+"["+name+"]", object, into)
	}
	if len(scalars) > 0 {
		into[path] = "[" + strings.Join(scalars, ", ") + "]"
	}
}

var nameKeys = []string{"name", "componentName"}

// EntryName returns what tells an entry of a JSON list from its neighbours, or "".
func EntryName(entry any) string {
	object, _ := entry.(map[string]any)
	for _, key := range nameKeys {
		if name, ok := object[key].(string); ok {
			return name
		}
	}
	return ""
}

// Hidden returns standIn for the digest of a secret, and any other value as it is.
func Hidden(value, standIn string) string {
	if strings.HasPrefix(value, record.DigestPrefix) {
		return standIn
	}
	return value
}

// Change is one field's old and new value. An absent value is empty.
type Change struct{ Field, From, To string }

// Chosen reports whether a change is more than what a controller fills in for a Cluster that leaves it open.
func (c Change) Chosen() bool {
	switch c.Field[strings.LastIndex(c.Field, ".")+1:] {
	case "componentDef", "shardingDef":
		return c.From != "" && !apis.Matches(c.From, c.To)
	case "serviceVersion", "topology":
		return c.From != ""
	}
	toZero := c.To == "0" || c.To == "false"
	return c.From != "" || !toZero
}

// SpecChanges compares the specs of two versions, by field. The first may be nil.
func SpecChanges(before, after *record.Object) (changes []Change) {
	from, to := Leaves(before), Leaves(after)
	for path := range from {
		if _, kept := to[path]; !kept {
			to[path] = ""
		}
	}
	for path, value := range to {
		if field, inSpec := strings.CutPrefix(path, "spec."); inSpec && !Same(field, from[path], value) {
			changes = append(changes, Change{Field: field, From: from[path], To: value})
		}
	}
	// A new generation has changed something, and these are then all that it can be.
	certain := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return Redacted(before, after, c.From, c.To) })
	if sameGeneration := before != nil && after != nil && before.Generation == after.Generation; sameGeneration || len(certain) > 0 {
		changes = certain
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Field, b.Field) })
	return changes
}

// Redacted reports whether a field's two values may differ only because one version was recorded under other rules for secrets.
func Redacted(before, after *record.Object, from, to string) bool {
	if before == nil || after == nil || before.Redaction == after.Redaction || from == "" || to == "" {
		return false
	}
	hidden := func(value string) int {
		return strings.Count(value, record.DigestPrefix) + strings.Count(value, record.Redacted) + strings.Count(value, "(secret)")
	}
	return hidden(from) != hidden(to)
}

// plainQuantity has no exponent, which could make a comparison take for ever.
var plainQuantity = regexp.MustCompile(`^[0-9.]{1,24}[a-zA-Z]{0,2}$`)

// Same reports whether two values of a field mean the same. A controller that
// writes an object back rewrites its quantities, and adds or drops what is false.
func Same(field, a, b string) bool {
	if cmp.Or(a, "false") == cmp.Or(b, "false") {
		return true
	}
	sized := strings.Contains(field, "requests.") || strings.Contains(field, "limits.") || strings.HasSuffix(field, "storage")
	if !sized || !plainQuantity.MatchString(a) || !plainQuantity.MatchString(b) {
		return false
	}
	x, badA := resource.ParseQuantity(a)
	y, badB := resource.ParseQuantity(b)
	return badA == nil && badB == nil && x.Cmp(y) == 0
}
