package ops

import (
	"encoding/json"
	"fmt"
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
	case o.pending() && o.followQueue():
	case o.l == nil:
		o.silent(o.object, fmt.Sprintf("Cluster %s is not among the evidence, so it does not show the cause", o.d.View.Key.Name))
	case o.kind != nil && (o.phase() == opsv1.OpsRunning || o.cancelling()):
		o.tracking = true
	default:
		o.followController()
	}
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
	type entry struct {
		Name, Type           string
		InQueue, QueueBySelf bool
	}
	var queue []entry
	_ = json.Unmarshal([]byte(o.l.Object.Annotations[apis.AnnotationOpsQueue]), &queue) // No queue is an empty one.
	if own := slices.IndexFunc(queue, func(e entry) bool { return e.Name == o.state.Name }); own >= 0 && queue[own].InQueue {
		for _, e := range queue[:own] {
			sameLane := e.Type == queue[own].Type || !e.QueueBySelf && !queue[own].QueueBySelf
			if object, phase := o.dependency(e.Name); sameLane && object != nil && !phase.Final() {
				o.queuedBehind(object, "it is ahead in the Cluster's queue")
				return true
			}
		}
	}
	if o.kind != nil && !o.phaseAllowed() && o.spec.PreConditionDeadlineSeconds > 0 {
		o.wait(diagnose.About(o.l.Object, record.ReasonQueued, time.Time{}, o.wrongPhase().Error(), "starts once the phase allows it, or fails at its preConditionDeadlineSeconds"))
		return true
	}
	return false
}

// followController explains an op whose next move is its controller's own.
func (o *op) followController() {
	detail := fmt.Sprintf("its phase is %q and its controller has not moved it on; the evidence does not show why", o.phase())
	if o.phase() == "" {
		detail = "no ops controller has picked it up"
	}
	o.silent(o.object, detail)
	if o.pending() && o.state.Notes[noteWaited] != "" {
		// It has been in the queue, and is due only from now.
		o.waits[0].Since = time.Time{}
	}
	for _, e := range slices.Backward(o.d.View.Events(o.object)) {
		if !e.Event.Last.Before(o.advanced()) {
			w := &o.waits[0]
			w.Reason, w.Since, w.Evidence = record.ReasonControllerError, e.Event.First, append(w.Evidence, e.Seq)
			w.Detail = fmt.Sprintf("its controller fails; Warning %s: %s", e.Event.Reason, e.Event.Message)
			return
		}
	}
	if o.kind == nil && !o.pending() {
		for _, c := range o.l.Components() {
			o.wait(diagnose.Managed(o.d, o.l, c, o.state.Started, o.advanced())...)
		}
	}
}
