package record

// Removal is what was true of a member when the spec stopped asking for it.
type Removal struct {
	// Requested says that an op asks for it, or that the edit names or counts the member.
	Requested bool `json:"requested,omitempty"`
	// Led says that it was leading and serving, so that it can be expected to hand over.
	Led bool `json:"led,omitempty"`
	// Unjoined says that it had never been asked to join.
	Unjoined bool `json:"unjoined,omitempty"`
}
