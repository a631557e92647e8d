package support

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

func (f *fields) accessOfDefinition(def *appsv1.ComponentDefinition) {
	for _, rule := range def.Spec.PolicyRules {
		// A definition gets rights only in its Cluster's namespace, and these are in none.
		f.add(len(rule.NonResourceURLs) > 0, "policyRules.nonResourceURLs")
	}
}
