package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ShardingDefinition says how to run a set of identical components.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:scope=Cluster,categories={kubeblocks},shortName=sdd
// +kubebuilder:printcolumn:name=TEMPLATE,type=string,JSONPath=".spec.template.compDef"
// +kubebuilder:printcolumn:name=STATUS,type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type ShardingDefinition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ShardingDefinitionSpec `json:"spec"`
	Status DefinitionStatus       `json:"status,omitzero"`
}

// ShardingDefinitionList is a list of ShardingDefinition objects.
//
// +kubebuilder:object:root=true
type ShardingDefinitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ShardingDefinition `json:"items"`
}

// ShardingDefinitionSpec is the content of a ShardingDefinition.
type ShardingDefinitionSpec struct {
	Template    ShardingTemplate `json:"template"`
	ShardsLimit *ShardsLimit     `json:"shardsLimit,omitempty"`
	// +kubebuilder:default=Serial
	ProvisionStrategy UpdateStrategy `json:"provisionStrategy,omitempty"`
	// +kubebuilder:default=Serial
	UpdateStrategy   UpdateStrategy            `json:"updateStrategy,omitempty"`
	LifecycleActions *ShardingLifecycleActions `json:"lifecycleActions,omitempty"`
	SystemAccounts   []ShardingSystemAccount   `json:"systemAccounts,omitempty"`
	TLS              *ShardingTLS              `json:"tls,omitempty"`
}

// ShardingTemplate chooses the definition of every shard.
type ShardingTemplate struct {
	CompDef string `json:"compDef"`
}

// ShardsLimit bounds the number of shards, both ends included.
//
// +kubebuilder:validation:XValidation:rule="0 <= self.minShards && self.minShards <= self.maxShards && self.maxShards <= 2048",message="needs 0 <= minShards <= maxShards <= 2048"
type ShardsLimit struct {
	MinShards int32 `json:"minShards"`
	MaxShards int32 `json:"maxShards"`
}

// ShardingLifecycleActions run when a sharding or one of its shards comes or goes.
type ShardingLifecycleActions struct {
	PostProvision *Action `json:"postProvision,omitempty"`
	PreTerminate  *Action `json:"preTerminate,omitempty"`
	ShardAdd      *Action `json:"shardAdd,omitempty"`
	ShardRemove   *Action `json:"shardRemove,omitempty"`
}

// ShardingSystemAccount says whether all shards share an account's password.
type ShardingSystemAccount struct {
	Name   string `json:"name"`
	Shared bool   `json:"shared,omitempty"`
}
