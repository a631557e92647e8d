package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

const (
	tableAudit        = "audit"         // seq
	tableAuditIndex   = "audit-index"   // field, value, position
	tableAuditMarks   = "audit-mark"    // what, which
	tableAuditCluster = "audit-cluster" // namespace, cluster
	tableWatchLists   = "watch-list"    // seq
)

// AuditKind says what an entry of the audit trail tells of.
type AuditKind string

// The kinds of entry.
const (
	AuditOp             AuditKind = "Op"
	AuditClusterCreated AuditKind = "ClusterCreated"
	// AuditClusterFound is a Cluster that had been edited before it was first seen.
	AuditClusterFound   AuditKind = "ClusterFound"
	AuditClusterEdited  AuditKind = "ClusterEdited"
	AuditDefaulted      AuditKind = "ClusterDefaulted"
	AuditClusterDeleted AuditKind = "ClusterDeleted"
	AuditClaimDeleted   AuditKind = "ClaimDeleted"
	AuditOpEdited       AuditKind = "OpEdited"
	AuditOpDeleted      AuditKind = "OpDeleted"
	// AuditPodReplaced is a pod that its controller is known to have deleted. Any other is deleted or evicted.
	AuditPodReplaced AuditKind = "PodReplaced"
	AuditPodDeleted  AuditKind = "PodDeleted"
	AuditPodEvicted  AuditKind = "PodEvicted"
	// AuditUnlabelled is a pod or a claim that left the watch with no sign of a deletion.
	AuditUnlabelled       AuditKind = "Unlabelled"
	AuditParameterCreated AuditKind = "ParameterCreated"
	AuditParameterEdited  AuditKind = "ParameterEdited"
	AuditBackupCreated    AuditKind = "BackupCreated"
	AuditBackupEdited     AuditKind = "BackupEdited"
	AuditBackupDeleted    AuditKind = "BackupDeleted"
	// AuditConfigured is a change of the approval, window or soak that a Cluster requires.
	AuditConfigured AuditKind = "ClusterConfigured"
	// A definition's edit and its deletion are in no namespace. AuditDefinitionTaken is their reaching one Cluster.
	AuditDefinitionEdited  AuditKind = "DefinitionEdited"
	AuditDefinitionDeleted AuditKind = "DefinitionDeleted"
	AuditDefinitionTaken   AuditKind = "DefinitionTaken"
	AuditUnwatched         AuditKind = "Unwatched"
	// AuditCommandRefused is a command from the hub that did not run. One that did is listed as its op.
	AuditCommandRefused AuditKind = "CommandRefused"
	// AuditOpsRollout is of no one Cluster. Each op that it makes is an entry too.
	AuditOpsRollout        AuditKind = "OpsRollout"
	AuditOpsRolloutDeleted AuditKind = "OpsRolloutDeleted"
)

// AuditKinds lists those that a user can ask for.
var AuditKinds = []AuditKind{
	AuditOp, AuditOpEdited, AuditOpDeleted, AuditClusterCreated, AuditClusterFound, AuditClusterEdited, AuditDefaulted, AuditConfigured,
	AuditClusterDeleted, AuditClaimDeleted, AuditPodDeleted, AuditPodEvicted, AuditPodReplaced, AuditUnlabelled, AuditParameterCreated,
	AuditParameterEdited, AuditBackupCreated, AuditBackupEdited, AuditBackupDeleted, AuditDefinitionEdited, AuditDefinitionDeleted,
	AuditDefinitionTaken, AuditCommandRefused, AuditOpsRollout, AuditOpsRolloutDeleted,
}

