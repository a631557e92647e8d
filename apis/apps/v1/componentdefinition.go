package v1

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ComponentDefinition says how to run one kind of database process.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:scope=Cluster,categories={kubeblocks},shortName=cmpd
// +kubebuilder:printcolumn:name=SERVICE,type=string,JSONPath=".spec.serviceKind"
// +kubebuilder:printcolumn:name=SERVICE-VERSION,type=string,JSONPath=".spec.serviceVersion"
// +kubebuilder:printcolumn:name=STATUS,type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type ComponentDefinition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ComponentDefinitionSpec `json:"spec"`
	Status DefinitionStatus        `json:"status,omitzero"`
}

// ComponentDefinitionList is a list of ComponentDefinition objects.
//
// +kubebuilder:object:root=true
type ComponentDefinitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ComponentDefinition `json:"items"`
}

// ComponentDefinitionSpec is the content of a ComponentDefinition.
type ComponentDefinitionSpec struct {
	Provider       string            `json:"provider,omitempty"`
	Description    string            `json:"description,omitempty"`
	ServiceKind    string            `json:"serviceKind,omitempty"`
	ServiceVersion string            `json:"serviceVersion,omitempty"`
	Labels         map[string]string `json:"labels,omitempty"`
	Annotations    map[string]string `json:"annotations,omitempty"`
	// Runtime is the pod to start from. Its first container is the main one.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:Type=object
	Runtime                corev1.PodSpec          `json:"runtime"`
	Vars                   []EnvVar                `json:"vars,omitempty"`
	Services               []ComponentService      `json:"services,omitempty"`
	Scripts                []FileTemplate          `json:"scripts,omitempty"`
	Configs                []FileTemplate          `json:"configs,omitempty"`
	SystemAccounts         []SystemAccount         `json:"systemAccounts,omitempty"`
	Roles                  []ReplicaRole           `json:"roles,omitempty"`
	LifecycleActions       *LifecycleActions       `json:"lifecycleActions,omitempty"`
	ServiceRefDeclarations []ServiceRefDeclaration `json:"serviceRefDeclarations,omitempty"`
	ReplicasLimit          *ReplicasLimit          `json:"replicasLimit,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
	// +kubebuilder:default=Serial
	UpdateStrategy UpdateStrategy `json:"updateStrategy,omitempty"`
	// +kubebuilder:default=OrderedReady
	PodManagementPolicy PodManagementPolicy `json:"podManagementPolicy,omitempty"`
	// +kubebuilder:default=PreferInPlace
	// +kubebuilder:validation:Enum=PreferInPlace;ReCreate
	PodUpdatePolicy PodUpdatePolicy `json:"podUpdatePolicy,omitempty"`
	// +kubebuilder:validation:Enum=PreferInPlace;ReCreate
	PodUpgradePolicy PodUpdatePolicy `json:"podUpgradePolicy,omitempty"`

	TLS         *TLSVolume             `json:"tls,omitempty"`
	Available   *Availability          `json:"available,omitempty"`
	Exporter    *Exporter              `json:"exporter,omitempty"`
	PolicyRules []rbacv1.PolicyRule    `json:"policyRules,omitempty"`
	HostNetwork *runtime.RawExtension  `json:"hostNetwork,omitempty"`
	Volumes     []runtime.RawExtension `json:"volumes,omitempty"`
	LogConfigs  []runtime.RawExtension `json:"logConfigs,omitempty"`

	DisableDefaultHeadlessService bool `json:"disableDefaultHeadlessService,omitempty"`
}

// DefinitionStatus says whether a definition or a ServiceDescriptor can be used.
type DefinitionStatus struct {
	ObservedGeneration int64           `json:"observedGeneration,omitempty"`
	Phase              DefinitionPhase `json:"phase,omitempty"`
	Message            string          `json:"message,omitempty"`
}

// DefinitionPhase is the verdict on a definition.
//
// +kubebuilder:validation:Enum=Available;Unavailable
type DefinitionPhase string

// The phases of a definition.
const (
	Available   DefinitionPhase = "Available"
	Unavailable DefinitionPhase = "Unavailable"
)

// UpdateStrategy says how many members may be updated at once.
//
// +kubebuilder:validation:Enum=Serial;BestEffortParallel;Parallel
type UpdateStrategy string

// The update strategies.
const (
	UpdateSerial             UpdateStrategy = "Serial"
	UpdateBestEffortParallel UpdateStrategy = "BestEffortParallel"
	UpdateParallel           UpdateStrategy = "Parallel"
)

// PodManagementPolicy says whether pods come and go one at a time.
//
// +kubebuilder:validation:Enum=OrderedReady;Parallel
type PodManagementPolicy string

// The pod management policies.
const (
	PodsOrderedReady PodManagementPolicy = "OrderedReady"
	PodsParallel     PodManagementPolicy = "Parallel"
)

// ComponentService is a Service that each component of a definition gets.
type ComponentService struct {
	Service `json:",inline"`

	// PodService asks for one Service for each pod.
	PodService           bool `json:"podService,omitempty"`
	DisableAutoProvision bool `json:"disableAutoProvision,omitempty"`
}

// Exporter names the container that serves metrics, and says where.
type Exporter struct {
	ContainerName string `json:"containerName,omitempty"`
	ScrapePath    string `json:"scrapePath,omitempty"`
	ScrapePort    string `json:"scrapePort,omitempty"`
	ScrapeScheme  string `json:"scrapeScheme,omitempty"`
}

// FileTemplate is a ConfigMap of templates to render and mount.
type FileTemplate struct {
	Name     string `json:"name"`
	Template string `json:"template,omitempty"`
	// +kubebuilder:default=default
	Namespace           string `json:"namespace,omitempty"`
	VolumeName          string `json:"volumeName,omitempty"`
	DefaultMode         *int32 `json:"defaultMode,omitempty"`
	ExternalManaged     bool   `json:"externalManaged,omitempty"`
	RestartOnFileChange bool   `json:"restartOnFileChange,omitempty"`
	// Reconfigure is an action that reloads a changed file. KubeBlocks 1.2 added it.
	Reconfigure *runtime.RawExtension `json:"reconfigure,omitempty"`
}

// SystemAccount is a database account with a generated password.
type SystemAccount struct {
	Name                     string                   `json:"name"`
	InitAccount              bool                     `json:"initAccount,omitempty"`
	Statement                *AccountStatement        `json:"statement,omitempty"`
	PasswordGenerationPolicy PasswordGenerationPolicy `json:"passwordGenerationPolicy,omitzero"`
	// PasswordConfig is what KubeBlocks 1.1 calls that policy. It wins if both are set.
	PasswordConfig *PasswordGenerationPolicy `json:"passwordConfig,omitempty"`
}

// AccountStatement holds the statements that manage an account.
type AccountStatement struct {
	Create string `json:"create,omitempty"`
	Update string `json:"update,omitempty"`
	Delete string `json:"delete,omitempty"`
}

// PasswordGenerationPolicy shapes a generated password.
type PasswordGenerationPolicy struct {
	// +kubebuilder:default=16
	Length int32 `json:"length,omitempty"`
	// +kubebuilder:default=4
	NumDigits        *int32 `json:"numDigits,omitempty"`
	NumSymbols       int32  `json:"numSymbols,omitempty"`
	SymbolCharacters string `json:"symbolCharacters,omitempty"`
	// +kubebuilder:default=MixedCases
	// +kubebuilder:validation:Enum=LowerCases;UpperCases;MixedCases
	LetterCase string `json:"letterCase,omitempty"`
	Seed       string `json:"seed,omitempty"`
}

// ReplicaRole is a role that a member can hold.
type ReplicaRole struct {
	Name string `json:"name"`
	// UpdatePriority orders a roll: the highest goes last.
	// +kubebuilder:default=0
	UpdatePriority       int  `json:"updatePriority,omitempty"`
	ParticipatesInQuorum bool `json:"participatesInQuorum,omitempty"`
	// IsExclusive says that only one pod at a time has the role.
	IsExclusive bool `json:"isExclusive,omitempty"`
}

// ServiceRefDeclaration names an outside service that a component needs.
type ServiceRefDeclaration struct {
	Name                       string                      `json:"name"`
	Optional                   bool                        `json:"optional,omitempty"`
	ServiceRefDeclarationSpecs []ServiceRefDeclarationSpec `json:"serviceRefDeclarationSpecs"`
}

// ServiceRefDeclarationSpec is one kind of service that will do.
type ServiceRefDeclarationSpec struct {
	ServiceKind string `json:"serviceKind"`
	// ServiceVersion is a regular expression.
	ServiceVersion string `json:"serviceVersion"`
}

// ReplicasLimit bounds a component's replicas, both ends included.
//
// +kubebuilder:validation:XValidation:rule="0 <= self.minReplicas && self.minReplicas <= self.maxReplicas && self.maxReplicas <= 16384",message="needs 0 <= minReplicas <= maxReplicas <= 16384"
type ReplicasLimit struct {
	MinReplicas int32 `json:"minReplicas"`
	MaxReplicas int32 `json:"maxReplicas"`
}
