package dump

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/record"
)

// slack allows for timestamps of whole seconds, and for a watch that lags.
const slack = 2 * time.Second

// order gives each sighting a time, and makes them the entries. kubectl watches
// one kind at a time, so a file's own order may hold only within a kind.
func (t *Trace) order(sightings []observation, watched bool) {
	timed := slices.ContainsFunc(sightings, func(s observation) bool { return !s.Time.IsZero() })
	t.Estimated = slices.ContainsFunc(sightings, func(s observation) bool { return s.Time.IsZero() })
	switch t.Dump = !watched && !hasHistory(sightings); {
	case t.Dump:
		timeDump(sightings)
	case timed:
		timeBySight(sightings)
	default:
		timeByVersion(sightings)
	}
	slices.SortStableFunc(sightings, func(a, b observation) int { return a.Time.Compare(b.Time) })

	start := t.Latest
	for _, s := range sightings {
		if !s.Time.IsZero() && s.Time.Before(start) && (!timed || s.Time.After(s.own)) {
			start = s.Time
		}
	}
	met := sets.New[string]()
	for i, s := range sightings {
		o := s.Object
		// A watch begins by listing what exists. Without times, such an object shows by having changed since it was made.
		listedBefore := s.own
		if timed {
			listedBefore = start
		}
		if t.Dump || (timed || o.Event == nil) && !met.Has(o.UID) && !o.Created.IsZero() && o.Created.Add(slack).Before(listedBefore) {
			t.Listed = i + 1
		}
		met.Insert(o.UID)
		t.Entries = append(t.Entries, Entry{Time: cmp.Or(s.Time, start), Object: o})
	}
}

// hasHistory reports whether some object comes in two versions, as in a watch without --output-watch-events.
func hasHistory(sightings []observation) bool {
	versions := map[record.Ref]string{}
	for _, s := range sightings {
		if version, met := versions[s.Object.Ref]; met && version != s.Object.ResourceVersion {
			return true
		}
		versions[s.Object.Ref] = s.Object.ResourceVersion
	}
	return false
}

// timeDump places an op where it began, and anything else where it last changed.
func timeDump(sightings []observation) {
	slices.SortStableFunc(sightings, func(a, b observation) int {
		return cmp.Or(cmp.Compare(version(a), version(b)), cmp.Compare(a.Object.String(), b.Object.String()))
	})
	// Within one second, an op comes before what it caused.
	slices.SortStableFunc(sightings, func(a, b observation) int { return cmp.Compare(dumpRank(a), dumpRank(b)) })
	for i, s := range sightings {
		if sightings[i].Time = s.own; s.Object.Kind == record.KindOpsRequest {
			sightings[i].Time = s.Object.Created
		}
	}
}

func dumpRank(s observation) int {
	if s.Object.Kind == record.KindOpsRequest {
		return 0
	}
	return 1
}

// timeBySight keeps the times that are given, and never lets a clock reorder the versions of one object.
func timeBySight(sightings []observation) {
	last := map[record.Ref]time.Time{}
	for i, s := range sightings {
		sightings[i].Time = later(last[s.Object.Ref], cmp.Or(s.Time, s.own))
		last[s.Object.Ref] = sightings[i].Time
	}
}

// timeByVersion takes the order from resourceVersion, which one etcd counts
// across kinds, and the time from the latest timestamp so far. Events may
// live in an etcd of their own, and they carry their time.
func timeByVersion(sightings []observation) {
	if !slices.ContainsFunc(sightings, func(s observation) bool { return version(s) == 0 }) {
		slices.SortStableFunc(sightings, func(a, b observation) int { return cmp.Compare(version(a), version(b)) })
	}
	var clock time.Time
	for i, s := range sightings {
		if sightings[i].Time = s.own; s.Object.Event == nil {
			clock = later(clock, s.own)
			sightings[i].Time = clock
		}
	}
}

// version is 0 for an object that has none.
func version(s observation) uint64 {
	n, _ := strconv.ParseUint(s.Object.ResourceVersion, 10, 64)
	return n
}
