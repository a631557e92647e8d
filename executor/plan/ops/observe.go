package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// follow explains an op that KubeBlocks runs. Its phase and queue are KubeBlocks', and only the waits are ours.
func (o *op) follow() {
	if !o.finished() {
		o.followStatus()
	}
	switch cluster := o.d.View.Cluster(); {
	case o.finished():
	case o.object.Gone:
		o.end(opsv1.OpsAborted, "Aborted", "Aborted", "The OpsRequest was deleted.")
	case o.object.Unreadable != nil:
		o.silent(o.object, wait.ObjectUnreadable, wait.Facts{"error": o.object.Unreadable.Error()})
	case o.pending() && len(o.waits) > 0, o.pending() && o.followQueue():
	case o.l == nil && cluster != nil:
		o.silent(cluster, wait.ObjectUnreadable, wait.Facts{"error": fmt.Sprint(cluster.Unreadable)})
	case o.l == nil:
		o.silent(o.object, wait.ClusterUnknown, wait.Facts{"cluster": o.d.View.Key.Name})
	case o.opType == nil, o.unfollowed(), !o.running() && !o.cancelling():
		o.followController()
	case !o.betweenWrites():
		o.subPhase = trackable
	}
}

// unseenReasons are those of waits that only the engine that runs an op can see.
var unseenReasons = []record.Reason{
	record.ReasonActionFailed, record.ReasonRefused, record.ReasonUpdateFailed, record.ReasonQuorumInDoubt,
	record.ReasonPaused, record.ReasonAwaitingApproval, record.ReasonOutsideWindow, record.ReasonSoaking,
}

// followStatus takes over such a wait from the status of an op that another opslog runs.
func (o *op) followStatus() {
	waiting := meta.FindStatusCondition(o.state.Status.Conditions, opsv1.ConditionWaiting)
	if waiting == nil || !slices.Contains(unseenReasons, record.Reason(waiting.Reason)) {
		return
	}
	// KubeBlocks leaves our condition behind when it takes an op back.
	if o.object.StockWrote.After(waiting.LastTransitionTime.Time) {
		return
	}
	w := wait.ShownInStatus.On(o.object, waiting.LastTransitionTime.UTC(), wait.Facts{"message": waiting.Message})
	w.Reason = record.Reason(waiting.Reason)
	for _, extra := range o.state.Status.Extras {
		w.Object = cmp.Or(extra[wait.ExtraObject], w.Object)
	}
	o.wait(w)
}

// betweenWrites reports whether the spec may rightly differ from what the op asks, and waits for that to end.
// KubeBlocks writes the Cluster and the op one after the other, and either may be seen first.
func (o *op) betweenWrites() bool {
	await := func(cause wait.Cause, facts wait.Facts) bool {
		o.wait(o.silence(o.object, cause, time.Time{}, facts))
		return true
	}
	if o.opType.proceed != nil && !o.begun() {
		return await(wait.NoFirstEdit, nil)
	}
	if o.opType.rollback != nil && o.spec.Cancel {
		switch lacking, possible := o.opType.rollback(o); {
		case !possible:
		case !o.cancelling():
			return await(wait.CancelNotBegun, nil)
		case len(lacking) > 0:
			return await(wait.NotRolledBack, nil)
		}
	}
	stopped := slices.ContainsFunc(o.components(), func(c *layout.Component) bool { return c.Spec.Stop })
	for _, later := range o.later() {
		if later.opType != nil && later.opType.stopsPods && o.opType.needsPods && stopped {
			return await(wait.StoppedByOp, wait.Facts{"op": later.state.Name})
		}
	}
	if o.opType.edit == nil || o.cancelling() || len(o.opType.edit(o)) == 0 {
		return false
	}
	for _, later := range o.later() {
		if later.spec.Force && later.overrides(o) {
			return await(wait.OverriddenByOp, wait.Facts{"op": later.state.Name})
		}
	}
	return false
}

