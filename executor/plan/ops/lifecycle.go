package ops

import (
	"errors"
	"fmt"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

// noteCluster holds the UID of the Cluster that the op started on.
var noteCluster = textNote("cluster")

// advance takes an op that we run as far as it can go before the workload planner has acted.
func (o *op) advance() {
	if o.phase() == "" {
		o.state.Status.Phase, o.state.Status.Progress = opsv1.OpsPending, "-/-"
		o.setCondition("WaitForProgressing", true, "WaitForProgressing", "The op was received.")
	}
	if !o.finished() && o.abortAsked() {
		if o.opType != nil {
			o.recoverFromMarker()
		}
		o.abortAsAsked()
	}
	if !o.finished() && o.canGoOn() {
		o.recoverFromMarker()
		if o.pending() {
			o.queue()
		}
		if o.phase() == opsv1.OpsCreating && o.opType.delegation != nil {
			o.delegate()
		} else if o.phase() == opsv1.OpsCreating {
			o.makeEdit()
		}
		if o.running() && o.opType.proceed != nil && !o.d.Edited && !o.paused() {
			o.opType.proceed(o)
		}
		if o.running() && o.spec.Cancel && !o.paused() {
			o.beginCancel()
		}
		edited := o.running() && o.subPhase != editBlocked
		if rolledBack := o.cancelling() && o.rollBack(); edited || rolledBack {
			o.subPhase = trackable
		}
	}
	if o.finished() {
		o.tidy()
	}
}

// canGoOn ends an op that has lost its request or its Cluster.
func (o *op) canGoOn() bool {
	v := o.d.View
	switch {
	case o.object.Gone:
		o.abort("The OpsRequest was deleted.")
	case o.object.Terminating() && o.pending() && o.marker() == nil:
		o.abort("The OpsRequest was deleted before it started.")
	case o.object.Unreadable != nil:
		o.reject("ValidateFailed", fmt.Errorf("the request cannot be read: %w", o.object.Unreadable))
	case o.stranded():
		o.awaitKubeBlocks()
	case o.opType == nil:
		o.reject("OpsTypeNotSupported", o.declined())
	case o.awaitsItsCluster() && o.l == nil, o.awaitsItsCluster() && o.pending():
		return true
	case o.clusterDeleted():
		o.abort(fmt.Sprintf("Cluster %s was deleted.", v.Key.Name))
	case v.Cluster() == nil && o.spec.ClusterName == "":
		o.reject("ClusterNotFound", errors.New("spec.clusterName is empty"))
	case v.Cluster() == nil:
		o.awaitCluster()
	case o.l == nil:
		o.wait(wait.ClusterUnreadable.On(v.Cluster(), time.Time{}, wait.Facts{"error": fmt.Sprint(v.Cluster().Unreadable)}))
	default:
		noteNoCluster.clear(o)
		return true
	}
	return false
}

// clusterDeleted reports whether the Cluster that the op started on, or was queued on, is going or gone.
func (o *op) clusterDeleted() bool {
	if o.l != nil {
		startedOn := noteCluster.get(o)
		replaced := startedOn != "" && startedOn != o.l.Object.UID
		return o.l.Deleting() || replaced
	}
	v := o.d.View
	knewIt := !o.pending() || o.wasKept() && !noteNoCluster.get(o)
	return knewIt && v.Cluster() == nil && v.Deletion(record.KindCluster, v.Key.Name) != nil
}

// awaitsItsCluster reports whether the op is yet to make its Cluster, and so needs none.
func (o *op) awaitsItsCluster() bool {
	return o.opType != nil && o.opType.makesCluster && (o.pending() || o.phase() == opsv1.OpsCreating)
}

// begin takes an op that has passed validation into Creating.
func (o *op) begin() {
	o.state.Started = o.d.Now
	o.state.Status.Phase, o.state.Status.StartTimestamp = opsv1.OpsCreating, o.now()
	o.setCondition("Validated", true, "ValidateOpsRequestPassed", "The request is valid.")
	o.setCondition(o.opType.condition, true, o.opType.reason, fmt.Sprintf("%s of Cluster %s has started.", o.spec.Type, o.d.View.Key.Name))
	if o.l != nil {
		noteCluster.set(o, o.l.Object.UID)
	}
}

func (o *op) save() {
	o.state.Status.LastConfiguration = opsv1.LastConfiguration{}
	if o.opType.save != nil {
		o.opType.save(o)
	}
}

// timedOut aborts an op whose time is up. Nothing is rolled back, and the message says so.
func (o *op) timedOut() bool {
	limit := time.Duration(o.spec.TimeoutSeconds) * time.Second
	if limit <= 0 || o.pending() || o.observed() || !o.overdue(limit) {
		return false
	}
	o.abort(fmt.Sprintf("The timeout of %d s (timeoutSeconds) passed.", o.spec.TimeoutSeconds))
	return true
}

func (o *op) beginCancel() {
	if o.opType.rollback != nil {
		if _, possible := o.opType.rollback(o); possible {
			o.state.Status.Phase, o.state.Status.CancelTimestamp = opsv1.OpsCancelling, o.now()
			o.setEditSeen(false)
			o.setCondition("Cancelled", false, "Canceling", "The op is being rolled back.")
			return
		}
	}
	o.setCondition("Cancelled", false, "CancelActionNotSupported", "This op cannot be rolled back, so it goes on.")
}

// tidy deletes a finished op whose TTL has passed or whose Cluster is going.
func (o *op) tidy() {
	o.repeatStops()
	ttl := view.TTL(o.spec, o.phase())
	completed := o.state.Status.CompletionTimestamp
	switch {
	case o.object.Gone || o.object.Terminating():
	case o.mode.deletesOps(), o.holdsUpDeletion():
		o.try(draft.Delete(o.object, "its Cluster is being deleted"))
	// The timestamp has whole seconds, and the op must not go early.
	case ttl > 0 && completed != nil && o.d.Reached(completed.Add(time.Duration(ttl)*time.Second+time.Second)):
		o.try(draft.Delete(o.object, fmt.Sprintf("its TTL of %d s has passed", ttl)))
	}
}
