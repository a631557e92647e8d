package explain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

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
			changes = append(changes, Change{Field: name, From: readable(name, hidden(from[name], "(secret)")), To: readable(name, hidden(to[name], "(new secret)"))})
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

// readable undoes Kubernetes' spelling of a size that is no whole number of bytes: 644245094400m is 0.6Gi.
func readable(field, value string) string {
	digits, fractional := strings.CutSuffix(value, "m")
	millibytes, err := strconv.ParseInt(digits, 10, 64)
	if !fractional || err != nil || !strings.HasSuffix(field, "memory") && !strings.HasSuffix(field, "storage") {
		return value
	}
	for i, unit := range []string{"Gi", "Mi"} {
		if size := int64(1) << (30 - 10*i); millibytes%size == 0 {
			return strconv.FormatFloat(float64(millibytes/size)/1000, 'f', -1, 64) + unit
		}
	}
	return value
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
			maps.DeleteFunc(object, func(key string, value any) bool { return value == name && (key == "name" || key == "componentName") })
		}
		flatten(path+"["+name+"]", object, into)
	}
	if len(scalars) > 0 {
		into[path] = "[" + strings.Join(scalars, ", ") + "]"
	}
}
