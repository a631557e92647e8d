package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// admitPod defaults and judges a new pod as the API server does.
func (w *World) admitPod(pod *corev1.Pod) error {
	if len(pod.Spec.Hostname) > validation.DNS1123LabelMaxLength || len(pod.Spec.Containers) == 0 {
		return errors.New("the pod is invalid: it needs a container, and a host name of at most 63 characters")
	}
	pod.Status.Phase = corev1.PodPending
	var asked []record.Container
	for i := range pod.Spec.Containers {
		r := &pod.Spec.Containers[i].Resources
		r.Requests = layout.Overlay(r.Limits, r.Requests)
		if err := admitResources(*r); err != nil {
			return err
		}
		asked = append(asked, record.Container{Resources: *r})
	}
	return w.checkQuotas(pod.Namespace, pod.Name, asked)
}

func admitResources(r corev1.ResourceRequirements) error {
	for _, list := range []corev1.ResourceList{r.Requests, r.Limits} {
		for name, quantity := range list {
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
	for name, limit := range r.Limits {
		if limit.Cmp(r.Requests[name]) < 0 {
			return errors.New("the pod is invalid: a request is above its limit")
		}
	}
	return nil
}

func (w *World) resizePod(next *record.Object, typed *corev1.Pod, patch []byte) error {
	var spec corev1.PodSpec
	if err := json.Unmarshal(patch, &spec); err != nil {
		return err
	}
	pod := *next.Pod
	pod.Containers = slices.Clone(pod.Containers)
	for _, asked := range spec.Containers {
		i := slices.IndexFunc(pod.Containers, func(c record.Container) bool { return c.Name == asked.Name })
		if i < 0 || i >= len(typed.Spec.Containers) {
			return fmt.Errorf("the pod has no container %s", asked.Name)
		}
		r := *pod.Containers[i].Resources.DeepCopy()
		r.Requests, r.Limits = layout.Overlay(r.Requests, asked.Resources.Requests), layout.Overlay(r.Limits, asked.Resources.Limits)
		if err := admitResources(r); err != nil {
			return err
		}
		pod.Containers[i].Resources, typed.Spec.Containers[i].Resources = r, r
	}
	if qos(pod.Containers) != qos(next.Pod.Containers) {
		return errors.New("the pod's QoS class may not change as a result of resizing")
	}
	next.Pod = &pod
	return w.checkQuotas(next.Namespace, next.Name, pod.Containers)
}

func qos(containers []record.Container) corev1.PodQOSClass {
	some, all := false, true
	for _, c := range containers {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
			some = some || !request.IsZero()
			all = all && !limit.IsZero() && limit.Cmp(request) == 0
		}
	}
	switch {
	case all:
		return corev1.PodQOSGuaranteed
	case some:
		return corev1.PodQOSBurstable
	}
	return corev1.PodQOSBestEffort
}

// Requests returns what a pod with these containers asks of a node or a quota.
func Requests(containers []record.Container) corev1.ResourceList {
	return resourcehelper.PodRequests(podOf(containers), resourcehelper.PodResourcesOptions{})
}

func podOf(containers []record.Container) *corev1.Pod {
	pod := &corev1.Pod{}
	for _, c := range containers {
		if c.Init {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Resources: c.Resources})
		} else {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Resources: c.Resources})
		}
	}
	return pod
}

// usage adds up what the pods of a namespace count toward a quota, with the pod of that name as containers has it.
func (w *World) usage(namespace, name string, containers []record.Container) corev1.ResourceList {
	used := corev1.ResourceList{}
	count := func(containers []record.Container) {
		limits := resourcehelper.PodLimits(podOf(containers), resourcehelper.PodResourcesOptions{})
		for name, amount := range layout.QuotaUse(Requests(containers), limits) {
			sum := used[name].DeepCopy()
			sum.Add(amount)
			used[name] = sum
		}
	}
	for _, pod := range w.byKind[record.KindPod] {
		if pod.Namespace == namespace && pod.Name != name {
			count(pod.Pod.Containers)
		}
	}
	if name != "" {
		count(containers)
	}
	return used
}

func (w *World) checkQuotas(namespace, pod string, containers []record.Container) error {
	for _, quota := range w.byKind[record.KindQuota] {
		if quota.Namespace != namespace || quota.Quota.Scoped {
			continue
		}
		used := w.usage(namespace, pod, containers)
		for _, name := range slices.Sorted(maps.Keys(quota.Quota.Hard)) {
			total, hard := used[name], quota.Quota.Hard[name]
			if total.Add(quota.elsewhere[name]); total.Cmp(hard) > 0 {
				return fmt.Errorf("pods %q is forbidden: exceeded quota: %s, limited: %s=%s", pod, quota.Name, name, &hard)
			}
		}
	}
	return nil
}

func (w *World) resizeClaim(next *record.Object, typed *corev1.PersistentVolumeClaim, patch []byte) error {
	var spec corev1.PersistentVolumeClaimSpec
	if err := json.Unmarshal(patch, &spec); err != nil {
		return err
	}
	claim, class := *next.Claim, w.Get(clusterScoped(record.KindStorageClass, next.Claim.StorageClass))
	expandable := class != nil && class.StorageClass.Expandable
	switch size := *spec.Resources.Requests.Storage(); {
	case claim.Phase != corev1.ClaimBound:
		return errors.New("spec is immutable after creation except resources.requests for bound claims")
	case size.Cmp(claim.Request) < 0:
		return errors.New("spec.resources.requests.storage: field can not be less than previous value")
	case size.Cmp(claim.Request) > 0 && !expandable:
		return errors.New("only dynamically provisioned pvc can be resized " +
			"and the storageclass that provisions the pvc must support resize")
	default:
		claim.Request, typed.Spec.Resources.Requests = size, spec.Resources.Requests
	}
	next.Claim = &claim
	return nil
}
