package workload

import (
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// Every step that a user may want to block asks this file first. What
// finishes a member that has been begun, or brings back a lost one, does not.

// closeGate completes the gate for a component that no op serves. Otherwise an
// op could get past a pause or an approval by ending, or by not being made.
func (its *instanceSet) closeGate() {
	gate, m, cluster := &its.demand.Gate, &its.memory, its.p.l.Object
	its.keepSteady()
	if gate.Served {
		m.Hold = gate.Hold
		return
	}
	// Beside KubeBlocks it goes with the marker.
	if its.held == nil && diagnose.Settled(its.phase()) {
		m.Hold = nil
	}
	block := func(leaderOnly bool, w record.Wait) {
		if leaderOnly {
			gate.Leader = append(gate.Leader, w)
		} else {
			gate.Member = append(gate.Member, w)
		}
	}
	if m.Hold != nil {
		cause := wait.EndedUnapproved
		if m.Hold.Reason == record.ReasonPaused {
			cause = wait.EndedPaused
		}
		block(m.Hold.LeaderOnly, cause.On(cluster, time.Time{}, wait.Facts{"component": its.Name, "op": m.Hold.Op}))
	}
	if stage := control.Stage(cluster.Annotations); stage != "" {
		block(stage == apis.ApprovalBeforeLeader, wait.UnapprovedEdit.On(cluster, time.Time{}, wait.Facts{"component": its.Name}))
	}
}

// pass reports whether nothing blocks a step, and waits for whatever does.
func (its *instanceSet) pass(blockers ...[]record.Wait) bool {
	waits := slices.Concat(blockers...)
	its.wait(waits...)
	return len(waits) == 0
}

// mayProceed is asked before a step that takes no serving member away.
func (its *instanceSet) mayProceed() bool { return its.pass(its.demand.Gate.Any) }

// mayUpdate is asked before a pod is replaced or resized.
func (its *instanceSet) mayUpdate(pod *record.Object) bool {
	if !its.runs(pod) {
		return its.mayProceed()
	}
	return its.mayDisturb(pod)
}

// mayDisturb is asked before a member, whose pod may be nil, is updated or removed.
func (its *instanceSet) mayDisturb(pod *record.Object) bool {
	gate := its.demand.Gate
	if !its.mayBeLeader(pod) {
		gate.Leader = nil
	}
	// It may well serve, but it is not Ready, so no soak could end.
	if pod != nil && sidecarFails(pod) {
		return its.pass(gate.Any, gate.Member, gate.Leader, gate.Serving)
	}
	if !its.Serves(pod) {
		return its.pass(gate.Any, gate.Member, gate.Leader)
	}
	// Approval is asked for once the soak is over, which is when there is something to judge.
	return its.pass(gate.Any, gate.Member) && its.soaked() && its.pass(gate.Leader, gate.Serving)
}

// mayBeLeader is true of any pod where no role marks a leader.
func (its *instanceSet) mayBeLeader(pod *record.Object) bool {
	return pod != nil && (len(its.Roles) < 2 || its.Leads(pod))
}

// shutdownBlocked reports whether a stop, or the deletion of a shard that has left, is due and has to wait.
func (its *instanceSet) shutdownBlocked() bool {
	switch left := its.memory.Shard == record.StandingLeft; {
	case its.Component.Spec.Stop:
		return len(its.Pods) > 0 && !its.mayShutDown()
	case left && movesData(its.Component):
		return !its.mayProceed() // Its drain has passed the gate.
	case left:
		return len(its.Pods)+len(its.Claims) > 0 && !its.mayShutDown()
	}
	return false
}

// removalAllowed is asked before a member or, with an empty name, the shard begins to go.
// An approval is for what its op asks, and not for whatever else has been put in the spec.
func (its *instanceSet) removalAllowed(member string) bool {
	cluster := its.p.l.Object
	if control.Stage(cluster.Annotations) == "" || its.demand.Removes(its.InstanceSet, member) {
		return true
	}
	facts := wait.Facts{"member": member}
	if member == "" {
		facts["shard"] = its.Name
	}
	its.blockedRemovals = append(its.blockedRemovals, wait.UnapprovedRemoval.On(cluster, time.Time{}, facts))
	return false
}

// mayRemoveShard is asked before a shard is drained or, with no action for that, deleted.
func (its *instanceSet) mayRemoveShard() bool {
	if keep, _ := its.Component.Retention(); its.Component.Sharding.Shards == 0 && len(its.Claims) > 0 && !keep {
		its.wait(its.p.mismatch(wait.ScaledToZero, wait.Facts{"sharding": its.Component.Name}))
		return false
	}
	gate := its.demand.Gate
	return its.removalAllowed("") && its.pass(gate.Any, gate.Member, gate.Leader, gate.Serving)
}

// mayTearDownOrphan is asked before the pods of a component that has left the spec are deleted.
// No op can name it, so none can bring an approval or an override.
func (its *instanceSet) mayTearDownOrphan() bool {
	if len(its.Pods) == 0 {
		return true
	}
	cluster := its.p.l.Object
	if control.Stage(cluster.Annotations) != "" {
		facts := wait.Facts{"component": its.Name}
		its.blockedRemovals = append(its.blockedRemovals, wait.UnapprovedTeardown.On(cluster, time.Time{}, facts))
	}
	closed, _ := control.Pacing(its.d, cluster, "")
	its.blockedRemovals = append(its.blockedRemovals, closed...)
	return len(its.blockedRemovals) == 0
}

// mayShutDown is asked before the component as a whole is stopped or deleted.
// A window does not keep it half down.
func (its *instanceSet) mayShutDown() bool {
	gate := its.demand.Gate
	down := func(i apis.Instance) bool {
		pod := its.Pod(i.Name)
		gone := pod == nil || pod.Terminating()
		return gone && !its.repairing(i.Name)
	}
	if slices.ContainsFunc(its.Instances, down) {
		gate.Serving = nil
	}
	return its.pass(gate.Any, gate.Member, gate.Leader, gate.Serving)
}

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
