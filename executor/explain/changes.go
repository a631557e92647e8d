package explain

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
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
	from, to := fields.Leaves(before), fields.Leaves(after)
	for _, name := range sets.List(sets.KeySet(from).Union(sets.KeySet(to))) {
		if from[name] != to[name] && !slices.Contains(bookkeeping, name) && !fields.Redacted(before, after, from[name], to[name]) {
			changes = append(changes, Shown(name, from[name], to[name]))
		}
	}
	return changes
}

// Shown returns a change as people read it, with no digest of a secret.
func Shown(field, from, to string) Change {
	return Change{Field: field, From: Readable(fields.Hidden(from, "(secret)")), To: Readable(fields.Hidden(to, "(new secret)"))}
}

// SpecChanges is fields.SpecChanges as people read it.
func SpecChanges(before, after *record.Object) (changes []Change) {
	const ours = " (opslog holds the roll)"
	for _, c := range fields.SpecChanges(before, after) {
		if fields.Held(before, c.Field, c.From) {
			c.From += ours
		} else if fields.Held(after, c.Field, c.To) {
			c.To += ours
		}
		changes = append(changes, Shown(c.Field, c.From, c.To))
	}
	return changes
}

// millibytes matches a number too large to be millicores.
var millibytes = regexp.MustCompile(`\b\d{10,18}m\b`)

// Readable undoes Kubernetes' canonical form of a size that is no whole number of bytes: 644245094400m is 0.6Gi.
func Readable(text string) string {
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

// sameValue reports whether a change only writes the same value another way, as 0.5Gi to 512Mi does.
func sameValue(c Change) bool {
	return c.From != "" && c.To != "" && fields.Same(c.Field, c.From, c.To)
}

func under(prefix string, changes []Change) (kept []Change) {
	for _, c := range changes {
		if field, ok := strings.CutPrefix(c.Field, prefix); ok {
			kept = append(kept, Change{Field: field, From: c.From, To: c.To})
		}
	}
	return kept
}

// DefinitionEdit says who changed a definition and when, and lists the fields.
func DefinitionEdit(tx *store.Tx, change record.DefinitionChange) (text string, changes []Change) {
	if change.To == 0 {
		return "its deletion", []Change{{Field: "gone", To: "true"}}
	}
	to, err := tx.Record(change.To)
	if err != nil {
		return "an edit that this excerpt does not hold", nil
	}
	var before *record.Object
	if from, err := tx.Record(change.From); err == nil {
		before = from.Object()
	}
	text = "the edit of " + Stamp(to.Time)
	if editor := tx.DefinitionEditor(change).Name; editor != "" {
		text += " by " + editor
	}
	return text, SpecChanges(before, to.Object())
}
