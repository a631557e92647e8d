package v1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ClusterComponentSpec is one component of a Cluster, or the template of a sharding.
type ClusterComponentSpec struct {
	// +kubebuilder:validation:MaxLength=22
	// +kubebuilder:validation:Pattern=`^[a-z]([a-z0-9-]*[a-z0-9])?$`
	Name string `json:"name,omitempty"`
	// ComponentDef is a definition's name, a prefix of it, or a regular expression.
	// +kubebuilder:validation:MaxLength=64
	ComponentDef string `json:"componentDef,omitempty"`
	// +kubebuilder:validation:MaxLength=32
	ServiceVersion string `json:"serviceVersion,omitempty"`
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas         int32              `json:"replicas"`
	Stop             bool               `json:"stop,omitempty"`
	Instances        []InstanceTemplate `json:"instances,omitempty"`
	OfflineInstances []string           `json:"offlineInstances,omitempty"`
	// Ordinals limits those of the pods that no instance template takes. KubeBlocks 1.1 added it, and the next three.
	Ordinals Ordinals `json:"ordinals,omitzero"`
	// FlatInstanceOrdinal numbers all pods in one series, and leaves the instance template out of their names.
	FlatInstanceOrdinal bool `json:"flatInstanceOrdinal,omitempty"`
	// EnableInstanceAPI has KubeBlocks put an Instance between the InstanceSet and each pod.
	EnableInstanceAPI bool                  `json:"enableInstanceAPI,omitempty"`
	Network           *runtime.RawExtension `json:"network,omitempty"`

	Labels             map[string]string           `json:"labels,omitempty"`
	Annotations        map[string]string           `json:"annotations,omitempty"`
	Env                []corev1.EnvVar             `json:"env,omitempty"`
	Resources          corev1.ResourceRequirements `json:"resources,omitzero"`
	SchedulingPolicy   *SchedulingPolicy           `json:"schedulingPolicy,omitempty"`
	ServiceAccountName string                      `json:"serviceAccountName,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=array
	Volumes []corev1.Volume `json:"volumes,omitempty"`

	VolumeClaimTemplates                 []VolumeClaimTemplate                 `json:"volumeClaimTemplates,omitempty"`
	PersistentVolumeClaimRetentionPolicy *PersistentVolumeClaimRetentionPolicy `json:"persistentVolumeClaimRetentionPolicy,omitempty"`

	Services    []ClusterComponentService `json:"services,omitempty"`
	ServiceRefs []ServiceRef              `json:"serviceRefs,omitempty"`

	ParallelPodManagementConcurrency *intstr.IntOrString `json:"parallelPodManagementConcurrency,omitempty"`
	// PodUpdatePolicy, if set, has resources changed in place. It has no default,
	// since most databases size their buffers only when they start.
	// +kubebuilder:validation:Enum=StrictInPlace;PreferInPlace
	PodUpdatePolicy PodUpdatePolicy `json:"podUpdatePolicy,omitempty"`
	// +kubebuilder:validation:Enum=StrictInPlace;PreferInPlace
	PodUpgradePolicy       PodUpdatePolicy         `json:"podUpgradePolicy,omitempty"`
	InstanceUpdateStrategy *InstanceUpdateStrategy `json:"instanceUpdateStrategy,omitempty"`

	DisableExporter *bool                    `json:"disableExporter,omitempty"`
	TLS             bool                     `json:"tls,omitempty"`
	Issuer          *Issuer                  `json:"issuer,omitempty"`
	Configs         []ComponentConfig        `json:"configs,omitempty"`
	SystemAccounts  []ComponentSystemAccount `json:"systemAccounts,omitempty"`
}

// ComponentConfig overrides the definition's config of the same name.
type ComponentConfig struct {
	Name      string            `json:"name,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`
	// ConfigMap takes the place of the definition's template.
	ConfigMap       *corev1.ConfigMapVolumeSource `json:"configMap,omitempty"`
	ExternalManaged *bool                         `json:"externalManaged,omitempty"`
	// Reconfigure is an action. KubeBlocks 1.2 made it a switch, and added the rest.
	Reconfigure       *runtime.RawExtension `json:"reconfigure,omitempty"`
	ReconfigureAction *runtime.RawExtension `json:"reconfigureAction,omitempty"`
	ReconfigureArgs   [][]string            `json:"reconfigureArgs,omitempty"`
	ConfigHash        string                `json:"configHash,omitempty"`
	Restart           bool                  `json:"restart,omitempty"`
}

// ComponentSystemAccount overrides the definition's account of the same name.
type ComponentSystemAccount struct {
	Name           string                    `json:"name"`
	Disabled       bool                      `json:"disabled,omitempty"`
	PasswordConfig *PasswordGenerationPolicy `json:"passwordConfig,omitempty"`
	SecretRef      *PasswordSecretRef        `json:"secretRef,omitempty"`
	// SecretRefRevision, of KubeBlocks 1.1, is changed to have SecretRef read again. Any edit of the spec does that.
	SecretRefRevision string `json:"secretRefRevision,omitempty"`
}

// PasswordSecretRef says where a user keeps an account's password.
type PasswordSecretRef struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// Password is the key in the Secret, and "password" if empty.
	Password string `json:"password,omitempty"`
}

