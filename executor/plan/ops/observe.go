package ops

import (
	"cmp"
	"maps"
	"slices"
	"strings"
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
		o.lacksEvidence(o.object, wait.ObjectUnreadable)
	case o.pending() && len(o.waits) > 0, o.pending() && o.followQueue():
	case o.l == nil && cluster != nil:
		o.lacksEvidence(cluster, wait.ObjectUnreadable)
	case o.l == nil:
		o.wait(diagnose.OpWork(o.d, o.object)...)
		o.wait(o.controllerError()...)
		o.lacksEvidence(o.object, wait.ClusterUnknown)
	case o.opType == nil, o.unfollowed(), !o.running() && !o.cancelling():
		o.followController()
	case !o.betweenWrites():
		o.subPhase = trackable
	}
}

// followStatus takes over a wait from the status of an op that another opslog runs, if only that one can see it.
func (o *op) followStatus() {
	waiting := meta.FindStatusCondition(o.state.Status.Conditions, opsv1.ConditionWaiting)
	if waiting == nil || !diagnose.Unseen(record.Reason(waiting.Reason)) {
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
	if o.spec.Type == opsv1.TypeRebuildInstance && !o.begun() {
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

// lacksEvidence says that what would show the op's progress is absent or unreadable.
func (o *op) lacksEvidence(subject *record.Object, cause wait.Cause) {
	facts := wait.Facts{"cluster": o.d.View.Key.Name, "awaited": strings.Join(o.awaited(), ", ")}
	if subject.Unreadable != nil {
		facts["error"] = subject.Unreadable.Error()
	}
	o.wait(cause.On(subject, o.advanced(), facts))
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
	if o.wasKept() {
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

// unfollowed reports whether a running op is at work that leaves no trace in the Cluster or its members.
func (o *op) unfollowed() bool {
	if !o.running() {
		return false
	}
	if o.opType == nil || o.opType.runsTasks() || o.opType.onlyKubeBlocksRuns(o.spec) {
		return true
	}
	// Its Parameter or Backup may be late, or not among the evidence. From 1.2 on, KubeBlocks makes no Parameter.
	if task := o.opType.delegation; task != nil {
		return !o.opType.makesCluster && task.made(o) == nil
	}
	// KubeBlocks does its own part before it edits the spec.
	return scalesFromBackup(o.spec) && !o.editSeen() && len(o.opType.edit(o)) > 0
}

// followController explains an op whose next move is its controller's own.
func (o *op) followController() {
	failing := o.controllerError()
	switch {
	case o.unfollowed():
		o.followWork(failing)
	case len(failing) > 0:
		o.wait(failing...)
	case o.phase() == "":
		o.wait(o.silence(o.object, wait.OpNotPickedUp, o.due(), nil))
	default:
		o.wait(o.silence(o.object, wait.OpNotMovedOn, o.due(), wait.Facts{"phase": string(o.phase())}))
	}
}

// followWork explains an unfollowed op by its Jobs and tasks, if they show anything. A member that it is to rebuild is down anyway.
func (o *op) followWork(failing []record.Wait) {
	work := diagnose.OpWork(o.d, o.object)
	if o.wait(work...); slices.ContainsFunc(work, isFault) {
		return
	}
	if o.wait(failing...); len(work) > 0 {
		return
	}
	if len(failing) == 0 {
		o.wait(wait.NotFollowed.On(o.object, o.due(), o.unfollowedFacts()))
	}
	o.wait(o.mode.podWaits(o, o.l.InstanceSets())...)
}

// workKinds holds the kind that shows the work of each type of op that may go unfollowed.
var workKinds = map[opsv1.OpsType]record.Kind{
	opsv1.TypeReconfiguring: record.KindParameter, opsv1.TypeBackup: record.KindBackup, opsv1.TypeCustom: record.KindJob,
	opsv1.TypeRebuildInstance: record.KindRestore, opsv1.TypeHorizontalScaling: record.KindRestore,
}

func (o *op) unfollowedFacts() wait.Facts {
	facts := wait.Facts{}
	if o.spec.Type != opsv1.TypeHorizontalScaling {
		facts["type"] = string(o.spec.Type)
	}
	if kind, shown := workKinds[o.spec.Type]; shown && !o.d.View.Knows(kind) {
		facts["lacks"], facts["cluster"] = kind.Name()+"s", o.d.View.Key.Name
	}
	return facts
}

// controllerError returns the wait for a Warning on the op since it last advanced, if there is one.
func (o *op) controllerError() []record.Wait {
	for _, e := range slices.Backward(o.d.View.Events(o.object)) {
		if !e.Event.Last.Before(o.advanced()) {
			w := wait.ControllerFails.On(o.object, e.Event.First, nil)
			diagnose.AddWarning(&w, e)
			return []record.Wait{w}
		}
	}
	return nil
}
