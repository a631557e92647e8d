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
func (f *fold) opObject(o *record.Object, cluster record.Key) error {
	old, known := f.tx.Op(cluster, o.UID)
	row := old
	if !known {
		if bareDeletion := o.Gone && o.Manifest == nil; bareDeletion || cluster == (record.Key{}) {
			return nil
		}
		row = store.OpRow{Cluster: cluster, UID: o.UID, Name: o.Name, Created: o.Created, First: o.Seq}
	}
	row.Object, row.Gone = o.Seq, o.Gone
	if o.Manifest != nil {
		row.Request = o.Seq
	}
	if request := record.As[opsv1.OpsRequest](o); request != nil {
		row.Type = request.Spec.Type
	}
	row.Depends = len(view.Dependencies(o)) > 0
	return f.putOp(old, row, o)
}

// opStates folds the op states of a decision into their rows.
func (f *fold) opStates(r *record.Record) error {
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
		if err := f.putOpAgain(old, row); err != nil {
			return err
		}
	}
	return nil
}

// reopenOps brings back the finished ops whose finalizer or TTL was another controller's to see to.
func (f *fold) reopenOps() error {
	for _, object := range f.tx.Objects(record.KindOpsRequest) {
		if row, known := f.tx.Op(object.Key(), object.UID); known && !row.Open {
			if err := f.putOpAgain(row, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *fold) observing() (bool, error) {
	if f.epoch == nil {
		seq := f.tx.LastEpoch()
		if seq == 0 {
			return false, nil
		}
		r, err := f.tx.Record(seq)
		if err != nil {
			return false, err
		}
		f.epoch = r.Epoch
	}
	return f.epoch.Mode == record.ModeObserve, nil
}

// putOpAgain is putOp with the latest version of the OpsRequest.
func (f *fold) putOpAgain(old, row store.OpRow) error {
	latest, err := f.version(row.Object)
	if err != nil {
		return err
	}
	return f.putOp(old, row, latest)
}

func (f *fold) putOp(old, row store.OpRow, o *record.Object) error {
	observing, err := f.observing()
	if err != nil {
		return err
	}
	oursToTidy := !observing && untidy(o, row.Phase)
	needsTurns := !o.Gone && (o.Terminating() || oursToTidy)
	row.Open = !row.Phase.Final() || needsTurns
	f.tx.PutOp(old, row)
	return nil
}

// untidy reports whether a finished op's OpsRequest still needs a write.
func untidy(o *record.Object, phase opsv1.OpsPhase) bool {
	request := record.As[opsv1.OpsRequest](o)
	if request == nil {
		return false
	}
	return !request.Status.Phase.Final() || slices.Contains(o.Finalizers, apis.FinalizerOps) || view.TTL(&request.Spec, phase) > 0
}
