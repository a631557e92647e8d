package projector

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

// auditedTasks holds the entries of each kind of task, and the type of op that makes one.
var auditedTasks = map[record.Kind]struct {
	created, edited store.AuditKind
	op              opsv1.OpsType
}{
	record.KindParameter: {store.AuditParameterCreated, store.AuditParameterEdited, opsv1.TypeReconfiguring},
	record.KindBackup:    {store.AuditBackupCreated, store.AuditBackupEdited, opsv1.TypeBackup},
}

// auditTask lists a version of a Parameter or a Backup. Its result goes to the entry of its latest spec.
func (f *fold) auditTask(o *record.Object) {
	row, listed := f.tx.Audit(f.tx.AuditMark(markTask, o.UID))
	switch {
	case o.Task == nil:
		return
	case !listed:
		f.precede(o)
		row = f.created(auditedTasks[o.Kind].created, o)
		f.tx.PutAuditMark(store.MarkTaskCreated, o.UID, row.Seq)
	case f.specChanged(row, o):
		before := f.tx.ObjectAt(row.Request)
		row = f.edited(auditedTasks[o.Kind].edited, before, o)
		if ref := o.Annotations[annotationChangeRef]; ref != before.Annotations[annotationChangeRef] {
			row.ChangeRef = ref
		}
		row.Automatic = defaulting(row, fields.SpecChanges(before, o))
		created, _ := f.tx.Audit(f.tx.AuditMark(store.MarkTaskCreated, o.UID))
		created.Edits = link(created.Edits, row.Seq)
		f.tx.PutAudit(created)
	}
	// A Backup gets its Cluster's label only from its controller.
	row.Cluster = record.Key{Namespace: o.Namespace, Name: cmp.Or(o.Cluster, row.Cluster.Name)}
	// This phase takes the place of the result.
	deleting := o.Task.Phase == "Deleting"
	if !deleting || row.Request == 0 {
		row.Request = o.Seq
	}
	if phase := taskPhase(o.Task); phase != row.Phase && !deleting {
		row.Phase = phase
		f.settle(&row, o, o.Task.Phase != "MergeFailed")
	}
	f.tx.PutAuditMark(markTask, o.UID, row.Seq)
	f.tx.PutAudit(row)
	if o.Kind == record.KindParameter && row.Seq == o.Seq {
		f.noteChange(row)
	}
	for _, ref := range o.WorksFor {
		if ref.Kind == record.KindOpsRequest && !listed {
			f.tx.PutAuditMark(markTaskOf, refName(ref), row.Seq)
			f.pairTask(ref)
		}
	}
}

func (f *fold) specChanged(row store.AuditRow, o *record.Object) bool {
	before := f.tx.ObjectAt(row.Request)
	return before.Spec != nil && !sameGeneration(before, o) && len(fields.SpecChanges(before, o)) > 0
}

func taskPhase(task *record.Task) opsv1.OpsPhase {
	switch {
	case task.Failed():
		return opsv1.OpsFailed
	case task.Done():
		return opsv1.OpsSucceed
	}
	return opsv1.OpsRunning
}

// pairTask shows a task with the op that it was made for, once both are known. Anyone can
// give a task that op's label, so it must also be the op's only one, and do what the op asks.
func (f *fold) pairTask(opRef record.Ref) {
	task, made := f.tx.Audit(f.tx.AuditMark(markTaskOf, refName(opRef)))
	named, _ := f.tx.OpNamed(opRef.Namespace, opRef.Name)
	op, asked := f.tx.Audit(named.First)
	if !made || !asked || task.Follows != 0 || op.Task != 0 || task.Time.Before(op.Time) || op.Phase.Final() {
		return
	}
	o := f.tx.ObjectAt(task.Seq)
	sameCluster := task.Cluster.Name == "" || task.Cluster == op.Cluster
	if !sameCluster || auditedTasks[o.Kind].op != op.Type || !sameWork(o, f.tx.ObjectAt(op.Request)) || !f.madeByController(task, op) {
		return
	}
	op.Task = task.Seq
	f.tx.PutAudit(op)
	task.Cluster, task.Automatic, task.Nested = op.Cluster, true, true
	f.follow(&task, op.Seq)
	f.tx.PutAudit(task)
}

// sameWork reports whether a Parameter sets what an op asks for, and nothing else.
func sameWork(task, op *record.Object) bool {
	if task.Kind != record.KindParameter || task.Spec == nil {
		return true
	}
	return maps.Equal(fields.Settings(task), fields.Settings(op)) && !slices.ContainsFunc(fields.SpecChanges(nil, task), func(c fields.Change) bool {
		return strings.Contains(c.Field, "].") && !fields.IsSetting(c.Field) && !strings.HasSuffix(c.Field, "].componentName")
	})
}

func (f *fold) madeByController(task, op store.AuditRow) bool {
	if !f.observing() {
		return slices.ContainsFunc(f.tx.LastDecision(op.Cluster).Steps, func(step record.Step) bool {
			return step.Verb == record.VerbCreate && step.Op == op.UID && step.Target.Name == task.Name
		})
	}
	person := task.Actor.Verified && !strings.HasPrefix(task.Actor.Name, "system:serviceaccount:")
	return !person && (task.Manager == "" || controller(task.Manager))
}

// settle gives an entry the values that its parameters replace, and keeps its own once it has succeeded.
// If it has failed after it may have been applied, the values are no longer known.
func (f *fold) settle(row *store.AuditRow, o *record.Object, applied bool) {
	settings := fields.Settings(o)
	state := f.tx.AuditedCluster(row.Cluster)
	if len(settings) == 0 || state.Seq == 0 || row.Time.Before(second(f.tx.ObjectAt(state.Seq).Created)) {
		return
	}
	if state.Parameters == nil {
		state.Parameters = map[string]store.Setting{}
	}
	for name, value := range settings {
		last, set := state.Parameters[name]
		if last.Entry == row.Seq || last.Time.After(row.Time) {
			continue
		}
		if row.Earlier == nil {
			row.Earlier = map[string]string{}
		}
		if set {
			row.Earlier[name] = last.Value
			for _, seq := range last.Records {
				row.EarlierFrom = link(row.EarlierFrom, seq)
			}
		}
		records := []uint64{state.Seq, row.Seq, o.Seq}
		switch {
		case row.Phase == opsv1.OpsSucceed:
			state.Parameters[name] = store.Setting{Entry: row.Seq, Time: row.Time, Value: value, Records: records}
		case row.Phase.Final() && applied:
			state.Parameters[name] = store.Setting{Entry: row.Seq, Time: row.Time, Records: records}
		}
	}
	f.tx.PutAuditedCluster(row.Cluster, state)
}
