package node

import (
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/test/sandbox/imagename"
)

const (
	crashLoopBackOff = "CrashLoopBackOff"
	errImagePull     = "ErrImagePull"
	imagePullBackOff = "ImagePullBackOff"
)

// Under the fault OutOfMemory a container runs for timeToKill. From the second kill on, it is then down for as long.
const timeToKill = 2 * time.Second

var probeFailed = warning{"Unhealthy", "Readiness probe failed: the database is not accepting connections"}

func lacksMemory(c corev1.Container) bool {
	const needed = 256 << 20
	limit := c.Resources.Limits.Memory().Value()
	return limit > 0 && limit < needed
}

// A container is one of a pod's, with the status that is being written.
type container struct {
	pod  *corev1.Pod
	spec corev1.Container
	*corev1.ContainerStatus
}

func notStarted(pod *corev1.Pod, specs []corev1.Container) []corev1.ContainerStatus {
	statuses := make([]corev1.ContainerStatus, len(specs))
	for i, spec := range specs {
		statuses[i].Name, statuses[i].Image = spec.Name, spec.Image
		wait(&statuses[i], startingReason(pod), "")
	}
	return statuses
}

func startingReason(pod *corev1.Pod) string {
	if len(pod.Spec.InitContainers) > 0 {
		return "PodInitializing"
	}
	return "ContainerCreating"
}

// stepContainers runs the init containers in turn, and then the others together.
func (s podState) stepContainers(pod *corev1.Pod) (trouble warning) {
	for i, spec := range pod.Spec.InitContainers {
		switch c := (container{pod, spec, &pod.Status.InitContainerStatuses[i]}); {
		case c.State.Terminated != nil:
			c.pull()
		case c.State.Running != nil:
			exit(c.ContainerStatus, 0, "Completed")
			c.Ready = true
		default:
			if trouble = s.obstruct(c, true); trouble.reason == "" {
				c.launch()
			}
			return trouble
		}
	}
	if !conditionTrue(pod, corev1.PodInitialized) {
		return warning{}
	}
	for i, spec := range pod.Spec.Containers {
		c := container{pod, spec, &pod.Status.ContainerStatuses[i]}
		switch w := s.obstruct(c, i == 0); {
		case i == 0 && w.reason == "":
			trouble = s.stepDatabase(c)
		case i == 0:
			trouble = w
		case w.reason == "":
			c.run()
		}
	}
	return trouble
}

// obstruct has a container wait, and says why, if a fault keeps it from being made.
// One that does not pull first finds the image backed off already.
func (s podState) obstruct(c container, pullsFirst bool) warning {
	image := c.spec.Image
	lacksImage := s.imagePull && !c.pulled() && image == c.pod.Spec.Containers[0].Image
	backsOff := !pullsFirst || waitsFor(*c.ContainerStatus, errImagePull) || waitsFor(*c.ContainerStatus, imagePullBackOff)
	switch {
	case lacksImage && backsOff:
		wait(c.ContainerStatus, imagePullBackOff, fmt.Sprintf("Back-off pulling image %q", image))
		return warning{"Failed", "Error: " + imagePullBackOff}
	case lacksImage:
		wait(c.ContainerStatus, errImagePull, fmt.Sprintf("failed to pull and unpack image %q: not found", image))
		return warning{"Failed", fmt.Sprintf("Failed to pull image %q: not found", image)}
	case s.missingSecret && neverRan(*c.ContainerStatus):
		wait(c.ContainerStatus, "CreateContainerConfigError", `secret "missing" not found`)
		return warning{"Failed", "Error: " + c.State.Waiting.Message}
	}
	return warning{}
}

// stepDatabase moves on the first container, which the faults of a running pod strike.
func (s podState) stepDatabase(c container) warning {
	running, last := c.State.Running, c.LastTerminationState.Terminated
	switch {
	case s.crashLoop:
		if !crashing(*c.ContainerStatus) || !c.pulled() {
			c.launch()
			c.RestartCount = max(c.RestartCount, 1)
			exit(c.ContainerStatus, 1, "Error")
		}
		return c.backOff()
	case !s.outOfMemory:
	case running != nil && time.Since(running.StartedAt.Time) >= timeToKill:
		exit(c.ContainerStatus, 137, "OOMKilled")
		return warning{}
	case c.State.Terminated != nil && c.RestartCount > 0, crashing(*c.ContainerStatus) && time.Since(last.FinishedAt.Time) < timeToKill:
		return c.backOff()
	}
	if c.run(); s.neverReady || !c.Ready {
		c.Ready = false
		return probeFailed
	}
	return warning{}
}

// run keeps a container running. One that has a readiness probe fails it at first.
func (c container) run() {
	launches := c.State.Running == nil || !c.pulled()
	if launches {
		c.launch()
	}
	c.Ready = !launches || c.spec.ReadinessProbe == nil
}

func (c container) launch() {
	if !neverRan(*c.ContainerStatus) {
		c.RestartCount++
	} else {
		c.Resources, c.AllocatedResources = applied(c.spec.Resources), c.spec.Resources.Requests.DeepCopy()
	}
	c.pull()
	c.ContainerID = fmt.Sprintf("simulated://%s-%s-%d", c.pod.UID, c.Name, c.RestartCount)
	enter(c.ContainerStatus, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})
}

func (c container) backOff() warning {
	wait(c.ContainerStatus, crashLoopBackOff, fmt.Sprintf("back-off 10s restarting failed container=%s pod=%s", c.Name, c.pod.Name))
	return warning{"BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.Name, c.pod.Name)}
}

func (c container) pull() {
	c.Image, c.ImageID = imagename.Normalize(c.spec.Image), imageID(c.spec.Image)
}
func (c container) pulled() bool { return c.ImageID == imageID(c.spec.Image) }

func imageID(image string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(image))) }

// applied returns resources as a kubelet reports them. It reads the memory limit back from the runtime, in whole bytes.
func applied(r corev1.ResourceRequirements) *corev1.ResourceRequirements {
	has := r.DeepCopy()
	if limit, limited := has.Limits[corev1.ResourceMemory]; limited {
		has.Limits[corev1.ResourceMemory] = *resource.NewQuantity(limit.Value(), resource.BinarySI)
	}
	return has
}

// enter gives a container a new state, in which it is not ready. An exit becomes its last state.
func enter(cs *corev1.ContainerStatus, state corev1.ContainerState) {
	if cs.State.Terminated != nil {
		cs.LastTerminationState = cs.State
	}
	cs.State, cs.Ready, cs.Started = state, false, new(state.Running != nil)
}

func wait(cs *corev1.ContainerStatus, reason, message string) {
	enter(cs, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
}

// exit ends a container that runs.
func exit(cs *corev1.ContainerStatus, code int32, reason string) {
	enter(cs, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, StartedAt: cs.State.Running.StartedAt, FinishedAt: metav1.Now(),
	}})
}

func neverRan(cs corev1.ContainerStatus) bool { return cs.ContainerID == "" }

func waitsFor(cs corev1.ContainerStatus, reason string) bool {
	return cs.State.Waiting != nil && cs.State.Waiting.Reason == reason
}

func crashing(cs corev1.ContainerStatus) bool { return waitsFor(cs, crashLoopBackOff) }

func containerStatus(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, cs := range pod.Status.ContainerStatuses {
		if cs.Name == name {
			return cs
		}
	}
	return corev1.ContainerStatus{Name: name}
}
