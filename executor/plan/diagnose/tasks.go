package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

const (
	// failedBackupNews is for how long a Backup that has failed is a wait of its Cluster. Nothing that a person does can mend it.
	failedBackupNews = time.Hour
	// copyTime is how long a task may last while a pod is seen to work on it.
	copyTime = 12 * time.Hour
	// factRestore marks the waits of a restore, during which no member is due.
	factRestore = "restore"
	// factExpires holds the time at which a wait ends by itself.
	factExpires = "expires"
)

// OpWork returns the waits of the Parameters, Backups, Restores, Jobs and pods that do an op's work. Causes come before their symptoms.
func OpWork(d *draft.Draft, op *record.Object) []record.Wait {
	return workOfOp(d.View, op).waits(d)
}

// Tasks returns what holds up the Cluster's tasks that belong to no unfinished op. Of healthy ones, only a Restore has a wait.
func Tasks(d *draft.Draft, l *layout.Layout) []record.Wait {
	own := allWork(d.View).serving([]record.Ref{l.Object.Ref})
	for _, op := range d.View.Ops {
		if unfinished(op) {
			own = own.without(workOfOp(d.View, op.Object))
		}
	}
	expires := map[string]time.Time{}
	for _, o := range own {
		switch {
		case !o.Kind.Task() || !o.Task.Failed():
		case !stillMatters(d, l, o):
			own = own.without(own.serving([]record.Ref{o.Ref}))
		case o.Kind == record.KindBackup:
			expires[o.String()] = staleAt(o)
		}
	}
	waits := own.waits(d)
	for _, w := range waits {
		if at, ends := expires[cmp.Or(w.Facts["worksFor"], w.Object)]; ends {
			w.Facts[factExpires] = at.UTC().Format(time.RFC3339)
		}
	}
	return slices.DeleteFunc(waits, func(w record.Wait) bool {
		if w.Facts[factRestore] != "" || !RuleOf(w.Reason).Routine {
			return false
		}
		// A continuous backup never ends.
		return w.Reason == record.ReasonInProgress || !d.Reached(w.Since.Add(Timeout(w)))
	})
}

// Restoring reports whether the volumes of a new Cluster are being filled from a backup. No member is made until they are.
func Restoring(v *view.View) bool {
	cluster := record.Ref{Kind: record.KindCluster, Namespace: v.Key.Namespace, Name: v.Key.Name}
	return slices.ContainsFunc(allWork(v), func(o *record.Object) bool {
		ended := o.Task != nil && (o.Task.Done() || o.Task.Failed())
		return fillsVolumes(o, cluster) && !ended
	})
}

// fillsVolumes reports whether o is a Restore, or a pod of one, that names a Cluster and no op.
func fillsVolumes(o *record.Object, cluster record.Ref) bool {
	return ofRestore(o) && slices.Contains(o.WorksFor, cluster) && !worksForKind(o, record.KindOpsRequest)
}

// Expired reports whether a wait has ended by itself since it was decided. In a file, no later decision says so.
func Expired(w record.Wait, now time.Time) bool {
	at, err := time.Parse(time.RFC3339, w.Facts[factExpires])
	return err == nil && !now.Before(at)
}

func staleAt(backup *record.Object) time.Time {
	return cmp.Or(backup.Task.Since, backup.Created).Add(failedBackupNews)
}

func unfinished(op view.Op) bool {
	request := record.As[opsv1.OpsRequest](op.Object)
	ended := op.State != nil && op.State.Status.Phase.Final()
	return request != nil && !ended && !request.Status.Phase.Final()
}

// stillMatters reports whether a task that has failed is its Cluster's trouble. One that an op made is told by that op's failure.
func stillMatters(d *draft.Draft, l *layout.Layout, task *record.Object) bool {
	switch ofEarlierCluster := !task.Created.IsZero() && task.Created.Before(l.Object.Created); {
	case worksForKind(task, record.KindOpsRequest), ofEarlierCluster:
		return false
	case task.Kind == record.KindBackup:
		return !d.Reached(staleAt(task))
	case task.Kind == record.KindRestore:
		// KubeBlocks takes the annotation off once the data is in place.
		return l.Object.Annotations[apis.AnnotationRestoreFrom] != ""
	}
	return true
}

