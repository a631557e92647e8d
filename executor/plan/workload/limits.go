package workload

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A helper is a container beside the database for which nobody names resources, such as the sidecar.
// These are its amounts where it must have some. The limits leave room for a client such as mongosh.
var helperAmounts = []struct {
	name           corev1.ResourceName
	request, limit int64
}{
	{corev1.ResourceCPU, 10, 500},
	{corev1.ResourceMemory, 32 << 20, 512 << 20},
}

// amount counts CPU in thousandths and memory in bytes.
func amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	q := list[name]
	if name == corev1.ResourceCPU {
		return q.MilliValue()
	}
	return q.Value()
}

func quantity(name corev1.ResourceName, n int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(n, resource.DecimalSI)
	}
	return *resource.NewQuantity(n, resource.BinarySI)
}

// limitRanges returns what the namespace's LimitRanges say of containers, or of pods.
func (its *instanceSet) limitRanges(of corev1.LimitType) (items []corev1.LimitRangeItem) {
	if !its.d.View.Knows(record.KindLimitRange) {
		return nil
	}
	for _, o := range its.d.View.All(record.KindLimitRange) {
		for _, item := range o.LimitRange.Limits {
			if item.Type == of {
				items = append(items, item)
			}
		}
	}
	return items
}

// bounds are the tightest of several LimitRanges for one resource. Zero is none.
type bounds struct {
	least, most, usual int64
	// ratio is of limit to request, in thousandths.
	ratio int64
}

func (its *instanceSet) bounds(of corev1.LimitType, name corev1.ResourceName) (b bounds) {
	for _, item := range its.limitRanges(of) {
		ratio := item.MaxLimitRequestRatio[name]
		b.least = max(b.least, amount(item.Min, name))
		b.most, b.ratio = lower(b.most, amount(item.Max, name)), lower(b.ratio, ratio.MilliValue())
		// The API server copies the maximum into a default that was left out.
		if usual := amount(item.Default, name); usual != amount(item.Max, name) {
			b.usual = cmp.Or(b.usual, usual)
		}
	}
	return b
}

// lower returns the lower of two bounds, of which zero is none.
func lower(a, b int64) int64 { return cmp.Or(min(a, b), a, b) }

// sizeHelpers gives the helpers of a pod resources that a quota and the LimitRanges accept.
//
// A quota refuses a container that names no amount, and a LimitRange's default may be too tight for an action.
// A limit of 0 is no limit and counts toward no quota, so helpers get that unless a LimitRange bounds each container.
func (its *instanceSet) sizeHelpers(spec *corev1.PodSpec) {
	main := &spec.Containers[0]
	var helpers, running []*corev1.Container
	for container := range allContainers(spec) {
		if container != main && layout.EmptyResources(container.Resources) {
			helpers = append(helpers, container)
			container.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}
		}
		if !runsFirst(spec, container) {
			running = append(running, container)
		}
	}
	for _, wanted := range helperAmounts {
		name := wanted.name
		each, pod := its.bounds(corev1.LimitTypeContainer, name), its.bounds(corev1.LimitTypePod, name)
		required := each.least > 0 || each.ratio > 0
		if !required && each.most == 0 {
			continue
		}
		limit := lower(max(wanted.limit, each.usual), each.most)
		if share := its.shareOf(pod.most, name, running); pod.most > 0 && share < limit {
			// What the database leaves of a pod's maximum may be nothing.
			if !required {
				continue
			}
			limit = share
		}
		for _, helper := range helpers {
			limit := max(limit, each.least, 1)
			// It runs alone, so the database's limit costs nothing more, and it may be what sets the database up.
			if runsFirst(spec, helper) {
				limit = max(limit, amount(main.Resources.Limits, name))
			}
			request := max(wanted.request, each.least)
			if ratio := lower(each.ratio, pod.ratio); ratio > 0 {
				request = max(request, int64(math.Ceil(float64(limit)*1000/float64(ratio))))
			}
			helper.Resources.Limits[name] = quantity(name, limit)
			requests := corev1.ResourceList{name: quantity(name, min(request, limit))}
			helper.Resources.Requests = layout.Overlay(helper.Resources.Requests, requests)
		}
	}
}

// runsFirst reports whether a container ends before the database starts.
func runsFirst(spec *corev1.PodSpec, container *corev1.Container) bool {
	for i := range spec.InitContainers {
		if container == &spec.InitContainers[i] {
			return container.RestartPolicy == nil
		}
	}
	return false
}

// shareOf divides what is left of a pod's maximum among its containers that have no limit yet.
func (its *instanceSet) shareOf(most int64, name corev1.ResourceName, containers []*corev1.Container) int64 {
	var unlimited int64
	for _, container := range containers {
		limit := amount(its.withDefaults(container.Resources).Limits, name)
		if most -= limit; limit == 0 {
			unlimited++
		}
	}
	return most / max(unlimited, 1)
}

// withDefaults returns what a new container that asks for these resources is given by the API server and the LimitRanges.
func (its *instanceSet) withDefaults(r corev1.ResourceRequirements) corev1.ResourceRequirements {
	r.Requests = layout.Overlay(r.Limits, r.Requests)
	for _, item := range its.limitRanges(corev1.LimitTypeContainer) {
		r.Requests, r.Limits = layout.Overlay(item.DefaultRequest, r.Requests), layout.Overlay(item.Default, r.Limits)
	}
	return r
}

// hasDefaults reports whether a pod differs from the resources of its spec by just what a LimitRange adds.
func (its *instanceSet) hasDefaults(pod *record.Object) bool {
	has, wanted := layout.MainContainer(pod).Resources, its.podTemplateOf(pod.Name).resources
	return len(its.d.View.All(record.KindLimitRange)) > 0 &&
		!layout.SameResources(has, wanted) && layout.SameResources(has, its.withDefaults(wanted))
}
