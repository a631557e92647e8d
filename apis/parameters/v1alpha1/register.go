// Package v1alpha1 holds the ParametersDefinition and the ParamConfigRenderer of parameters.kubeblocks.io/v1alpha1,
// wire-compatible with KubeBlocks 1.0.
//
// The API server keeps fields that these types do not model, and decoding
// drops them, so change a stored object with a patch, never an update.
//
// +kubebuilder:object:generate=true
// +groupName=parameters.kubeblocks.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "parameters.kubeblocks.io", Version: "v1alpha1"}

// AddToScheme registers the kinds in this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&ParametersDefinition{}, &ParametersDefinitionList{},
		&ParamConfigRenderer{}, &ParamConfigRendererList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
