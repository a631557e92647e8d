package summary

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// Quota summarizes a ResourceQuota.
func Quota(_ *redact.Redactor, q *corev1.ResourceQuota, o *record.Object) error {
	// Admission enforces the status, which follows the spec after a while.
	hard := q.Status.Hard
	if len(hard) == 0 {
		hard = q.Spec.Hard
	}
	selects := q.Spec.ScopeSelector != nil && len(q.Spec.ScopeSelector.MatchExpressions) > 0
	o.Quota = &record.Quota{Hard: quantities(hard), Used: quantities(q.Status.Used), Scoped: len(q.Spec.Scopes) > 0 || selects}
	return nil
}

// Node summarizes a Node. No planner reads its labels or annotations.
func Node(_ *redact.Redactor, n *corev1.Node, o *record.Object) error {
	o.Node, o.Labels, o.Annotations = &record.Node{Allocatable: quantities(n.Status.Allocatable)}, nil, nil
	return nil
}
