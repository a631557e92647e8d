package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// condition is all that decides a pod's status, beside its spec. The zero value is that of a pod that no node has seen.
type condition struct {
	// obstacle is why it fits no node.
	obstacle string
	// waiting is why its containers have not started, and unready why it is not Ready though they have.
	waiting, unready string
	started          bool
	// resize is why the container does not have the resources of its spec.
	resize string
}

func (c condition) ready() bool { return c.started && c.unready == "" }

func (o *object) onNode() bool { return o.Pod != nil && o.Pod.Node != "" }

// runPod plays the scheduler and the kubelet.
func (w *World) runPod(o *object) {
	if o.Terminating() {
		stopped := !o.onNode() || w.Elapsed(&o.due, w.PodStop)
		if stopped && len(o.Finalizers) == 0 && w.can(TaskTerminate, o) {
			w.remove(o)
		}
		return
	}
	if layout.Ended(o.Object) {
		return
	}
	now := w.condition(o)
	resized := now.ready() && now.resize == "" && lagging(o)
	if now == o.member.condition && !resized {
		return
	}
	o.member.condition = now
	next := *o.Object
	next.Pod = w.status(o, now)
	w.commit(o, w.amended(next))
}

func (w *World) condition(pod *object) (now condition) {
	if !pod.onNode() {
		if now.obstacle = w.obstacle(pod); now.obstacle != "" {
			return now
		}
	}
	if pod.Pod.Phase != corev1.PodRunning {
		now.waiting = w.blocker(TaskPull, pod)
	}
	switch {
	case now.waiting != "":
		pod.member.started = time.Time{}
	case !w.Elapsed(&pod.member.started, w.PodStart):
		now.waiting = "ContainerCreating"
	default:
		now.started, now.unready = true, w.blocker(TaskReady, pod)
	}
	now.resize = w.resizing(pod)
	return now
}

func (w *World) obstacle(pod *object) string {
	for _, name := range pod.member.claims {
		switch claim := w.Get(sibling(pod, record.KindClaim, name)); {
		case claim == nil || claim.Terminating():
			return fmt.Sprintf("persistentvolumeclaim %q not found", name)
		case claim.Claim.Phase != corev1.ClaimBound:
			return "pod has unbound immediate PersistentVolumeClaims"
		}
	}
	return w.blocker(TaskSchedule, pod)
}

// withoutGrace reports whether a deletion asks not to wait for the kubelet.
func withoutGrace(step record.Step) bool {
	var options metav1.DeleteOptions
	return json.Unmarshal(step.Body, &options) == nil && ptr.Equal(options.GracePeriodSeconds, new(int64(0)))
}

// nodeFor returns the node that a pod selects by name. All others share one.
func nodeFor(o *object) string {
	if pod, ok := o.typed.(*corev1.Pod); ok && pod.Spec.NodeSelector[corev1.LabelHostname] != "" {
		return pod.Spec.NodeSelector[corev1.LabelHostname]
	}
	return "model"
}

// lagging reports whether a container runs with other resources than its spec has.
func lagging(pod *object) bool {
	same := func(a, b corev1.ResourceList) bool { return maps.EqualFunc(a, b, resource.Quantity.Equal) }
	asked, has := pod.Pod.Containers[0].Resources, pod.Pod.Containers[0].RunningResources
	return has != nil && (!same(has.Requests, asked.Requests) || !same(has.Limits, asked.Limits))
}

func (w *World) resizing(pod *object) string {
	if lagging(pod) {
		if reason := w.blocker(TaskResize, pod); reason != "" || !w.Elapsed(&pod.due, providerDelay) {
			return cmp.Or(reason, string(corev1.PodResizeStatusInProgress))
		}
	}
	pod.due = time.Time{}
	return ""
}

