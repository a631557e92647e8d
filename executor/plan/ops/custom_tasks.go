package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// A task is one Job or pod, and starts at most once:
//
//  1. The op's status lists it, under a name that follows from the op's UID, before it is created.
//  2. One that was seen and is gone has failed, unless its last state says how it ended.
//  3. One that is listed and was never seen may have come and gone while no engine watched. The executor creates
//     none that has left an Event, and the planner none whose Events could have expired.

// eventLife is half of the time for which Kubernetes keeps an Event by default.
const eventLife = 30 * time.Minute

// podGrace is how long an action waits for a pod to act on, as during a failover.
const podGrace = time.Minute

// launch is what this log knows of a task's start.
type launch struct {
	// Listed says that this engine put it in the status or saw it refused, and Tried is the last time before which it is known not to have started.
	Listed bool      `json:"listed,omitempty"`
	Tried  time.Time `json:"tried,omitzero"`
	Seen   bool      `json:"seen,omitempty"`
}

func (l launch) untried() bool { return l.Listed && l.Tried.IsZero() }

var (
	noteLaunch = jsonNote[launch]("task")
	// noteSought holds since when an action has had no pod to act on.
	noteSought = timeNote("sought")
)

// listTasks gives the action one task for each pod that it is about, and reports whether it could.
func (a *actionRun) listTasks() bool {
	targets := []string{""}
	if extractor := a.def.Extractor(a.action); extractor != nil {
		if targets = a.selectPods(extractor.PodSelector); len(targets) == 0 {
			a.awaitPod(extractor.PodSelector)
			return false
		}
	}
	a.detail.ActionTasks = make([]opsv1.ActionTask, len(targets))
	for i, pod := range targets {
		a.detail.ActionTasks[i].TargetPodName = pod
		a.list(i)
	}
	return true
}

// list names the next try of a task.
func (a *actionRun) list(i int) {
	task := &a.detail.ActionTasks[i]
	task.ObjectKey, task.Namespace = a.taskKey(a.component, a.action, i, task.Retries), a.namespace()
	task.Status = opsv1.ProgressProcessing
	if note := noteLaunch.of(task.ObjectKey); !note.isSet(a.op) {
		note.set(a.op, launch{Listed: true})
	}
}

func (a *actionRun) selectPods(selector opsv1.PodSelector) []string {
	var all, serving []string
	for _, its := range a.component.Staying() {
		for _, pod := range its.Pods {
			if selector.Role != "" && layout.Role(pod) != selector.Role {
				continue
			}
			if all = append(all, pod.Name); pod.Pod.Ready && !pod.Terminating() {
				serving = append(serving, pod.Name)
			}
		}
	}
	slices.Sort(all)
	slices.Sort(serving)
	if selector.MultiPodSelectionPolicy == opsv1.SelectAll || len(all) == 0 {
		return all
	}
	return append(serving, all...)[:1]
}

func (a *actionRun) awaitPod(selector opsv1.PodSelector) {
	note := noteSought.of(a.key())
	if !note.isSet(a.op) {
		note.set(a.op, a.d.Now)
	}
	switch {
	case a.component.Spec.Stop:
		a.giveUp(reasonCannotStart, fmt.Sprintf("action %s needs a pod, and the component is stopped", a.action.Name))
	case a.d.Reached(note.get(a.op).Add(podGrace)):
		a.giveUp(reasonCannotStart, fmt.Sprintf("no pod matches the podSelector of action %s", a.action.Name))
	default:
		facts := wait.Facts{"action": a.action.Name, "component": a.component.Name, "role": selector.Role, "time": podGrace.String()}
		a.wait(wait.NoPodToActOn.On(a.l.Object, note.get(a.op), facts))
	}
}

