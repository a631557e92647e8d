package model

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/sandbox/imagename"
)

const (
	crashLoopBackOff = "CrashLoopBackOff"
	imagePullBackOff = "ImagePullBackOff"
)

// playKubelet makes a pod's next status what a kubelet would report, and first publishes those that it would report on the way.
func (w *World) playKubelet(next *record.Object) {
	if next.Pod.Node == "" {
		return
	}
	before := w.Get(next.Ref)
	if next.Pod.Phase == corev1.PodPending {
		w.showPending(before, next)
	} else {
		w.showRunning(before, next)
	}
	if before.Pod.Phase == corev1.PodPending && next.Pod.Phase == corev1.PodRunning {
		w.runInitContainers(before)
	}
	for i, c := range next.Pod.Containers {
		if reason := waitsFor(c); reason != waitsFor(before.Pod.Containers[i]) {
			w.beginBackOff(next, i, reason)
			if reason == imagePullBackOff {
				break // The others find the image backed off already.
			}
		}
	}
	cameUp := next.Pod.Ready && !running(before.Pod.Containers[0])
	if cameUp && w.probed(next) {
		w.pass(next, func(early *record.Object) {
			w.failProbe(early)
			early.Pod.ReadyChanged = before.Pod.ReadyChanged
		})
	}
}

// showPending has every container wait, but for the init containers that come before one with a fault.
func (w *World) showPending(before, next *record.Object) {
	containers, trouble := next.Pod.Containers, w.state(next).trouble
	for i := range containers {
		containers[i].Waiting, containers[i].RunningResources = starting(next), nil
	}
	if before.Pod.IP == "" {
		w.pass(next, func(early *record.Object) { early.Pod.IP = "" })
	}
	if trouble == "" {
		return
	}
	strike := func(c *record.Container) bool {
		switch {
		case trouble == MissingSecret:
			c.Waiting = &record.Notice{Reason: "CreateContainerConfigError", Message: `secret "missing" not found`}
			w.Warning(next, time.Time{}, "Failed", "Error: "+c.Waiting.Message)
		case c.Image == containers[0].Image:
			c.Waiting = cannotPull(*c)
		default:
			return false
		}
		return true
	}
	for i := range containers {
		if c := &containers[i]; c.Init {
			if strike(c) {
				return
			}
			launch(c)
		}
	}
	// A sidecar with an image of its own would start. Here none does before the database.
	for i := range containers {
		if c := &containers[i]; !c.Init {
			strike(c)
		}
	}
}

func (w *World) showRunning(before, next *record.Object) {
	containers, state := next.Pod.Containers, w.state(next)
	for i := range containers {
		if c := &containers[i]; c.Init {
			launch(c)
		} else {
			c.RunningImage = imagename.Normalize(c.Image)
		}
	}
	main := &containers[0]
	if state.newImage {
		main.RunningImage = before.Pod.Containers[0].RunningImage
	}
	state.memory.show(main, state.trouble == OutOfMemory)
	switch state.trouble {
	case ImagePull:
		main.Waiting = cannotPull(*main)
	case CrashLoop, SidecarCrash:
		crashed := main
		for i := range containers {
			if state.trouble == SidecarCrash && !containers[i].Init {
				crashed = &containers[i]
			}
		}
		crashed.Waiting, crashed.Crash = &record.Notice{Reason: crashLoopBackOff}, &record.Notice{Reason: "Error", Since: w.stamp()}
		crashed.ExitCode, crashed.Restarts = 1, crashed.Restarts+1
	case NeverReady:
		w.failProbe(next)
	case NodeLost:
		w.Warning(next, next.Pod.ReadyChanged, "NodeNotReady", "Node is not ready")
	}
}

func (w *World) runInitContainers(pod *record.Object) {
	for i, c := range pod.Pod.Containers {
		if c.Init && c.Waiting != nil {
			w.pass(w.Get(pod.Ref), func(next *record.Object) { launch(&next.Pod.Containers[i]) })
		}
	}
}

// beginBackOff publishes the failure that a container's back-off follows, if it is in one.
func (w *World) beginBackOff(pod *record.Object, container int, reason string) {
	switch c := pod.Pod.Containers[container]; reason {
	case imagePullBackOff:
		failure := &record.Notice{Reason: "ErrImagePull", Message: fmt.Sprintf("failed to pull and unpack image %q: not found", c.Image)}
		w.Warning(pod, w.Now(), "Failed", "Error: "+failure.Reason)
		w.pass(pod, func(early *record.Object) { early.Pod.Containers[container].Waiting = failure })
	case crashLoopBackOff:
		w.Warning(pod, w.Now(), "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.Name, pod.Name))
		w.pass(pod, func(early *record.Object) { early.Pod.Containers[container].Waiting = nil })
	}
}

// pass publishes an edited copy of a pod.
func (w *World) pass(pod *record.Object, edit func(*record.Object)) {
	next := clonePod(pod)
	edit(next)
	w.Set(*next)
}

func clonePod(pod *record.Object) *record.Object {
	next, status := *pod, *pod.Pod
	status.Containers, next.Pod = slices.Clone(status.Containers), &status
	return &next
}

func (w *World) probed(pod *record.Object) bool {
	return w.Written(pod.Ref).(*corev1.Pod).Spec.Containers[0].ReadinessProbe != nil
}

func (w *World) failProbe(pod *record.Object) {
	w.setUnready(pod)
	main := &pod.Pod.Containers[0]
	if main.Unready = true; main.LastRun != nil {
		showCrash(main)
	}
	w.Emit(pod, record.Event{Reason: "Unhealthy", Message: "Readiness probe failed", Last: w.stamp()})
}

func (w *World) setUnready(pod *record.Object) {
	if pod.Pod.Ready {
		pod.Pod.Ready, pod.Pod.ReadyChanged = false, w.stamp()
	}
}

// showCrash tells of the last run of a container that is not ready.
func showCrash(c *record.Container) {
	c.Crash, c.ExitCode = &record.Notice{Reason: c.LastRun.Reason, Since: c.LastRun.Ended}, c.LastRun.ExitCode
}

func launch(c *record.Container) {
	c.Waiting, c.RunningImage, c.RunningResources = nil, imagename.Normalize(c.Image), new(c.Resources)
}

func running(c record.Container) bool {
	exited := c.Crash != nil && !c.Unready
	return c.RunningImage != "" && c.Waiting == nil && !exited
}

func waitsFor(c record.Container) string {
	if c.Waiting == nil {
		return ""
	}
	return c.Waiting.Reason
}

func starting(pod *record.Object) *record.Notice {
	if slices.ContainsFunc(pod.Pod.Containers, func(c record.Container) bool { return c.Init }) {
		return &record.Notice{Reason: "PodInitializing"}
	}
	return &record.Notice{Reason: "ContainerCreating"}
}

func cannotPull(c record.Container) *record.Notice {
	return &record.Notice{Reason: imagePullBackOff, Message: fmt.Sprintf("Back-off pulling image %q", c.Image)}
}
