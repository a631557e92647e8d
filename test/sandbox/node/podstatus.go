package node

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const crashLoopBackOff = "CrashLoopBackOff"

// Under the fault OutOfMemory a container runs for timeToKill, and then is down for as long.
const timeToKill = 2 * time.Second

func lacksMemory(c corev1.Container) bool {
	const needed = 256 << 20
	limit := c.Resources.Limits.Memory().Value()
	return limit > 0 && limit < needed
}

// A podState is all that decides a scheduled pod's status, beside the pod itself.
type podState struct {
	ip                                         string
	starting, imagePull, crashLoop, neverReady bool
	outOfMemory, nodeLost                      bool
	resize                                     warning // why a resize is held back
}

// render returns a copy of the pod with a kubelet's status, and what a kubelet
// would warn of. Rendering its own result changes nothing.
func (s podState) render(pod *corev1.Pod) (*corev1.Pod, warning) {
	next := pod.DeepCopy()
	// This is all that the node controller does to the pods of a kubelet that has stopped.
	if s.nodeLost {
		setCondition(next, corev1.PodReady, false, "", "")
		return next, warning{}
	}
	status := &next.Status
	status.ObservedGeneration = pod.Generation
	status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	status.PodIP, status.PodIPs = s.ip, []corev1.PodIP{{IP: s.ip}}
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
	}

	var trouble warning
	var unready []string
	status.ContainerStatuses = nil
	for i, c := range pod.Spec.Containers {
		cs, w := s.container(pod, c, i == 0)
		status.ContainerStatuses = append(status.ContainerStatuses, cs)
		if w.reason != "" {
			trouble = w
		}
		if !cs.Ready {
			unready = append(unready, c.Name)
		}
	}
	if !slices.ContainsFunc(status.ContainerStatuses, func(cs corev1.ContainerStatus) bool { return cs.ContainerID == "" }) {
		status.Phase = corev1.PodRunning
	}
	if status.InitContainerStatuses == nil {
		for _, c := range pod.Spec.InitContainers {
			status.InitContainerStatuses = append(status.InitContainerStatuses, corev1.ContainerStatus{
				Name: c.Name, Ready: true,
				State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: metav1.Now(), FinishedAt: metav1.Now()}},
			})
		}
	}
	for i, c := range pod.Spec.InitContainers {
		status.InitContainerStatuses[i].Image, status.InitContainerStatuses[i].ImageID = c.Image, imageID(c.Image)
	}

	var why warning
	if len(unready) > 0 {
		why = warning{"ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready)}
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized} {
		setCondition(next, kind, true, "", "")
	}
	setCondition(next, corev1.ContainersReady, len(unready) == 0, why.reason, why.message)
	setCondition(next, corev1.PodReady, len(unready) == 0, why.reason, why.message)
	if s.resize.reason != "" {
		setCondition(next, corev1.PodResizePending, true, s.resize.reason, s.resize.message)
	} else {
		status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodResizePending })
	}
	return next, trouble
}

// container moves one container on. Faults strike the first, which is the database.
func (s podState) container(pod *corev1.Pod, c corev1.Container, first bool) (corev1.ContainerStatus, warning) {
	cs := containerStatus(pod, c.Name)
	pulled := cs.ImageID == imageID(c.Image)
	wait := func(reason, message string) {
		cs.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		cs.Ready, cs.Started = false, new(false)
		if cs.Image == "" {
			cs.Image = c.Image
		}
	}
	backOff := func() (corev1.ContainerStatus, warning) {
		wait(crashLoopBackOff, fmt.Sprintf("back-off 10s restarting failed container=%s pod=%s", c.Name, pod.Name))
		return cs, warning{"BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.Name, pod.Name)}
	}
	launch := func() {
		if cs.ContainerID != "" {
			cs.RestartCount++
		}
		cs.Image, cs.ImageID = c.Image, imageID(c.Image)
		cs.ContainerID = fmt.Sprintf("simulated://%s-%s-%d", pod.UID, c.Name, cs.RestartCount)
	}
	if s.resize.reason == "" && !s.starting {
		cs.Resources, cs.AllocatedResources = c.Resources.DeepCopy(), c.Resources.Requests.DeepCopy()
	}

	switch {
	case s.starting:
		wait("ContainerCreating", "")
		return cs, warning{}
	case first && s.imagePull && !pulled:
		wait("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", c.Image))
		return cs, warning{"Failed", fmt.Sprintf("Failed to pull image %q: not found", c.Image)}
	case first && s.crashLoop:
		if !crashing(cs) || !pulled {
			launch()
			cs.RestartCount = max(cs.RestartCount, 1)
			cs.LastTerminationState = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: 1, Reason: "Error", StartedAt: metav1.Now(), FinishedAt: metav1.Now(),
			}}
		}
		return backOff()
	case first && s.outOfMemory && cs.State.Running != nil && time.Since(cs.State.Running.StartedAt.Time) >= timeToKill:
		cs.LastTerminationState = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: 137, Reason: "OOMKilled", StartedAt: cs.State.Running.StartedAt, FinishedAt: metav1.Now(),
		}}
		return backOff()
	case first && s.outOfMemory && crashing(cs) && time.Since(cs.LastTerminationState.Terminated.FinishedAt.Time) < timeToKill:
		return backOff()
	case cs.State.Running == nil || !pulled:
		launch()
		cs.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	}
	cs.Started, cs.Ready = new(true), !first || !s.neverReady
	if !cs.Ready {
		return cs, warning{"Unhealthy", "Readiness probe failed: the database is not accepting connections"}
	}
	return cs, warning{}
}

func crashing(cs corev1.ContainerStatus) bool {
	return cs.State.Waiting != nil && cs.State.Waiting.Reason == crashLoopBackOff
}

func imageID(image string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(image))) }

func containerStatus(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, cs := range pod.Status.ContainerStatuses {
		if cs.Name == name {
			return *cs.DeepCopy()
		}
	}
	return corev1.ContainerStatus{Name: name}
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