// followTasks ends the action once all its tasks have ended.
func (a *actionRun) followTasks() {
	tasks := a.detail.ActionTasks
	for i := range tasks {
		if !hasEnded(tasks[i].Status) {
			a.follow(i)
		}
	}
	failed := slices.IndexFunc(tasks, func(t opsv1.ActionTask) bool { return t.Status == opsv1.ProgressFailed })
	switch {
	case slices.ContainsFunc(tasks, func(t opsv1.ActionTask) bool { return !hasEnded(t.Status) }):
	case len(tasks) == 0:
		a.finish(opsv1.ProgressFailed, "The op's status lists no task of it.")
	case failed < 0:
		a.finish(opsv1.ProgressSucceed, "Done.")
	case strings.Contains(a.detail.Message, "/"+view.TaskPrefix(a.state.UID)):
		a.finish(opsv1.ProgressFailed, a.detail.Message)
	default:
		a.finish(opsv1.ProgressFailed, tasks[failed].ObjectKey+" has failed.")
	}
}

func (a *actionRun) failTask(task *opsv1.ActionTask, why string) {
	task.Status, a.detail.Message = opsv1.ProgressFailed, record.ClipMessage(task.ObjectKey+" "+strings.TrimSuffix(why, ".")+".")
}

// cannotStart fails a task in a way that no failurePolicy passes over.
func (a *actionRun) cannotStart(task *opsv1.ActionTask, why string) {
	a.failTask(task, "cannot be started: "+why)
	a.giveUp(reasonCannotStart, fmt.Sprintf("action %s: %s", a.action.Name, a.detail.Message))
}

// worker returns a task's Job or pod, or its deletion. What is older than the op is another's.
func (o *op) worker(ref record.Ref) *record.Object {
	if w := o.d.View.Worker(ref); w != nil && !cmp.Or(w.Created, w.Seen).Before(o.object.Created) {
		return w
	}
	return nil
}

// result returns how a Job or a pod has ended, or that it is still at work.
func result(worker *record.Object) opsv1.ProgressStatus {
	switch job, pod := worker.Task, worker.Pod; {
	case job != nil && job.Done(), pod != nil && pod.Phase == corev1.PodSucceeded:
		return opsv1.ProgressSucceed
	case job != nil && job.Failed(), pod != nil && pod.Phase == corev1.PodFailed:
		return opsv1.ProgressFailed
	}
	return opsv1.ProgressProcessing
}

const removed = "was removed before it was seen to end, so its result is not known; it is not run again"

func (a *actionRun) follow(i int) {
	task := &a.detail.ActionTasks[i]
	ref, own := view.TaskRef(a.object, *task)
	if !own {
		a.cannotStart(task, "it is not named as a task of this op")
		return
	}
	worker := a.worker(ref)
	if worker == nil {
		a.launch(i, ref)
		return
	}
	noteLaunch.of(task.ObjectKey).set(a.op, launch{Seen: true})
	waits, pods := diagnose.Worker(a.d, worker)
	switch status := result(worker); {
	case status == opsv1.ProgressSucceed:
		task.Status = status
	case status == opsv1.ProgressFailed && ref.Kind == record.KindPod && task.Retries < a.backoffLimit():
		if !a.blocked() {
			task.Retries++
			a.list(i)
			a.follow(i)
		}
	case status == opsv1.ProgressFailed && worker.Pod != nil:
		a.failTask(task, "has failed: "+cmp.Or(diagnose.LastFailure([]*record.Object{worker}), "it gives no cause"))
	case status == opsv1.ProgressFailed:
		a.failTask(task, "has failed: "+cmp.Or(diagnose.LastFailure(pods), worker.Task.Message, "it gives no cause"))
	case worker.Gone:
		a.failTask(task, removed)
	case !a.watches(ref.Namespace):
		a.failTask(task, "runs in namespace "+ref.Namespace+", which opslog does not watch, so its result is not known")
	case len(waits) > 0:
		a.wait(waits...)
	default:
		a.wait(a.running(worker, pods))
	}
}

