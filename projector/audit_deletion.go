package projector

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// aftermath is how long after a change another controller's deletions are still linked to it.
const aftermath = 10 * time.Minute

// deleted fills in what every deletion has.
func (f *fold) deleted(kind store.AuditKind, o *record.Object) store.AuditRow {
	row := entry(kind, o, o.Deleting)
	// A deletion that is found late says no more than the UID.
	if o.Created.IsZero() {
		row.Before = f.replaced
	}
	if d := o.Deletion; d != nil {
		if len(d.Users) == 1 {
			row.Actor = record.Actor{Name: d.Users[0], Verified: true}
		} else {
			row.PossibleActors = d.Users
		}
	}
	if row.Noticed {
		f.tx.PutAuditMark(markNoticed, refName(o.Ref), row.ID())
	}
	return row
}

func refName(ref record.Ref) string { return ref.Namespace + "/" + ref.String() }

// precede puts a deletion that was noticed late before the creation of the next object of that name.
func (f *fold) precede(next *record.Object) {
	row, found := f.tx.Audit(f.tx.AuditMark(markNoticed, refName(next.Ref)))
	if created := second(next.Created); found && row.UID != next.UID && !created.IsZero() && created.Before(row.Time) {
		row.Time = created
		f.tx.PutAudit(row)
	}
}

// auditPartDeleted lists the deletion of a pod, a claim, an op or a Backup.
func (f *fold) auditPartDeleted(kind store.AuditKind, o *record.Object) {
	if o.UID == "" || f.tx.AuditMark(markDeleted, o.UID) != 0 {
		return
	}
	cluster, last := o.Key(), o
	if o.Created.IsZero() && f.replaced != 0 {
		last = f.tx.ObjectAt(f.replaced)
		cluster = cmp.Or(cluster, last.Key())
	}
	step := f.ownDeletion(cluster, o)
	member := o.Kind == record.KindPod || o.Kind == record.KindClaim
	if member && cluster.Name == "" {
		return
	}
	if member && step == nil && onlyUnlabelled(o) {
		row := entry(store.AuditUnlabelled, o, time.Time{})
		row.Name = o.String()
		f.tx.PutAudit(row)
		return
	}
	row := f.deleted(kind, o)
	row.Cluster = record.Key{Namespace: o.Namespace, Name: cluster.Name}
	evicted := o.Pod != nil && o.Pod.Disruption != nil && o.Pod.Disruption.Reason != "TerminationByKubelet"
	// A step names no actor: the API server answers it alike if someone else was a moment quicker.
	row.Automatic = step != nil || o.Deletion != nil && o.Deletion.Controller
	byPerson := o.Deletion != nil && !row.Automatic
	switch {
	case evicted:
		row.Kind, row.Automatic = store.AuditPodEvicted, false
	case o.Kind == record.KindPod && row.Automatic:
		row.Kind = store.AuditPodReplaced
	}
	if !evicted && !byPerson {
		f.follow(&row, f.causeOf(row, last, step))
	}
	if op, known := f.opEntry(cluster, o.UID); known {
		row.Op = op.Seq
	}
	// A controller's deletion that nothing explains stays in sight. So does every claim's and every Backup's.
	explained := row.Automatic && (row.Follows != 0 || step != nil || o.Kind == record.KindOpsRequest)
	row.Nested = explained && (o.Kind == record.KindPod || o.Kind == record.KindOpsRequest)
	f.tx.PutAuditMark(markDeleted, o.UID, row.ID())
	f.tx.PutAudit(row)
}

// onlyUnlabelled reports whether a watch has lost sight of an object that still exists.
// A pod, or anything with a finalizer, is marked before it goes.
func onlyUnlabelled(o *record.Object) bool {
	marked := o.Pod != nil || len(o.Finalizers) > 0
	return marked && o.ResourceVersion != "" && !o.Terminating() && o.Deletion == nil
}

// ownDeletion returns the step with which this engine deletes an object, or nil. An earlier engine may not have got to its step.
func (f *fold) ownDeletion(cluster record.Key, o *record.Object) *record.Step {
	decided := f.tx.Decided(cluster)
	if decided.Seq < f.tx.LastEpoch() {
		return nil
	}
	for r := range f.tx.Records(decided.Outcomes) {
		steps := f.tx.LastDecision(cluster).Steps
		if i := r.Outcome.Step; r.Outcome.Failure != nil && i < len(steps) && steps[i].UID == o.UID {
			return nil
		}
	}
	return f.stepFor(cluster, record.VerbDelete, o.UID)
}

// causeOf returns the entry of the change that calls for a deletion, or 0. last is the deleted object, and step is ours or nil.
func (f *fold) causeOf(deletion store.AuditRow, last *record.Object, step *record.Step) uint64 {
	state := f.tx.AuditedCluster(deletion.Cluster)
	if state.Deletion != 0 {
		// What the Cluster has left behind goes for reasons of its own.
		if step == nil && !state.Gone.IsZero() && deletion.Time.Sub(state.Gone) > aftermath {
			return 0
		}
		return state.Deletion
	}
	change := map[record.Kind]uint64{record.KindPod: state.Change, record.KindClaim: state.Shrink}
	if _, member := change[last.Kind]; !member {
		return 0
	}
	if step != nil && step.Op != "" {
		op, _ := f.opEntry(deletion.Cluster, step.Op)
		return op.Seq
	}
	// A pod that has ended is replaced whatever else goes on.
	if last.Pod != nil && (last.Pod.Phase == corev1.PodFailed || last.Pod.Phase == corev1.PodSucceeded) {
		return 0
	}
	cause, known := f.tx.Audit(change[last.Kind])
	for _, op := range f.tx.UnfinishedOpsOf(deletion.Cluster) {
		// It edits nothing.
		if op.Type == opsv1.TypeRebuildInstance && op.Phase == opsv1.OpsRunning && step == nil {
			return op.First
		}
	}
	if !known || cause.Time.Before(second(last.Created)) {
		return 0
	}
	underWay := deletion.Time.Sub(cause.Time) <= aftermath
	if op, byOp := f.tx.Audit(cause.Op); byOp {
		cause, underWay = op, underWay || !op.Phase.Final()
	}
	if step == nil && !underWay {
		return 0
	}
	return cause.ID()
}

// follow links an entry that is yet to be stored to its cause, if it has one.
func (f *fold) follow(row *store.AuditRow, causeID uint64) {
	cause, known := f.tx.Audit(causeID)
	if !known {
		return
	}
	if row.Follows = causeID; cause.Kind == store.AuditOp {
		row.Op = cause.Seq
	}
	if !slices.Contains(cause.Followed, row.ID()) {
		cause.Followed = link(cause.Followed, row.ID())
		f.tx.PutAudit(cause)
	}
}
