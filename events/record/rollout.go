package record

import (
	"slices"
	"time"
)

// RolloutWidth is how many Clusters may be taking a change to a definition, once one has taken it well.
const RolloutWidth = 3

// Definition reports whether objects of a kind say what the pods of many Clusters should be.
func (k Kind) Definition() bool {
	return k == KindComponentDefinition || k == KindComponentVersion || k == KindClusterDefinition || k == KindShardingDefinition
}

// DefinitionChange is how one definition differs from what a Cluster ran with.
type DefinitionChange struct {
	Ref
	// UID and Generation are those of the new version. They are empty if the definition was deleted.
	UID        string `json:"uid,omitempty"`
	Generation int64  `json:"generation,omitempty"`
	// From and To are the records of the two versions, or 0 where there is none.
	From uint64 `json:"from,omitempty"`
	To   uint64 `json:"to,omitempty"`
}

// Rollout is how far the latest change to its definitions has come in one Cluster.
type Rollout struct {
	State   RolloutState       `json:"state"`
	Changes []DefinitionChange `json:"changes,omitempty"`
	// Kept lists the records of the definitions that the Cluster runs with until its turn.
	Kept []uint64 `json:"kept,omitempty"`
	// First says that no other Cluster had taken the change well. Well is since when this one has been so.
	First bool      `json:"first,omitempty"`
	Well  time.Time `json:"well,omitzero"`
}

// RolloutState is a stage of a Rollout.
type RolloutState string

// The stages. A Cluster has a place in the line of each changed definition while it is waiting, rolling or failed.
const (
	// RolloutDeferred cannot begin, so it takes no place.
	RolloutDeferred RolloutState = "deferred"
	RolloutWaiting  RolloutState = "waiting"
	RolloutRolling  RolloutState = "rolling"
	RolloutFailed   RolloutState = "failed"
	// RolloutDone has shown that the change works. RolloutReleased has taken it, and shown nothing.
	RolloutDone     RolloutState = "done"
	RolloutReleased RolloutState = "released"
)

// Is reports whether r, which may be nil, is at one of these stages.
func (r *Rollout) Is(states ...RolloutState) bool {
	return r != nil && slices.Contains(states, r.State)
}

// Line is what the fold knew of the other Clusters when a waiting one was planned. It stands in
// the basis in place of their decisions, which a reader of this namespace may not be allowed to see.
type Line struct {
	// Ahead counts the Clusters before this one, up to RolloutWidth.
	Ahead int `json:"ahead,omitempty"`
	// Proven says that a Cluster has taken the change well.
	Proven bool `json:"proven,omitempty"`
	// Stopped says that one has failed with it. Failed names it, if it is in the same namespace.
	Stopped bool   `json:"stopped,omitempty"`
	Failed  string `json:"failed,omitempty"`
}
