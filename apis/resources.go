package apis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// SameResource reports whether a and b are the same amount of the named
// resource, however they are spelled.
//
// The API server rounds a pod's quantities up to thousandths, so cpu is
// compared at that grain. Anything else is counted in whole units, rounded up:
// 0.6Gi, 644245094400m and 644245095 are the same memory.
func SameResource(name corev1.ResourceName, a, b resource.Quantity) bool {
	// Nearly all that are compared were parsed from the same text.
	if a == b {
		return true
	}
	var grain resource.Scale
	if name == corev1.ResourceCPU {
		grain = resource.Milli
	}
	// A large quantity holds a pointer, which rounding and comparing write through.
	a, b = a.DeepCopy(), b.DeepCopy()
	a.RoundUp(grain)
	b.RoundUp(grain)
	return a.Cmp(b) == 0
}

// CheckResources returns the first reason why an op cannot ask for r: a name
// other than cpu, memory or hugepages-*, or what CheckAmounts finds.
func CheckResources(r corev1.ResourceRequirements) error {
	return cmp.Or(checkNames("request", r.Requests), checkNames("limit", r.Limits), CheckAmounts(r))
}

// CheckAmounts refuses a negative amount, and a request above its limit.
func CheckAmounts(r corev1.ResourceRequirements) error {
	if err := cmp.Or(checkSigns("request", r.Requests), checkSigns("limit", r.Limits)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request := r.Requests[name]
		if limit, ok := r.Limits[name]; ok && request.Cmp(limit) > 0 {
			return fmt.Errorf("%s request %s is above its limit %s", name, &request, &limit)
		}
	}
	return nil
}

// scalable reports whether a VerticalScaling may ask for a resource.
func scalable(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func checkNames(what string, list corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if !scalable(name) {
			return fmt.Errorf("%s %q is not cpu, memory or hugepages-*", what, name)
		}
	}
	return nil
}

func checkSigns(what string, list corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if amount := list[name]; amount.Sign() < 0 {
			return fmt.Errorf("%s %s %s is negative", name, what, &amount)
		}
	}
	return nil
}