// work is some tasks, Jobs and pods.
type work []*record.Object

// allWork leaves out the Jobs and pods of what is done or gone.
func allWork(v *view.View) work {
	all := work(slices.Concat(
		v.All(record.KindParameter), v.All(record.KindBackup), v.All(record.KindRestore), v.All(record.KindJob), v.Workers))
	over := func(ref record.Ref) bool {
		served := all.find(ref)
		if served == nil {
			return ref.Kind.Task() && v.Knows(ref.Kind)
		}
		done := served.Task != nil && served.Task.Done()
		return done || served.Terminating()
	}
	return slices.DeleteFunc(slices.Clone(all), func(o *record.Object) bool {
		summarized := o.Task != nil || o.Pod != nil
		return !summarized || slices.ContainsFunc(o.WorksFor, over)
	})
}

func workOfOp(v *view.View, op *record.Object) work {
	all, roots := allWork(v), view.WorkRoots(op)
	if restores(record.As[opsv1.OpsRequest](op)) {
		cluster := record.Ref{Kind: record.KindCluster, Namespace: op.Namespace, Name: op.Cluster}
		for _, o := range all {
			if fillsVolumes(o, cluster) {
				roots = append(roots, o.Ref)
			}
		}
	}
	// What is older was made for an earlier op of this name.
	return slices.DeleteFunc(all.serving(roots), func(o *record.Object) bool { return !o.Created.IsZero() && o.Created.Before(op.Created) })
}

func restores(request *opsv1.OpsRequest) bool {
	if request == nil {
		return false
	}
	fromBackup := func(s opsv1.HorizontalScaling) bool { return s.ScaleOut != nil && s.ScaleOut.FromBackup != nil }
	return request.Spec.Type == opsv1.TypeRestore || slices.ContainsFunc(request.Spec.HorizontalScaling, fromBackup)
}

func ofRestore(o *record.Object) bool {
	return o.Kind == record.KindRestore || worksForKind(o, record.KindRestore)
}

func worksForKind(o *record.Object, kind record.Kind) bool {
	return slices.ContainsFunc(o.WorksFor, func(ref record.Ref) bool { return ref.Kind == kind })
}

func (w work) find(ref record.Ref) *record.Object {
	if i := slices.IndexFunc(w, func(o *record.Object) bool { return o.Ref == ref }); i >= 0 {
		return w[i]
	}
	return nil
}

// serving returns the roots and all that works for them, however indirectly. An object comes after those that it works for.
func (w work) serving(roots []record.Ref) (found work) {
	reached := map[record.Ref]bool{}
	for _, ref := range roots {
		reached[ref] = true
	}
	for _, o := range w {
		if reached[o.Ref] || slices.ContainsFunc(o.WorksFor, func(ref record.Ref) bool { return reached[ref] }) {
			reached[o.Ref], found = true, append(found, o)
		}
	}
	return found
}

func (w work) without(other work) work {
	return slices.DeleteFunc(slices.Clone(w), func(o *record.Object) bool { return slices.Contains(other, o) })
}

// waits goes from the pods up. What has a failing pod or Job only reports the symptom.
func (w work) waits(d *draft.Draft) (waits []record.Wait) {
	explained := map[record.Ref]bool{}
	for _, o := range slices.Backward(w) {
		var own []record.Wait
		switch {
		case o.Terminating():
		case o.Pod != nil:
			own = w.podWaits(d, o)
		case o.Task.Done():
		case o.Kind.Task():
			own = w.taskWaits(d.View, o, explained[o.Ref])
		case !explained[o.Ref]:
			own = w.jobWaits(d.View, o)
		}
		for _, found := range own {
			if !o.Kind.Task() {
				found.Facts["worksFor"] = w.purpose(o)
			}
			if ofRestore(o) {
				found.Facts[factRestore] = "true"
			}
		}
		if explained[o.Ref] || slices.ContainsFunc(own, func(found record.Wait) bool { return RuleOf(found.Reason).Fault() }) {
			for _, ref := range o.WorksFor {
				explained[ref] = true
			}
		}
		waits = append(waits, own...)
	}
	return waits
}

