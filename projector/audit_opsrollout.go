package projector

import (
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// auditOpsRollout lists an OpsRollout when it is first seen, and its deletion.
func (f *fold) auditOpsRollout(o *record.Object) {
	if f.tx.AuditMark(markOpsRollout, o.UID) == 0 && o.Manifest != nil {
		row := entry(store.AuditOpsRollout, o, o.Created)
		row.Cluster.Name, row.Phase, row.ChangeRef = "", opsv1.OpsPending, o.Annotations[annotationChangeRef]
		row.Manager = o.Managers.Only("spec.template", "spec.requests")
		row.Actor = f.actor(o, record.StampSubmitted, row.Manager)
		f.precede(o)
		f.tx.PutAuditMark(markOpsRollout, o.UID, o.Seq)
		f.tx.PutAudit(row)
	}
	if deleted := o.Gone || o.Terminating(); deleted && f.tx.AuditMark(markDeleted, o.UID) == 0 {
		row := f.deleted(store.AuditOpsRolloutDeleted, o)
		row.Cluster = record.Key{Namespace: o.Namespace}
		f.tx.PutAuditMark(markDeleted, o.UID, row.ID())
		f.tx.PutAudit(row)
	}
}

// auditOpsRolloutState keeps an entry's phase, and the decision that tells of its result.
func (f *fold) auditOpsRolloutState(r *record.Record) {
	state := r.Decision.Memory.OpsRollout
	if state == nil {
		return
	}
	if row, listed := f.opEntry(r.Key(), state.UID); listed {
		row.Phase, row.Decision = opsv1.OpsPhase(state.Phase), r.Seq
		f.tx.PutAudit(row)
	}
}