// AuditRow is one entry of the audit trail. It points at records, and is named by its first.
type AuditRow struct {
	Seq  uint64
	Kind AuditKind
	// Time counts whole seconds. Noticed says that Kubernetes does not date the change, so that it is when that was seen.
	Time      time.Time
	Noticed   bool           `json:",omitempty"`
	Cluster   record.Key     `json:",omitzero"`
	Name      string         `json:",omitempty"`
	UID       string         `json:",omitempty"`
	Actor     record.Actor   `json:",omitzero"`
	ChangeRef string         `json:",omitempty"`
	Type      opsv1.OpsType  `json:",omitempty"`
	Phase     opsv1.OpsPhase `json:",omitempty"`

	// Manager is the field manager that is known to have written. PossibleActors are verified users, if there is no Actor.
	Manager        string   `json:",omitempty"`
	PossibleActors []string `json:",omitempty"`
	// Automatic says that a controller did it in the course of its work. Nested says that it is listed only if asked for.
	Automatic bool `json:",omitempty"`
	Nested    bool `json:",omitempty"`
	// Follows is the entry of the change that called for this one, and Followed is the inverse.
	Follows  uint64   `json:",omitempty"`
	Followed []uint64 `json:",omitempty"`

	// Before is the record of the version that an edit or a deletion replaced.
	// Skipped counts the generations between that were not seen.
	Before  uint64 `json:",omitempty"`
	Skipped int64  `json:",omitempty"`
	// Op is the entry of the op that it was done for or to. Edits are an op's edits of its Cluster, or those of a new task.
	Op    uint64   `json:",omitempty"`
	Edits []uint64 `json:",omitempty"`
	// Reverts are the edits of which this one put a field back, and RevertedBy is the inverse.
	Reverts    []uint64 `json:",omitempty"`
	RevertedBy []uint64 `json:",omitempty"`
	// Request is the record of an op's or a task's latest spec, and Commands are those that followed an op's submission.
	Request  uint64   `json:",omitempty"`
	Commands []uint64 `json:",omitempty"`
	// Commanders gave those commands. Approval is the record of the one that stands.
	Commanders []string `json:",omitempty"`
	Approval   uint64   `json:",omitempty"`
	// Task is the entry of an op's Parameter or Backup. Earlier holds the values, where known, that its parameters replace.
	Task    uint64            `json:",omitempty"`
	Earlier map[string]string `json:",omitempty"`
	// EarlierFrom are the records that show those values.
	EarlierFrom []uint64 `json:",omitempty"`

	// Decision is the latest of an OpsRollout.
	Decision uint64 `json:",omitempty"`

	// Since begins an unwatched interval. CaughtUp is the checkpoint that ends it, if that is later than Seq.
	Since    time.Time `json:",omitzero"`
	CaughtUp uint64    `json:",omitempty"`
}

// Deletion reports whether the entry tells of one.
func (k AuditKind) Deletion() bool {
	return strings.HasSuffix(string(k), "Deleted") || k == AuditPodEvicted || k == AuditPodReplaced
}

// rank orders the entries that share a record: a deletion or a change of controls can come with an edit.
func (r AuditRow) rank() uint64 {
	switch {
	case r.Kind.Deletion():
		return 2
	case r.Kind == AuditConfigured:
		return 1
	}
	return 0
}

// ID is what links and indexes name an entry by. Of an op or an edit it is Seq.
func (r AuditRow) ID() uint64 { return r.Seq | r.rank()<<61 }

// Position orders the trail by time, and then by record. It is a string of digits.
type Position string

// PositionAt returns a position above every entry before t, and below all others.
func PositionAt(t time.Time) Position {
	seconds := t.Add(time.Second - time.Nanosecond).Unix()
	return Position(fmt.Sprintf("%012d", max(seconds, 0)))
}

// PositionEnd lies above every entry.
const PositionEnd Position = "999999999999"

// Above returns a position above p, and below every later entry.
func (p Position) Above() Position { return p + "0" }

// Position returns the entry's place in the trail.
func (r AuditRow) Position() Position {
	return PositionAt(r.Time) + Position(seqPart(r.Seq<<2|r.rank()))
}

// IndexEntry is a value of an indexed field.
type IndexEntry struct{ Field, Value string }

// The indexed fields. Types and phases are indexed in lower case.
const (
	// FieldListed has the empty value in every entry that is listed by itself, except an unwatched interval.
	FieldListed    = "listed"
	FieldUnwatched = "unwatched"
	FieldActor     = "actor"
	FieldType      = "type"
	FieldNamespace = "namespace"
	FieldCluster   = "cluster"
	FieldPhase     = "phase"
	// FieldChangeOf has a Cluster's namespace and name in each entry that its pods may have to follow.
	FieldChangeOf = "change-of"
)

