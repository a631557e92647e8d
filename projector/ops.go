package projector

import (
	"slices"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// opObject folds a version of an OpsRequest into the op's row.
func (f *fold) opObject(o *record.Object, cluster record.Key) error {
	row, known := f.tx.Op(cluster, o.UID)
	if !known {
		if o.Gone && o.Manifest == nil || cluster == (record.Key{}) {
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
	return f.putOp(row, o)
}

// opStates folds the op states of a decision into their rows.
func (f *fold) opStates(r *record.Record) error {
	for _, state := range r.Decision.Ops {
		row, known := f.tx.Op(r.Decision.Cluster, state.UID)
		if !known {
			continue
		}
		row.State, row.Phase = r.Seq, state.Status.Phase
		if row.Phase.Final() && row.Last == 0 {
			row.Last = r.Seq
			// An op of another Cluster may depend on this one.
			f.openOpsIn = append(f.openOpsIn, row.Cluster.Namespace)
		}
		latest, err := f.tx.Record(row.Object)
		if err != nil {
			return err
		}
		if err := f.putOp(row, latest.Object()); err != nil {
			return err
		}
	}
	return nil
}

// reopenOps brings back the finished ops whose finalizer or TTL was another controller's to see to.
func (f *fold) reopenOps() error {
	for _, object := range f.tx.Objects(record.KindOpsRequest) {
		if row, known := f.tx.Op(object.Key(), object.UID); known && !row.Open && !row.Gone {
			latest, err := f.tx.Record(row.Object)
			if err != nil {
				return err
			}
			if err := f.putOp(row, latest.Object()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *fold) observing() (bool, error) {
	seq := f.tx.LastEpoch()
	if seq == 0 {
		return false, nil
	}
	r, err := f.tx.Record(seq)
	return err == nil && r.Epoch.Mode == record.ModeObserve, err
}

func (f *fold) putOp(row store.OpRow, o *record.Object) error {
	observing, err := f.observing()
	if err != nil {
		return err
	}
	row.Open = !row.Phase.Final() || !o.Gone && (o.Terminating() || !observing && untidy(o))
	f.tx.PutOp(row)
	return nil
}

// untidy reports whether a finished op's OpsRequest still needs a write.
func untidy(o *record.Object) bool {
	request := record.As[opsv1.OpsRequest](o)
	if request == nil {
		return false
	}
	return !request.Status.Phase.Final() || slices.Contains(o.Finalizers, apis.FinalizerOps) ||
		request.Spec.TTLSecondsAfterSucceed > 0 || request.Spec.TTLSecondsAfterUnsuccessfulCompletion > 0
}
