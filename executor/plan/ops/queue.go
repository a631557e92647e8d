package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// maxQueued is how many ops may wait ahead of a new one.
const maxQueued = 20

// noteWaited marks an op that has had to wait for its turn.
const noteWaited = "waited"

// queue holds a Pending op until its turn, and then starts or rejects it.
func (o *op) queue() {
	if o.spec.Cancel {
		o.end(opsv1.OpsCancelled, "Cancelled", "CancelSucceed", "The op was cancelled before it started. Nothing was changed.")
		return
	}
	if err := cmp.Or(o.checkFields(), o.checkRequest(), o.checkControls()); err != nil {
		o.rejectOnceConfirmed("ValidateFailed", err)
		return
	}
	// These show while it is queued too, so that it can be approved ahead of its turn.
	held := o.held()
	if !o.dependenciesMet() {
		return
	}
	if ahead := o.ahead(); len(ahead) >= maxQueued && o.state.Notes[noteWaited] == "" {
		o.reject("ValidateFailed", fmt.Errorf("%d ops are already queued on Cluster %s, which is the limit", len(ahead), o.spec.ClusterName))
		return
	} else if len(ahead) > 0 {
		o.queuedBehind(ahead[0].object, "it is ahead in the Cluster's queue")
		return
	}
	if held {
		o.note(noteWaited, "true")
		o.state.Released = time.Time{}
		return
	}
	if o.state.Released.IsZero() {
		o.state.Released = o.d.Now
	}
	if o.d.Edited {
		// One edit at a time: the next decision judges this op against the Cluster that it leaves.
		o.queuedBehind(o.l.Object, "it is being edited for another op")
		return
	}
	if o.awaitsClusterPhase() {
		return
	}
	if err := o.validate(); err != nil {
		o.rejectOnceConfirmed("ValidateFailed", err)
		return
	}
	o.begin()
	o.save()
	for _, earlier := range o.earlier() {
		if o.opType.overrides != nil && earlier.opType != nil && o.opType.overrides(o, earlier) {
			earlier.overriddenBy(o)
		}
	}
}

// overrideLaterOps aborts the ops that overtook o while its edit was held up, and that the edit now overrides.
func (o *op) overrideLaterOps() {
	for _, other := range o.p.ops {
		edited := other.phase() == opsv1.OpsRunning || other.cancelling()
		if edited && other.state.Ticket > o.state.Ticket && !other.state.Observed && other.opType != nil && o.opType.overrides != nil && o.opType.overrides(o, other) {
			other.overriddenBy(o)
		}
	}
}

func (o *op) forced() bool { return o.spec.Force && !o.opType.ignoresForce }

// earlier returns the unfinished ops that arrived before o.
func (o *op) earlier() []*op {
	return slices.DeleteFunc(slices.Clone(o.p.ops), func(other *op) bool { return other.finished() || other.state.Ticket >= o.state.Ticket })
}

func (o *op) sameQueue(other *op) bool {
	theirs := other.opType
	if other.stranded() {
		theirs = other.typed
	}
	return theirs != nil && !o.opType.unqueued && !theirs.unqueued && (o.spec.Type == other.spec.Type || !o.opType.ownQueue && !theirs.ownQueue)
}

// ahead returns the ops that o waits for in its lane, running ones first. One
// that waits for a dependency holds no place, since that may arrive after it.
func (o *op) ahead() []*op {
	if o.forced() && !o.spec.EnqueueOnForce {
		return nil
	}
	var running, waiting []*op
	for _, other := range o.p.ops {
		switch {
		case other == o || other.finished() || !o.sameQueue(other):
		case !other.pending():
			running = append(running, other)
		case other.state.Ticket < o.state.Ticket && other.unmetDependency() == "":
			waiting = append(waiting, other)
		}
	}
	return append(running, waiting...)
}

func (o *op) queuedBehind(other *record.Object, detail string) {
	o.note(noteWaited, "true")
	o.wait(diagnose.About(other, record.ReasonQueued, time.Time{}, detail, "starts once that has finished"))
}