func (r AuditRow) terms() []IndexEntry {
	switch {
	case r.Kind == AuditUnwatched:
		return []IndexEntry{{FieldUnwatched, ""}}
	// An op's own edit is shown with the op.
	case r.Seq == 0, r.Kind == AuditClusterEdited && r.Op != 0:
		return nil
	}
	terms := []IndexEntry{{FieldListed, ""}, {FieldActor, r.Actor.Name}, {FieldNamespace, r.Cluster.Namespace}, {FieldCluster, r.Cluster.Name},
		{FieldType, strings.ToLower(string(r.Kind))}}
	if r.Kind == AuditOp {
		terms = append(terms, IndexEntry{FieldType, strings.ToLower(string(r.Type))})
	}
	if r.Phase != "" {
		terms = append(terms, IndexEntry{FieldPhase, strings.ToLower(string(r.Phase))})
	}
	for _, name := range slices.Concat(r.Commanders, r.PossibleActors) {
		terms = append(terms, IndexEntry{FieldActor, name})
	}
	if !r.Kind.Deletion() && !r.Automatic && r.Kind != AuditBackupCreated && r.Kind != AuditUnlabelled {
		terms = append(terms, IndexEntry{FieldChangeOf, r.Cluster.String()})
	}
	return terms
}

// Audit returns the entry that a link or an index names.
func (tx *Tx) Audit(seq uint64) (AuditRow, bool) {
	return getRow[AuditRow](tx, key(tableAudit, seqPart(seq)))
}

// PutAudit stores an entry, and keeps the indexes true.
func (tx *Tx) PutAudit(row AuditRow) {
	old, _ := tx.Audit(row.ID())
	was, now := old.terms(), row.terms()
	moved := old.Position() != row.Position()
	for _, t := range was {
		if moved || !slices.Contains(now, t) {
			tx.delete(key(tableAuditIndex, t.Field, t.Value, string(old.Position())))
		}
	}
	for _, t := range now {
		if moved || !slices.Contains(was, t) {
			tx.setSeq(key(tableAuditIndex, t.Field, t.Value, string(row.Position())), row.ID())
		}
	}
	tx.setRow(key(tableAudit, seqPart(row.ID())), row)
}

// AuditBelow returns the last entry with a term that lies below a position, or 0.
func (tx *Tx) AuditBelow(t IndexEntry, below Position) (seq uint64, at Position) {
	prefix := key(tableAuditIndex, t.Field, t.Value)
	return tx.seekAudit(prefix, prefix+string(below), true)
}

// AuditFrom returns the first entry with a term that does not lie below a position, or 0.
func (tx *Tx) AuditFrom(t IndexEntry, from Position) (seq uint64, at Position) {
	prefix := key(tableAuditIndex, t.Field, t.Value)
	return tx.seekAudit(prefix+string(from), prefixEnd(prefix), false)
}

func (tx *Tx) seekAudit(low, high string, reverse bool) (seq uint64, at Position) {
	for key, value := range tx.between(low, high, reverse) {
		return tx.parseSeq(value), Position(lastPart(key))
	}
	return 0, ""
}

// AuditMark returns the entry that the fold noted under a name, or 0.
func (tx *Tx) AuditMark(what, which string) uint64 {
	return tx.getSeq(key(tableAuditMarks, what, which))
}

// PutAuditMark notes an entry under a name.
func (tx *Tx) PutAuditMark(what, which string, seq uint64) {
	tx.setSeq(key(tableAuditMarks, what, which), seq)
}

// MarkGeneration is what an op that another controller runs is noted under, with the GenerationName that its status gives.
const MarkGeneration = "generation"

// MarkTaskCreated is what the first entry of a Parameter or a Backup is noted under, with its UID.
const MarkTaskCreated = "task-created"

// MarkDefinitionEdit is what the edit of a definition is noted under, with the GenerationName that it made.
const MarkDefinitionEdit = "definition-edit"