func (w *World) status(o *object, now condition) *record.Pod {
	pod := *o.Pod
	if now.obstacle != "" {
		message := "0/3 nodes are available: " + now.obstacle + "."
		pod.Unschedulable = &record.Notice{Reason: corev1.PodReasonUnschedulable, Message: message, Since: w.stamp()}
		return &pod
	}
	if pod.Unschedulable, pod.Resize = nil, nil; pod.IP == "" {
		// Nothing dials it.
		pod.Node, pod.IP = nodeFor(o), fmt.Sprintf("127.1.%d.%d", w.version>>8&0xff, w.version&0xff)
		pod.Started, pod.Placement = w.stamp(), nil
	}
	if now.ready() != pod.Ready || pod.ReadyChanged.IsZero() {
		pod.Ready, pod.ReadyChanged = now.ready(), w.stamp()
	}
	if now.resize != "" {
		pod.Resize = &record.Notice{Reason: now.resize, Since: w.stamp()}
	}
	pod.Containers = slices.Clone(pod.Containers)
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.RunningImage, c.Waiting, c.Crash, c.ExitCode, c.Unready = c.Image, nil, nil, 0, false
		if now.started && now.resize == "" && !c.Init {
			c.RunningResources = c.Resources.DeepCopy()
		}
	}
	if now.started {
		pod.Phase = corev1.PodRunning
	} else {
		pod.Containers[0].Waiting = &record.Notice{Reason: now.waiting}
	}
	return &pod
}

const claimProtection = "kubernetes.io/pvc-protection"

// provision plays the provisioner and the resizer.
func (w *World) provision(o *object) {
	claim := *o.Claim
	switch {
	case o.Terminating():
		held := slices.ContainsFunc(o.Finalizers, func(f string) bool { return f != claimProtection })
		if !w.inUse(o) && w.can(TaskTerminate, o) && !held {
			w.remove(o)
		}
		return
	case claim.Phase == corev1.ClaimBound && claim.Capacity.Cmp(claim.Request) >= 0:
		return
	case claim.Phase != corev1.ClaimBound && !w.can(TaskBind, o):
		return
	case claim.Phase != corev1.ClaimBound && w.Get(clusterScoped(record.KindStorageClass, claim.StorageClass)) == nil:
		if !o.warned {
			o.warned = true
			message := "storageclass " + claim.StorageClass + " not found"
			w.Emit(o.Object, record.Event{Reason: "ProvisioningFailed", Message: message, Last: w.stamp()})
		}
		return
	case claim.Phase == corev1.ClaimBound && !w.grown(o):
		if claim.Resize != nil {
			return
		}
		claim.Resize = &record.Notice{Reason: string(corev1.PersistentVolumeClaimFileSystemResizePending), Since: w.stamp()}
	default:
		claim.Phase, claim.Capacity, claim.Resize, o.due = corev1.ClaimBound, claim.Request, nil, time.Time{}
	}
	next := *o.Object
	next.Claim = &claim
	w.commit(o, w.amended(next))
}

func (w *World) grown(claim *object) bool {
	if !w.can(TaskMount, claim) {
		claim.due = time.Time{}
		return false
	}
	return w.can(TaskGrow, claim) && w.Elapsed(&claim.due, providerDelay)
}

func (w *World) inUse(claim *object) bool {
	return slices.ContainsFunc(w.byKind[record.KindPod], func(pod *object) bool {
		return pod.onNode() && pod.Namespace == claim.Namespace && slices.Contains(pod.member.claims, claim.Name)
	})
}

// balance plays the load balancer's provider.
func (w *World) balance(o *object) {
	switch {
	case o.Terminating() && len(o.Finalizers) == 0:
		w.remove(o)
	case o.Service.Type != corev1.ServiceTypeLoadBalancer || len(o.Service.Addresses) > 0:
	case w.can(TaskAddress, o) && w.Elapsed(&o.due, providerDelay):
		next := *o.Object
		next.Service = &record.Service{Type: o.Service.Type, Ports: o.Service.Ports, Addresses: []string{o.Name + ".balancer.invalid"}}
		w.commit(o, next)
	}
}

// countUsage plays the quota controller.
func (w *World) countUsage(quota *object) {
	all, used := w.usage(quota.Namespace, "", nil), corev1.ResourceList{}
	for name := range quota.Quota.Hard {
		total := all[name]
		total.Add(quota.elsewhere[name])
		used[name] = total
	}
	if !equality.Semantic.DeepEqual(used, quota.Quota.Used) {
		next := *quota.Object
		next.Quota = &record.Quota{Hard: quota.Quota.Hard, Used: used, Scoped: quota.Quota.Scoped}
		w.commit(quota, next)
	}
}
