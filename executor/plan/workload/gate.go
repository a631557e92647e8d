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
func (c *component) closeGate() {
	gate, m, cluster := &c.demand.Gate, &c.memory, c.p.l.Object
	c.keepSteady()
	if gate.Served {
		m.Hold = gate.Hold
		return
	}
	if phase := c.phase(); phase == appsv1.ComponentRunning || phase == appsv1.ComponentStopped {
		m.Hold = nil
	}
	hold := func(leaderOnly bool, reason record.Reason, detail string) {
		w := diagnose.About(cluster, reason, time.Time{}, fmt.Sprintf("component %s differs from the spec, and %s", c.Name, detail),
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
func (c *component) pass(holds ...[]record.Wait) bool {
	waits := slices.Concat(holds...)
	c.wait(waits...)
	return len(waits) == 0
}

// mayProceed is asked before a step that takes no serving member away.
func (c *component) mayProceed() bool { return c.pass(c.demand.Gate.Any) }

// mayUpdate is asked before a pod is replaced or resized.
func (c *component) mayUpdate(pod *record.Object) bool {
	if stuck(pod) {
		return c.mayProceed()
	}
	return c.mayDisturb(pod)
}

// mayDisturb is asked before a member, whose pod may be nil, is updated or removed.
func (c *component) mayDisturb(pod *record.Object) bool {
	gate := c.demand.Gate
	// Where no role marks a leader, any member may be it.
	if pod == nil || len(c.Roles) > 1 && !c.Leads(pod) {
		gate.Leader = nil
	}
	// It may well serve, but it is not Ready, so no soak could end.
	if pod != nil && sidecarFails(pod) {
		return c.pass(gate.Any, gate.Member, gate.Leader, gate.Serving)
	}
	if !c.Available(c.d, pod) {
		return c.pass(gate.Any, gate.Member, gate.Leader)
	}
	// Approval is asked for once the soak is over, which is when there is something to judge.
	return c.pass(gate.Any, gate.Member) && c.soaked() && c.pass(gate.Leader, gate.Serving)
}

// heldFromShutdown reports whether a stop, or the deletion of a shard that has left, is due and has to wait.
func (c *component) heldFromShutdown() bool {
	switch left := c.memory.Shard == record.StandingLeft; {
	case c.Group.Spec.Stop:
		return len(c.Pods) > 0 && !c.mayShutDown()
	case left && shardActions(c.Group).ShardRemove != nil:
		return !c.mayProceed() // Its drain has passed the gate.
	case left:
		return len(c.Pods)+len(c.Claims) > 0 && !c.mayShutDown()
	}
	return false
}

// removalAllowed is asked before a member or, with an empty name, the shard begins to go.
// An approval is for what its op asks, and not for whatever else has been put in the spec.
func (c *component) removalAllowed(member string) bool {
	cluster := c.p.l.Object
	if control.Stage(cluster.Annotations) == "" || c.demand.Removes(c.Component, member) {
		return true
	}
	c.heldRemovals = append(c.heldRemovals, diagnose.About(cluster, record.ReasonAwaitingApproval, time.Time{},
		fmt.Sprintf("the spec no longer yields %s, the Cluster requires approval, and no op asks for that removal", cmp.Or(member, "shard "+c.Name)),
		"put it back in the spec, and remove it with a HorizontalScaling op"))
	return false
}

// mayRemoveShard is asked before a shard is drained or, with no action for that, deleted.
func (c *component) mayRemoveShard() bool {
	if keep, _ := c.Group.Retention(); c.Group.Sharding.Shards == 0 && len(c.Claims) > 0 && !keep {
		c.wait(c.p.mismatch(fmt.Sprintf("sharding %s has shards: 0, which would delete all its data; stop it, or set persistentVolumeClaimRetentionPolicy.whenScaled: Retain", c.Group.Name)))
		return false
	}
	gate := c.demand.Gate
	return c.removalAllowed("") && c.pass(gate.Any, gate.Member, gate.Leader, gate.Serving)
}

// mayDismantleStray is asked before the pods of a component that has left the spec are deleted.
// No op can name it, so none can bring an approval or an override.
func (c *component) mayDismantleStray() bool {
	if len(c.Pods) == 0 {
		return true
	}
	cluster := c.p.l.Object
	if control.Stage(cluster.Annotations) != "" {
		c.heldRemovals = append(c.heldRemovals, diagnose.About(cluster, record.ReasonAwaitingApproval, time.Time{},
			fmt.Sprintf("component %s has left the spec, and the Cluster requires approval, which only an op can have", c.Name),
			fmt.Sprintf("put it back in the spec, or let it be deleted with opslog cluster controls -n %s %s --require-approval none", cluster.Namespace, cluster.Name)))
	}
	closed, _ := control.Pacing(c.d, cluster, "")
	c.heldRemovals = append(c.heldRemovals, closed...)
	return len(c.heldRemovals) == 0
}

// mayShutDown is asked before the component as a whole is stopped or deleted.
// A window does not keep it half down.
func (c *component) mayShutDown() bool {
	gate := c.demand.Gate
	down := func(i apis.Instance) bool {
		pod := c.Pod(i.Name)
		return (pod == nil || pod.Terminating()) && !c.repairing(i.Name)
	}
	if slices.ContainsFunc(c.Instances, down) {
		gate.Serving = nil
	}
	return c.pass(gate.Any, gate.Member, gate.Leader, gate.Serving)
}

// keepSteady keeps the time since which every member has served undisturbed.
func (c *component) keepSteady() {
	m := &c.memory
	if c.demand.Gate.Soak == 0 || c.Group.Problem != nil {
		m.Steady, m.Unsteady = time.Time{}, false
		return
	}
	disturbed := slices.ContainsFunc(c.Pods, func(pod *record.Object) bool {
		return pod.Terminating() || m.Members[pod.Name] == record.StandingLeaving || m.Members[pod.Name] == record.StandingLeft
	}) || slices.ContainsFunc(c.Instances, func(i apis.Instance) bool {
		pod := c.Pod(i.Name)
		return pod == nil || !pod.Pod.Ready || layout.Resizing(pod)
	})
	switch {
	// A role comes and goes in a switchover, so it only starts the clock.
	case disturbed, m.Steady.IsZero() && slices.ContainsFunc(c.Instances, func(i apis.Instance) bool { return !c.serving(i.Name) }):
		m.Steady, m.Unsteady = time.Time{}, true
	case m.Unsteady || c.justDisturbed():
		m.Steady, m.Unsteady = c.d.Now, false
	default:
		// This covers the time before the soak was set, and a pod that failed while nobody watched.
		for _, instance := range c.Instances {
			if ready := c.Pod(instance.Name).Pod.ReadyChanged; ready.After(m.Steady) && !ready.After(c.d.Now) {
				m.Steady = ready
			}
		}
	}
}

// justDisturbed reports whether the last decision resized or deleted a pod, which can be over before this one looks.
func (c *component) justDisturbed() bool {
	return slices.ContainsFunc(c.d.View.Results, func(r view.Result) bool {
		_, ours := apis.ParseInstance(c.Workload, r.Step.Target.Name)
		refused := r.Outcome != nil && r.Outcome.Failure != nil && r.Outcome.Failure.Class == record.FailureRefused
		return ours && !refused && r.Step.Target.Kind == record.KindPod && (r.Step.Verb == record.VerbResize || r.Step.Verb == record.VerbDelete)
	})
}

// soaked reports whether the next member may go. While one does not serve, its own wait says why not.
func (c *component) soaked() bool {
	soak, m := c.demand.Gate.Soak, c.memory
	if soak == 0 || m.Unsteady {
		return soak == 0
	}
	end := m.Steady.Add(soak)
	if c.d.Reached(end) {
		return true
	}
	c.wait(record.Wait{Reason: record.ReasonSoaking, Object: "Component/" + c.Workload, Evidence: []uint64{c.p.l.Object.Seq},
		Detail: fmt.Sprintf("its members must serve for %s before the next is disrupted", soak),
		Next:   fmt.Sprintf("continues at %s, unless one stops serving", end.UTC().Format(time.RFC3339))})
	return false
}
