package v1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Refusal returns the condition of a Cluster or a Component that says why its spec was not accepted or applied, or nil.
func Refusal(conditions []metav1.Condition) *metav1.Condition {
	for _, conditionType := range []string{ConditionProvisioningStarted, ConditionApplyResources} {
		if meta.IsStatusConditionFalse(conditions, conditionType) {
			return meta.FindStatusCondition(conditions, conditionType)
		}
	}
	return nil
}
