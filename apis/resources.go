package apis

import (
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

// CheckResources returns the first reason why r cannot be a component's
// resources: a name other than cpu, memory or hugepages-*, a negative amount,
// or a request above its limit.
func CheckResources(r corev1.ResourceRequirements) error {
	if err := checkAmounts("request", r.Requests); err != nil {
		return err
	}
	if err := checkAmounts("limit", r.Limits); err != nil {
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

func checkAmounts(what string, list corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			return fmt.Errorf("%s %q is not cpu, memory or hugepages-*", what, name)
		}
		if amount := list[name]; amount.Sign() < 0 {
			return fmt.Errorf("%s %s %s is negative", name, what, &amount)
		}
	}
	return nil
}
