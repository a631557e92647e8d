package node

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const evictedReason = "Evicted"

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// shuttingDown returns a deleted pod whose database still runs, and no longer passes its probe.
func shuttingDown(pod *corev1.Pod) *corev1.Pod {
	next := pod.DeepCopy()
	statuses := next.Status.ContainerStatuses
	for i := range statuses {
		statuses[i].Ready = statuses[i].Ready && statuses[i].Name != pod.Spec.Containers[0].Name
	}
	for _, kind := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		setCondition(next, kind, false, "ContainersNotReady", "containers with unready status: ["+pod.Spec.Containers[0].Name+"]")
	}
	return next
}

// terminated returns a pod whose containers have stopped for good. It has succeeded if all of them ran until then.
func terminated(pod *corev1.Pod) *corev1.Pod {
	next, phase := pod.DeepCopy(), corev1.PodSucceeded
	if pod.Status.Phase != corev1.PodRunning {
		phase = corev1.PodFailed
	}
	for i := range next.Status.ContainerStatuses {
		switch cs := &next.Status.ContainerStatuses[i]; {
		case cs.State.Running != nil:
			exit(cs, 0, "Completed")
			continue
		case crashing(*cs):
			enter(cs, cs.LastTerminationState)
		case cs.State.Waiting != nil:
			enter(cs, lost("The container could not be located when the pod was terminated"))
		}
		phase = corev1.PodFailed
	}
	setEnded(next, phase)
	return next
}

// evict gives a pod the first status of an eviction. The kubelet has removed the containers before it asks how they ended.
func evict(pod *corev1.Pod) warning {
	status := &pod.Status
	status.Reason, status.Message = evictedReason, "The node was low on resource: ephemeral-storage."
	for i := range status.ContainerStatuses {
		cs := &status.ContainerStatuses[i]
		wait(cs, startingReason(pod), "")
		cs.LastTerminationState = lost("The container could not be located when the pod was deleted.  The container used to be Running")
		cs.ContainerID, cs.ImageID, cs.Resources, cs.AllocatedResources = "", "", nil, nil
		cs.RestartCount++
	}
	setEnded(pod, corev1.PodFailed)
	return warning{status.Reason, status.Message}
}

func beingEvicted(pod *corev1.Pod) bool {
	waits := func(cs corev1.ContainerStatus) bool { return cs.State.Waiting != nil }
	return pod.Status.Reason == evictedReason && slices.ContainsFunc(pod.Status.ContainerStatuses, waits)
}

func lost(message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown", Message: message}}
}

func setEnded(pod *corev1.Pod, phase corev1.PodPhase) {
	reason := "PodFailed"
	if pod.Status.Phase = phase; phase == corev1.PodSucceeded {
		reason = "PodCompleted"
		setCondition(pod, corev1.PodInitialized, true, reason, "")
	}
	pod.Status.ObservedGeneration = pod.Generation
	setCondition(pod, corev1.PodReadyToStartContainers, false, "", "")
	setCondition(pod, corev1.ContainersReady, false, reason, "")
	setCondition(pod, corev1.PodReady, false, reason, "")
}
