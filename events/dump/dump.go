// Package dump reads what kubectl, kbcli or opslog dump wrote, a watch stream or a dump,
// into the observations that an engine would have recorded had it been watching.
// It is not a supported API.
package dump

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/record"
)

// Recording is the versions of some objects, in order of time.
type Recording struct {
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
	// Notes are sentences for the user, on what the source lacks or where it is from.
	Notes []string
	// LeftOut holds the Clusters whose objects Adapt has taken out.
	LeftOut []LeftOut

	// release is that of KubeBlocks, if the source names it.
	release string
}

// Entry is one version of an object, or its deletion.
type Entry struct {
	Time   time.Time
	Object *record.Object
}

// Snapshot returns the trace of objects that were all read at one time.
func Snapshot(objects []*record.Object, kinds []record.Kind, now time.Time) *Recording {
	t := &Recording{Kinds: slices.Sorted(slices.Values(kinds)), Listed: len(objects), Latest: now, Dump: true}
	for _, o := range objects {
		entry := Entry{Time: now, Object: o}
		// A claim does not say when it was bound. If that seemed to be now, its pod would never be overdue for a node.
		if o.Claim != nil && !o.Created.IsZero() && o.Created.Before(now) {
			entry.Time = o.Created
		}
		t.Entries = append(t.Entries, entry)
	}
	slices.SortStableFunc(t.Entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return t
}

// slack allows for timestamps of whole seconds, and for a watch that lags.
const slack = 2 * time.Second

// order gives each observation a time, and makes them the entries. kubectl watches
// one kind at a time, so a file's own order may hold only within a kind.
func (t *Recording) order(observations []observation, watched bool) {
	timed := slices.ContainsFunc(observations, func(s observation) bool { return !s.Time.IsZero() })
	t.Estimated = slices.ContainsFunc(observations, func(s observation) bool { return s.Time.IsZero() })
	switch t.Dump = !watched && !hasHistory(observations); {
	case t.Dump:
		timeDump(observations)
	case timed:
		timeAsGiven(observations)
	default:
		timeByVersion(observations)
	}
	slices.SortStableFunc(observations, func(a, b observation) int { return a.Time.Compare(b.Time) })

	start := t.Latest
	for _, s := range observations {
		if whileWatching := !timed || s.Time.After(s.own); whileWatching && !s.Time.IsZero() && s.Time.Before(start) {
			start = s.Time
		}
	}
	met := sets.New[string]()
	for i, s := range observations {
		o := s.Object
		// A watch begins by listing what exists. Without times, such an object shows by having changed since it was made.
		listedBefore := s.own
		if timed {
			listedBefore = start
		}
		predatesWatch := !met.Has(o.UID) && !o.Created.IsZero() && o.Created.Add(slack).Before(listedBefore)
		inFirstList := predatesWatch && (timed || o.Event == nil)
		if t.Dump || inFirstList {
			t.Listed = i + 1
		}
		met.Insert(o.UID)
		t.Entries = append(t.Entries, Entry{Time: cmp.Or(s.Time, start), Object: o})
	}
}

// hasHistory reports whether some object comes in two versions, as in a watch without --output-watch-events.
func hasHistory(observations []observation) bool {
	versions := map[record.Ref]string{}
	for _, s := range observations {
		if version, met := versions[s.Object.Ref]; met && version != s.Object.ResourceVersion {
			return true
		}
		versions[s.Object.Ref] = s.Object.ResourceVersion
	}
	return false
}

// timeDump places an op where it began, and anything else where it last changed.
func timeDump(observations []observation) {
	slices.SortStableFunc(observations, func(a, b observation) int {
		return cmp.Or(cmp.Compare(a.Object.Version(), b.Object.Version()), cmp.Compare(a.Object.String(), b.Object.String()))
	})
	// Within one second, an op comes before what it caused.
	slices.SortStableFunc(observations, func(a, b observation) int { return cmp.Compare(dumpRank(a), dumpRank(b)) })
	for i, s := range observations {
		if observations[i].Time = s.own; s.Object.Kind == record.KindOpsRequest {
			observations[i].Time = s.Object.Created
		}
	}
}

func dumpRank(s observation) int {
	if s.Object.Kind == record.KindOpsRequest {
		return 0
	}
	return 1
}

// timeAsGiven keeps the times that are given, and never lets a clock reorder the versions of one object.
func timeAsGiven(observations []observation) {
	last := map[record.Ref]time.Time{}
	for i, s := range observations {
		observations[i].Time = later(last[s.Object.Ref], cmp.Or(s.Time, s.own))
		last[s.Object.Ref] = observations[i].Time
	}
}

// timeByVersion takes the order from resourceVersion, which one etcd counts
// across kinds, and the time from the latest timestamp so far. Events may
// live in an etcd of their own, and they carry their time.
func timeByVersion(observations []observation) {
	if !slices.ContainsFunc(observations, func(s observation) bool { return s.Object.Version() == 0 }) {
		slices.SortStableFunc(observations, func(a, b observation) int { return cmp.Compare(a.Object.Version(), b.Object.Version()) })
	}
	var clock time.Time
	for i, s := range observations {
		if observations[i].Time = s.own; s.Object.Event == nil {
			clock = later(clock, s.own)
			observations[i].Time = clock
		}
	}
}
