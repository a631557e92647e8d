// Package v1 holds the kinds of apps.kubeblocks.io/v1, wire-compatible with
// KubeBlocks 1.0 and 1.1.
//
// The API server keeps fields that these types do not model, and decoding
// drops them, so change a stored object with a patch, never an update. A
// RawExtension marks a field that is only tested for presence.
//
// +kubebuilder:object:generate=true
// +groupName=apps.kubeblocks.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "apps.kubeblocks.io", Version: "v1"}

// AddToScheme registers the kinds in this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&Cluster{}, &ClusterList{},
		&ClusterDefinition{}, &ClusterDefinitionList{},
		&ComponentDefinition{}, &ComponentDefinitionList{},
		&ComponentVersion{}, &ComponentVersionList{},
		&ServiceDescriptor{}, &ServiceDescriptorList{},
		&ShardingDefinition{}, &ShardingDefinitionList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