// awaited names what the op's own status says is not done.
func (o *op) awaited() (objects []string) {
	for _, name := range slices.Sorted(maps.Keys(o.state.Status.Components)) {
		for _, detail := range o.state.Status.Components[name].ProgressDetails {
			if detail.Status != opsv1.ProgressSucceed && detail.ObjectKey != "" && len(objects) < 3 {
				objects = append(objects, detail.ObjectKey)
			}
		}
	}
	return objects
}

// followQueue reports whether a Pending op waits for another, or for the Cluster's phase.
func (o *op) followQueue() bool {
	if name := o.unmetDependency(); name != "" {
		if object, phase := o.dependency(name); object != nil && !phase.Final() {
			o.queuedBehind(object, wait.Dependency)
			return true
		}
	}
	if o.l == nil || o.phase() == "" {
		return false
	}
	if o.followAnnotation() {
		return true
	}
	if o.opType != nil && !o.phaseAllowed() && o.spec.PreConditionDeadlineSeconds > 0 {
		o.wait(o.phaseWait(time.Time{}))
		return true
	}
	return false
}

// followAnnotation reports whether the queue keeps the op waiting. KubeBlocks keeps it in an annotation of the Cluster.
func (o *op) followAnnotation() bool {
	queue, own := o.p.kubeBlocksQueue(), o.queuePlace()
	if own < 0 && o.opType != nil {
		// An opslog that runs the ops keeps no such annotation.
		if ahead := o.ahead(); len(ahead) > 0 {
			o.queuedBehind(ahead[0].object, wait.OpAhead)
			return true
		}
	}
	if own < 0 || !queue[own].InQueue {
		return false
	}
	running := slices.DeleteFunc(slices.Clone(queue), func(e queueEntry) bool { return e.InQueue })
	for _, e := range slices.Concat(running, queue[:own]) {
		object, phase := o.dependency(e.Name)
		bothShared := !e.QueueBySelf && !queue[own].QueueBySelf
		switch {
		case e.Type != queue[own].Type && !bothShared:
		case object != nil && !phase.Final():
			o.queuedBehind(object, wait.OpAhead)
			return true
		case !e.InQueue:
			o.wait(wait.StaleQueueEntry.On(o.l.Object, o.due(), wait.Facts{"op": e.Name}))
			return true
		}
	}
	return false
}

// due returns since when the op's next move has been its controller's, or zero for now.
func (o *op) due() time.Time {
	due := o.advanced()
	if !o.pending() {
		return due
	}
	if noteWaited.get(o) {
		return time.Time{}
	}
	// Whoever reads a dump has not seen it in the queue.
	for _, other := range o.p.ops {
		if at := other.state.Status.CompletionTimestamp; at != nil && at.After(due) {
			due = at.UTC()
		}
	}
	return due
}

// unfollowed reports whether a running op is at work that leaves no trace in what opslog records.
func (o *op) unfollowed() bool {
	if !o.running() {
		return false
	}
	if o.opType == nil {
		return true
	}
	// KubeBlocks does its own part before it edits the spec.
	return o.opType.onlyKubeBlocksRuns(o.spec) && !o.editSeen() && len(o.opType.edit(o)) > 0
}

// followController explains an op whose next move is its controller's own.
func (o *op) followController() {
	o.wait(o.controllerWait())
	if o.unfollowed() {
		o.wait(o.mode.podWaits(o, o.l.InstanceSets())...)
	}
}

func (o *op) controllerWait() record.Wait {
	for _, e := range slices.Backward(o.d.View.Events(o.object)) {
		if !e.Event.Last.Before(o.advanced()) {
			w := wait.ControllerFails.On(o.object, e.Event.First, nil)
			diagnose.AddWarning(&w, e)
			return w
		}
	}
	switch {
	case o.phase() == "":
		return o.silence(o.object, wait.OpNotPickedUp, o.due(), nil)
	case !o.unfollowed():
		return o.silence(o.object, wait.OpNotMovedOn, o.due(), wait.Facts{"phase": string(o.phase())})
	case o.opType == nil:
		return wait.NotFollowed.On(o.object, o.due(), wait.Facts{"type": string(o.spec.Type)})
	}
	return wait.NotFollowed.On(o.object, o.due(), nil)
}
