package fields

import (
	"maps"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// FileChanges compares the scripts and configs that two versions of a ComponentDefinition hold in
// annotations, which no generation counts. A field is the annotation's key. The first version may be nil.
func FileChanges(before, after *record.Object) (changes []Change) {
	if before == nil || after.Kind != record.KindComponentDefinition {
		return nil
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before.Annotations)), maps.Keys(after.Annotations))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		from, to := before.Annotations[key], after.Annotations[key]
		if strings.HasPrefix(key, record.InlinePrefix) && from != to && !Redacted(before, after, from, to) {
			changes = append(changes, Change{Field: key, From: from, To: to})
		}
	}
	return changes
}
