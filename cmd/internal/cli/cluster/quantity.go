package cluster

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/executor/explain"
)

// hugeExponent matches a quantity that would take minutes to parse or compare.
var hugeExponent = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)

// parseAmount reads the value of --cpu, --memory or --storage.
func parseAmount(name corev1.ResourceName, text string) (resource.Quantity, error) {
	example := "512Mi or 20Gi"
	if name == corev1.ResourceCPU {
		example = "500m or 2"
	}
	unreadable := fmt.Errorf("--%s %q is not a quantity, such as %s", name, text, example)
	if hugeExponent.MatchString(text) {
		return resource.Quantity{}, unreadable
	}
	q, err := resource.ParseQuantity(text)
	switch {
	case err != nil:
		return q, unreadable
	case q.Sign() <= 0:
		return q, fmt.Errorf("--%s %s must be above zero", name, text)
	case name != corev1.ResourceCPU && q.CmpInt64(1<<20) < 0:
		// 512m is half a byte, and always a slip for 512Mi.
		return q, fmt.Errorf("--%s %s is less than 1Mi; give a unit, as in %s", name, text, example)
	}
	return q, nil
}

func formatAmount(q resource.Quantity) string { return explain.Readable(q.String()) }

func amountOrNone(list corev1.ResourceList, name corev1.ResourceName) string {
	if q, ok := list[name]; ok {
		return formatAmount(q)
	}
	return none
}
