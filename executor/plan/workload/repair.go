package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// The time between two replacements of a pod doubles within these bounds, and
// is forgotten once the pod has stayed Ready. They are the kubelet's for a container.
const (
	shortestBackOff = 10 * time.Second
	longestBackOff  = 5 * time.Minute
	backOffReset    = 10 * time.Minute
)

// repair replaces the members' pods that have ended. Such a pod serves nobody
// and never will, so no update strategy and no control blocks this.
func (its *instanceSet) repair() {
	for _, name := range slices.Sorted(maps.Keys(its.memory.Members)) {
		if needed := its.Wants(name) || its.isMember(name); !needed || its.hasStepFor(name) {
			continue
		}
		switch pod := its.Pod(name); {
		case pod == nil && its.repairing(name):
			its.makePod(name, "replace a pod that has ended")
		case pod != nil && !pod.Terminating() && layout.Ended(pod):
			its.deleteEnded(pod, "it has ended, and will not run again")
		}
	}
}

// hasStepFor reports whether this decision already acts on the pod or on one of its claims.
func (its *instanceSet) hasStepFor(pod string) bool {
	return slices.ContainsFunc(its.d.Steps, func(s record.Step) bool {
		ofClaim := s.Target.Kind == record.KindClaim && strings.HasSuffix(s.Target.Name, "-"+pod)
		return ofClaim || s.Target == its.d.Ref(record.KindPod, pod)
	})
}

// repairing reports whether a pod was deleted because it had ended, and its replacement has yet to be seen.
func (its *instanceSet) repairing(name string) bool { return its.memory.Repairs[name].UID != "" }

// deleteEnded makes way for a new pod. During the back-off the old one stays, with its logs.
func (its *instanceSet) deleteEnded(pod *record.Object, why string) {
	last := its.memory.Repairs[pod.Name]
	if last.UID != pod.UID {
		// A change to the spec may be the cure.
		if due := last.At.Add(backOff(last.Count)); last.Count > 0 && its.difference(pod) == same && !its.d.Reached(due) {
			facts := wait.Facts{"phase": string(pod.Pod.Phase)}
			diagnose.AddEnding(facts, "notice", diagnose.Ending(its.d.View, pod))
			facts["count"], facts["backOff"] = fmt.Sprint(last.Count+1), backOff(last.Count).String()
			facts["at"] = due.UTC().Format(time.RFC3339)
			its.wait(wait.RepairBackOff.On(pod, last.Since, facts))
			return
		}
		its.memory.Repairs[pod.Name] = record.Repair{
			UID: pod.UID, Count: last.Count + 1, Since: cmp.Or(last.Since, its.d.Now), At: its.d.Now, Why: diagnose.Ending(its.d.View, pod),
		}
	}
	its.try(draft.Delete(pod, why))
}

// withEnding adds to the waits of a new pod why the one before it ended, which nothing else shows any more.
// A wait that has a cause of its own is left alone.
func (its *instanceSet) withEnding(pod *record.Object, waits ...record.Wait) []record.Wait {
	repair := its.memory.Repairs[pod.Name]
	if repair.Successor != pod.UID || layout.Ended(pod) {
		return waits
	}
	for _, w := range waits {
		comingUp := wait.NotReady.Is(w) || wait.NoRole.Is(w) || wait.MinReadySeconds.Is(w)
		keptEnding := wait.UpdateFailed.Is(w) && w.Facts["setback"] == string(record.SetbackEnded)
		if keptEnding || comingUp && !diagnose.Explained(w) {
			diagnose.AddEnding(w.Facts, "replaces", repair.Why)
		}
	}
	return waits
}

// backOff bounds the shift, which would overflow for a pod that has ended for days.
func backOff(replacements int) time.Duration {
	return min(shortestBackOff<<min(max(replacements-1, 0), 16), longestBackOff)
}

// recallRepairs keeps the repairs of members whose pods have yet to stay well.
func (its *instanceSet) recallRepairs() {
	repairs := map[string]record.Repair{}
	for name, repair := range its.memory.Repairs {
		pod := its.Pod(name)
		if pod != nil && its.repairing(name) && pod.UID != repair.UID {
			repair.UID, repair.Successor = "", pod.UID
		}
		well := pod != nil && pod.Pod.Ready && !layout.Ended(pod) && its.d.Reached(pod.Pod.ReadyChanged.Add(backOffReset))
		if state := its.memory.Members[name]; !well && state != "" && state != record.StandingLeft {
			repairs[name] = repair
		}
	}
	its.memory.Repairs = repairs
}
