package node

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A podState is all that decides a scheduled pod's status, beside the pod itself.
type podState struct {
	ip                                            string
	starting, imagePull, crashLoop, neverReady    bool
	outOfMemory, nodeLost, missingSecret, evicted bool
	resize                                        warning // why a resize is held back
}

// step returns a copy of the pod with the next status that a kubelet would report, and what it would warn of.
// Each write brings the pod back for another step, until one changes nothing.
func (s podState) step(pod *corev1.Pod) (next *corev1.Pod, trouble warning) {
	next = pod.DeepCopy()
	switch {
	case s.nodeLost:
		// This is all that the node controller does to the pods of a kubelet that has stopped.
		setCondition(next, corev1.PodReady, false, "", "")
		return next, warning{"NodeNotReady", "Node is not ready"}
	case s.evicted && pod.Status.Phase == corev1.PodRunning:
		return next, evict(next)
	}
	status := &next.Status
	status.ObservedGeneration = pod.Generation
	status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
	}

	// A test may have written a status of its own.
	complete := len(status.ContainerStatuses) == len(pod.Spec.Containers) && len(status.InitContainerStatuses) == len(pod.Spec.InitContainers)
	if s.starting || !complete {
		status.InitContainerStatuses, status.ContainerStatuses = notStarted(pod, pod.Spec.InitContainers), notStarted(pod, pod.Spec.Containers)
	} else {
		status.PodIP, status.PodIPs = s.ip, []corev1.PodIP{{IP: s.ip}}
		trouble = s.stepContainers(next)
		s.stepResize(next)
	}
	if !slices.ContainsFunc(status.ContainerStatuses, neverRan) {
		status.Phase = corev1.PodRunning
	}
	setCondition(next, corev1.PodScheduled, true, "", "")
	setCondition(next, corev1.PodReadyToStartContainers, status.PodIP != "", "", "")
	setReadiness(next, corev1.PodInitialized, status.InitContainerStatuses, "ContainersNotInitialized", "incomplete")
	setReadiness(next, corev1.ContainersReady, status.ContainerStatuses, "ContainersNotReady", "unready")
	setReadiness(next, corev1.PodReady, status.ContainerStatuses, "ContainersNotReady", "unready")
	return next, trouble
}

// stepResize allocates new resources in one step, and applies them in the next.
func (s podState) stepResize(pod *corev1.Pod) {
	if s.resize.reason != "" {
		setCondition(pod, corev1.PodResizePending, true, s.resize.reason, s.resize.message)
		return
	}
	removeCondition(pod, corev1.PodResizePending)
	begins := resizing(pod) && !conditionTrue(pod, corev1.PodResizeInProgress)
	for i, c := range pod.Spec.Containers {
		if cs := &pod.Status.ContainerStatuses[i]; !neverRan(*cs) {
			if cs.AllocatedResources = c.Resources.Requests.DeepCopy(); !begins {
				cs.Resources = applied(c.Resources)
			}
		}
	}
	if begins {
		setCondition(pod, corev1.PodResizeInProgress, true, "", "")
	} else {
		removeCondition(pod, corev1.PodResizeInProgress)
	}
}

// setReadiness sets a condition that holds if all these containers are ready.
func setReadiness(pod *corev1.Pod, kind corev1.PodConditionType, statuses []corev1.ContainerStatus, reason, adjective string) {
	var unready []string
	for _, cs := range statuses {
		if !cs.Ready {
			unready = append(unready, cs.Name)
		}
	}
	if len(unready) == 0 {
		setCondition(pod, kind, true, "", "")
	} else {
		setCondition(pod, kind, false, reason, fmt.Sprintf("containers with %s status: %v", adjective, unready))
	}
}

func removeCondition(pod *corev1.Pod, kind corev1.PodConditionType) {
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}

func conditionTrue(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool, reason, message string) (changed bool) {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.Now()}
	if holds {
		want.Status = corev1.ConditionTrue
	}
	for i, have := range pod.Status.Conditions {
		if have.Type == kind {
			if have.Status == want.Status {
				want.LastTransitionTime = have.LastTransitionTime
			}
			pod.Status.Conditions[i] = want
			return have != want
		}
	}
	pod.Status.Conditions = append(pod.Status.Conditions, want)
	return true
}
