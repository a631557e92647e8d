package ops

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// follow explains an op that KubeBlocks runs. Its phase and queue are KubeBlocks', and only the waits are ours.
func (o *op) follow() {
	switch {
	case o.finished():
	case o.object.Gone:
		o.end(opsv1.OpsAborted, "Aborted", "Aborted", "The OpsRequest was deleted.")
	case o.object.Unreadable != nil:
		o.silent(o.object, fmt.Sprintf("opslog cannot read it (%v), so the evidence does not show the cause", o.object.Unreadable))
	case o.pending() && o.followQueue():
	case o.l == nil && o.d.View.Cluster() != nil:
		o.silent(o.d.View.Cluster(), fmt.Sprintf("opslog cannot read it (%v), so the evidence does not show the cause", o.d.View.Cluster().Unreadable))
	case o.l == nil:
		o.silent(o.object, fmt.Sprintf("Cluster %s is not among the evidence, so it does not show the cause", o.d.View.Key.Name))
	case o.kind == nil || o.phase() != opsv1.OpsRunning && !o.cancelling():
		o.followController()
	default:
		if turn := o.turning(); turn != "" {
			o.silent(o.object, turn)
			o.waits[0].Since = time.Time{}
		} else {
			o.tracking = true
		}
	}
}

// turning says why the spec may rightly differ from what the op asks, or nothing.
// KubeBlocks writes the Cluster and the op one after the other, and either may be seen first.
func (o *op) turning() string {
	if o.kind.undo != nil && o.spec.Cancel {
		switch undone, possible := o.kind.undo(o); {
		case !possible:
		case !o.cancelling():
			return "it was asked to cancel, and its controller has not begun to"
		case len(undone) > 0:
			return "it is being cancelled, and the Cluster's spec has not been set back yet"
		}
	}
	if o.kind.edit == nil || o.cancelling() || len(o.kind.edit(o)) == 0 {
		return ""
	}
	if slices.ContainsFunc(o.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) bool { return s.ScaleOut != nil && s.ScaleOut.FromBackup != nil }) {
		return "KubeBlocks restores the new members from a backup before it edits the Cluster, and opslog does not follow Restores"
	}
	for _, later := range o.p.ops {
		if later.state.Ticket > o.state.Ticket && later.kind != nil && later.kind.overrides != nil && later.spec.Force && !later.finished() && later.kind.overrides(later, o) {
			return fmt.Sprintf("the op %s overrides it, and its controller has not ended it", later.state.Name)
		}
	}
	return ""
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
			o.queuedBehind(object, "this op depends on its success")
			return true
		}
	}
	if o.l == nil || o.phase() == "" {
		return false
	}
	if o.followAnnotation() {
		return true
	}
	if o.kind != nil && !o.phaseAllowed() && o.spec.PreConditionDeadlineSeconds > 0 {
		o.wait(diagnose.About(o.l.Object, record.ReasonQueued, time.Time{}, o.wrongPhase().Error(), "starts once the phase allows it, or fails at its preConditionDeadlineSeconds"))
		return true
	}
	return false
}

// followAnnotation reports whether the queue holds the op back. KubeBlocks keeps it in an annotation of the Cluster.
func (o *op) followAnnotation() bool {
	type entry struct {
		Name, Type           string
		InQueue, QueueBySelf bool
	}
	var queue []entry
	_ = json.Unmarshal([]byte(o.l.Object.Annotations[apis.AnnotationOpsQueue]), &queue) // No queue is an empty one.
	own := slices.IndexFunc(queue, func(e entry) bool { return e.Name == o.state.Name })
	if own < 0 && o.kind != nil {
		// An opslog that runs the ops keeps no such annotation.
		if ahead := o.ahead(); len(ahead) > 0 {
			o.queuedBehind(ahead[0].object, "it is ahead in the Cluster's queue")
			return true
		}
	}
	if own < 0 || !queue[own].InQueue {
		return false
	}
	running := slices.DeleteFunc(slices.Clone(queue), func(e entry) bool { return e.InQueue })
	for _, e := range slices.Concat(running, queue[:own]) {
		object, phase := o.dependency(e.Name)
		switch sameLane := e.Type == queue[own].Type || !e.QueueBySelf && !queue[own].QueueBySelf; {
		case !sameLane:
		case object != nil && !phase.Final():
			o.queuedBehind(object, "it is ahead in the Cluster's queue")
			return true
		case !e.InQueue:
			o.wait(diagnose.About(o.l.Object, record.ReasonControllerSilent, o.due(),
				fmt.Sprintf("its annotation %s lists the op %s as running, which has ended or is not among the evidence", apis.AnnotationOpsQueue, e.Name),
				fmt.Sprintf("starts once that entry is gone; see kubectl get ops -n %s %s; if it has ended, remove the entry with kubectl edit cluster -n %[1]s %[3]s",
					o.object.Namespace, e.Name, o.l.Object.Name)))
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
	if o.state.Notes[noteWaited] != "" {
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

// followController explains an op whose next move is its controller's own.
func (o *op) followController() {
	detail := fmt.Sprintf("its phase is %q and its controller has not moved it on; the evidence does not show why", o.phase())
	if o.phase() == "" {
		detail = "no ops controller has picked it up"
	}
	if o.kind == nil && o.phase() == opsv1.OpsRunning {
		detail = fmt.Sprintf("opslog does not follow the work of a %s op, which may be under way; the evidence does not show a cause", o.spec.Type)
	}
	o.silent(o.object, detail)
	o.waits[0].Since = o.due()
	for _, e := range slices.Backward(o.d.View.Events(o.object)) {
		if !e.Event.Last.Before(o.advanced()) {
			w := &o.waits[0]
			w.Reason, w.Since, w.Evidence = record.ReasonControllerError, e.Event.First, append(w.Evidence, e.Seq)
			w.Detail = "its controller fails: " + diagnose.Warning(e.Event)
			return
		}
	}
	if o.kind == nil && !o.pending() {
		for _, c := range o.l.Components() {
			o.wait(diagnose.Managed(o.d, o.l, c, o.state.Started, o.advanced())...)
		}
	}
}
