package projector

import (
	"slices"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// opObject folds a version of an OpsRequest into the op's row.
func (f *fold) opObject(o *record.Object, cluster record.Key) {
	old, known := f.tx.Op(cluster, o.UID)
	row := old
	if !known {
		if bareDeletion := o.Gone && o.Manifest == nil; bareDeletion || cluster == (record.Key{}) {
			return
		}
		row = store.OpRow{Cluster: cluster, UID: o.UID, Name: o.Name, Created: o.Created, First: o.Seq}
		// An op of another Cluster may wait for it to be created.
		f.endedIn = append(f.endedIn, cluster.Namespace)
	}
	row.Object, row.Gone = o.Seq, o.Gone
	if o.Manifest != nil {
		row.Request = o.Seq
	}
	if request := record.As[opsv1.OpsRequest](o); request != nil {
		row.Type = request.Spec.Type
	}
	row.Depends = len(view.Dependencies(o)) > 0
	f.putOp(old, row, o)
}

// opStates folds the op states of a decision into their rows.
func (f *fold) opStates(r *record.Record) {
	for _, state := range r.Decision.Ops {
		old, known := f.tx.Op(r.Decision.Cluster, state.UID)
		if !known {
			continue
		}
		row := old
		row.State, row.Phase = r.Seq, state.Status.Phase
		if row.Phase.Final() && row.Last == 0 {
			row.Last = r.Seq
			// An op of another Cluster may depend on this one.
			f.endedIn = append(f.endedIn, row.Cluster.Namespace)
		}
		f.putOp(old, row, f.tx.ObjectAt(row.Object))
	}
}

// reopenOps brings back the finished ops whose finalizer or TTL was another controller's to see to.
func (f *fold) reopenOps() {
	for _, object := range f.tx.Objects(record.KindOpsRequest) {
		if row, known := f.tx.Op(object.Key(), object.UID); known && !row.Open {
			f.putOp(row, row, f.tx.ObjectAt(row.Object))
		}
	}
}

func (f *fold) observing() bool {
	if f.epoch == nil {
		f.epoch = new(f.tx.Epoch())
	}
	return f.epoch.Mode == record.ModeObserve
}

// putOp stores a row, whose latest OpsRequest is o.
func (f *fold) putOp(old, row store.OpRow, o *record.Object) {
	oursToTidy := !f.observing() && untidy(o, row.Phase)
	needsTurns := !o.Gone && (o.Terminating() || oursToTidy)
	row.Open = !row.Phase.Final() || needsTurns
	f.tx.PutOp(old, row)
}

// untidy reports whether a finished op's OpsRequest still needs a write.
func untidy(o *record.Object, phase opsv1.OpsPhase) bool {
	request := record.As[opsv1.OpsRequest](o)
	if request == nil {
		return false
	}
	return !request.Status.Phase.Final() || slices.Contains(o.Finalizers, apis.FinalizerOps) || view.TTL(&request.Spec, phase) > 0
}
