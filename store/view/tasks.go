package view

import (
	"maps"
	"slices"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// TaskPrefix begins the name of each Job and pod of a Custom op.
func TaskPrefix(opUID string) string { return opUID[:min(len(opUID), 8)] + "-" }

// TaskRef returns the Job or the pod of a task. Whoever can write the op's status can list any, so it must be named as one of the op's.
func TaskRef(op *record.Object, task opsv1.ActionTask) (ref record.Ref, own bool) {
	kind, name, _ := strings.Cut(task.ObjectKey, "/")
	ref = record.Ref{Kind: record.KindPod, Namespace: task.Namespace, Name: name}
	if kind == record.KindJob.Name() {
		ref.Kind = record.KindJob
	}
	// Only the pod of an exec action runs in another namespace.
	placed := ref.Namespace == op.Namespace || ref.Kind == record.KindPod
	return ref, placed && strings.HasPrefix(name, TaskPrefix(op.UID))
}

// Tasks returns the Jobs and pods that a Custom op's status lists.
func Tasks(op *record.Object, status *opsv1.OpsRequestStatus) (refs []record.Ref) {
	for _, name := range slices.Sorted(maps.Keys(status.Components)) {
		for _, detail := range status.Components[name].ProgressDetails {
			for _, task := range detail.ActionTasks {
				if ref, own := TaskRef(op, task); own {
					refs = append(refs, ref)
				}
			}
		}
	}
	return refs
}

// Worker returns a Job or a pod that is no member, or its deletion, or nil.
func (v *View) Worker(ref record.Ref) *record.Object {
	for _, objects := range [][]*record.Object{v.live[record.KindJob], v.Workers} {
		if i := slices.IndexFunc(objects, func(o *record.Object) bool { return o.Ref == ref }); i >= 0 {
			return objects[i]
		}
	}
	return v.gone[ref]
}
