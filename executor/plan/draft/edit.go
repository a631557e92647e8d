package draft

import (
	"fmt"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// Change sets or removes one field of a Cluster. Edits are made of changes and
// not of whole objects, so that the fields we do not model survive.
type Change struct {
	// Path is a JSON pointer whose parent exists. One that ends in "-" appends.
	Path string
	// Value is nil to remove the field.
	Value any
	// Component, Field, Was and Wanted say the same to a person.
	Component, Field, Was, Wanted string
}

func (c Change) String() string {
	if c.Component == "" {
		return fmt.Sprintf("%s: %s", c.Field, c.Wanted)
	}
	return fmt.Sprintf("%s: %s on component %s", c.Field, c.Wanted, c.Component)
}

// Describe puts changes in words.
func Describe(changes []Change) string {
	var words []string
	for _, c := range changes {
		if c.Field != "" {
			words = append(words, c.String())
		}
	}
	return strings.Join(words, ", ")
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// MapEntries returns the changes that set one entry of the string map at path,
// which now holds current, and remove others. If it is empty they replace it, so an edit can call this only once for it.
func MapEntries(path string, current map[string]string, key, value string, remove ...string) []Change {
	if len(current) == 0 {
		return []Change{{Path: path, Value: map[string]string{key: value}}}
	}
	changes := []Change{{Path: path + "/" + pointerEscaper.Replace(key), Value: value}}
	for _, key := range remove {
		changes = append(changes, RemoveEntry(path, key))
	}
	return changes
}

// RemoveEntry returns the change that removes an entry of the map at path.
func RemoveEntry(path, key string) Change {
	return Change{Path: path + "/" + pointerEscaper.Replace(key)}
}

// Edit returns the step that makes changes to exactly this version of an object.
func Edit(o *record.Object, changes []Change, why string) record.Step {
	patch := []Fields{{"op": "replace", "path": "/metadata/resourceVersion", "value": o.ResourceVersion}}
	for _, c := range changes {
		if c.Value == nil {
			patch = append(patch, Fields{"op": "remove", "path": c.Path})
		} else {
			patch = append(patch, Fields{"op": "add", "path": c.Path, "value": c.Value})
		}
	}
	return record.Step{Verb: record.VerbEdit, Target: o.Ref, UID: o.UID, Why: why, Body: JSON(patch)}
}
