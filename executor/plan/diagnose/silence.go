package diagnose

import (
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// An omission is a wait for something that has not happened. No object says
// since when it has been due, so Weigh must work that out.
func omission(reason record.Reason) bool {
	return reason == record.ReasonControllerSilent || reason == record.ReasonPodMissing || reason == record.ReasonNoEvidence
}

// showsWork reports whether a wait is for something that a controller is seen to have set going.
func showsWork(reason record.Reason) bool {
	return RuleOf(reason).Routine && !omission(reason) && reason != record.ReasonNotFollowed && reason != record.ReasonInProgress
}

func ofController(reason record.Reason) bool {
	return reason == record.ReasonControllerSilent || reason == record.ReasonControllerError
}

// undated reports whether the time that the objects give for a wait may be far too early.
// A pod that loses its role label does not say when.
func undated(reason record.Reason) bool {
	return omission(reason) || ofController(reason) || reason == record.ReasonNoRole
}

// Weigh keeps a slow but healthy op of another controller from looking
// neglected. The op began at started, and before holds its last waits.
//
// Nothing is overdue while a pod that the op set going is still on its way,
// since controllers take pods and components in turn. Once it has arrived, the
// next move is due from then, and not from the start of the op.
func Weigh(waits, before []record.Wait, sets []*layout.InstanceSet, started, now time.Time) []record.Wait {
	atWork := !started.IsZero() && slices.ContainsFunc(waits, func(w record.Wait) bool {
		return showsWork(w.Reason) && !w.Since.Before(started.Truncate(time.Second))
	})
	var weighed []record.Wait
	for _, w := range waits {
		if omission(w.Reason) && atWork {
			continue
		}
		if omission(w.Reason) && !w.Since.IsZero() {
			w.Since = latest(w.Since, podsChanged(sets))
		}
		if undated(w.Reason) && len(before) > 0 {
			w.Since = latest(w.Since, noticed(w, before, now))
		}
		weighed = append(weighed, w)
	}
	return weighed
}

// noticed returns when w was first seen. A Warning may come after the lag that it explains.
func noticed(w record.Wait, before []record.Wait, now time.Time) time.Time {
	for _, other := range before {
		bothOfController := ofController(other.Reason) && ofController(w.Reason)
		if alike := other.Reason == w.Reason || bothOfController; alike && other.Object == w.Object {
			return other.Since
		}
	}
	return now
}

func podsChanged(sets []*layout.InstanceSet) (changed time.Time) {
	for _, its := range sets {
		for _, pod := range its.Pods {
			if changed = latest(changed, pod.Created); pod.Pod.Ready {
				changed = latest(changed, pod.Pod.ReadyChanged)
			}
		}
	}
	return changed
}
