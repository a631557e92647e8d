package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
)

// stopPods ends the deleted pods halfway to their removal, so that the engine can meet them so.
func (w *World) stopPods() {
	w.stopping = slices.DeleteFunc(w.stopping, func(ref record.Ref) (done bool) {
		pod := w.Get(ref)
		if pod == nil || !pod.Terminating() || !canEnd(pod) {
			return true
		}
		if !w.Elapsed(&w.state(pod).stops, w.PodStop/2) || w.has(StuckTerminating, pod) {
			return false
		}
		if pod.Pod.Ready && w.probed(pod) {
			w.pass(pod, w.failProbe)
		}
		w.pass(w.Get(ref), w.terminate)
		return true
	})
}

// endPods ends the pods that a fault lets run no longer.
func (w *World) endPods() {
	if !slices.ContainsFunc(w.faults, func(f Fault) bool { return f.Kind == EndsFailed || f.Kind == EndsSucceeded }) {
		return
	}
	for _, pod := range w.List(record.KindPod) {
		switch {
		case pod.Terminating() || !canEnd(pod):
		case w.has(EndsFailed, pod):
			w.end(pod, corev1.PodFailed)
		case w.has(EndsSucceeded, pod):
			w.end(pod, corev1.PodSucceeded)
		}
	}
}

func canEnd(pod *record.Object) bool { return pod.Pod.Node != "" && !ended(pod) }

// Evict puts a pod in phase Failed, as a node under pressure does.
func (w *World) Evict(ref record.Ref) { w.End(ref, corev1.PodFailed) }

// End puts a pod that has a node in phase Failed or, as a node's graceful shutdown does, Succeeded.
func (w *World) End(ref record.Ref, phase corev1.PodPhase) {
	if pod := w.Get(ref); pod != nil && canEnd(pod) {
		w.end(pod, phase)
		w.Settle()
	}
}

func (w *World) end(pod *record.Object, phase corev1.PodPhase) {
	if phase == corev1.PodFailed {
		w.Warning(pod, w.Now(), "Evicted", "The node was low on resource: ephemeral-storage.")
		w.pass(pod, w.loseContainers)
	}
	w.pass(w.Get(pod.Ref), func(next *record.Object) {
		w.terminate(next)
		next.Pod.Phase = phase
	})
}

// loseContainers is the first status of an evicted pod. The kubelet has removed the containers before it asks how they ended.
func (w *World) loseContainers(pod *record.Object) {
	w.setUnready(pod)
	pod.Pod.Phase = corev1.PodFailed
	for i := range pod.Pod.Containers {
		if c := &pod.Pod.Containers[i]; !c.Init && running(*c) {
			lose(c)
			c.Waiting, c.Restarts = starting(pod), c.Restarts+1
		}
	}
}

// terminate stops a pod's containers. It has succeeded if all of them ran until then.
func (w *World) terminate(pod *record.Object) {
	w.setUnready(pod)
	pod.Pod.Phase = corev1.PodSucceeded
	for i := range pod.Pod.Containers {
		switch c := &pod.Pod.Containers[i]; {
		case c.Init:
		case running(*c):
			c.LastRun = &record.Run{Started: pod.Created, Ended: w.stamp(), Reason: "Completed"}
			c.Unready = false
		default:
			if c.Crash == nil {
				lose(c)
			}
			c.Waiting, pod.Pod.Phase = nil, corev1.PodFailed
		}
	}
}

func lose(c *record.Container) {
	c.LastRun, c.Unready = &record.Run{Reason: "ContainerStatusUnknown", ExitCode: 137}, false
	showCrash(c)
}