// InstanceTemplate sets some of a component's replicas apart from the rest.
type InstanceTemplate struct {
	// +kubebuilder:validation:MaxLength=54
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`
	Name string `json:"name"`
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas             *int32                       `json:"replicas,omitempty"`
	Ordinals             Ordinals                     `json:"ordinals,omitzero"`
	Labels               map[string]string            `json:"labels,omitempty"`
	Annotations          map[string]string            `json:"annotations,omitempty"`
	Env                  []corev1.EnvVar              `json:"env,omitempty"`
	Resources            *corev1.ResourceRequirements `json:"resources,omitempty"`
	SchedulingPolicy     *SchedulingPolicy            `json:"schedulingPolicy,omitempty"`
	VolumeClaimTemplates []VolumeClaimTemplate        `json:"volumeClaimTemplates,omitempty"`
	// CompDef and ServiceVersion give the pods other images. KubeBlocks 1.1 added them, and Canary.
	// +kubebuilder:validation:MaxLength=64
	CompDef string `json:"compDef,omitempty"`
	// +kubebuilder:validation:MaxLength=32
	ServiceVersion string `json:"serviceVersion,omitempty"`
	// Canary keeps the pods out of the component's Services.
	Canary bool `json:"canary,omitempty"`
}

// ReplicaCount returns Replicas, or its default of 1.
func (t InstanceTemplate) ReplicaCount() int32 {
	if t.Replicas == nil {
		return 1
	}
	return *t.Replicas
}

// Ordinals limits a template's pods to the union of Ranges and Discrete.
type Ordinals struct {
	Ranges   []Range `json:"ranges,omitempty"`
	Discrete []int32 `json:"discrete,omitempty"`
}

// Range is the ordinals from Start to End, both included.
type Range struct {
	Start int32 `json:"start"`
	End   int32 `json:"end"`
}

// VolumeClaimTemplate describes a claim that each pod gets.
type VolumeClaimTemplate struct {
	Name        string                           `json:"name"`
	Labels      map[string]string                `json:"labels,omitempty"`
	Annotations map[string]string                `json:"annotations,omitempty"`
	Spec        corev1.PersistentVolumeClaimSpec `json:"spec,omitzero"`
	// PersistentVolumeClaimName takes the place of the template's and the workload's names in a claim's. KubeBlocks 1.1 added it.
	PersistentVolumeClaimName string `json:"persistentVolumeClaimName,omitempty"`
}

// PersistentVolumeClaimRetentionPolicy says which claims outlive their pods.
// An empty field means RetentionDelete.
type PersistentVolumeClaimRetentionPolicy struct {
	WhenDeleted RetentionPolicy `json:"whenDeleted,omitempty"`
	WhenScaled  RetentionPolicy `json:"whenScaled,omitempty"`
}

// RetentionPolicy says whether a claim is kept.
//
// +kubebuilder:validation:Enum=Retain;Delete
type RetentionPolicy string

// The retention policies.
const (
	RetentionRetain RetentionPolicy = "Retain"
	RetentionDelete RetentionPolicy = "Delete"
)

// PodUpdatePolicy says whether a change may be made to a running pod.
type PodUpdatePolicy string

// The pod update policies. Only a Cluster may ask for StrictInPlace, and only
// a definition for ReCreate.
const (
	PreferInPlace PodUpdatePolicy = "PreferInPlace"
	StrictInPlace PodUpdatePolicy = "StrictInPlace"
	ReCreate      PodUpdatePolicy = "ReCreate"
)

// InstanceUpdateStrategy says when outdated pods are replaced.
type InstanceUpdateStrategy struct {
	Type          InstanceUpdateStrategyType `json:"type,omitempty"`
	RollingUpdate *RollingUpdate             `json:"rollingUpdate,omitempty"`
}

// InstanceUpdateStrategyType chooses between rolling and waiting for a deletion.
//
// +kubebuilder:validation:Enum=RollingUpdate;OnDelete
type InstanceUpdateStrategyType string

// The instance update strategies.
const (
	StrategyRollingUpdate InstanceUpdateStrategyType = "RollingUpdate"
	StrategyOnDelete      InstanceUpdateStrategyType = "OnDelete"
)

// RollingUpdate limits how many pods are updated, in all and at once.
type RollingUpdate struct {
	Replicas       *intstr.IntOrString `json:"replicas,omitempty"`
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
}

// ClusterComponentService overrides, and switches on, the definition's service of the same name.
type ClusterComponentService struct {
	// +kubebuilder:validation:MaxLength=25
	Name string `json:"name"`
	// +kubebuilder:default=ClusterIP
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer
	ServiceType corev1.ServiceType `json:"serviceType,omitempty"`
	Annotations map[string]string  `json:"annotations,omitempty"`
	// +kubebuilder:default=false
	PodService *bool `json:"podService,omitempty"`
}

// ServiceRef binds a service that the definition declares to a ServiceDescriptor or another Cluster.
type ServiceRef struct {
	Name                   string                  `json:"name"`
	Namespace              string                  `json:"namespace,omitempty"`
	ServiceDescriptor      string                  `json:"serviceDescriptor,omitempty"`
	Cluster                string                  `json:"cluster,omitempty"`
	ClusterServiceSelector *ClusterServiceSelector `json:"clusterServiceSelector,omitempty"`
}

// ClusterServiceSelector picks an address and an account of another Cluster.
type ClusterServiceSelector struct {
	Cluster    string              `json:"cluster"`
	Service    *ServiceSelector    `json:"service,omitempty"`
	PodFQDNs   *PodFQDNsSelector   `json:"podFQDNs,omitempty"`
	Credential *CredentialSelector `json:"credential,omitempty"`
}

// ServiceSelector picks a Service and one of its ports.
type ServiceSelector struct {
	Component string `json:"component,omitempty"`
	Service   string `json:"service"`
	Port      string `json:"port,omitempty"`
}

// PodFQDNsSelector picks a component's pods, or those with one role.
type PodFQDNsSelector struct {
	Component string `json:"component"`
	Role      string `json:"role,omitempty"`
}

// CredentialSelector picks a component's system account.
type CredentialSelector struct {
	Component string `json:"component"`
	Name      string `json:"name"`
}
