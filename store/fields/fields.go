// Package fields names the fields of a recorded object, and compares versions by them.
// It is not a supported API.
package fields

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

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
			maps.DeleteFunc(object, func(key string, value any) bool { return value == name && (key == "name" || key == "componentName") })
		}
		flatten(path+"["+name+"]", object, into)
	}
	if len(scalars) > 0 {
		into[path] = "[" + strings.Join(scalars, ", ") + "]"
	}
}

// EntryName returns what tells an entry of a JSON list from its neighbours, or "".
func EntryName(entry any) string {
	object, _ := entry.(map[string]any)
	for _, key := range []string{"name", "componentName"} {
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
