// Package record defines what a site's log holds, and how it is encoded.
//
// A record is one JSON object. Its hash is taken over the bytes as stored, and
// each record holds the hash of the one before it. Later releases may add
// fields and new values of the string types here; they rename and remove none.
package record

import (
	"time"
)

// Format is the version of the encoding that this release writes, and the
// newest that it reads.
const Format = 1

// Type says which of a Record's bodies is set.
type Type string

// The types of record.
const (
	TypeObservation Type = "observation"
	TypeCommand     Type = "command"
	TypeDecision    Type = "decision"
	TypeOutcome     Type = "outcome"
	TypeEpoch       Type = "epoch"
	TypeCheckpoint  Type = "checkpoint"
	TypeDelivery    Type = "delivery"
)

// Record is one entry of a site's log. The appender fills in everything but
// the body. A record that has been appended is shared and must not be changed.
type Record struct {
	Format int `json:"format"`
	// Log identifies the log, so that a recreated one is never taken for the old.
	Log  string `json:"log"`
	Site string `json:"site"`
	// Seq counts from 1, without gaps.
	Seq uint64 `json:"seq"`
	// Term counts the writers that the log has had. An epoch record raises it.
	Term uint64 `json:"term"`
	// Prev is the hash of record Seq-1, and empty in the first record.
	Prev string    `json:"prev,omitempty"`
	Time time.Time `json:"time"`
	Type Type      `json:"type"`

	Observation *Object     `json:"observation,omitempty"`
	Command     *Command    `json:"command,omitempty"`
	Decision    *Decision   `json:"decision,omitempty"`
	Outcome     *Outcome    `json:"outcome,omitempty"`
	Epoch       *Epoch      `json:"epoch,omitempty"`
	Checkpoint  *Checkpoint `json:"checkpoint,omitempty"`
	Delivery    *Delivery   `json:"delivery,omitempty"`

	// Raw holds the stored bytes and Hash their hash. Decode sets both.
	Raw  []byte `json:"-"`
	Hash string `json:"-"`
}

// Object returns the Kubernetes object that the record carries, or nil.
func (r *Record) Object() *Object {
	switch {
	case r.Command != nil:
		return r.Command.Object
	case r.Outcome != nil:
		return r.Outcome.Object
	}
	return r.Observation
}

// Key returns the Cluster that the record is about, or the zero Key.
func (r *Record) Key() Key {
	switch {
	case r.Decision != nil:
		return r.Decision.Cluster
	case r.Outcome != nil:
		return r.Outcome.Cluster
	case r.Object() != nil:
		return r.Object().Key()
	}
	return Key{}
}

// Key names a Cluster or an OpsRollout, and with it a view.
type Key struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// Command is something that a user asked of an op, or a change of a Cluster's controls.
type Command struct {
	Verb  CommandVerb `json:"verb"`
	Actor Actor       `json:"actor"`
	// Value is what a control was set to.
	Value string `json:"value,omitempty"`
	// Object is the OpsRequest or the Cluster as it was when the command was noticed.
	Object *Object `json:"object"`
}

// CommandVerb says what was asked.
type CommandVerb string

// The commands.
const (
	CommandSubmit CommandVerb = "submit"
	CommandCancel CommandVerb = "cancel"
)

// Actor says who made a change.
type Actor struct {
	Name string `json:"name,omitempty"`
	// Verified is false for a field manager, whose name the client chooses.
	Verified bool `json:"verified,omitempty"`
}

// Mode says how much of the work the engine does.
type Mode string

// The modes.
const (
	ModeObserve    Mode = "observe"
	ModeOperate    Mode = "operate"
	ModeStandalone Mode = "standalone"
)

// Epoch opens a writer's term. It holds every setting that a planner reads,
// so that a replay needs nothing from outside the log.
type Epoch struct {
	Mode Mode `json:"mode"`
	// Yielded says why an engine that was asked to operate only observes.
	Yielded string `json:"yielded,omitempty"`
	// Version is the release of opslog that writes.
	Version string `json:"version,omitempty"`
	// UnwatchedSince is the time of the last record before this one. Nobody is
	// known to have watched from then until this record.
	UnwatchedSince time.Time `json:"unwatchedSince,omitzero"`
	// Kinds lists what is watched. Any other kind is unknown, not empty.
	Kinds []Kind `json:"kinds,omitempty"`
	// Forbidden lists the optional writes that the engine may not make.
	Forbidden []Permission `json:"forbidden,omitempty"`
	// Namespaces is empty when all are watched.
	Namespaces    []string `json:"namespaces,omitempty"`
	ClusterDomain string   `json:"clusterDomain,omitempty"`
	// AgentImage holds opslog-agent, for the pods that standalone mode makes. It is empty if the user named none.
	AgentImage      string `json:"agentImage,omitempty"`
	AgentPullPolicy string `json:"agentPullPolicy,omitempty"`
	// PullSecrets are added to each of those pods, and Registry takes the place of the host in the definitions' images.
	PullSecrets []string `json:"pullSecrets,omitempty"`
	Registry    string   `json:"registry,omitempty"`
	// AssignedUIDs says that the platform assigns users and groups, so that the pods name none.
	AssignedUIDs bool `json:"assignedUIDs,omitempty"`
	// Tools is nil if the pods of Custom ops cannot be given kubectl.
	Tools *Tools `json:"tools,omitempty"`
	// InPlaceResize says that the API server serves pods/resize.
	InPlaceResize bool `json:"inPlaceResize,omitempty"`
	// JudgesDefinitions says that the engine writes the status of definitions.
	JudgesDefinitions bool `json:"judgesDefinitions,omitempty"`
	// Forecast is set in a plan's model, where standalone mode plays the part of KubeBlocks. No log holds it.
	Forecast bool `json:"forecast,omitempty"`
	// Writer names the engine, where several share a log.
	Writer string `json:"writer,omitempty"`
	// DigestKeyID is a fingerprint of the key of the digests, and SigningKey the public key that signs.
	DigestKeyID string `json:"digestKeyID,omitempty"`
	SigningKey  string `json:"signingKey,omitempty"`
	// Break is set in the first record of a log that replaces a damaged one.
	Break *Break `json:"break,omitempty"`
}

// Checkpoint is a signed head of the log.
type Checkpoint struct {
	// Note is a signed note that gives the size and the Merkle root of the
	// log as it was shortly before this record.
	Note string `json:"note"`
	// CaughtUp marks the first after an epoch's writer has recorded what changed before it began.
	CaughtUp bool `json:"caughtUp,omitempty"`
	// UnwatchedSince is set if the writer could not watch Kubernetes from then until this record.
	UnwatchedSince time.Time `json:"unwatchedSince,omitzero"`
}

// UnwatchedSince returns the start of the unwatched interval that r ends, or the zero time.
func (r *Record) UnwatchedSince() time.Time {
	switch {
	case r.Epoch != nil:
		return r.Epoch.UnwatchedSince
	case r.Checkpoint != nil:
		return r.Checkpoint.UnwatchedSince
	}
	return time.Time{}
}

// Break says what became of the log before this one.
type Break struct {
	// Log is empty if no record of it could be read.
	Log string `json:"log,omitempty"`
	// Head is the last record that it is known to have had.
	Head uint64 `json:"head"`
	// Salvaged is the last record of the unbroken chain that was saved of it, and Hash is that record's.
	Salvaged uint64 `json:"salvaged"`
	Hash     string `json:"hash,omitempty"`
	// Loose counts the later records that were saved too, behind a gap.
	Loose   uint64 `json:"loose,omitempty"`
	Problem string `json:"problem"`
}
