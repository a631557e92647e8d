package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// maxBackOff is longer than a controller ever waits to try again, and so to repeat a Warning that still holds.
const maxBackOff = 20 * time.Minute

// Context is what is known of a Cluster beyond its objects.
type Context struct {
	// Before holds its last waits and those of its ops.
	Before []record.Wait
	// Watched says that this is not the first look at it.
	Watched bool
	// Busy holds the states of the ops that are at work, and so answer for what KubeBlocks has not done.
	Busy []*record.OpState
	// Held holds the waits of the rolls that opslog holds.
	Held []record.Wait
}

// answersFor reports whether an op is at work on a component. One whose status names none may be on any.
func (c Context) answersFor(component string) bool {
	return slices.ContainsFunc(c.Busy, func(op *record.OpState) bool {
		_, named := op.Status.Components[component]
		return named || len(op.Status.Components) == 0
	})
}

// ManagedCluster returns what keeps a Cluster whose pods KubeBlocks makes from being as its spec asks.
func ManagedCluster(d *draft.Draft, l *layout.Layout, known Context) []record.Wait {
	if l.Deleting() {
		return BlameEngine(l, teardown(d, l))
	}
	sets := l.InstanceSets()
	// No op says when the work was asked for. A Warning from before the pods last changed is about other work.
	warnedSince := latest(l.Object.Created, podsChanged(sets))
	if known.Watched {
		warnedSince = latest(warnedSince, unsettledSince(d, known.Before))
	}
	shown := shownInStatus(l)
	waits := slices.Concat(shown, known.Held, leavingComponents(d, l), services(d.View))
	if len(sets) == 0 {
		waits = append(waits, laggard(l, nil, []link{clusterLink(l)}, warnedSince, time.Time{})...)
	}
	busy := len(known.Busy) > 0
	// unattended holds the pods that are missing where no op is at work.
	var unattended []record.Wait
	for _, its := range sets {
		if !membersKnown(l, its) {
			continue
		}
		own := managedSet(d, l, its, warnedSince)
		if waits = append(waits, own...); busy && !known.answersFor(its.Component.Name) {
			others := func(w record.Wait) bool { return w.Reason != record.ReasonPodMissing }
			unattended = append(unattended, slices.DeleteFunc(lessConsequences(d, own, len(shown) > 0), others)...)
		}
	}
	if len(waits) == 0 && !busy {
		waits = unsettled(d, l, warnedSince)
	}
	waits = BlameEngine(l, append(lessConsequences(d, waits, busy || len(shown) > 0), unattended...))
	for i, w := range waits {
		switch {
		case known.Watched && undated(w.Reason):
			waits[i].Since = noticed(w, known.Before, d.Now)
		case omission(w.Reason) && w.Since.IsZero() && clusterLink(l).lags() && !l.Object.Written.IsZero():
			// Whoever reads a dump, or the cluster itself, has only this one look.
			waits[i].Since = latest(l.Object.Written, podsChanged(sets))
		}
	}
	return append(waits, Tasks(d, l)...)
}

// unsettledSince returns the earliest time at which a watched Cluster may have stopped being well.
func unsettledSince(d *draft.Draft, before []record.Wait) time.Time {
	since := cmp.Or(d.View.Memory.Unsettled, d.Now)
	for _, w := range before {
		if w.Since.Before(since) {
			since = w.Since
		}
	}
	// What an engine finds at its start may have begun while none was running.
	if since.Sub(d.View.EpochBegan) < time.Minute {
		return since.Add(-maxBackOff)
	}
	return since.Add(-watchLag)
}

// Settled reports whether a phase is one that a Cluster or a component stays in.
func Settled[Phase ~string](phase Phase) bool {
	return phase == Phase(appsv1.ClusterRunning) || phase == Phase(appsv1.ClusterStopped)
}

// membersKnown is false of a component that says that it runs while nothing of it was ever seen, as in a file with the pods of others.
func membersKnown(l *layout.Layout, its *layout.InstanceSet) bool {
	v := l.View
	seen := len(its.Pods)+len(its.Claims) > 0 || v.Get(record.KindComponent, its.Workload) != nil
	deleted := slices.ContainsFunc(its.Instances, func(i apis.Instance) bool { return v.Deletion(record.KindPod, i.Name) != nil })
	return seen || deleted || !Settled(its.Component.Phase) || clusterLink(l).lags()
}

