package workload

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// How long a node may turn a resize down before the pod is replaced instead. Even an
// Infeasible one gets a moment, since the condition may be that of the resize before.
const infeasibleGrace, resizeGrace = 10 * time.Second, 5 * time.Minute

// resize changes a pod's resources in place, and reports whether that is the way to update it.
func (its *instanceSet) resize(pod *record.Object) bool {
	policy, main, wanted := its.Component.Spec.PodUpdatePolicy, layout.MainContainer(pod), its.podTemplateOf(pod.Name).resources
	inPlace := policy == appsv1.PreferInPlace || policy == appsv1.StrictInPlace
	asked := inPlace && its.Component.Def.Spec.PodUpdatePolicy != appsv1.ReCreate
	if !asked || !its.d.View.Epoch.InPlaceResize || its.difference(pod) != otherResources || broken(pod) || main.RunningResources == nil {
		return false
	}
	// The API server fills in requests only when a pod is made.
	wanted = its.withDefaults(wanted)
	if !resizable(main.Resources.Requests, wanted.Requests) || !resizable(main.Resources.Limits, wanted.Limits) {
		return false
	}
	spec := draft.Fields{"containers": []draft.Fields{{"name": main.Name, "resources": wanted}}}
	step := draft.Patch(record.VerbResize, pod, draft.Fields{"spec": spec}, "change its resources in place")
	switch {
	case its.d.Refused(step) != nil && policy != appsv1.StrictInPlace:
		// The server knows the rest of the rules, such as that the QoS class may not change.
		return false
	case pod.Annotations[annotationResources] != "":
		// The resize subresource cannot change this, and it must never vouch for resources that the pod no longer has.
		its.try(draft.Annotate(pod, draft.Fields{annotationResources: nil}, "prepare to resize it in place"))
	default:
		if its.try(step); its.takes(pod.Name) {
			its.beginResizeTrial(pod, wanted)
		}
	}
	return true
}

// resizable reports whether only the values of cpu and memory differ, and none is removed.
func resizable(now, wanted corev1.ResourceList) bool {
	for name := range layout.Overlay(now, wanted) {
		value, kept := wanted[name]
		mayChange := name == corev1.ResourceCPU || name == corev1.ResourceMemory
		if fixedChanges := !mayChange && value.Cmp(now[name]) != 0; !kept || fixedChanges {
			return false
		}
	}
	return true
}

// resizeFailed reports whether the node does not make a resize that we asked for, and the policy allows a new pod.
func (its *instanceSet) resizeFailed(pod *record.Object) bool {
	trial, _ := its.trialOf(pod)
	if trial.Resized.IsZero() || pod.Pod.Resize == nil || its.Component.Spec.PodUpdatePolicy == appsv1.StrictInPlace {
		return false
	}
	switch pod.Pod.Resize.Reason {
	case corev1.PodReasonInfeasible:
		return its.d.Reached(trial.Resized.Add(infeasibleGrace))
	case corev1.PodReasonDeferred, corev1.PodReasonError:
		return its.d.Reached(trial.Resized.Add(resizeGrace))
	}
	return false
}
