// Package dump reads what kubectl wrote, a watch stream or a dump, into the
// observations that an engine would have recorded had it been watching.
// It is not a supported API.
package dump

import (
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
)

// Trace is the versions of some objects, in order of time.
type Trace struct {
	Entries []Entry
	// Kinds lists what the source holds. Any other kind is unknown, not empty.
	Kinds []record.Kind
	// Listed counts the entries that it takes to know all that existed at the
	// start. Until then, an object that is absent may only be late.
	Listed int
	// Latest is the latest time in the source, and no earlier than any entry.
	Latest time.Time
	// Dump says that the source holds one version of each object, and so no history.
	Dump bool
	// Estimated says that some times were taken from the objects, for want of the times at which they were seen.
	Estimated bool
	// Interruptions counts the watches that the API server broke off.
	Interruptions int
}

// Entry is one version of an object, or its deletion.
type Entry struct {
	Time   time.Time
	Object *record.Object
}

// Snapshot returns the trace of objects that were all read at one time.
func Snapshot(objects []*record.Object, kinds []record.Kind, now time.Time) *Trace {
	t := &Trace{Kinds: slices.Sorted(slices.Values(kinds)), Listed: len(objects), Latest: now, Dump: true}
	for _, o := range objects {
		t.Entries = append(t.Entries, Entry{Time: now, Object: o})
	}
	return t
}
