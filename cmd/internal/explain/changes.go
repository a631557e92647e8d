package explain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/replay"
)

// Change is one field's old and new value. An absent value is empty.
type Change struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

func (c Change) String() string {
	switch {
	case c.From == "":
		return c.Field + ": " + c.To
	case c.To == "":
		return c.Field + ": " + c.From + " → (none)"
	}
	return c.Field + ": " + c.From + " → " + c.To
}

// bookkeeping lists the fields that change with every write, or that repeat the object's name.
var bookkeeping = []string{"kind", "apiVersion", "name", "namespace", "uid", "cluster", "resourceVersion", "created",
	"metadata.name", "metadata.namespace", "metadata.uid", "metadata.resourceVersion", "metadata.creationTimestamp"}

// allChanges compares two versions of an object field by field. The first may be nil.
func allChanges(before, after *record.Object) (changes []Change) {
	if after.Gone {
		return []Change{{Field: "gone", To: "true"}}
	}
	from, to := leaves(before), leaves(after)
	names := slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if from[name] != to[name] && !slices.Contains(bookkeeping, name) {
			changes = append(changes, Change{Field: name, From: readable(hidden(from[name], "(secret)")), To: readable(hidden(to[name], "(new secret)"))})
		}
	}
	return changes
}

func hidden(value, standIn string) string {
	if strings.HasPrefix(value, record.DigestPrefix) {
		return standIn
	}
	return value
}

// millibytes matches a number too large to be millicores.
var millibytes = regexp.MustCompile(`\b\d{10,18}m\b`)

// readable undoes Kubernetes' spelling of a size that is no whole number of bytes: 644245094400m is 0.6Gi.
func readable(text string) string {
	return millibytes.ReplaceAllStringFunc(text, func(value string) string {
		n, _ := strconv.ParseInt(strings.TrimSuffix(value, "m"), 10, 64) // It has at most 18 digits.
		for i, unit := range []string{"Gi", "Mi"} {
			if size := int64(1) << (30 - 10*i); n%size == 0 {
				return strconv.FormatFloat(float64(n/size)/1000, 'f', -1, 64) + unit
			}
		}
		return value
	})
}

// respelled reports whether a change only writes the same quantity another way, as 0.5Gi to 512Mi does.
func respelled(c Change) bool {
	if !strings.Contains(c.Field, "resources.") || len(c.From)+len(c.To) > 40 || strings.ContainsAny(c.From+c.To, "eE") {
		return false
	}
	from, fromErr := resource.ParseQuantity(c.From)
	to, toErr := resource.ParseQuantity(c.To)
	return fromErr == nil && toErr == nil && from.Cmp(to) == 0
}

func under(prefix string, changes []Change) (kept []Change) {
	for _, c := range changes {
		if field, ok := strings.CutPrefix(c.Field, prefix); ok {
			kept = append(kept, Change{Field: field, From: c.From, To: c.To})
		}
	}
	return kept
}

// leaves returns an object's values by path.
func leaves(o *record.Object) map[string]string {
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
			flatten(joined(".", path, key), field, into)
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
			scalars = append(scalars, hidden(fmt.Sprint(entry), "(secret)"))
			continue
		}
		name := replay.EntryName(entry)
		if name == "" || taken[name] {
			name = fmt.Sprint(i)
		} else if taken[name] = true; len(object) > 1 {
			maps.DeleteFunc(object, func(key string, value any) bool { return (key == "name" || key == "componentName") && value == name })
		}
		flatten(path+"["+name+"]", object, into)
	}
	if len(scalars) > 0 {
		into[path] = "[" + strings.Join(scalars, ", ") + "]"
	}
}