// purpose names the task or the op that a Job or a pod works for.
func (w work) purpose(o *record.Object) string {
	var purpose string
	for _, ref := range o.WorksFor {
		switch job := w.find(ref); {
		case ref.Kind.Task(), ref.Kind == record.KindOpsRequest:
			return ref.String()
		case ref.Kind == record.KindJob && job != nil:
			purpose = w.purpose(job)
		}
		purpose = cmp.Or(purpose, ref.String())
	}
	return purpose
}

func (w work) taskWaits(v *view.View, task *record.Object, explained bool) []record.Wait {
	t := task.Task
	since, facts := cmp.Or(t.Since, task.Created), wait.Facts{"phase": t.Phase}
	below := w.serving([]record.Ref{task.Ref})[1:]
	warning := lastWarning(v, task, time.Time{})
	switch {
	case explained && t.Failed():
		return nil
	case explained:
	case t.Failed():
		facts["error"] = t.Message
		if task.Kind == record.KindParameter && !worksForKind(task, record.KindOpsRequest) {
			facts["own"] = "true"
		}
		return []record.Wait{wait.TaskFailed.On(task, since, facts)}
	case t.Message != "":
		facts["error"] = t.Message
		return []record.Wait{wait.TaskError.On(task, since, facts)}
	case len(below) == 0 && holdsUp(warning, t):
		return withWarning(wait.TaskError.On(task, latest(task.Created, warning.Event.First), facts), warning)
	case t.Phase == "":
		return withWarning(wait.TaskNotPickedUp.On(task, task.Created, wait.Facts{wait.FactRoot: controllerOf(task)}), warning)
	}
	if facts["done"] = "Completed"; task.Kind == record.KindParameter {
		facts["done"] = "Finished"
	}
	running := wait.TaskRunning.On(task, task.Created, facts)
	if i := slices.IndexFunc(below, atWork); i >= 0 && !explained {
		running.Facts["pod"] = below[i].Name
		return []record.Wait{WithTimeout(running, copyTime)}
	}
	return withWarning(running, warning)
}

// holdsUp reports whether a Warning, which may be nil, is more than a task's controller meets on a healthy way.
func holdsUp(warning *record.Object, t *record.Task) bool {
	if warning == nil || lostRace(warning.Event.Message) {
		return false
	}
	notBegun, recurs := t.Phase == "" || t.Phase == "New", warning.Event.Last.Sub(warning.Event.First) >= time.Minute
	return notBegun || recurs
}

func controllerOf(task *record.Object) string {
	if task.Kind == record.KindParameter {
		return kubeBlocks
	}
	return kubeBlocks + "-dataprotection"
}

// Worker returns the waits of one Job or pod of an op, and the pods of that Job.
func Worker(d *draft.Draft, worker *record.Object) (waits []record.Wait, pods []*record.Object) {
	own := allWork(d.View).serving([]record.Ref{worker.Ref})
	return own.waits(d), slices.DeleteFunc(slices.Clone(own), func(o *record.Object) bool { return o.Pod == nil })
}

// AtWork gives a wait the time that a task may take, if one of its pods is seen to work.
func AtWork(w record.Wait, pods []*record.Object) record.Wait {
	if i := slices.IndexFunc(pods, atWork); i >= 0 {
		w.Facts["pod"] = pods[i].Name
		return WithTimeout(w, copyTime)
	}
	return w
}
