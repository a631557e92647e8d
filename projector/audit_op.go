package projector

import (
	"cmp"
	"slices"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

func (f *fold) opEntry(cluster record.Key, uid string) (store.AuditRow, bool) {
	if cluster.IsOpsRollout() {
		return f.tx.Audit(f.tx.AuditMark(markOpsRollout, uid))
	}
	op, _ := f.tx.Op(cluster, uid)
	return f.tx.Audit(op.First)
}

func (f *fold) auditOp(o *record.Object) {
	op, known := f.tx.Op(o.Key(), o.UID)
	if taken := op.Request == o.Seq || op.First == o.Seq; !known || !taken {
		return
	}
	row, listed := f.tx.Audit(op.First)
	if !listed {
		row = entry(store.AuditOp, o, o.Created)
		row.Type, row.Phase, row.Request = op.Type, opsv1.OpsPending, o.Seq
		row.Manager, row.ChangeRef = o.Submitter(), o.Annotations[annotationChangeRef]
		// A seal shows that the request is still as it was submitted.
		if row.Actor = f.actor(o, record.StampSubmitted, row.Manager); !row.Actor.Verified {
			row.Skipped = unseenEdits(o)
		}
		f.precede(o)
		f.settle(&row, o, false)
		f.tx.PutAudit(row)
		f.pairTask(o.Ref)
		return
	}
	before := f.tx.ObjectAt(row.Request)
	ref := cmp.Or(row.ChangeRef, o.Annotations[annotationChangeRef])
	if sameGeneration(before, o) && ref == row.ChangeRef {
		return
	}
	// A cancellation is listed with the op, as a command.
	changes := fields.SpecChanges(before, o)
	if slices.ContainsFunc(changes, func(c fields.Change) bool { return c.Field != "cancel" || c.To != "true" }) {
		amendment := f.edited(store.AuditOpEdited, before, o)
		amendment.Op, amendment.Automatic = row.Seq, defaulting(amendment, changes)
		f.tx.PutAudit(amendment)
	}
	row.Request, row.ChangeRef = o.Seq, ref
	f.tx.PutAudit(row)
}

// unseenEdits counts those of an op that is seen for the first time.
func unseenEdits(o *record.Object) int64 {
	skipped := fields.Skipped(nil, o)
	if request := record.As[opsv1.OpsRequest](o); request != nil && request.Spec.Cancel {
		return max(skipped-1, 0)
	}
	return skipped
}

func (f *fold) auditCommand(r *record.Record) {
	if r.Command == nil || r.Command.Verb == record.CommandSubmit {
		return
	}
	if row, listed := f.opEntry(r.Key(), r.Command.Object.UID); listed {
		row.Commands = link(row.Commands, r.Seq)
		if name := commander(r.Command).Name; name != "" && !slices.Contains(row.Commanders, name) && len(row.Commanders) < maxLinks {
			row.Commanders = append(row.Commanders, name)
		}
		// However many commands there have been, this one must not be lost.
		switch verb := r.Command.Verb; {
		case row.Phase.Final(): // It is too late to give an approval, or to take one back.
		case verb == record.CommandApprove && record.Approves(r.Command.Object.Annotations, row.UID):
			row.Approval = r.Seq
		case verb == record.CommandRevoke:
			row.Approval = 0
		}
		f.tx.PutAudit(row)
	}
}

func (f *fold) auditStates(d *record.Decision) {
	for _, state := range d.Ops {
		row, listed := f.opEntry(d.Cluster, state.UID)
		if !listed {
			continue
		}
		if phase := cmp.Or(state.Status.Phase, opsv1.OpsPending); phase != row.Phase {
			// If it has a Parameter, that tells what was applied.
			if row.Phase = phase; row.Type == opsv1.TypeReconfiguring && row.Task == 0 {
				f.settle(&row, f.tx.ObjectAt(row.Request), phase != opsv1.OpsCancelled)
			}
			f.tx.PutAudit(row)
		}
		if state.Observed && state.Status.ClusterGeneration > 0 {
			version := store.GenerationName(f.tx.AuditedCluster(d.Cluster).UID, state.Status.ClusterGeneration)
			if f.tx.AuditMark(store.MarkGeneration, version) == 0 {
				f.tx.PutAuditMark(store.MarkGeneration, version, row.Seq)
			}
			f.pair(row.Seq, f.tx.AuditMark(markEdit, version))
		}
	}
}
