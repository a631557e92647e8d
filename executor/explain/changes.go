package explain

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opslog/opslog/events/record"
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
	names := slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if from[name] != to[name] && !slices.Contains(bookkeeping, name) && !fields.Redacted(before, after, from[name], to[name]) {
			changes = append(changes, Shown(name, from[name], to[name]))
		}
	}
	return changes
}

// Shown returns a change as people read it, with no digest of a secret.
func Shown(field, from, to string) Change {
	return Change{Field: field, From: readable(fields.Hidden(from, "(secret)")), To: readable(fields.Hidden(to, "(new secret)"))}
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

// respelled reports whether a change only writes the same value another way, as 0.5Gi to 512Mi does.
func respelled(c Change) bool {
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
