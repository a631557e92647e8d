package record

// HeldPrefix and a component's name make the key of the Cluster annotation that says that its
// instanceUpdateStrategy is OnDelete only because opslog holds its roll.
const HeldPrefix = "opslog.io/held."

// HeldMemory tracks a held roll of one component or shard.
type HeldMemory struct {
	ComponentMemory
	// Read is the generation of the InstanceSet at which its pods were last read live.
	Read int64 `json:"read,omitempty"`
	// Replaced names the pods that were deleted at that generation, and so have come back with its template.
	Replaced []string `json:"replaced,omitempty"`
}

// Enforcer is all that decides which controls an engine can keep.
type Enforcer struct {
	Mode Mode
	// HoldsRolls says that it operates, and may delete pods.
	HoldsRolls bool
}

// Enforcer returns that of the epoch's writer.
func (e *Epoch) Enforcer() Enforcer {
	return Enforcer{Mode: e.Mode, HoldsRolls: e.Mode == ModeOperate && !e.Forbids("delete", KindPod)}
}
