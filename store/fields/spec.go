package fields

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
)

// Change is one field's old and new value. An absent value is empty.
type Change struct{ Field, From, To string }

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
	if len(certain) > 0 || len(changes) > 0 && before.Generation == after.Generation {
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
// writes an object back respells its quantities, and adds or drops what is false.
func Same(field, a, b string) bool {
	if a == b || a+b == "false" && (a == "" || b == "") {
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
