package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterDefinition lists the ways in which components make up a Cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:scope=Cluster,categories={kubeblocks},shortName=cd
// +kubebuilder:printcolumn:name=Topologies,type=string,JSONPath=".status.topologies"
// +kubebuilder:printcolumn:name=STATUS,type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type ClusterDefinition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ClusterDefinitionSpec   `json:"spec"`
	Status ClusterDefinitionStatus `json:"status,omitzero"`
}

// ClusterDefinitionList is a list of ClusterDefinition objects.
//
// +kubebuilder:object:root=true
type ClusterDefinitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ClusterDefinition `json:"items"`
}

// ClusterDefinitionSpec is the content of a ClusterDefinition.
type ClusterDefinitionSpec struct {
	Topologies []Topology `json:"topologies,omitempty"`
}

// Topology is one arrangement of components and shardings.
type Topology struct {
	Name       string              `json:"name"`
	Default    bool                `json:"default,omitempty"`
	Components []TopologyComponent `json:"components,omitempty"`
	Shardings  []TopologySharding  `json:"shardings,omitempty"`
	Orders     *TopologyOrders     `json:"orders,omitempty"`
}

// TopologyComponent is a component of a topology.
type TopologyComponent struct {
	Name    string `json:"name"`
	CompDef string `json:"compDef"`
	// Template makes Name a prefix for components that the Cluster names itself.
	Template bool `json:"template,omitempty"`
}

// TopologySharding is a sharding of a topology.
type TopologySharding struct {
	Name        string `json:"name"`
	ShardingDef string `json:"shardingDef"`
}

// TopologyOrders holds lists of stages. A stage is a comma list of names, and
// waits for the stages before it.
type TopologyOrders struct {
	Provision []string `json:"provision,omitempty"`
	Update    []string `json:"update,omitempty"`
	Terminate []string `json:"terminate,omitempty"`
}

// ClusterDefinitionStatus is the observed state of a ClusterDefinition.
type ClusterDefinitionStatus struct {
	DefinitionStatus `json:",inline"`

	Topologies string `json:"topologies,omitempty"`
}