// GenerationName names one version of an object's spec.
func GenerationName(uid string, generation int64) string {
	return uid + "/" + strconv.FormatInt(generation, 10)
}

// OpOfGeneration returns the entry of the first op of another controller whose status names a Cluster's generation.
func (tx *Tx) OpOfGeneration(cluster *record.Object) (AuditRow, bool) {
	return tx.Audit(tx.AuditMark(MarkGeneration, GenerationName(cluster.UID, cluster.Generation)))
}

// AuditedCluster is what the fold needs to tell a Cluster's next edit.
type AuditedCluster struct {
	UID string
	// Seq is the latest record with the Cluster's manifest.
	Seq       uint64
	ChangeRef string `json:",omitempty"`
	// Fields holds the latest change of each field of the spec.
	Fields map[string]FieldEdit `json:",omitempty"`
	// Parameters holds the latest change of each of the database's parameters.
	Parameters map[string]Setting `json:",omitempty"`
	// Change is the latest entry that can replace pods, Shrink the latest that can remove claims, and Deletion the Cluster's own.
	Change   uint64 `json:",omitempty"`
	Shrink   uint64 `json:",omitempty"`
	Deletion uint64 `json:",omitempty"`
	// Gone is when it was seen to be gone.
	Gone time.Time `json:",omitzero"`
}

// Setting is the entry that last changed a parameter, and the value that it left. That is empty if it is not known.
type Setting struct {
	Entry uint64
	Time  time.Time
	Value string `json:",omitempty"`
	// Records show it.
	Records []uint64
}

// FieldEdit is the entry that changed a field, and the value that it replaced.
type FieldEdit struct {
	Entry uint64
	From  string `json:",omitempty"`
}

// AuditedCluster returns the zero value for a Cluster that was never seen.
func (tx *Tx) AuditedCluster(cluster record.Key) AuditedCluster {
	c, _ := getRow[AuditedCluster](tx, key(tableAuditCluster, cluster.Namespace, cluster.Name))
	return c
}

// PutAuditedCluster replaces it.
func (tx *Tx) PutAuditedCluster(cluster record.Key, c AuditedCluster) {
	tx.setRow(key(tableAuditCluster, cluster.Namespace, cluster.Name), c)
}

// DefinitionEditor returns who made all of a change of a definition, if one writer is known to have.
func (tx *Tx) DefinitionEditor(change record.DefinitionChange) record.Actor {
	to, err := tx.Record(change.To)
	if err != nil || to.Object() == nil {
		return record.Actor{}
	}
	edit, _ := tx.Audit(tx.AuditMark(MarkDefinitionEdit, GenerationName(to.Object().UID, to.Object().Generation)))
	from, err := tx.Record(change.From)
	if err != nil || from.Object() == nil || edit.Before == 0 || tx.ObjectAt(edit.Before).Generation != from.Object().Generation {
		return record.Actor{}
	}
	return edit.Actor
}

// auditedKinds are those without which the trail lacks entries.
var auditedKinds = []record.Kind{
	record.KindCluster, record.KindOpsRequest, record.KindPod, record.KindClaim, record.KindParameter, record.KindBackup,
	record.KindComponentDefinition, record.KindComponentVersion, record.KindClusterDefinition, record.KindShardingDefinition,
}

// UnreadKinds returns the audited kinds that an epoch's mode watches, and its writer could not.
func UnreadKinds(epoch *record.Epoch) (unread []string) {
	for _, kind := range auditedKinds {
		if len(epoch.Kinds) > 0 && kinds.Get(kind).Watched(epoch.Mode) && !slices.Contains(epoch.Kinds, kind) {
			unread = append(unread, string(kind))
		}
	}
	return unread
}

// WatchLists returns, in order, the epochs that changed which namespaces or audited kinds are watched.
func (tx *Tx) WatchLists() []*record.Record {
	return slices.Collect(tx.Records(tx.seqs(key(tableWatchLists))))
}

// PutWatchList adds one.
func (tx *Tx) PutWatchList(epoch uint64) { tx.setSeq(key(tableWatchLists, seqPart(epoch)), epoch) }
