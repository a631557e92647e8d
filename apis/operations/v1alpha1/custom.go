package v1alpha1

import (
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// CustomOps is the content of spec.custom: it asks for the actions of an OpsDefinition.
type CustomOps struct {
	OpsDefinitionName string `json:"opsDefinitionName"`
	// ServiceAccountName is the account, in the op's namespace, that the actions' pods run as.
	ServiceAccountName *string `json:"serviceAccountName,omitempty"`
	// MaxConcurrentComponents is a number or a percentage. Zero is all of them.
	MaxConcurrentComponents intstr.IntOrString `json:"maxConcurrentComponents,omitzero"`
	Components              []CustomComponent  `json:"components"`
}

// CustomComponent is a component or a sharding to run the actions for.
type CustomComponent struct {
	ComponentName string            `json:"componentName"`
	Parameters    []CustomParameter `json:"parameters,omitempty"`
}

// CustomParameter is text. A list is written with commas.
type CustomParameter struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// ValueFrom counts only if Value is empty.
	ValueFrom *ParameterSource `json:"valueFrom,omitempty"`
}

// ParameterSource is a key of a ConfigMap or a Secret in the op's namespace.
type ParameterSource struct {
	ConfigMapKeyRef *corev1.ConfigMapKeySelector `json:"configMapKeyRef,omitempty"`
	SecretKeyRef    *corev1.SecretKeySelector    `json:"secretKeyRef,omitempty"`
}

// Source returns where the value is kept, or nil if it is in the request.
func (p CustomParameter) Source() *ParameterSource {
	if p.Value != "" {
		return nil
	}
	return p.ValueFrom
}

// CustomOps decodes spec.custom.
func (s *OpsRequestSpec) CustomOps() (*CustomOps, error) {
	if s.Custom == nil || len(s.Custom.Raw) == 0 {
		return nil, errors.New("spec.custom is empty")
	}
	custom := &CustomOps{}
	if err := json.Unmarshal(s.Custom.Raw, custom); err != nil {
		return nil, fmt.Errorf("spec.custom cannot be read: %w", err)
	}
	return custom, nil
}
