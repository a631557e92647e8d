package model

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// condition is all that decides a pod's status, beside its spec.
type condition struct {
	// obstacle is why it fits no node.
	obstacle string
	// stage is starting, running, or the fault that keeps it from being Ready.
	stage FaultKind
	// resize is why the container does not have the resources of its spec.
	resize string
}

const (
	starting FaultKind = "starting"
	running  FaultKind = "running"
)

// runPod plays the scheduler and the kubelet.
func (w *World) runPod(o *object) {
	m := o.member
	if o.Terminating() {
		if (o.Pod.Node == "" || w.elapsed(&o.due, w.PodStop)) && len(o.Finalizers) == 0 && w.fault(StuckTerminating, o.Object) == nil {
			w.remove(o)
		}
		return
	}
	switch {
	case layout.Ended(o.Object):
		return
	case o.Pod.Node != "" && w.fault(EndsFailed, o.Object) != nil:
		w.end(o, corev1.PodFailed)
		return
	case o.Pod.Node != "" && w.fault(EndsSucceeded, o.Object) != nil:
		w.end(o, corev1.PodSucceeded)
		return
	}
	var now condition
	if o.Pod.Node == "" {
		now.obstacle = w.obstacle(o)
	}
	if now.obstacle == "" {
		now.stage, now.resize = w.stage(o), w.resizing(o)
	}
	if now == m.condition && (now.resize != "" || now.stage != running || !lagging(o)) {
		return
	}
	m.condition = now
	next, wasReady := *o.Object, o.Pod.Ready
	next.Pod = w.status(o, now)
	w.commit(o, next)
	if o.Pod.Ready && !wasReady {
		w.note(o, Entry{Kind: Ready})
	} else if wasReady && !o.Pod.Ready {
		w.note(o, Entry{Kind: NotReady})
	}
}

func (w *World) obstacle(pod *object) string {
	for _, name := range pod.member.claims {
		switch claim := w.Get(record.Ref{Kind: record.KindClaim, Namespace: pod.Namespace, Name: name}); {
		case claim == nil || claim.Terminating():
			return fmt.Sprintf("persistentvolumeclaim %q not found", name)
		case claim.Claim.Phase != corev1.ClaimBound:
			return "pod has unbound immediate PersistentVolumeClaims"
		}
	}
	if w.fault(Unschedulable, pod.Object) != nil || w.tooLarge(pod) {
		return "3 Insufficient cpu"
	}
	return ""
}

func (w *World) tooLarge(pod *object) bool {
	return !w.NodeCPU.IsZero() && pod.Pod.Containers[0].Resources.Requests.Cpu().Cmp(w.NodeCPU) > 0
}

func (w *World) stage(pod *object) FaultKind {
	switch {
	case pod.Pod.Phase != corev1.PodRunning && w.fault(ImagePull, pod.Object) != nil:
		pod.member.started = time.Time{}
		return ImagePull
	case !w.elapsed(&pod.member.started, w.PodStart):
		return starting
	case w.fault(CrashLoop, pod.Object) != nil:
		return CrashLoop
	case w.fault(SidecarCrash, pod.Object) != nil:
		return SidecarCrash
	case w.fault(NeverReady, pod.Object) != nil:
		return NeverReady
	}
	return running
}

// lagging reports whether a container runs with other resources than its spec has.
func lagging(pod *object) bool {
	main := &pod.Pod.Containers[0]
	same := func(a, b corev1.ResourceList) bool {
		for name, quantity := range a {
			if quantity.Cmp(b[name]) != 0 {
				return false
			}
		}
		return len(a) == len(b)
	}
	return main.RunningResources != nil && (!same(main.RunningResources.Requests, main.Resources.Requests) || !same(main.RunningResources.Limits, main.Resources.Limits))
}

func (w *World) resizing(pod *object) string {
	switch {
	case !lagging(pod):
	case w.tooLarge(pod):
		return corev1.PodReasonInfeasible
	case w.fault(ResizeDeferred, pod.Object) != nil:
		return corev1.PodReasonDeferred
	case !w.elapsed(&pod.due, w.Provider):
		return string(corev1.PodResizeStatusInProgress)
	}
	pod.due = time.Time{}
	return ""
}

func (w *World) status(o *object, now condition) *record.Pod {
	pod := *o.Pod
	if now.obstacle != "" {
		pod.Unschedulable = &record.Notice{Reason: corev1.PodReasonUnschedulable, Message: "0/3 nodes are available: " + now.obstacle + ".", Since: w.stamp()}
		return &pod
	}
	if pod.Unschedulable, pod.Resize = nil, nil; pod.IP == "" {
		// Nothing dials it.
		pod.Node, pod.IP = "model", fmt.Sprintf("127.1.%d.%d", w.version>>8&0xff, w.version&0xff)
	}
	if ready := now.stage == running; ready != pod.Ready || pod.ReadyChanged.IsZero() {
		pod.Ready, pod.ReadyChanged = ready, w.stamp()
	}
	if now.resize != "" {
		pod.Resize = &record.Notice{Reason: now.resize, Since: w.stamp()}
	}
	pod.Containers = slices.Clone(pod.Containers)
	launched := now.stage != starting && now.stage != ImagePull
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.RunningImage, c.Waiting, c.Crash, c.ExitCode = c.Image, nil, nil, 0
		if launched && now.resize == "" && !c.Init {
			c.RunningResources = c.Resources.DeepCopy()
		}
	}
	if launched {
		pod.Phase = corev1.PodRunning
	}
	switch main := &pod.Containers[0]; now.stage {
	case starting:
		main.Waiting = &record.Notice{Reason: "ContainerCreating"}
	case ImagePull:
		main.Waiting = &record.Notice{Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q", main.Image)}
	case CrashLoop, SidecarCrash:
		crashed := main
		for i := range pod.Containers {
			if now.stage == SidecarCrash && !pod.Containers[i].Init {
				crashed = &pod.Containers[i]
			}
		}
		crashed.Waiting, crashed.Crash = &record.Notice{Reason: "CrashLoopBackOff"}, &record.Notice{Reason: "Error", Since: w.stamp()}
		crashed.ExitCode, crashed.Restarts = 1, crashed.Restarts+1
	case NeverReady:
		w.emit(o, record.Event{Reason: "Unhealthy", Message: "Readiness probe failed", Last: w.stamp()})
	}
	return &pod
}

// Evict puts a pod in phase Failed, as a node under pressure does.
func (w *World) Evict(ref record.Ref) { w.End(ref, corev1.PodFailed) }

// End puts a pod that has a node in phase Failed or, as a node's graceful shutdown does, Succeeded.
func (w *World) End(ref record.Ref, phase corev1.PodPhase) {
	if o := w.objects[ref]; o != nil && o.Pod != nil && o.Pod.Node != "" && !layout.Ended(o.Object) {
		w.end(o, phase)
		w.settle()
	}
}

func (w *World) end(o *object, phase corev1.PodPhase) {
	next, pod := *o.Object, *o.Pod
	pod.Phase, pod.Ready, pod.ReadyChanged, next.Pod = phase, false, w.stamp(), &pod
	w.commit(o, next)
	w.note(o, Entry{Kind: NotReady})
}
