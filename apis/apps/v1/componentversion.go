package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ComponentVersion gives the images of each version that some definitions can run.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:scope=Cluster,categories={kubeblocks},shortName=cmpv
// +kubebuilder:printcolumn:name=Versions,type=string,JSONPath=".status.serviceVersions"
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=".metadata.creationTimestamp"
type ComponentVersion struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ComponentVersionSpec   `json:"spec"`
	Status ComponentVersionStatus `json:"status,omitzero"`
}

// ComponentVersionList is a list of ComponentVersion objects.
//
// +kubebuilder:object:root=true
type ComponentVersionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ComponentVersion `json:"items"`
}

// ComponentVersionSpec is the content of a ComponentVersion.
type ComponentVersionSpec struct {
	CompatibilityRules []CompatibilityRule `json:"compatibilityRules"`
	Releases           []Release           `json:"releases"`
}

// CompatibilityRule offers releases to the definitions that match a pattern in CompDefs.
type CompatibilityRule struct {
	CompDefs []string `json:"compDefs"`
	Releases []string `json:"releases"`
}

// Release is the images of one version.
type Release struct {
	Name           string `json:"name"`
	Changes        string `json:"changes,omitempty"`
	ServiceVersion string `json:"serviceVersion"`
	// Images is keyed by the name of a container or an action.
	Images map[string]string `json:"images"`
}

// ComponentVersionStatus is the observed state of a ComponentVersion.
type ComponentVersionStatus struct {
	DefinitionStatus `json:",inline"`

	ServiceVersions string `json:"serviceVersions,omitempty"`
}
