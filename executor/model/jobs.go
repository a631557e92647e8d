package model

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A worker is a Job, or a pod that runs to an end. Such a pod is no member, so List leaves it out.

// workerPods is the key of those pods in World.byKind.
const workerPods record.Kind = "worker"

const (
	// WorkTime is how long a worker's pod runs.
	WorkTime = 10 * time.Second
	// eventLife is how long the API server keeps an Event.
	eventLife = time.Hour
)

// The tasks of a worker's pod.
const (
	TaskWork    Task = "work"    // come to an end
	TaskSucceed Task = "succeed" // end well
)

func listedAs(o *record.Object) record.Kind {
	if o.Kind == record.KindPod && len(o.WorksFor) > 0 {
		return workerPods
	}
	return o.Kind
}

// WorkerPods returns the pods that are no members.
func (w *World) WorkerPods() []*record.Object { return w.List(workerPods) }

// createWorker creates the Job or the pod of a Custom op.
func (w *World) createWorker(step record.Step) (*object, error) {
	body, err := w.customRunner().Complete(context.Background(), step, step.Body)
	if err != nil {
		return nil, err
	}
	typed := kinds.NewTyped(step.Target.Kind)
	if err := json.Unmarshal(body, typed); err != nil {
		return nil, err
	}
	return w.addWorker(typed.(worker))
}

type worker interface {
	metav1.Object
	runtime.Object
}

func (w *World) addWorker(typed worker) (*object, error) {
	typed.SetUID(types.UID(w.newUID()))
	typed.SetCreationTimestamp(metav1.NewTime(w.stamp()))
	first, err := w.summary.Object(typed)
	if err != nil {
		return nil, err
	}
	if first.Pod != nil {
		first.Pod.Phase, first.Pod.Node, first.Pod.Placement = corev1.PodPending, "model", nil
	}
	o := w.insert(&object{Object: first, typed: typed})
	w.lastEvents[o.Ref] = w.now
	w.commit(o, *first)
	return o, nil
}

// runWorkers plays the Job controller, the garbage collector and, for their pods, the kubelet.
func (w *World) runWorkers() {
	for _, job := range w.byKind[record.KindJob] {
		w.runJob(job)
	}
	for _, pod := range w.byKind[workerPods] {
		w.runWorkerPod(pod)
	}
}

// orphaned reports whether the Job or the op that owns a worker is gone.
func (w *World) orphaned(o *object) bool {
	return slices.ContainsFunc(o.typed.(metav1.Object).GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		found := w.Get(sibling(o, record.KindOf(owner.APIVersion, owner.Kind), owner.Name))
		return found == nil || found.UID != string(owner.UID)
	})
}

func (w *World) runJob(o *object) {
	job, made := o.typed.(*batchv1.Job)
	switch {
	case !made:
		return
	case w.orphaned(o):
		w.remove(o)
		return
	case o.Task.Done() || o.Task.Failed():
		return
	}
	phases := map[corev1.PodPhase]int32{}
	for _, pod := range w.byKind[workerPods] {
		if slices.Contains(pod.WorksFor, o.Ref) {
			phases[pod.Pod.Phase]++
		}
	}
	next := *o.Object
	switch {
	case phases[corev1.PodSucceeded] > 0:
		next.Task = &record.Task{Phase: string(batchv1.JobComplete)}
	case phases[corev1.PodFailed] > ptr.Deref(job.Spec.BackoffLimit, 0):
		next.Task = &record.Task{Phase: string(batchv1.JobFailed), Message: batchv1.JobReasonBackoffLimitExceeded, Since: w.stamp()}
	case phases[corev1.PodPending]+phases[corev1.PodRunning] == 0:
		w.addJobPod(o, job, phases[corev1.PodFailed])
		return
	default:
		return
	}
	w.lastEvents[o.Ref] = w.now
	w.commit(o, next)
}

func (w *World) addJobPod(o *object, job *batchv1.Job, attempt int32) {
	pod := &corev1.Pod{Spec: *job.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.Name, pod.Labels = o.Namespace, fmt.Sprintf("%s-try%d", o.Name, attempt), map[string]string{"job-name": o.Name}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: o.Kind.Name(), Name: o.Name, UID: types.UID(o.UID)}}
	// The log does not say what a Job that was seeded runs.
	if len(pod.Spec.Containers) == 0 {
		pod.Spec.Containers = []corev1.Container{{Name: "unknown"}}
	}
	if w.objects[sibling(o, record.KindPod, pod.Name)] == nil {
		_, _ = w.addWorker(pod) // A pod always converts.
	}
}

func (w *World) runWorkerPod(o *object) {
	if o.Terminating() || w.orphaned(o) {
		w.remove(o)
		return
	}
	if layout.Ended(o.Object) {
		return
	}
	next, pod := *o.Object, *o.Pod
	next.Pod, pod.Containers = &pod, slices.Clone(pod.Containers)
	switch main := &pod.Containers[0]; {
	case pod.Phase != corev1.PodRunning:
		pod.Phase, pod.Started, pod.Ready, pod.ReadyChanged = corev1.PodRunning, w.stamp(), true, w.stamp()
	case !w.Elapsed(&o.due, WorkTime) || !w.can(TaskWork, o):
		return
	case w.can(TaskSucceed, o):
		pod.Phase, pod.Ready, pod.ReadyChanged = corev1.PodSucceeded, false, w.stamp()
	default:
		pod.Phase, pod.Ready, pod.ReadyChanged = corev1.PodFailed, false, w.stamp()
		main.Crash, main.ExitCode = &record.Notice{Reason: "Error", Message: w.blocker(TaskSucceed, o), Since: w.stamp()}, 1
	}
	w.commit(o, next)
}
