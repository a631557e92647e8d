package v1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// EnvVar is a variable that a definition gives to its containers, actions and templates.
type EnvVar struct {
	Name      string     `json:"name"`
	Value     string     `json:"value,omitempty"`
	ValueFrom *VarSource `json:"valueFrom,omitempty"`
	// Expression is a Go template over the plain vars.
	Expression string `json:"expression,omitempty"`
}

// VarSource is where a variable's value comes from. One field is set.
type VarSource struct {
	ConfigMapKeyRef   *corev1.ConfigMapKeySelector `json:"configMapKeyRef,omitempty"`
	SecretKeyRef      *corev1.SecretKeySelector    `json:"secretKeyRef,omitempty"`
	ClusterVarRef     *ClusterVarRef               `json:"clusterVarRef,omitempty"`
	ComponentVarRef   *ComponentVarRef             `json:"componentVarRef,omitempty"`
	CredentialVarRef  *CredentialVarRef            `json:"credentialVarRef,omitempty"`
	ServiceVarRef     *ServiceVarRef               `json:"serviceVarRef,omitempty"`
	ServiceRefVarRef  *ServiceRefVarRef            `json:"serviceRefVarRef,omitempty"`
	ResourceVarRef    *ResourceVarRef              `json:"resourceVarRef,omitempty"`
	TLSVarRef         *TLSVarRef                   `json:"tlsVarRef,omitempty"`
	HostNetworkVarRef *runtime.RawExtension        `json:"hostNetworkVarRef,omitempty"`
}

// VarOption selects a value by being set, and says whether it may be missing.
//
// +kubebuilder:validation:Enum=Required;Optional
type VarOption string

// The var options.
const (
	VarRequired VarOption = "Required"
	VarOptional VarOption = "Optional"
)

// NamedVar selects the value of one named port or volume.
type NamedVar struct {
	Name   string    `json:"name,omitempty"`
	Option VarOption `json:"option,omitempty"`
}

// RoleVar selects a value over the pods that hold a role.
type RoleVar struct {
	Role   string    `json:"role,omitempty"`
	Option VarOption `json:"option,omitempty"`
}

// ObjectSelector chooses the object that a variable reads.
type ObjectSelector struct {
	// CompDef is a pattern over sibling components' definitions. Empty means this component.
	CompDef                     string                       `json:"compDef,omitempty"`
	Name                        string                       `json:"name,omitempty"`
	Optional                    bool                         `json:"optional,omitempty"`
	MultipleClusterObjectOption *MultipleClusterObjectOption `json:"multipleClusterObjectOption,omitempty"`
}

// MultipleClusterObjectOption says what to do when several components match.
type MultipleClusterObjectOption struct {
	// +kubebuilder:validation:Enum=individual;combined
	Strategy                   string          `json:"strategy"`
	RequireAllComponentObjects bool            `json:"requireAllComponentObjects,omitempty"`
	CombinedOption             *CombinedOption `json:"combinedOption,omitempty"`
}

// CombinedOption shapes a value that is combined from several components.
type CombinedOption struct {
	NewVarSuffix string `json:"newVarSuffix,omitempty"`
	// +kubebuilder:default=Flatten
	ValueFormat   string         `json:"valueFormat,omitempty"`
	FlattenFormat *FlattenFormat `json:"flattenFormat,omitempty"`
}

// FlattenFormat gives the separators of a combined value.
type FlattenFormat struct {
	// +kubebuilder:default=","
	Delimiter string `json:"delimiter"`
	// +kubebuilder:default=":"
	KeyValueDelimiter string `json:"keyValueDelimiter"`
}

// ClusterVarRef reads the Cluster.
type ClusterVarRef struct {
	Namespace   VarOption `json:"namespace,omitempty"`
	ClusterName VarOption `json:"clusterName,omitempty"`
	ClusterUID  VarOption `json:"clusterUID,omitempty"`
}

// ComponentVarRef reads a component.
type ComponentVarRef struct {
	ObjectSelector `json:",inline"`

	ComponentName   VarOption `json:"componentName,omitempty"`
	ShortName       VarOption `json:"shortName,omitempty"`
	Replicas        VarOption `json:"replicas,omitempty"`
	ServiceVersion  VarOption `json:"serviceVersion,omitempty"`
	PodNames        VarOption `json:"podNames,omitempty"`
	PodFQDNs        VarOption `json:"podFQDNs,omitempty"`
	PodNamesForRole *RoleVar  `json:"podNamesForRole,omitempty"`
	PodFQDNsForRole *RoleVar  `json:"podFQDNsForRole,omitempty"`
}

// CredentialVarRef reads a system account.
type CredentialVarRef struct {
	ObjectSelector `json:",inline"`

	Username VarOption `json:"username,omitempty"`
	Password VarOption `json:"password,omitempty"`
}

// ServiceVarRef reads a component's Service.
type ServiceVarRef struct {
	ObjectSelector `json:",inline"`

	ServiceType  VarOption `json:"serviceType,omitempty"`
	Host         VarOption `json:"host,omitempty"`
	LoadBalancer VarOption `json:"loadBalancer,omitempty"`
	Port         *NamedVar `json:"port,omitempty"`
}

// ServiceRefVarRef reads a declared outside service.
type ServiceRefVarRef struct {
	ObjectSelector `json:",inline"`

	Endpoint VarOption `json:"endpoint,omitempty"`
	Host     VarOption `json:"host,omitempty"`
	Port     VarOption `json:"port,omitempty"`
	PodFQDNs VarOption `json:"podFQDNs,omitempty"`
	Username VarOption `json:"username,omitempty"`
	Password VarOption `json:"password,omitempty"`
}

// ResourceVarRef reads a component's resources, as whole cores or bytes.
type ResourceVarRef struct {
	ObjectSelector `json:",inline"`

	CPU         VarOption `json:"cpu,omitempty"`
	CPULimit    VarOption `json:"cpuLimit,omitempty"`
	Memory      VarOption `json:"memory,omitempty"`
	MemoryLimit VarOption `json:"memoryLimit,omitempty"`
	Storage     *NamedVar `json:"storage,omitempty"`
}

// TLSVarRef reads whether a component has TLS on.
type TLSVarRef struct {
	ObjectSelector `json:",inline"`

	Enabled VarOption `json:"enabled,omitempty"`
}
