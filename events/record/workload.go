package record

// Workload is the summary of KubeBlocks' Component or InstanceSet.
type Workload struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ParentGeneration is the generation of its owner that it was made from.
	ParentGeneration int64  `json:"parentGeneration,omitempty"`
	Replicas         int32  `json:"replicas,omitempty"`
	Phase            string `json:"phase,omitempty"`
	// Roles lists the roles that an InstanceSet declares, highest priority first.
	Roles []string `json:"roles,omitempty"`
}
