package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// Every step that a user may want to hold back asks this file first. What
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
	if phase := its.phase(); phase == appsv1.ComponentRunning || phase == appsv1.ComponentStopped {
		m.Hold = nil
	}
	hold := func(leaderOnly bool, reason record.Reason, detail string) {
		w := diagnose.About(cluster, reason, time.Time{}, fmt.Sprintf("component %s differs from the spec, and %s", its.Name, detail),
			"continues under another op on the component, such as opslog undo or a restart with --force")
		if leaderOnly {
			gate.Leader = append(gate.Leader, w)
		} else {
			gate.Member = append(gate.Member, w)
		}
	}
	if m.Hold != nil {
		hold(m.Hold.LeaderOnly, m.Hold.Reason, fmt.Sprintf("the op %s ended while it was held", m.Hold.Op))
	}
	if stage := control.Stage(cluster.Annotations); stage != "" {
		hold(stage == apis.ApprovalBeforeLeader, record.ReasonAwaitingApproval, "the Cluster requires approval, which only an op can have")
	}
}

// pass reports whether nothing holds a step back, and waits for whatever does.
func (its *instanceSet) pass(holds ...[]record.Wait) bool {
	waits := slices.Concat(holds...)
	its.wait(waits...)
	return len(waits) == 0
}

// mayProceed is asked before a step that takes no serving member away.
func (its *instanceSet) mayProceed() bool { return its.pass(its.demand.Gate.Any) }

// mayUpdate is asked before a pod is replaced or resized.
func (its *instanceSet) mayUpdate(pod *record.Object) bool {
	if stuck(pod) {
		return its.mayProceed()
	}
	return its.mayDisturb(pod)
}

// mayDisturb is asked before a member, whose pod may be nil, is updated or removed.
func (its *instanceSet) mayDisturb(pod *record.Object) bool {
	gate := its.demand.Gate
	// Where no role marks a leader, any member may be it.
	if pod == nil || len(its.Roles) > 1 && !its.Leads(pod) {
		gate.Leader = nil
	}
	// It may well serve, but it is not Ready, so no soak could end.
	if pod != nil && sidecarFails(pod) {
		return its.pass(gate.Any, gate.Member, gate.Leader, gate.Serving)
	}
	if !its.Available(its.d, pod) {
		return its.pass(gate.Any, gate.Member, gate.Leader)
	}
	// Approval is asked for once the soak is over, which is when there is something to judge.
	return its.pass(gate.Any, gate.Member) && its.soaked() && its.pass(gate.Leader, gate.Serving)
}

// shutdownBlocked reports whether a stop, or the deletion of a shard that has left, is due and has to wait.
func (its *instanceSet) shutdownBlocked() bool {
	switch left := its.memory.Shard == record.StandingLeft; {
	case its.Component.Spec.Stop:
		return len(its.Pods) > 0 && !its.mayShutDown()
	case left && shardActions(its.Component).ShardRemove != nil:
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
	its.blockedRemovals = append(its.blockedRemovals, diagnose.About(cluster, record.ReasonAwaitingApproval, time.Time{},
		fmt.Sprintf("the spec no longer yields %s, the Cluster requires approval, and no op asks for that removal", cmp.Or(member, "shard "+its.Name)),
		"put it back in the spec, and remove it with a HorizontalScaling op"))
	return false
}

// mayRemoveShard is asked before a shard is drained or, with no action for that, deleted.
func (its *instanceSet) mayRemoveShard() bool {
	if keep, _ := its.Component.Retention(); its.Component.Sharding.Shards == 0 && len(its.Claims) > 0 && !keep {
		its.wait(its.p.mismatch(fmt.Sprintf("sharding %s has shards: 0, which would delete all its data; stop it, or set persistentVolumeClaimRetentionPolicy.whenScaled: Retain", its.Component.Name)))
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
		its.blockedRemovals = append(its.blockedRemovals, diagnose.About(cluster, record.ReasonAwaitingApproval, time.Time{},
			fmt.Sprintf("component %s has left the spec, and the Cluster requires approval, which only an op can have", its.Name),
			fmt.Sprintf("put it back in the spec, or let it be deleted with opslog cluster controls -n %s %s --require-approval none", cluster.Namespace, cluster.Name)))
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
		return (pod == nil || pod.Terminating()) && !its.repairing(i.Name)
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
	disturbed := slices.ContainsFunc(its.Pods, func(pod *record.Object) bool {
		return pod.Terminating() || m.Members[pod.Name] == record.StandingLeaving || m.Members[pod.Name] == record.StandingLeft
	}) || slices.ContainsFunc(its.Instances, func(i apis.Instance) bool {
		pod := its.Pod(i.Name)
		return pod == nil || !pod.Pod.Ready || layout.Resizing(pod)
	})
	switch {
	// A role comes and goes in a switchover, so it only starts the clock.
	case disturbed, m.Steady.IsZero() && slices.ContainsFunc(its.Instances, func(i apis.Instance) bool { return !its.serving(i.Name) }):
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
		refused := r.Outcome != nil && r.Outcome.Failure != nil && r.Outcome.Failure.Class == record.FailureRefused
		return ours && !refused && r.Step.Target.Kind == record.KindPod && (r.Step.Verb == record.VerbResize || r.Step.Verb == record.VerbDelete)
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
	its.wait(record.Wait{Reason: record.ReasonSoaking, Object: "Component/" + its.Workload, Evidence: []uint64{its.p.l.Object.Seq},
		Detail: fmt.Sprintf("its members must serve for %s before the next is disrupted", soak),
		Next:   fmt.Sprintf("continues at %s, unless one stops serving", end.UTC().Format(time.RFC3339))})
	return false
}