func managedSet(d *draft.Draft, l *layout.Layout, its *layout.InstanceSet, warnedSince time.Time) []record.Wait {
	if w, queued := awaitsTopology(d, l, its); queued {
		return []record.Wait{w}
	}
	waits := Managed(d, l, its, warnedSince, time.Time{})
	if its.Component.Spec.Stop {
		return waits
	}
	for _, claim := range its.Claims {
		// One that is not bound shows in the wait of its pod.
		if claim.Claim.Phase == corev1.ClaimBound && its.Wants(layout.PodOfClaim(claim)) {
			waits = append(waits, Claim(d.View, claim)...)
		}
	}
	if needsLeader(its) && len(its.Pods) == len(its.Instances) {
		waits = append(waits, Leaderless(d, its)...)
	}
	return waits
}

// needsLeader reports whether leadership is known to be one pod's. Without the definition, only the role's name shows that.
func needsLeader(its *layout.InstanceSet) bool {
	if its.Component.Def != nil {
		return its.Component.Actions().Switchover != nil
	}
	return len(its.Roles) > 0 && layout.NamesLeader(its.Roles[0])
}

// awaitsTopology returns the wait of a component that KubeBlocks makes only once another runs.
func awaitsTopology(d *draft.Draft, l *layout.Layout, its *layout.InstanceSet) (w record.Wait, queued bool) {
	if len(its.Pods) > 0 || d.View.Get(record.KindComponent, its.Workload) != nil {
		return w, false
	}
	for _, earlier := range l.Before(its.Component, func(o *appsv1.TopologyOrders) []string { return o.Provision }) {
		if !Settled(earlier.Phase) {
			ref := d.Ref(record.KindComponent, apis.WorkloadName(l.Cluster.Name, earlier.Name))
			return wait.TopologyOrder.OnName(ref, time.Time{}, wait.Facts{"component": its.Name}, l.Object.Seq), true
		}
	}
	return w, false
}

func services(v *view.View) (waits []record.Wait) {
	for _, service := range v.All(record.KindService) {
		waits = append(waits, Service(v, service)...)
	}
	return waits
}

// unsettled explains a Cluster in which nothing is seen to be wrong or under way, if KubeBlocks does not call it done either.
func unsettled(d *draft.Draft, l *layout.Layout, warnedSince time.Time) []record.Wait {
	v := d.View
	if !Settled(l.Phase) && !v.Knows(record.KindPod) {
		return []record.Wait{wait.PodsUnknown.On(l.Object, time.Time{}, wait.Facts{"cluster": l.Object.Name})}
	}
	for _, its := range l.InstanceSets() {
		component, set := v.Get(record.KindComponent, its.Workload), v.Get(record.KindInstanceSet, its.Workload)
		phase := string(its.Component.Phase)
		if component != nil {
			phase = component.Workload.Phase
		}
		small := smallClaim(its)
		if saysDone := Settled(phase) || phase == "" && Settled(l.Phase); saysDone && small == nil {
			continue
		}
		for _, o := range []*record.Object{set, component} {
			if o == nil {
				continue
			}
			if e := lastWarning(v, o, warnedSince); e != nil {
				// Nothing lags, so the error may be over. It gets as long as a silence would.
				w := wait.ControllerFails.On(o, latest(warnedSince, e.Event.First), nil)
				return withWarning(WithTimeout(w, RuleOf(record.ReasonControllerSilent).Timeout), e)
			}
		}
		if small != nil {
			return []record.Wait{wait.ClaimNotAsked.On(small, time.Time{}, nil)}
		}
		if waits := HeldElsewhere(l, its, time.Time{}); waits != nil {
			return waits
		}
		if onDelete(its) && l.Held(its.Component) == nil && set != nil && phase == string(appsv1.ComponentUpdating) {
			// The phase also lags for a moment behind pods that are done.
			w := wait.UpdatedOnDelete.On(set, time.Time{}, nil)
			return []record.Wait{WithTimeout(w, RuleOf(record.ReasonControllerSilent).Timeout)}
		}
		facts := wait.Facts{"phase": phase}
		if component != nil && component.Workload.Unprovisioned && its.Component.Def == nil {
			facts["maybe"] = "postProvision"
		}
		return []record.Wait{wait.NotSettled.On(cmp.Or(component, l.Object), time.Time{}, facts)}
	}
	if Settled(l.Phase) {
		return nil
	}
	return []record.Wait{wait.NotSettled.On(l.Object, time.Time{}, wait.Facts{"phase": string(l.Phase)})}
}

