// Package v1 holds opslog's own resources, of opslog.io/v1.
//
// +kubebuilder:object:generate=true
// +groupName=opslog.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "opslog.io", Version: "v1"}

// OpsRollouts is the resource of the kind OpsRollout.
var OpsRollouts = GroupVersion.WithResource("opsrollouts")

// AddToScheme registers the kinds in this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &OpsRollout{}, &OpsRolloutList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