// cancelFollowers cancels what was queued behind an op that failed at the head, since it may build on it.
func (o *op) cancelFollowers() {
	// One that is turned away on arrival was never at the head, and nothing has counted on it.
	arriving := o.pending() && (o.state.Released.IsZero() || o.state.Notes[noteWaited] == "")
	if o.opType == nil || arriving || slices.ContainsFunc(o.earlier(), func(other *op) bool { return o.sameQueue(other) && other.unmetDependency() == "" }) {
		return
	}
	for _, other := range o.p.ops {
		if other != o && other.pending() && o.sameQueue(other) {
			other.end(opsv1.OpsCancelled, "Cancelled", "CancelByController", fmt.Sprintf("The op %s ahead of it failed. Nothing was changed.", o.state.Name))
		}
	}
}

// awaitsClusterPhase holds an op, up to its deadline, while the Cluster is in a phase that does not allow it.
func (o *op) awaitsClusterPhase() bool {
	if o.phaseAllowed() || o.spec.PreConditionDeadlineSeconds <= 0 {
		return false
	}
	if o.d.Reached(o.state.Released.Add(time.Duration(o.spec.PreConditionDeadlineSeconds) * time.Second)) {
		return false
	}
	o.note(noteWaited, "true")
	o.wait(diagnose.About(o.l.Object, record.ReasonQueued, o.state.Released, o.wrongPhase().Error(),
		fmt.Sprintf("starts once the phase allows it, or fails after %d s (preConditionDeadlineSeconds)", o.spec.PreConditionDeadlineSeconds)))
	return true
}

func (o *op) phaseAllowed() bool {
	if o.opType.repairs != nil && o.l.Phase == appsv1.ClusterUpdating && o.opType.repairs(o) {
		return true
	}
	return o.forced() || o.opType.phases == nil || slices.Contains(o.opType.phases, o.l.Phase)
}

func (o *op) wrongPhase() error {
	allowed := strings.Join(names(o.opType.phases, func(p appsv1.ClusterPhase) string { return string(p) }), ", ")
	return fmt.Errorf("the phase of Cluster %s is %q, and a %s op needs one of %s", o.l.Cluster.Name, o.l.Phase, o.spec.Type, allowed)
}

// dependency returns the latest op of a name in the view, and its phase.
func (o *op) dependency(name string) (*record.Object, opsv1.OpsPhase) {
	var found view.Op
	for _, other := range o.d.View.Ops {
		if other.Object.Name == name && (found.Object == nil || other.Object.Seq > found.Object.Seq) {
			found = other
		}
	}
	if i := slices.IndexFunc(o.p.ops, func(other *op) bool { return other.object == found.Object }); i >= 0 {
		return found.Object, o.p.ops[i].phase()
	}
	if found.State == nil {
		return found.Object, ""
	}
	return found.Object, found.State.Status.Phase
}

func (o *op) unmetDependency() string {
	for _, name := range view.Dependencies(o.object) {
		if _, phase := o.dependency(name); phase != opsv1.OpsSucceed && o.pending() {
			return name
		}
	}
	return ""
}

func (o *op) dependenciesMet() bool {
	met := true
	for _, name := range view.Dependencies(o.object) {
		switch object, phase := o.dependency(name); {
		case object == nil:
			o.rejectOnceConfirmed("ValidateFailed", fmt.Errorf("it depends on another op: %w", layout.AbsentError{Ref: o.d.Ref(record.KindOpsRequest, name)}))
			return false
		case phase == opsv1.OpsSucceed:
		case phase.Final():
			o.end(opsv1.OpsCancelled, "Cancelled", "CancelByController", fmt.Sprintf("The op %s, on which it depends, ended %s. Nothing was changed.", name, phase))
			return false
		case o.dependsOnItself(object, map[string]bool{}):
			o.reject("ValidateFailed", fmt.Errorf("it depends on the op %s, which cannot finish before it", name))
			return false
		default:
			o.queuedBehind(object, "this op depends on its success")
			met = false
		}
	}
	return met
}

func (o *op) dependsOnItself(through *record.Object, visited map[string]bool) bool {
	if through == nil || visited[through.UID] {
		return false
	}
	visited[through.UID] = true
	return through.UID == o.state.UID || slices.ContainsFunc(view.Dependencies(through), func(name string) bool {
		next, phase := o.dependency(name)
		return !phase.Final() && o.dependsOnItself(next, visited)
	})
}
