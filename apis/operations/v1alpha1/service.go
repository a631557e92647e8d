package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Upgrade changes the version or the definition of components.
type Upgrade struct {
	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	Components []UpgradeComponent `json:"components,omitempty"`
}

// UpgradeComponent is one component's upgrade. A nil field is left as it is;
// an empty one asks for it to be resolved afresh.
//
// +kubebuilder:validation:XValidation:rule="has(self.componentDefinitionName) || has(self.serviceVersion)",message="needs componentDefinitionName or serviceVersion"
type UpgradeComponent struct {
	ComponentName string `json:"componentName"`
	// +kubebuilder:validation:MaxLength=64
	ComponentDefinitionName *string `json:"componentDefinitionName,omitempty"`
	// +kubebuilder:validation:MaxLength=32
	ServiceVersion *string `json:"serviceVersion,omitempty"`
}

// Switchover hands an instance's role to another member.
//
// +kubebuilder:validation:XValidation:rule="has(self.componentName) != has(self.componentObjectName)",message="needs exactly one of componentName and componentObjectName"
type Switchover struct {
	ComponentName string `json:"componentName,omitempty"`
	// ComponentObjectName is CLUSTER-COMPONENT, the way to address one shard.
	ComponentObjectName string `json:"componentObjectName,omitempty"`
	InstanceName        string `json:"instanceName"`
	CandidateName       string `json:"candidateName,omitempty"`
}

// Expose adds Services to the Cluster spec, or removes them.
type Expose struct {
	ComponentName string       `json:"componentName,omitempty"`
	Switch        ExposeSwitch `json:"switch"`
	Services      []OpsService `json:"services"`
}

// ExposeSwitch says whether Services are added or removed.
//
// +kubebuilder:validation:Enum=Enable;Disable
type ExposeSwitch string

// The expose switches.
const (
	ExposeEnable  ExposeSwitch = "Enable"
	ExposeDisable ExposeSwitch = "Disable"
)

// OpsService is a Service that an Expose op adds or removes.
type OpsService struct {
	Name           string                 `json:"name"`
	Annotations    map[string]string      `json:"annotations,omitempty"`
	Ports          []corev1.ServicePort   `json:"ports,omitempty"`
	RoleSelector   string                 `json:"roleSelector,omitempty"`
	PodSelector    map[string]string      `json:"podSelector,omitempty"`
	ServiceType    corev1.ServiceType     `json:"serviceType,omitempty"`
	IPFamilies     []corev1.IPFamily      `json:"ipFamilies,omitempty"`
	IPFamilyPolicy *corev1.IPFamilyPolicy `json:"ipFamilyPolicy,omitempty"`
	// ExternalTrafficPolicy goes only with a NodePort or a LoadBalancer.
	ExternalTrafficPolicy corev1.ServiceExternalTrafficPolicy  `json:"externalTrafficPolicy,omitempty"`
	InternalTrafficPolicy *corev1.ServiceInternalTrafficPolicy `json:"internalTrafficPolicy,omitempty"`
}

// Reconfigure sets a component's database parameters.
type Reconfigure struct {
	ComponentName string          `json:"componentName"`
	Parameters    []ParameterPair `json:"parameters,omitempty"`
}

// ParameterPair is one database parameter. A nil Value removes it.
type ParameterPair struct {
	Key   string  `json:"key"`
	Value *string `json:"value,omitempty"`
}
