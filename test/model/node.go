package model

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/executor/plan/layout"
)

// podState is what the kubelet knows of a pod, beyond its status.
type podState struct {
	// trouble is what keeps it from being Ready, if anything does.
	trouble FaultKind
	// newImage says that it has yet to restart with an image that was changed in place, and restarted is when it will have.
	newImage  bool
	restarted time.Time
	memory    memoryState
	// stops is when its containers will have exited, once it is deleted.
	stops time.Time
}

func (s *podState) databaseDown() bool { return s.trouble == CrashLoop || s.trouble == OutOfMemory }

func (s *podState) servesUnready() bool { return s.trouble == SidecarCrash || s.trouble == NodeLost }

// restarting is the trouble of a pod whose image was changed in place.
const restarting FaultKind = "restarting"

// plainFaults each block one task, and show in no other way.
var plainFaults = map[core.Task]FaultKind{
	core.TaskTerminate: StuckTerminating, core.TaskRole: NoRole, core.TaskLead: NoLeader, core.TaskGrow: ResizePending,
	core.TaskFollow: AlsoLeads, core.TaskVote: LowestRole,
}

func (w *World) state(pod *record.Object) *podState {
	if w.pods[pod.UID] == nil {
		w.pods[pod.UID] = &podState{}
	}
	return w.pods[pod.UID]
}

func ended(pod *record.Object) bool { return layout.Ended(pod) }

func when(blocked bool, reason string) string {
	if blocked {
		return reason
	}
	return ""
}

// blocks turns the faults in force into reasons why the World cannot do a task.
func (w *World) blocks(task core.Task, o *record.Object) string {
	switch task {
	case core.TaskSchedule:
		return when(w.has(Unschedulable, o) || w.tooLarge(o), "3 Insufficient cpu")
	case core.TaskPull:
		w.state(o).trouble = w.firstFault(o, MissingSecret, ImagePull)
		return string(w.state(o).trouble)
	case core.TaskReady:
		w.state(o).trouble = w.trouble(o)
		return string(w.state(o).trouble)
	case core.TaskResize:
		if w.tooLarge(o) {
			return corev1.PodReasonInfeasible
		}
		if w.has(ResizeFails, o) {
			return corev1.PodReasonError
		}
		return when(w.has(ResizeDeferred, o), corev1.PodReasonDeferred)
	case core.TaskWork:
		return when(w.has(TaskHangs, o), "it hangs")
	case core.TaskSucceed:
		return when(w.has(TaskFails, o), "the database refused")
	case core.TaskFailOver:
		return when(w.state(o).servesUnready() && !o.Terminating() && !ended(o), "its database serves on")
	case core.TaskProbe:
		return when(w.state(o).databaseDown(), "its database is down")
	case core.TaskBind:
		return w.warnOf(ClaimPending, o, "ProvisioningFailed", "failed to provision volume: the storage pool is full")
	case core.TaskMount:
		return when(w.has(GrowsOnlyMounted, o) && !w.mounted(o), "no running pod has it")
	case core.TaskAddress:
		return w.warnOf(NoAddress, o, "SyncLoadBalancerFailed", "Error syncing load balancer: the provider has no address left")
	}
	return when(w.has(plainFaults[task], o), string(plainFaults[task]))
}

func (w *World) warnOf(kind FaultKind, o *record.Object, reason, message string) string {
	if !w.has(kind, o) {
		return ""
	}
	w.Warning(o, time.Time{}, reason, message)
	return reason
}

func (w *World) tooLarge(pod *record.Object) bool {
	return !w.nodeCPU.IsZero() && pod.Pod.Containers[0].Resources.Requests.Cpu().Cmp(w.nodeCPU) > 0
}

func (w *World) trouble(pod *record.Object) FaultKind {
	switch state := w.state(pod); {
	case !state.newImage:
	case w.has(ImagePull, pod):
		state.restarted = time.Time{}
		return ImagePull
	case !w.Elapsed(&state.restarted, w.PodStart):
		return restarting
	default:
		state.newImage = false
	}
	if kind := w.firstFault(pod, CrashLoop, SidecarCrash, NeverReady, NodeLost); kind != "" {
		return kind
	}
	return FaultKind(when(w.killedForMemory(pod), string(OutOfMemory)))
}

func (w *World) firstFault(pod *record.Object, kinds ...FaultKind) FaultKind {
	for _, kind := range kinds {
		if w.has(kind, pod) {
			return kind
		}
	}
	return ""
}

// SetImages changes a pod's images in place, by the name of the container. The kubelet then restarts it.
func (w *World) SetImages(writer string, pod *record.Object, images map[string]string) {
	next := clonePod(pod)
	for i, c := range next.Pod.Containers {
		if image, found := images[c.Name]; found {
			next.Pod.Containers[i].Image = image
		}
	}
	state := w.state(pod)
	state.newImage, state.restarted = true, time.Time{}
	w.writing = &Entry{Kind: ImageChanged, Writer: writer, Serving: w.Serving(pod.Ref)}
	w.Set(*next)
	w.writing = nil
}

// mounted reports whether a running pod has a claim.
func (w *World) mounted(claim *record.Object) bool {
	pod := w.Get(record.Ref{Kind: record.KindPod, Namespace: claim.Namespace, Name: layout.PodOfClaim(claim)})
	return pod != nil && !pod.Terminating() && pod.Pod.Phase == corev1.PodRunning
}

func (w *World) roundCapacity(next *record.Object) {
	const unit = 8 << 30
	if claim := next.Claim; claim.Resize == nil && w.has(CapacityRounding, next) {
		claim.Capacity = *resource.NewQuantity((claim.Request.Value()+unit-1)/unit*unit, resource.BinarySI)
	}
}