// HeldElsewhere returns the wait for a roll that is held, unless this engine is the one to make it.
func HeldElsewhere(l *layout.Layout, its *layout.InstanceSet, since time.Time) []record.Wait {
	if l.Held(its.Component) == nil || l.View.Epoch.Mode == record.ModeOperate {
		return nil
	}
	return []record.Wait{wait.RollHeld.On(l.Object, since, wait.Facts{"component": its.Component.Name})}
}

// smallClaim returns a member's claim that requests less than the spec gives it, or nil.
func smallClaim(its *layout.InstanceSet) *record.Object {
	for _, claim := range its.Claims {
		pod := layout.PodOfClaim(claim)
		if its.Component.Spec.Stop || !its.Wants(pod) {
			continue
		}
		for _, template := range its.Component.ClaimTemplates(its.TemplateOf(pod)) {
			wanted := template.Spec.Resources.Requests[corev1.ResourceStorage]
			if claim.Name == template.Name+"-"+pod && !layout.AtLeast(claim.Claim.Request, wanted) {
				return claim
			}
		}
	}
	return nil
}

// OfMembers reports whether a reason says why a member is not as it should be.
func OfMembers(reason record.Reason) bool {
	return RuleOf(reason).Health != Unrelated || reason == record.ReasonNodeDown || reason == record.ReasonActionDue
}

// lessConsequences leaves out what KubeBlocks has not done while it has good reason: it takes pods and components
// in turn. A Warning that it gave on the way counts once no pod is on its way any more.
func lessConsequences(d *draft.Draft, waits []record.Wait, busy bool) []record.Wait {
	explained, atWork := busy || Restoring(d.View), false
	for _, w := range waits {
		if omission(w.Reason) || ofController(w.Reason) {
			continue
		}
		rule := RuleOf(w.Reason)
		ofPods := OfMembers(w.Reason)
		explained = explained || ofPods
		if ofPods && rule.Routine && !w.Since.IsZero() && !d.Reached(w.Since.Add(rule.Timeout)) {
			atWork = true
		}
	}
	return slices.DeleteFunc(waits, func(w record.Wait) bool {
		passing := atWork && wait.ControllerFails.Is(w)
		return passing || explained && omission(w.Reason)
	})
}

// AnyCluster returns the waits that a Cluster has in every mode, beside those of whatever makes its pods.
// Its layout is nil if it cannot be read. Others holds those other waits, and those of its ops.
func AnyCluster(d *draft.Draft, l *layout.Layout, others []record.Wait) (waits []record.Wait) {
	o := d.View.Cluster()
	if l == nil {
		return []record.Wait{unreadable(d, o)}
	}
	if _, err := TimeoutsOf(o); err != nil {
		waits = append(waits, wait.ControlUnreadable.On(o, time.Time{}, wait.Facts{"error": err.Error()}))
	}
	switch {
	case o.Terminating() && !l.Deleting():
		waits = append(waits, wait.DeletionHeld.On(o, o.Deleting, nil))
	case o.Terminating():
		return append(waits, Terminating(o))
	}
	for _, its := range l.InstanceSets() {
		if membersKnown(l, its) {
			waits = append(waits, outage(d, l, its, others)...)
		}
	}
	return waits
}

func unreadable(d *draft.Draft, cluster *record.Object) record.Wait {
	facts := wait.Facts{"error": fmt.Sprint(cluster.Unreadable)}
	if d.Mode() == record.ModeStandalone {
		return wait.ClusterUnreadable.On(cluster, time.Time{}, facts)
	}
	// KubeBlocks may well be able to read it.
	facts["cluster"] = cluster.Name
	return WithTimeout(wait.ObjectUnreadable.On(cluster, time.Time{}, facts), Never)
}
