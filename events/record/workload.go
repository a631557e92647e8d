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
	// Voting lists those of them that count toward a quorum.
	Voting []string `json:"voting,omitempty"`
	// Ordinals has those that an InstanceSet has given to each instance template, under flatInstanceOrdinal.
	Ordinals map[string][]int32 `json:"ordinals,omitempty"`
	// Unloaded and Unjoined name, in order, the new members of an InstanceSet that lack their data, or have not joined.
	Unloaded []string `json:"unloaded,omitempty"`
	Unjoined []string `json:"unjoined,omitempty"`
	// Revisions lists, in order, those that an InstanceSet's up-to-date pods have. It is empty if they are not known.
	Revisions []string `json:"revisions,omitempty"`
	// Unprovisioned says that no postProvision action of a Component has succeeded. It may have none.
	Unprovisioned bool `json:"unprovisioned,omitempty"`
	// PreTerminated says that its preTerminate action has succeeded, or is to be skipped.
	PreTerminated bool `json:"preTerminated,omitempty"`
	// Refusal is the condition that says why its spec was not accepted or applied.
	Refusal *Notice `json:"refusal,omitempty"`
}