func (a *actionRun) running(worker *record.Object, pods []*record.Object) record.Wait {
	facts := wait.Facts{"action": a.action.Name, "component": a.component.Name}
	if worker.Kind == record.KindJob && !slices.ContainsFunc(pods, func(pod *record.Object) bool { return !layout.Ended(pod) }) {
		return wait.JobHasNoPod.On(worker, time.Time{}, facts)
	}
	return diagnose.AtWork(wait.ActionRunning.On(worker, worker.Created, facts), pods)
}

func (a *actionRun) backoffLimit() int32 {
	if a.action.Workload != nil {
		return a.action.Workload.BackoffLimit
	}
	return a.action.Exec.BackoffLimit
}

func (o *op) watches(namespace string) bool {
	watched := o.d.View.Epoch.Namespaces
	return len(watched) == 0 || slices.Contains(watched, namespace)
}

// launch creates a task's Job or pod, which the view lacks, unless that may have run already.
func (a *actionRun) launch(i int, ref record.Ref) {
	task := &a.detail.ActionTasks[i]
	if !slices.Contains(view.Tasks(a.object, a.shownStatus()), ref) {
		a.wait(wait.ProgressNotShown.On(a.object, time.Time{}, nil))
		return
	}
	note := noteLaunch.of(task.ObjectKey)
	known := note.get(a.op)
	why := fmt.Sprintf("run action %s of component %s", a.action.Name, a.component.Name)
	if task.TargetPodName != "" {
		why += ", for pod " + task.TargetPodName
	}
	content := record.CustomStep{Component: a.component.Name, Action: a.action.Name, Pod: task.TargetPodName}
	step := a.step(record.VerbCreate, ref, content, why)
	// The answer to a create comes with a live read, so the view is sure.
	if problem, _, ranBefore := a.verdict(step, record.FailureUnmet); ranBefore {
		a.cannotStart(task, problem)
		return
	}
	if problem, _, invalid := a.verdict(step, record.FailureInvalid); invalid {
		note.set(a.op, launch{Listed: true, Seen: known.Seen})
		a.cannotStart(task, problem)
		return
	}
	if _, at, refused := a.verdict(step, record.FailureRefused); refused && !at.Before(known.Tried) {
		known.Listed, known.Tried = true, time.Time{}
		note.set(a.op, known)
	}
	untried := known.untried()
	if known.Tried.IsZero() && a.detail.StartTime != nil && !untried {
		known.Tried = a.detail.StartTime.UTC()
	}
	manifest, problem := a.manifest(i, ref)
	problem = cmp.Or(problem, a.misfit)
	switch traceless := !untried && a.d.Now.Sub(known.Tried) > eventLife; {
	case known.Seen, traceless:
		a.failAbsent(task, ref, known.Seen, problem)
	// Since the task was listed, a window may have closed, or an edit of the request may have voided its approval.
	case a.blocked():
	case problem != "":
		a.failAbsent(task, ref, false, problem)
	case !a.checked:
	default:
		steps := len(a.d.Steps)
		step.Body = draft.JSON(manifest)
		if a.try(step); untried && len(a.d.Steps) > steps {
			known.Tried = a.d.Now
		}
		note.set(a.op, known)
	}
}

// failAbsent fails a task that cannot be created, once a live read agrees that it does not exist.
func (a *actionRun) failAbsent(task *opsv1.ActionTask, ref record.Ref, seen bool, problem string) {
	reads := []record.Step{{Verb: record.VerbRead, Target: ref, Op: a.state.UID, Why: "confirm that it does not exist"}}
	if pod := task.TargetPodName; pod != "" && a.member(pod) == nil && len(validation.IsDNS1123Subdomain(pod)) == 0 {
		reads = append(reads, record.Step{Verb: record.VerbRead, Target: a.d.Ref(record.KindPod, pod), Op: a.state.UID, Why: reads[0].Why})
	}
	switch confirmed, waits := a.d.Confirm(reads); {
	case !confirmed:
		a.wait(waits...)
	case seen:
		a.failTask(task, removed)
	case problem != "":
		a.cannotStart(task, problem)
	default:
		a.cannotStart(task, "it may have run and been removed while no engine watched")
	}
}
