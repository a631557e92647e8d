package workload

import (
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// keepSteady keeps the time since which every member has served undisturbed.
func (its *instanceSet) keepSteady() {
	m := &its.memory
	if its.demand.Gate.Soak == 0 || its.Component.Problem != nil {
		m.Steady, m.Unsteady = time.Time{}, false
		return
	}
	going := func(pod *record.Object) bool { return pod.Terminating() || its.leavingOrLeft(pod.Name) }
	down := func(i apis.Instance) bool {
		pod := its.Pod(i.Name)
		return pod == nil || !pod.Pod.Ready || layout.Resizing(pod)
	}
	disturbed := slices.ContainsFunc(its.Pods, going) || slices.ContainsFunc(its.Instances, down)
	switch {
	// A role comes and goes in a switchover, so it only starts the clock.
	case disturbed, m.Steady.IsZero() && !its.allServing():
		m.Steady, m.Unsteady = time.Time{}, true
	case m.Unsteady || its.justDisturbed():
		m.Steady, m.Unsteady = its.d.Now, false
	default:
		// This covers the time before the soak was set, and a pod that failed while nobody watched.
		for _, instance := range its.Instances {
			if ready := its.Pod(instance.Name).Pod.ReadyChanged; ready.After(m.Steady) && !ready.After(its.d.Now) {
				m.Steady = ready
			}
		}
	}
}

// justDisturbed reports whether the last decision resized or deleted a pod, which can be over before this one looks.
func (its *instanceSet) justDisturbed() bool {
	return slices.ContainsFunc(its.d.View.Results, func(r view.Result) bool {
		_, ours := apis.ParseInstance(its.Workload, r.Step.Target.Name)
		disturbs := r.Step.Verb == record.VerbResize || r.Step.Verb == record.VerbDelete
		return ours && r.Step.Target.Kind == record.KindPod && disturbs && !refused(r)
	})
}

// soaked reports whether the next member may go. While one does not serve, its own wait says why not.
func (its *instanceSet) soaked() bool {
	soak, m := its.demand.Gate.Soak, its.memory
	if soak == 0 || m.Unsteady {
		return soak == 0
	}
	end := m.Steady.Add(soak)
	if its.d.Reached(end) {
		return true
	}
	its.waitOnComponent(wait.Soaking, its.Workload, wait.Facts{"soak": soak.String(), "end": end.UTC().Format(time.RFC3339)})
	return false
}
