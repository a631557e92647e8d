package workload

import (
	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// resize changes a pod's resources in place, and reports whether that is the way to update it.
func (its *instanceSet) resize(pod *record.Object) bool {
	policy, main, wanted := its.Component.Spec.PodUpdatePolicy, layout.MainContainer(pod), its.podTemplateOf(pod.Name).resources
	inPlace := policy == appsv1.PreferInPlace || policy == appsv1.StrictInPlace
	asked := inPlace && its.Component.Def.Spec.PodUpdatePolicy != appsv1.ReCreate
	if !asked || !its.d.View.Epoch.InPlaceResize || its.difference(pod) != otherResources || broken(pod) || main.RunningResources == nil {
		return false
	}
	// The API server fills in requests only when a pod is made.
	wanted = corev1.ResourceRequirements{Requests: layout.Overlay(wanted.Limits, wanted.Requests), Limits: wanted.Limits}
	if !resizable(main.Resources.Requests, wanted.Requests) || !resizable(main.Resources.Limits, wanted.Limits) {
		return false
	}
	container := draft.Fields{"name": main.Name, "resources": wanted}
	step := draft.Patch(record.VerbResize, pod, draft.Fields{"spec": draft.Fields{"containers": []draft.Fields{container}}}, "change its resources in place")
	switch {
	case its.d.Refused(step) != nil && policy != appsv1.StrictInPlace:
		// The server knows the rest of the rules, such as that the QoS class may not change.
		return false
	case pod.Annotations[annotationResources] != "":
		// The resize subresource cannot change this, and it must never vouch for resources that the pod no longer has.
		forget := draft.Fields{"metadata": draft.Fields{"annotations": draft.Fields{annotationResources: nil}}}
		its.try(draft.Patch(record.VerbPatch, pod, forget, "prepare to resize it in place"))
	default:
		its.try(step)
	}
	return true
}

// resizable reports whether only the values of cpu and memory differ, and none is removed.
func resizable(now, wanted corev1.ResourceList) bool {
	for name := range layout.Overlay(now, wanted) {
		value, kept := wanted[name]
		mayChange := name == corev1.ResourceCPU || name == corev1.ResourceMemory
		if !kept || (!mayChange && value.Cmp(now[name]) != 0) {
			return false
		}
	}
	return true
}
