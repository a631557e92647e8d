package fields

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
)

// Skipped counts the versions of the spec that lie between two. The first may be nil.
func Skipped(before, after *record.Object) int64 {
	skipped := after.Generation - 1
	if before != nil {
		skipped -= before.Generation
	}
	// A deletion raises the generation too.
	if after.Terminating() && (before == nil || !before.Terminating()) {
		skipped--
	}
	return max(skipped, 0)
}

// Writer returns the field manager that made a spec of the one before it, which is nil for a new object.
// It returns "" unless the evidence shows that this write was theirs.
func Writer(before, after *record.Object) string {
	if before != nil && before.UID != after.UID {
		before = nil
	}
	if Skipped(before, after) > 0 || before != nil && leftNoTrace(before, after) {
		return ""
	}
	changes := SpecChanges(before, after)
	if after.Managers == nil {
		return lastWriter(before, after, changes)
	}
	var telling []string
	owners, lists := after.Managers.Owners(), filledLists(after)
	for _, c := range changes {
		field := "spec." + c.Field
		// A field that is removed or defaulted has no owner, though its parent may have one.
		// But whoever changes a list that is written whole takes all of it.
		_, owned := owners.Of(field)
		isSet := c.To != "" && (owned == field || strings.HasSuffix(owned, "[") || before == nil && owned != "")
		if inWholeList := lists[owned] && strings.HasPrefix(field, owned+"["); isSet || inWholeList {
			telling = append(telling, field)
		}
	}
	for _, c := range FileChanges(before, after) {
		telling = append(telling, record.AnnotationPath(c.Field))
	}
	return after.Managers.Only(telling...)
}

// leftNoTrace reports whether no manager's entry is new, though the second has passed. What a mutating webhook changes keeps its owner.
func leftNoTrace(before, after *record.Object) bool {
	dated := !after.Written.IsZero() && after.Seen.Sub(after.Written) > tieTime
	return dated && !after.Written.After(before.Written) && maps.EqualFunc(before.Managers, after.Managers, slices.Equal)
}

// filledLists returns the paths of the outermost lists that have entries. That of an empty one does not show how it is written.
func filledLists(o *record.Object) map[string]bool {
	lists := map[string]bool{}
	for path := range Leaves(o) {
		if list, _, inList := strings.Cut(path, "["); inList {
			lists[list] = true
		}
	}
	return lists
}

// tieTime is how far apart two writes must be seen to have been made in different seconds.
const tieTime = 2 * time.Second

// lastWriter reads a record that names only the latest manager. That can be the one
// before, if it wrote in the same second or if this write only removed fields.
func lastWriter(before, after *record.Object, changes []Change) string {
	sets := slices.ContainsFunc(changes, func(c Change) bool { return c.To != "" })
	mayBeTied := before != nil && before.Writer == after.Writer && after.Seen.Sub(before.Seen) < tieTime
	if !sets || mayBeTied || after.WriterTied {
		return ""
	}
	return record.ManagerName(after.Writer)
}
