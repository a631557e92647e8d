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
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/store/view"
)

// maxQueued is how many ops may wait ahead of a new one.
const maxQueued = 20

// noteWaited marks an op that has had to wait for its turn.
var noteWaited = flagNote("waited")

// wasKept reports whether the op has been left Pending before, for its turn or for its time.
func (o *op) wasKept() bool { return noteWaited.get(o) || noteScheduled.get(o) }

// queue keeps a Pending op until its turn, and then starts or rejects it.
func (o *op) queue() {
	if o.spec.Cancel {
		o.end(opsv1.OpsCancelled, "Cancelled", "CancelSucceed", "The op was cancelled before it started."+NothingChanged)
		return
	}
	if err := cmp.Or(o.checkFields(), o.checkRequest(), o.checkControls()); err != nil {
		o.refuse(err)
		return
	}
	if o.awaitsItsTime() {
		o.dependenciesMet() // One that has failed ends it now, and not at its time.
		noteWaited.clear(o) // It is yet to arrive.
		return
	}
	// These show while it is queued too, so that it can be approved ahead of its turn.
	blocked := o.blocked()
	if !o.dependenciesMet() {
		return
	}
	if ahead := o.ahead(); len(ahead) >= maxQueued && !o.wasKept() {
		full := fmt.Errorf("%d ops are already queued on Cluster %s, which is the limit", len(ahead), o.spec.ClusterName)
		o.reject("ValidateFailed", full)
		return
	} else if len(ahead) > 0 {
		o.queuedBehind(ahead[0].object, wait.OpAhead)
		return
	}
	if blocked {
		noteWaited.set(o, true)
		o.state.Released = time.Time{}
		return
	}
	if o.state.Released.IsZero() {
		o.state.Released = o.d.Now
	}
	if o.d.Edited {
		// One edit at a time: the next decision judges this op against the Cluster that it leaves.
		o.queuedBehind(o.l.Object, wait.EditAhead)
		return
	}
	if o.awaitsClusterPhase() {
		return
	}
	if err := o.validate(); err != nil {
		o.refuse(err)
		return
	}
	o.begin()
	o.save()
	for _, earlier := range o.earlier() {
		if o.overrides(earlier) && !slices.Contains(view.Dependencies(earlier.object), o.state.Name) {
			earlier.overriddenBy(o)
		}
	}
}

// overrideLaterOps aborts the ops that overtook o while its edit was held up, and that the edit now overrides.
func (o *op) overrideLaterOps() {
	for _, other := range o.later() {
		edited := other.running() || other.cancelling()
		if edited && !other.observed() && o.overrides(other) {
			other.overriddenBy(o)
		}
	}
}

func (o *op) forced() bool { return o.spec.Force && !o.opType.ignoresForce }

// earlier returns the unfinished ops that arrived before o.
func (o *op) earlier() []*op {
	return slices.DeleteFunc(slices.Clone(o.p.ops), func(other *op) bool { return other.finished() || !o.arrivedAfter(other) })
}

// later returns the unfinished ops that arrived after o.
func (o *op) later() []*op {
	return slices.DeleteFunc(slices.Clone(o.p.ops), func(other *op) bool { return other.finished() || !other.arrivedAfter(o) })
}

func (o *op) sameQueue(other *op) bool {
	theirs := other.opType
	if other.stranded() {
		theirs = other.typed
	}
	if theirs == nil || o.opType.unqueued || theirs.unqueued {
		return false
	}
	bothShared := !o.opType.ownQueue && !theirs.ownQueue
	return o.spec.Type == other.spec.Type || bothShared
}

// ahead returns the ops that o waits for in its queue, running ones first. One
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
		case o.arrivedAfter(other) && other.unmetDependency() == "":
			waiting = append(waiting, other)
		}
	}
	return append(running, waiting...)
}

func (o *op) queuedBehind(other *record.Object, cause wait.Cause) {
	noteWaited.set(o, true)
	o.wait(cause.On(other, time.Time{}, nil))
}

// cancelFollowers cancels what was queued behind an op that failed at the head, since it may build on it.
func (o *op) cancelFollowers() {
	// One that is turned away on arrival was never at the head, and nothing has counted on it.
	arriving := o.pending() && (o.state.Released.IsZero() || !noteWaited.get(o))
	isAhead := func(other *op) bool { return o.sameQueue(other) && other.unmetDependency() == "" }
	if o.opType == nil || arriving || slices.ContainsFunc(o.earlier(), isAhead) {
		return
	}
	for _, other := range o.p.ops {
		if other != o && other.pending() && !other.unarrived() && o.sameQueue(other) {
			other.cancelUnstarted(fmt.Sprintf("The op %s ahead of it failed.", o.state.Name))
		}
	}
}

func (o *op) cancelUnstarted(message string) {
	o.end(opsv1.OpsCancelled, "Cancelled", "CancelByController", message+NothingChanged)
}

// awaitsClusterPhase keeps an op waiting, up to its deadline, while the Cluster is in a phase that does not allow it.
func (o *op) awaitsClusterPhase() bool {
	if o.phaseAllowed() || o.phaseDeadline() <= 0 || o.d.Reached(o.state.Released.Add(o.phaseDeadline())) {
		return false
	}
	noteWaited.set(o, true)
	o.wait(o.phaseWait(o.state.Released))
	return true
}

// phaseGrace is for KubeBlocks to call a Cluster Running. The result of the op ahead can be seen before it does.
const phaseGrace = 10 * time.Second

// settlingGrace is for a Cluster that is new, or that an aborted op has left changing.
const settlingGrace = 10 * time.Minute

// phaseDeadline is how long after its release the op waits for a phase that allows it.
func (o *op) phaseDeadline() time.Duration {
	deadline := time.Duration(o.spec.PreConditionDeadlineSeconds) * time.Second
	leftUpdating := noteAfterAbort.get(o) && o.l.Phase == appsv1.ClusterUpdating
	if deadline <= 0 && (leftUpdating || o.cameWithItsCluster()) {
		return settlingGrace
	}
	if deadline <= 0 && o.mode.traits().sharesOps && noteWaited.get(o) && o.l.Phase == appsv1.ClusterUpdating {
		return phaseGrace
	}
	return deadline
}

func (o *op) phaseWait(since time.Time) record.Wait {
	facts := wait.Facts{"phase": string(o.l.Phase), "type": string(o.spec.Type), "allowed": o.allowedPhases()}
	facts["seconds"] = fmt.Sprint(int64(o.phaseDeadline().Seconds()))
	if o.spec.PreConditionDeadlineSeconds > 0 {
		facts["setting"] = "preConditionDeadlineSeconds"
	}
	return wait.ClusterPhase.On(o.l.Object, since, facts)
}

func (o *op) phaseAllowed() bool {
	if o.opType.repairs != nil && o.l.Phase == appsv1.ClusterUpdating && o.opType.repairs(o) {
		return true
	}
	return o.forced() || o.opType.phases == nil || slices.Contains(o.opType.phases, o.l.Phase)
}

func (o *op) allowedPhases() string {
	return strings.Join(names(o.opType.phases, func(p appsv1.ClusterPhase) string { return string(p) }), ", ")
}

func (o *op) wrongPhase() error {
	return fmt.Errorf("the phase of Cluster %s is %q, and a %s op needs one of %s",
		o.l.Cluster.Name, o.l.Phase, o.spec.Type, o.allowedPhases())
}
