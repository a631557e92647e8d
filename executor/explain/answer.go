package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// conclude words what follows from an item's waits.
func (item *Item) conclude(now time.Time) {
	item.NeedsPerson = item.NeedsPerson || slices.ContainsFunc(item.Waits, needsPerson)
	item.Verdict = item.verdict(now)
	if len(item.Waits) > 0 {
		item.Cause = causeOf(item.Namespace, item.Waits[0].Wait)
	}
}

// causeOf names a root cause by the thing that a person must touch, which need not be the wait's object.
func causeOf(namespace string, w record.Wait) string {
	root := cmp.Or(w.Facts[wait.FactRoot], w.Object)
	kind, _, _ := strings.Cut(root, "/")
	if row, known := kinds.Find("", kind); known && !row.ClusterScoped {
		root = namespace + "/" + root
	}
	return root + ":" + string(w.Reason)
}

// current reports whether an item says how things are now, and not only how an op ended.
func (item Item) current() bool { return item.Ending == nil || len(item.Waits) > 0 }

// verdict says whether someone must act, and if not, how soon that may change.
func (item Item) verdict(now time.Time) string {
	var deadline time.Time
	for _, w := range item.Waits {
		if !w.NeedsPersonAt.IsZero() && (deadline.IsZero() || w.NeedsPersonAt.Before(deadline)) {
			deadline = w.NeedsPersonAt
		}
	}
	outage := slices.IndexFunc(item.Waits, func(w Wait) bool { return diagnose.Outage(w.Reason) })
	switch {
	case !item.current():
		return "ended " + string(item.Phase)
	case item.Ending != nil && item.NeedsPerson:
		return "NEEDS A PERSON: the op has ended, and its Cluster is not as its spec asks"
	case slices.ContainsFunc(item.Waits, needsPerson):
		return "NEEDS A PERSON"
	case item.NeedsPerson && item.abandoned():
		return "NEEDS A PERSON: the op that left it so has ended"
	case item.NeedsPerson:
		return "NEEDS A PERSON: " + item.Summary
	case outage >= 0 && !deadline.IsZero():
		return outageState(item.Waits[outage].Wait) + "; needs a person if this lasts another " + Duration(deadline.Sub(now))
	case slices.ContainsFunc(item.Waits, func(w Wait) bool { return w.Reason == record.ReasonCrashLoop && w.Facts["worksFor"] == "" }):
		return "a member is failing; needs a person if this lasts another " + Duration(deadline.Sub(now))
	case !deadline.IsZero() && diagnose.RuleOf(item.Waits[0].Reason).Fault():
		return "still working, but it has met a fault; needs a person if this lasts another " + Duration(deadline.Sub(now))
	case !deadline.IsZero():
		return "still working; needs a person if this lasts another " + Duration(deadline.Sub(now))
	case len(item.Waits) > 0 && wait.BatchRuns.Is(item.Waits[0].Wait):
		return "still working; needs a person if one of its ops does"
	case len(item.Waits) > 0 && len(item.Steps) == 0:
		return "held; this wait has no time limit"
	case len(item.Waits)+len(item.Steps) == 0:
		return "still working: " + item.Summary
	}
	return "still working"
}

func outageState(w record.Wait) string {
	state := "has no quorum"
	switch {
	case wait.NoMemberServes.Is(w):
		state = "is down"
	case wait.NoneLeads.Is(w):
		state = "may have no quorum"
	}
	return "component " + w.Facts["component"] + " " + state
}

// UnknownNote names the kinds that might have changed the answer, or is empty.
func (a Answer) UnknownNote() string {
	podMissing := slices.ContainsFunc(a.Items, func(item Item) bool {
		return len(item.Waits) > 0 && item.Waits[0].Reason == record.ReasonPodMissing
	})
	var kinds []string
	for _, kind := range a.Unknown {
		if kind != record.KindQuota || podMissing {
			kinds = append(kinds, kind.Name()+"s")
		}
	}
	if len(kinds) == 0 {
		return ""
	}
	return "Not among the evidence, so unknown: " + strings.Join(kinds, ", ") + ". opslog dump collects all that why can use."
}

// waiter returns the op that an item's own waits belong to, if any.
func (item Item) waiter() (name, uid string) {
	if item.Kind == record.KindCluster || item.Kind == KindOpsRollout {
		return "", ""
	}
	return item.Name, item.UID
}

// MarkStale says that the engine behind an answer is not ready. That is then the one wait of
// each item: what it last waited for may be long over, and is not to be blamed.
func (a *Answer) MarkStale(cause string, since time.Time) {
	a.NotReady = cause
	stale := record.Wait{Reason: record.ReasonEngineNotReady, Object: "Engine/opslog", Since: since, Detail: cause,
		Next: "the engine catches up by itself once that is over; opslog timeline shows what it last saw"}
	for i := range a.Items {
		if item := &a.Items[i]; item.current() {
			name, uid := item.waiter()
			item.Waits, item.NeedsPerson = judge([]record.Wait{stale}, name, uid, a.Now), false
			item.Summary = item.Waits[0].line()
			item.conclude(a.Now)
		}
	}
	sortItems(a.Items)
}

// Merge joins the answers of several namespaces or sites into one.
func Merge(clock Clock, answers []Answer) Answer {
	all := Answer{Items: []Item{}, Unknown: []record.Kind{}, Clock: clock}
	for _, some := range answers {
		all.Items = append(all.Items, some.Items...)
		all.Failed = append(all.Failed, some.Failed...)
		all.Sites = append(all.Sites, some.Sites...)
		for _, kind := range some.Unknown {
			if !slices.Contains(all.Unknown, kind) {
				all.Unknown = append(all.Unknown, kind)
			}
		}
	}
	// The namespaces of one log lack the same kinds, in the same order. Sites do not.
	if len(all.Sites) > 0 {
		slices.Sort(all.Unknown)
	}
	sortItems(all.Items)
	all.Note = all.UnknownNote()
	return all
}

// sortItems puts those that need a person first, and then the oldest.
func sortItems(items []Item) {
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(items, func(a, b Item) int {
		return cmp.Or(rank[a.NeedsPerson]-rank[b.NeedsPerson],
			a.Created.Compare(b.Created), len(a.Waits)-len(b.Waits), cmp.Compare(a.Name, b.Name))
	})
}
