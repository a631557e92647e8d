package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServiceDescriptor is the address of a service that runs outside any Cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:categories={kubeblocks},shortName=sd
// +kubebuilder:printcolumn:name=SERVICE_KIND,type=string,JSONPath=".spec.serviceKind"
// +kubebuilder:printcolumn:name=SERVICE_VERSION,type=string,JSONPath=".spec.serviceVersion"
// +kubebuilder:printcolumn:name=STATUS,type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type ServiceDescriptor struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ServiceDescriptorSpec `json:"spec"`
	Status DefinitionStatus      `json:"status,omitzero"`
}

// ServiceDescriptorList is a list of ServiceDescriptor objects.
//
// +kubebuilder:object:root=true
type ServiceDescriptorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ServiceDescriptor `json:"items"`
}

// ServiceDescriptorSpec is the content of a ServiceDescriptor.
type ServiceDescriptorSpec struct {
	ServiceKind    string         `json:"serviceKind"`
	ServiceVersion string         `json:"serviceVersion"`
	Endpoint       *CredentialVar `json:"endpoint,omitempty"`
	Host           *CredentialVar `json:"host,omitempty"`
	Port           *CredentialVar `json:"port,omitempty"`
	PodFQDNs       *CredentialVar `json:"podFQDNs,omitempty"`
	Auth           *ServiceAuth   `json:"auth,omitempty"`
}

// ServiceAuth is the account for an outside service.
type ServiceAuth struct {
	Username *CredentialVar `json:"username,omitempty"`
	Password *CredentialVar `json:"password,omitempty"`
}

// CredentialVar is a value, or where to find it.
type CredentialVar struct {
	Value     string               `json:"value,omitempty"`
	ValueFrom *corev1.EnvVarSource `json:"valueFrom,omitempty"`
}
