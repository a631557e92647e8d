package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Cluster is one database deployment, made of components and shardings.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:categories={kubeblocks,all}
// +kubebuilder:printcolumn:name=CLUSTER-DEFINITION,type=string,JSONPath=".spec.clusterDef"
// +kubebuilder:printcolumn:name=TERMINATION-POLICY,type=string,JSONPath=".spec.terminationPolicy"
// +kubebuilder:printcolumn:name=STATUS,type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ClusterSpec   `json:"spec"`
	Status ClusterStatus `json:"status,omitzero"`
}

// ClusterList is a list of Cluster objects.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Cluster `json:"items"`
}

// ClusterSpec is the wanted state of a Cluster.
//
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.clusterDef) || oldSelf.clusterDef.size() == 0 || (has(self.clusterDef) && self.clusterDef == oldSelf.clusterDef)",message="clusterDef cannot be changed"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.topology) || oldSelf.topology.size() == 0 || (has(self.topology) && self.topology == oldSelf.topology)",message="topology cannot be changed"
type ClusterSpec struct {
	// +kubebuilder:validation:MaxLength=63
	ClusterDef string `json:"clusterDef,omitempty"`
	// +kubebuilder:validation:MaxLength=32
	Topology          string            `json:"topology,omitempty"`
	TerminationPolicy TerminationPolicy `json:"terminationPolicy"`
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:XValidation:rule="self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))",message="component names must be unique"
	ComponentSpecs []ClusterComponentSpec `json:"componentSpecs,omitempty"`
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, b.name == a.name))",message="sharding names must be unique"
	Shardings        []ClusterSharding     `json:"shardings,omitempty"`
	Services         []ClusterService      `json:"services,omitempty"`
	SchedulingPolicy *SchedulingPolicy     `json:"schedulingPolicy,omitempty"`
	RuntimeClassName *string               `json:"runtimeClassName,omitempty"`
	Backup           *runtime.RawExtension `json:"backup,omitempty"`
}

// TerminationPolicy says what deleting a Cluster takes with it.
//
// +kubebuilder:validation:Enum=DoNotTerminate;Delete;WipeOut
type TerminationPolicy string

// The termination policies.
const (
	DoNotTerminate TerminationPolicy = "DoNotTerminate"
	Delete         TerminationPolicy = "Delete"
	WipeOut        TerminationPolicy = "WipeOut"
)

// ClusterSharding is a set of components that are made from one template.
type ClusterSharding struct {
	// +kubebuilder:validation:MaxLength=15
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`
	Name        string `json:"name"`
	ShardingDef string `json:"shardingDef,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2048
	Shards   int32                `json:"shards"`
	Template ClusterComponentSpec `json:"template"`
	// ShardTemplates set some of the shards apart from the rest. KubeBlocks 1.1 added them, and Offline.
	ShardTemplates []ShardTemplate `json:"shardTemplates,omitempty"`
	// Offline names shards that are to go, each as CLUSTER-SHARD. It does not lower the count.
	Offline []string `json:"offline,omitempty"`
}

// ShardTemplate replaces fields of a sharding's template for some of its shards.
type ShardTemplate struct {
	// +kubebuilder:validation:MaxLength=15
	Name string `json:"name"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2048
	Shards int32 `json:"shards,omitempty"`
	// ShardIDs takes over shards that exist, by the last part of their names.
	ShardIDs       []string `json:"shardIDs,omitempty"`
	ShardingDef    string   `json:"shardingDef,omitempty"`
	CompDef        *string  `json:"compDef,omitempty"`
	ServiceVersion *string  `json:"serviceVersion,omitempty"`
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas             *int32                       `json:"replicas,omitempty"`
	Instances            []InstanceTemplate           `json:"instances,omitempty"`
	Ordinals             *Ordinals                    `json:"ordinals,omitempty"`
	FlatInstanceOrdinal  *bool                        `json:"flatInstanceOrdinal,omitempty"`
	Labels               map[string]string            `json:"labels,omitempty"`
	Annotations          map[string]string            `json:"annotations,omitempty"`
	Env                  []corev1.EnvVar              `json:"env,omitempty"`
	Resources            *corev1.ResourceRequirements `json:"resources,omitempty"`
	SchedulingPolicy     *SchedulingPolicy            `json:"schedulingPolicy,omitempty"`
	VolumeClaimTemplates []VolumeClaimTemplate        `json:"volumeClaimTemplates,omitempty"`
}

// Service is what the Services of a Cluster and of a definition have in common.
type Service struct {
	// +kubebuilder:validation:MaxLength=25
	Name string `json:"name"`
	// +kubebuilder:validation:MaxLength=25
	ServiceName  string             `json:"serviceName,omitempty"`
	Annotations  map[string]string  `json:"annotations,omitempty"`
	Spec         corev1.ServiceSpec `json:"spec,omitzero"`
	RoleSelector string             `json:"roleSelector,omitempty"`
}

// ClusterService is a Service that belongs to the Cluster as a whole.
type ClusterService struct {
	Service `json:",inline"`

	ComponentSelector string `json:"componentSelector,omitempty"`
}

// SchedulingPolicy places pods. A narrower policy replaces a wider one whole.
type SchedulingPolicy struct {
	SchedulerName string            `json:"schedulerName,omitempty"`
	NodeSelector  map[string]string `json:"nodeSelector,omitempty"`
	NodeName      string            `json:"nodeName,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:Type=object
	Affinity                  *corev1.Affinity                  `json:"affinity,omitempty"`
	Tolerations               []corev1.Toleration               `json:"tolerations,omitempty"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}
